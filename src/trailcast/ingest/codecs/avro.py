"""Turns Avro's binary encoding into JSON, with fastavro and the writer's schema."""

from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from io import BytesIO
from typing import Any
from uuid import UUID

import orjson
from fastavro import parse_schema, schemaless_reader
from fastavro.read import LOGICAL_READERS

from trailcast.ingest.codecs.datums import PayloadError, SchemaError, decimal_of, to_json

_EPOCH = datetime(1970, 1, 1)
_DAMAGE = (ArithmeticError, EOFError, IndexError, ValueError)


class AvroCodec:
    r"""Reads the records of one schema. Each of its `references` must come after those that it uses itself.

    >>> AvroCodec('{"type": "record", "name": "Click", "fields": [{"name": "action", "type": "string"}]}')(b"\x08home")
    b'{"action":"home"}'
    """

    def __init__(self, schema: str | bytes, references: Sequence[str] = ()) -> None:
        named: dict[str, Any] = {}
        try:
            for reference in references:
                parse_schema(_simplified(orjson.loads(reference)), named)
            # Only a record remembers the named types once it is parsed, and a topic's schema may be a union of them.
            field = {"name": "datum", "type": _simplified(orjson.loads(schema))}
            self._schema = parse_schema({"type": "record", "name": "_Envelope", "fields": [field]}, named)
        except Exception as error:  # fastavro takes a schema's shape on trust, so a malformed one may raise anything
            raise SchemaError(f"it is not a valid Avro schema ({type(error).__name__}: {error})") from None

    def __call__(self, payload: bytes) -> bytes:
        datum = self.read(stream := BytesIO(payload))
        if stream.tell() != len(payload):
            raise PayloadError("bytes are left over after its last field")
        return to_json(datum)

    def read(self, stream: BytesIO, bad_text: str = "strict") -> Any:
        """Read the next record from a stream. `bad_text` is the handler for errors in UTF-8, as in `bytes.decode`."""
        try:
            envelope: Any = schemaless_reader(stream, self._schema, handle_unicode_errors=bad_text)
        except UnicodeError:
            raise PayloadError("a string is not valid UTF-8") from None
        except RecursionError:
            raise PayloadError("it is nested too deeply") from None
        except _DAMAGE:
            raise PayloadError("it is cut short, or is not Avro of that schema") from None
        return envelope["datum"]


def _local_time(per_second: int) -> Callable[..., datetime | None]:
    def read(count: int, *_: object) -> datetime | None:
        try:
            return _EPOCH + timedelta(microseconds=count * 1_000_000 // per_second)
        except OverflowError:
            return None

    return read


def _date(days: int, *_: object) -> date | None:
    ordinal = _EPOCH.toordinal() + days
    return date.fromordinal(ordinal) if 1 <= ordinal <= date.max.toordinal() else None


def _decimal(unscaled: bytes, schema: dict[str, Any], *_: object) -> orjson.Fragment | None:
    return decimal_of(unscaled, schema.get("scale", 0))


_READERS: dict[tuple[str, str], Callable[..., Any]] = {
    ("long", "local-timestamp-millis"): _local_time(10**3),
    ("long", "local-timestamp-micros"): _local_time(10**6),
    ("long", "local-timestamp-nanos"): _local_time(10**9),
    ("int", "date"): _date,
    ("bytes", "decimal"): _decimal,
    ("fixed", "decimal"): _decimal,
    ("fixed", "uuid"): lambda data, *_: UUID(bytes=data),
}
"""The logical types that are converted. The others, timestamps among them, are read as the type that underlies them.

fastavro's own readers raise for a value out of range, which would reject a click for a field that nobody reads.
"""
LOGICAL_READERS.update({f"{kind}-trailcast-{logical}": read for (kind, logical), read in _READERS.items()})


def _simplified(schema: Any) -> Any:
    """Point a schema's logical types at `_READERS`, and remove the defaults, which only a reader's schema uses."""
    if isinstance(schema, list):
        return list(map(_simplified, schema))
    if not isinstance(schema, dict):
        return schema
    kept = {key: value for key, value in schema.items() if key not in ("logicalType", "default")}
    kept |= {key: _simplified(kept[key]) for key in ("type", "fields", "items", "values") if key in kept}
    if (str(schema["type"]), logical := schema.get("logicalType")) in _READERS:
        kept |= {"logicalType": f"trailcast-{logical}", "scale": int(schema.get("scale", 0))}
    return kept

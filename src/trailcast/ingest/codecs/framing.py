"""Confluent's wire format, in which a record names its writer's schema in a prefix or in a header.

A `Codec` turns what follows into JSON, so that every format and mapping applies to it as to any other record.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias
from uuid import UUID

from trailcast.ingest.codecs.datums import PayloadError
from trailcast.ingest.verdicts import MAX_RECORD_BYTES, Reject

VALUE_HEADER, KEY_HEADER = "__value_schema_id", "__key_schema_id"
_ID, _GUID = b"\0", b"\1"
_ID_BYTES, _GUID_BYTES = 5, 17

SchemaId: TypeAlias = bytes
"""A schema's id as it is on the wire: a zero and a number of 4 bytes, or a one and a GUID."""
Frame: TypeAlias = tuple[SchemaId | None, bytes | None]
"""A record's schema, if it names one, and its payload."""
Headers: TypeAlias = Iterable[tuple[str, Any]]
Codec: TypeAlias = Callable[[bytes], bytes]
"""Turns a payload into JSON, or raises `PayloadError`."""


class Transcoded(NamedTuple):
    values: list[bytes | None]
    rejects: dict[int, Reject]
    """Why a record could not be turned into JSON, by its index. Its value is then None."""


def frame_of(data: bytes | None, headers: Headers | None = None, header: str = VALUE_HEADER) -> Frame:
    r"""Split a record's value or key. Protobuf's message indexes begin the payload, even if a header held them.

    >>> frame_of(b"\0\0\0\0\7{}"), frame_of(b"{}")
    ((b'\x00\x00\x00\x00\x07', b'{}'), (None, b'{}'))
    """
    if data is None:
        return None, None
    if headers and (named := dict(headers).get(header)):
        size = _GUID_BYTES if named.startswith(_GUID) else _ID_BYTES
        return named[:size], named[size:] + data
    if data[:1] == _ID and len(data) >= _ID_BYTES:
        return data[:_ID_BYTES], data[_ID_BYTES:]
    return None, data


def number_or_guid(schema_id: SchemaId) -> int | UUID | None:
    """Return what a registry knows a schema by, or None if no registry could have given this id."""
    kind, rest = schema_id[:1], schema_id[1:]
    if kind == _GUID and len(schema_id) == _GUID_BYTES:
        return UUID(bytes=rest)
    if kind == _ID and len(schema_id) == _ID_BYTES and (number := int.from_bytes(rest, signed=True)) >= 0:
        return number
    return None


def transcode(frames: Sequence[Frame], codecs: Mapping[SchemaId, Codec | Reject]) -> Transcoded:
    """Turn each framed record into JSON, and leave the others as they are. `codecs` must hold all of their ids."""
    values, rejects = [], {}
    for index, (schema_id, payload) in enumerate(frames):
        if schema_id and payload is not None:
            codec = codecs[schema_id]
            if isinstance(codec, Reject):
                payload, rejects[index] = None, codec
            elif len(payload) > MAX_RECORD_BYTES:
                reason = f"the record has {len(payload):,} bytes; the limit is {MAX_RECORD_BYTES:,}"
                payload, rejects[index] = None, Reject("too_large", reason)
            else:
                try:
                    payload = codec(payload)
                except PayloadError as error:
                    reason = f"the record cannot be read with schema {number_or_guid(schema_id)}: {error}"
                    payload, rejects[index] = None, Reject("unreadable", reason)
        values.append(payload)
    return Transcoded(values, rejects)

"""Files as Kafka records, from which a worker gets the same events as a replay does."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import repeat
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from trailcast.config.input import InputSettings
from trailcast.ingest.formats.native import SENT_MARKER, sent_key
from trailcast.schemas.events import Events
from trailcast.streams.files.event_files import EventFiles

log = logging.getLogger(__name__)

KeyedValue: TypeAlias = tuple[bytes | None, bytes]

_FIRST_TIME_IN_MS = 10**11  # a smaller number is read as seconds


def native_records(
    paths: Sequence[Path | str], settings: InputSettings, id_key: bytes | None = None
) -> Iterator[list[KeyedValue]]:
    """Yield batches of Kafka records, keyed by visitor and in time order.

    A bad row is sent as a record that holds the reason for its rejection, so that a worker rejects it for that reason.
    """
    rejects = 0
    drops: Counter[str] = Counter()
    with EventFiles(paths, settings, id_key) as files:
        for decoded in files:
            rejects += len(decoded.rejected)
            drops += decoded.drops
            if decoded.rejected:
                yield [(None, _note(rejected)) for rejected in decoded.rejected]
            if len(decoded.events):
                yield _records(decoded.events, settings)
    if rejects:
        log.warning(f"{rejects:,} of the records sent are bad. A worker will put them in the rejected topic.")
    if drops:
        log.warning("Left out on purpose: " + ", ".join(f"{count:,} {kind}" for kind, count in drops.most_common()))


def _note(rejected: bytes) -> bytes:
    fields = orjson.loads(rejected)
    reason = "{file}:{line}: ".format(**fields["source"]) + fields["reason"]
    return orjson.dumps({SENT_MARKER: 1, "rejected": reason, "record": fields["record"]})


def _records(events: Events, settings: InputSettings) -> list[KeyedValue]:
    columns = dict(zip(events.column_names, events.columns, strict=True))
    keys = columns.pop("visitor").cast(pa.binary()).to_pylist()
    del columns["record"]
    time, stated = columns["timestamp"], columns["stated_time"]
    columns |= {
        # Events of a file with no times take those of their Kafka records.
        "timestamp": time if pc.max(time).as_py() else pa.nulls(len(time)),
        "stated_time": _unless(pc.equal(stated, time), stated),
        "behaviour": pa.array([None, *settings.all_behaviours[1:]]).take(columns["behaviour"]),
        "navigation": _unless(columns["navigation"], columns["navigation"]),
        **{name: _unless(pc.equal(columns[name], 0), columns[name]) for name in ("view", "sequence", "content_key")},
        **{name: _unless(pc.invert(columns[name]), columns[name]) for name in ("from_url", "removes")},
    }
    if not settings.topics:
        columns["topic"] = _unless(pc.equal(columns["topic"], columns["action"]), columns["topic"])
    filled = {name: _values(name, column) for name, column in columns.items() if column.null_count < len(column)}
    structs = map(_struct(tuple(filled)), *filled.values(), repeat(1))
    return list(zip(keys, map(msgspec.json.Encoder().encode, structs), strict=True))


def _unless(is_default: pa.Array, column: pa.Array) -> pa.Array:
    return pc.if_else(is_default, pa.scalar(None, column.type), column)


def _values(name: str, column: pa.Array) -> list[Any]:
    values: list[Any] = column.to_pylist()
    if name in ("timestamp", "stated_time") and pc.min(column).as_py() < _FIRST_TIME_IN_MS:
        epoch = datetime.fromtimestamp(0, UTC)
        return [None if time is None else epoch + timedelta(milliseconds=time) for time in values]
    return values


@cache
def _struct(columns: tuple[str, ...]) -> Any:
    names = [*map(sent_key, columns), SENT_MARKER]
    rename = {f"key{index}": name for index, name in enumerate(names)}
    fields: Any = [(key, Any, None) for key in rename]
    return msgspec.defstruct("Event", fields, rename=rename, omit_defaults=True, gc=False)

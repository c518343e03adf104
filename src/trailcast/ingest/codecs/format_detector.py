"""Detects the format of each record in a batch, and groups the records by format.

A topic nearly always holds one format, so the whole batch is first scanned as the likely one. That scan also finds
every format's markers, so other JSON is scanned just once more, as its own format. What is left is examined one by one:
a line of text is split, and what an envelope holds is classified in its turn.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, reduce
from operator import and_
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trailcast.ingest.codecs import envelopes
from trailcast.ingest.codecs.columns import FieldSource, Rows
from trailcast.ingest.codecs.envelopes import BATCH, ENVELOPE_KEYS, BatchTooLargeError
from trailcast.ingest.codecs.json_records import JsonParser, JsonRecords
from trailcast.ingest.codecs.lenient_json import loads
from trailcast.ingest.formats import Formats
from trailcast.ingest.formats.format import Format, LineFormat
from trailcast.ingest.verdicts import MAX_DEPTH, MAX_EVENTS_IN_RECORD, MAX_RECORD_BYTES, Mask, Reject

PARTS = MAX_EVENTS_IN_RECORD + 1
"""An event's place in a batch is `record * PARTS + part`. Parts count from 1 in a record that holds several."""

_MOST_WRAPPINGS = 3
_REGISTRY_HEADER_BYTES = 5
_BOM = b"\xef\xbb\xbf"
_AVRO_OR_PROTOBUF = Reject(
    "unsupported_format", "the record seems to be Avro or Protobuf, which needs kafka.schema_registry and its framing"
)
_TOO_DEEP = Reject("too_large", f"the record is nested too deeply; the limit is {MAX_DEPTH} levels")
_NOT_AN_OBJECT = Reject("unreadable", "the record is not a JSON event: expected an object, or a list of them")
_BATCH_TOO_LARGE = Reject("too_large", f"the batch has over {MAX_EVENTS_IN_RECORD:,} events, or repeats a huge context")
_UNKNOWN_LINE = Reject(
    "unreadable",
    "the record is not a JSON object, Snowplow TSV or a whole line of an access log; "
    "to read CSV, map its columns by position in input.fields",
)


class Group(NamedTuple):
    """Records of one format."""

    format: Format
    records: FieldSource
    places: NDArray[np.int64]
    originals: Any
    """Indexing this by row gives the original record, for the rejected output."""


class Unread(NamedTuple):
    """A record, or one event within a record, that is rejected."""

    place: int
    original: Any
    reject: Reject


class _Stray(NamedTuple):
    """A record that is not plain JSON. If it is a line of text, `cells` holds its fields."""

    place: int
    original: bytes
    cells: Sequence[str | None] = ()


@dataclass
class _Buckets:
    """The records that were examined one by one, filed by what they turned out to be."""

    unwrapped: list[_Stray] = field(default_factory=list)
    lines: dict[LineFormat, list[_Stray]] = field(default_factory=lambda: defaultdict(list))
    unread: list[Unread] = field(default_factory=list)


class FormatDetector:
    def __init__(self, formats: Formats) -> None:
        self.formats, self._likely = formats, formats.unmarked
        self._envelope_keys = ENVELOPE_KEYS * formats.has_envelopes
        telling = [*(path for marker in formats.by_marker for path in marker), *((key,) for key in self._envelope_keys)]
        self._parser = cache(lambda format: JsonParser(format, telling))
        paths = [*telling, *(path for format in formats.by_marker.values() for path in format.paths)]
        self._object_keys = {key.lower() for path in paths for key in path[:-1]}

    def classify(self, values: pa.BinaryArray) -> tuple[list[Group], list[Unread]]:
        """Return the records grouped by format, and those that could not be read in any format."""
        groups, buckets, places = list[Group](), _Buckets(), np.arange(0, len(values) * PARTS, PARTS)
        for wrappings_left in range(_MOST_WRAPPINGS, -1, -1):
            for row, envelope_keys in self._group_json(values, places, groups, may_unwrap=wrappings_left > 0):
                self._examine(_Stray(int(places[row]), values[row].as_py()), envelope_keys, buckets)
            if not buckets.unwrapped or not wrappings_left:
                break
            inner, buckets.unwrapped = buckets.unwrapped, []
            values, places = pa.array([stray.original for stray in inner], pa.binary()), _places(inner)
        buckets.unread += [Unread(stray.place, stray.original, _why_not_json(stray)) for stray in buckets.unwrapped]
        return groups + [_lines(layout, strays) for layout, strays in buckets.lines.items()], buckets.unread

    def _group_json(
        self, values: pa.BinaryArray, places: NDArray[np.int64], groups: list[Group], may_unwrap: bool
    ) -> list[tuple[int, Sequence[str]]]:
        """Add the plain JSON objects to `groups`. Return the other rows, each with the keys that may hold events."""
        scanned = self._parser(scanned_as := self._likely).parse(values)
        others = dict.fromkeys((~scanned.found.is_sound).nonzero()[0].tolist(), tuple[str, ...]())
        for format, chosen, envelope_keys in self._formats_of(scanned):
            rows = np.arange(len(values))
            records = scanned
            if format is not scanned_as:
                rows, chosen = chosen.nonzero()[0], chosen[chosen]
                records = self._parser(format).parse(values.take(rows))
                self._likely = format if len(rows) > len(values) / 2 else self._likely
            if may_unwrap:
                keys = [key for key in envelope_keys if records.holds((key,))]
                is_wrapped = reduce(np.logical_or, (records.having((key,)) for key in keys), records.found.embeds_json)
                others |= dict.fromkeys(rows[chosen & is_wrapped].tolist(), tuple(keys))
                chosen = chosen & ~is_wrapped
            if records := records.only(chosen):
                groups.append(Group(format, records, places[rows[chosen]], records))
        return list(others.items())

    def _formats_of(self, scanned: JsonRecords) -> Iterator[tuple[Format, Mask, Sequence[str]]]:
        """Yield each format that some records are in, with a mask of those and the keys that make one an envelope."""
        left, found = scanned.found.is_sound, dict[Format, Mask]()
        for marker, format in self.formats.by_marker.items():
            if all(map(scanned.holds, marker)):
                chosen = reduce(and_, map(scanned.having, marker), left)
                found[format], left = found.get(format, np.False_) | chosen, left & ~chosen
                if not left.any():
                    break
        yield from ((format, rows, (BATCH,) * format.has_batches) for format, rows in found.items() if rows.any())
        if left.any():
            yield self.formats.unmarked, left, self._envelope_keys

    def _examine(self, stray: _Stray, envelope_keys: Sequence[str], buckets: _Buckets) -> None:
        """File one record in a bucket, or among the unread with the reason."""
        place, value, _ = stray
        try:
            if reject := self._file(stray, envelope_keys, buckets):
                buckets.unread.append(Unread(place, value, reject))
        except (ValueError, RecursionError) as error:
            buckets.unread.append(Unread(place, value, _unreadable(error)))

    def _file(self, stray: _Stray, envelope_keys: Sequence[str], buckets: _Buckets) -> Reject | None:
        place, value, _ = stray
        if not value:
            return Reject("empty", "the record is a tombstone" if value is None else "the record is empty")
        if len(value) > MAX_RECORD_BYTES:
            return _too_large(value)
        is_framed = value[0] == 0  # Confluent's schema registry: a zero, the schema's id, then the payload
        payload = value[_REGISTRY_HEADER_BYTES:] if is_framed else value.removeprefix(_BOM)
        if is_framed and not payload.startswith((b'{"', b"[{")):
            return _AVRO_OR_PROTOBUF
        if payload and len(payload) < len(value):
            buckets.unwrapped.append(_Stray(place, payload))
        elif not payload.lstrip().startswith(b"{") and (line := self._split(payload)):
            buckets.lines[line[0]].append(_Stray(place, payload, line[1]))
        elif payload.lstrip().startswith((b"{", b"[")):
            buckets.unwrapped += self._unwrapped(stray, envelope_keys)
        else:
            is_binary = payload.startswith((b"Obj\x01", b"\n")) or min(payload[:64], default=0) < ord("\t")
            return _AVRO_OR_PROTOBUF if is_binary else _UNKNOWN_LINE
        return None

    def _split(self, payload: bytes) -> tuple[LineFormat, Sequence[str | None]] | None:
        # A bad byte may lie in a field that nobody reads. Servers escape those in the others.
        line = payload.decode(errors="replace").rstrip("\r\n")
        return next(((layout, cells) for layout in self.formats.lines if (cells := layout.split(line))), None)

    def _unwrapped(self, stray: _Stray, envelope_keys: Sequence[str]) -> list[_Stray]:
        record = loads(stray.original)
        contents = envelopes.contents_of(record, envelope_keys) if stray.place % PARTS == 0 else []
        if len(contents) == 1 and not (contents[0].startswith(b"{") or self._split(contents[0])):
            contents = []  # it is an event, with a message of its own
        contents = contents or [msgspec.json.encode(envelopes.with_objects_unpacked(record, self._object_keys))]
        return [_Stray(stray.place + part, each) for part, each in enumerate(contents, start=len(contents) > 1)]


def _lines(layout: LineFormat, strays: list[_Stray]) -> Group:
    columns = zip(layout.columns, zip(*(stray.cells for stray in strays), strict=True), strict=True)
    return Group(layout.format, Rows(columns, len(strays)), _places(strays), [stray.original for stray in strays])


def _places(strays: list[_Stray]) -> NDArray[np.int64]:
    return np.array([stray.place for stray in strays], np.int64)


def _why_not_json(stray: _Stray) -> Reject:
    """Explain well-formed JSON that no unwrapping has made an event of."""
    return _TOO_DEEP if stray.original.startswith(b"{") else _NOT_AN_OBJECT


def _too_large(payload: bytes) -> Reject:
    return Reject("too_large", f"the record has {len(payload):,} bytes; the limit is {MAX_RECORD_BYTES:,}")


def _unreadable(error: Exception) -> Reject:
    if isinstance(error, BatchTooLargeError | RecursionError):
        return _TOO_DEEP if isinstance(error, RecursionError) else _BATCH_TOO_LARGE
    return Reject("unreadable", f"the record is not a JSON event: {error}")

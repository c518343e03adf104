"""Detects the format of each record in a batch, and groups the records by format.

A topic nearly always holds one format, so the whole batch is first parsed as the likely one. That parser takes only
records which certainly are in its format; the others are examined one by one. If it refuses most of a batch, the
commonest JSON format among those records becomes the likely one.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trailcast.ingest.codecs.columns import FieldSource, Rows
from trailcast.ingest.codecs.json_records import JsonParser
from trailcast.ingest.formats import Formats, access_log
from trailcast.ingest.formats.format import Format
from trailcast.ingest.formats.snowplow import TSV_COLUMNS
from trailcast.ingest.verdicts import MAX_DEPTH, MAX_EVENTS_IN_RECORD, MAX_RECORD_BYTES, Reject

PARTS = MAX_EVENTS_IN_RECORD + 1
"""An event's place in a batch is `record * PARTS + part`. Parts count from 1 in a record that holds several."""

_ENVELOPE_KEYS = ("batch", "message")
_REGISTRY_HEADER_BYTES = 5
_BOM = b"\xef\xbb\xbf"
_AVRO_OR_PROTOBUF = Reject("unsupported_format", "the record seems to be Avro or Protobuf, which must be sent as JSON")
_TOO_DEEP = Reject("too_large", f"the record is nested too deeply; the limit is {MAX_DEPTH} levels")
_NOT_AN_OBJECT = Reject("unreadable", "the record is not a JSON event: expected an object, or a list of them")
_PARSE_ERRORS = (msgspec.MsgspecError, ValueError, RecursionError)
_NULL = msgspec.Raw(b"null")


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


class _BatchTooLargeError(ValueError):
    pass


class _Stray(NamedTuple):
    """A record that the likely format's parser refused. If it is a line of text, `cells` holds its fields."""

    place: int
    original: bytes
    cells: Sequence[str | None] = ()


@dataclass
class _Buckets:
    """The records that were examined one by one, filed by what they turned out to be."""

    json: dict[str | None, list[_Stray]] = field(default_factory=dict)
    """JSON records by their marker key, or under None if they have no marker."""
    snowplow: list[_Stray] = field(default_factory=list)
    access_log: list[_Stray] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)


class FormatDetector:
    def __init__(self, formats: Formats) -> None:
        self.formats = formats
        self._parser = cache(JsonParser)
        keys: Any = [(key, msgspec.Raw, _NULL) for key in (*formats.by_marker, *_ENVELOPE_KEYS, "context")]
        self._outline = msgspec.json.Decoder(msgspec.defstruct("Outline", keys) | list[msgspec.Raw]).decode
        self._likely = self._parser_for("action" if "action" in formats.by_marker else None)

    def classify(self, values: pa.BinaryArray) -> tuple[list[Group], list[Unread]]:
        """Return the records grouped by format, and those that could not be read in any format."""
        groups, refused = _parse(self._likely, values, np.arange(0, len(values) * PARTS, PARTS))
        if not refused:
            return groups, []

        buckets = _Buckets()
        for record, value in zip(refused, values.take(refused).to_pylist(), strict=True):
            self._examine(record * PARTS, value, buckets)
        groups.extend(self._groups(buckets))
        if buckets.json and len(refused) > len(values) / 2:
            sizes = Counter({marker: len(bucket) for marker, bucket in buckets.json.items()})
            self._likely = self._parser_for(sizes.most_common(1)[0][0])
        return groups, buckets.unread

    def _parser_for(self, marker: str | None) -> JsonParser:
        """Return a parser that takes only the records which `_examine_json` would file under this marker."""
        markers = tuple(self.formats.by_marker)
        if marker is not None:
            return self._parser(self.formats.by_marker[marker], marker, markers[: markers.index(marker)])
        return self._parser(self.formats.unmarked, None, markers + _ENVELOPE_KEYS * self.formats.has_envelopes)

    def _examine(self, place: int, value: bytes | None, buckets: _Buckets) -> None:
        """File one record in its format's bucket, or among the unread with the reason."""
        if not value:
            reject = Reject("empty", "the record is a tombstone" if value is None else "the record is empty")
        elif len(value) > MAX_RECORD_BYTES:
            reject = _too_large(value)
        else:
            framed = value[0] == 0  # Confluent's schema registry: a zero, the schema's id, then the payload
            payload = value[_REGISTRY_HEADER_BYTES:] if framed else value.removeprefix(_BOM)
            try:
                return self._examine_json(place, payload, buckets)
            except _PARSE_ERRORS as error:
                if not framed and _examine_line(place, payload, buckets):
                    return None
                binary = framed and not payload.startswith(b'{"')
                reject = _AVRO_OR_PROTOBUF if binary else _unreadable(payload, error)
        return buckets.unread.append(Unread(place, value, reject))

    def _examine_json(self, place: int, payload: bytes, buckets: _Buckets, outermost: bool = True) -> None:
        outline = self._outline(payload)
        marker = next((key for key in self.formats.by_marker if getattr(outline, key, _NULL) != _NULL), None)
        if outermost and marker is None and (contents := self._contents(outline)):
            for part, content in enumerate(contents, start=len(contents) > 1):
                try:
                    self._examine_json(place + part, content, buckets, outermost=False)
                except _PARSE_ERRORS as error:
                    buckets.unread.append(Unread(place + part, content, _unreadable(content, error)))
        else:
            buckets.json.setdefault(marker, []).append(_Stray(place, payload))

    def _contents(self, outline: Any) -> list[bytes]:
        """Unwrap the events in an array, in a tracker's batch, or under RudderStack's `message`."""
        if isinstance(outline, list):
            return _batch(outline, b"")
        if self.formats.has_envelopes:
            if (batch := bytes(outline.batch)).startswith(b"["):
                return _batch(msgspec.json.decode(batch, type=list[msgspec.Raw]), bytes(outline.context))
            if (message := bytes(outline.message)).startswith(b"{"):
                return [message]
        return []

    def _groups(self, buckets: _Buckets) -> Iterator[Group]:
        for marker, bucket in buckets.json.items():
            parser = self._parser(self.formats.by_marker[marker] if marker else self.formats.unmarked)
            groups, refused = _parse(parser, pa.array([stray.original for stray in bucket]), _places(bucket))
            yield from groups
            for index in refused:  # all are well-formed, or they would not be in a bucket
                place, original, _ = bucket[index]
                buckets.unread.append(Unread(place, original, _why_refused(original)))
        if buckets.snowplow:
            yield _lines(self.formats.snowplow, TSV_COLUMNS, buckets.snowplow)
        if buckets.access_log:
            yield _lines(self.formats.access_log, access_log.COLUMNS, buckets.access_log)


def _parse(parser: JsonParser, values: pa.BinaryArray, places: NDArray[np.int64]) -> tuple[list[Group], list[int]]:
    records, refused = parser.parse(values)
    return [Group(parser.format, records, places[records.rows], records)] if records else [], refused


def _why_refused(payload: bytes) -> Reject:
    if len(payload) > MAX_RECORD_BYTES:
        return _too_large(payload)
    return _TOO_DEEP if payload.lstrip().startswith(b"{") else _NOT_AN_OBJECT


def _too_large(payload: bytes) -> Reject:
    return Reject("too_large", f"the record has {len(payload):,} bytes; the limit is {MAX_RECORD_BYTES:,}")


def _batch(items: list[msgspec.Raw], shared_context: bytes) -> list[bytes]:
    """Return the events of a batch, each with the batch's `context` merged into its own, which takes precedence."""
    if len(items) > MAX_EVENTS_IN_RECORD or len(items) * len(shared_context) > 8 * MAX_RECORD_BYTES:
        raise _BatchTooLargeError
    contents = list(map(bytes, items))
    if not any(content.startswith(b"{") for content in contents):
        return []
    if not shared_context.startswith(b"{"):
        return contents
    context = msgspec.json.decode(shared_context)
    return [_with_context(content, context) if content.startswith(b"{") else content for content in contents]


def _with_context(content: bytes, context: dict[str, Any]) -> bytes:
    event = msgspec.json.decode(content)
    own = event.get("context")
    return msgspec.json.encode(event | {"context": context | (own if isinstance(own, dict) else {})})


def _examine_line(place: int, payload: bytes, buckets: _Buckets) -> bool:
    """File a line of Snowplow's TSV or of an access log, and return False if it is neither."""
    try:
        line = payload.decode().rstrip("\r\n")
    except UnicodeDecodeError:
        return False
    if line.count("\t") == len(TSV_COLUMNS) - 1:
        buckets.snowplow.append(_Stray(place, payload, line.split("\t")))
    elif match := access_log.LINE.match(line):
        buckets.access_log.append(_Stray(place, payload, match.groups()))
    else:
        return False
    return True


def _lines(format: Format, names: Sequence[str], bucket: list[_Stray]) -> Group:
    columns = zip(names, zip(*(stray.cells for stray in bucket), strict=True), strict=True)
    return Group(format, Rows(columns, len(bucket)), _places(bucket), [stray.original for stray in bucket])


def _places(bucket: list[_Stray]) -> NDArray[np.int64]:
    return np.array([stray.place for stray in bucket], np.int64)


def _unreadable(payload: bytes, error: Exception) -> Reject:
    if isinstance(error, _BatchTooLargeError):
        return Reject("too_large", f"the batch has over {MAX_EVENTS_IN_RECORD:,} events, or repeats a huge context")
    if isinstance(error, RecursionError):
        return _TOO_DEEP
    if isinstance(error, UnicodeError):
        return Reject("unreadable", "the record is not valid UTF-8")
    if payload.lstrip().startswith((b"{", b"[")):
        return Reject("unreadable", f"the record is not a JSON event: {str(error).removeprefix('JSON is malformed: ')}")
    if payload.startswith((b"Obj\x01", b"\n")) or min(payload[:64], default=0) < ord("\t"):
        return _AVRO_OR_PROTOBUF
    return Reject("unreadable", "the record is not a JSON object, Snowplow TSV or a whole line of an access log")

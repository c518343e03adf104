"""Sorts a batch of records by format.

A topic nearly always holds one format, so the whole batch is first parsed as the one that was most common last
time. That parser takes only records which certainly are in its format; the others are examined one by one.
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
    """The record behind each row, by index."""


class Unread(NamedTuple):
    place: int
    original: Any
    reject: Reject


class _BatchTooLargeError(ValueError):
    pass


class _Stray(NamedTuple):
    place: int
    original: bytes
    cells: Sequence[str | None] = ()


@dataclass
class _Piles:
    json: dict[str | None, list[_Stray]] = field(default_factory=dict)
    """By marker."""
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

    def sort(self, values: pa.BinaryArray) -> tuple[list[Group], list[Unread]]:
        groups, refused = _parse(self._likely, values, np.arange(0, len(values) * PARTS, PARTS))
        if not refused:
            return groups, []

        piles = _Piles()
        for record, value in zip(refused, values.take(refused).to_pylist(), strict=True):
            self._examine(record * PARTS, value, piles)
        groups.extend(self._groups(piles))
        if piles.json and len(refused) > len(values) / 2:
            sizes = Counter({marker: len(pile) for marker, pile in piles.json.items()})
            self._likely = self._parser_for(sizes.most_common(1)[0][0])
        return groups, piles.unread

    def _parser_for(self, marker: str | None) -> JsonParser:
        """A parser of just those records that `_examine_json` would put on this marker's pile."""
        markers = tuple(self.formats.by_marker)
        if marker is not None:
            return self._parser(self.formats.by_marker[marker], marker, markers[: markers.index(marker)])
        return self._parser(self.formats.unmarked, None, markers + _ENVELOPE_KEYS * self.formats.has_envelopes)

    def _examine(self, place: int, value: bytes | None, piles: _Piles) -> None:
        if not value:
            reject = Reject("empty", "the record is a tombstone" if value is None else "the record is empty")
        elif len(value) > MAX_RECORD_BYTES:
            reject = _too_large(value)
        else:
            framed = value[0] == 0  # Confluent's schema registry: a zero, the schema's id, then the payload
            payload = value[_REGISTRY_HEADER_BYTES:] if framed else value.removeprefix(_BOM)
            try:
                return self._examine_json(place, payload, piles)
            except _PARSE_ERRORS as error:
                if not framed and _examine_line(place, payload, piles):
                    return None
                binary = framed and not payload.startswith(b'{"')
                reject = _AVRO_OR_PROTOBUF if binary else _unreadable(payload, error)
        return piles.unread.append(Unread(place, value, reject))

    def _examine_json(self, place: int, payload: bytes, piles: _Piles, outermost: bool = True) -> None:
        outline = self._outline(payload)
        marker = next((key for key in self.formats.by_marker if getattr(outline, key, _NULL) != _NULL), None)
        if outermost and marker is None and (contents := self._contents(outline)):
            for part, content in enumerate(contents, start=len(contents) > 1):
                try:
                    self._examine_json(place + part, content, piles, outermost=False)
                except _PARSE_ERRORS as error:
                    piles.unread.append(Unread(place + part, content, _unreadable(content, error)))
        else:
            piles.json.setdefault(marker, []).append(_Stray(place, payload))

    def _contents(self, outline: Any) -> list[bytes]:
        """The events in an array, in a tracker's batch, or under RudderStack's `message`."""
        if isinstance(outline, list):
            return _batch(outline, b"")
        if self.formats.has_envelopes:
            if (batch := bytes(outline.batch)).startswith(b"["):
                return _batch(msgspec.json.decode(batch, type=list[msgspec.Raw]), bytes(outline.context))
            if (message := bytes(outline.message)).startswith(b"{"):
                return [message]
        return []

    def _groups(self, piles: _Piles) -> Iterator[Group]:
        for marker, pile in piles.json.items():
            parser = self._parser(self.formats.by_marker[marker] if marker else self.formats.unmarked)
            groups, refused = _parse(parser, pa.array([stray.original for stray in pile]), _places(pile))
            yield from groups
            for index in refused:  # all are well-formed, or they would not be on a pile
                place, original, _ = pile[index]
                piles.unread.append(Unread(place, original, _why_refused(original)))
        if piles.snowplow:
            yield _lines(self.formats.snowplow, TSV_COLUMNS, piles.snowplow)
        if piles.access_log:
            yield _lines(self.formats.access_log, access_log.COLUMNS, piles.access_log)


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
    """Each event of a batch, with the batch's own `context` under the event's."""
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


def _examine_line(place: int, payload: bytes, piles: _Piles) -> bool:
    try:
        line = payload.decode().rstrip("\r\n")
    except UnicodeDecodeError:
        return False
    if line.count("\t") == len(TSV_COLUMNS) - 1:
        piles.snowplow.append(_Stray(place, payload, line.split("\t")))
    elif match := access_log.LINE.match(line):
        piles.access_log.append(_Stray(place, payload, match.groups()))
    else:
        return False
    return True


def _lines(format: Format, names: Sequence[str], pile: list[_Stray]) -> Group:
    columns = zip(names, zip(*(stray.cells for stray in pile), strict=True), strict=True)
    return Group(format, Rows(columns, len(pile)), _places(pile), [stray.original for stray in pile])


def _places(pile: list[_Stray]) -> NDArray[np.int64]:
    return np.array([stray.place for stray in pile], np.int64)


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

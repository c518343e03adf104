"""Builds the entries of the rejected output, by default with personal details removed."""

import re
from itertools import islice
from typing import Any

import orjson
from msgspec import Raw

from trailcast.ingest.codecs.lenient_json import loads
from trailcast.ingest.verdicts import MAX_RECORD_BYTES
from trailcast.schemas.outputs import Rejected, to_json

REMOVED = "[removed]"
MAX_COPY_BYTES = 16_000
_MAX_REASON = 1000
_MAX_SHAPE = 200
_MAX_KEYS = 200
_MAX_DEPTH = 4

# Nobody can list every field that may be personal, so this lists the ones that are not.
_HARMLESS = frozenset(
    {"action", "behaviour", "event", "event_id", "event_name", "event_timestamp", "messageId", "timestamp", "type"}
)
_ADDRESS = re.compile(r"@|\d+\.\d+\.\d+\.\d+|::|(?:[0-9a-fA-F]{1,4}:){7}")
_LOOKS_PERSONAL = re.compile(f"[/?]|{_ADDRESS.pattern}")  # a link may be private


def rejected_record(reason: str, source: dict[str, str | int], record: Any, redact: bool) -> bytes:
    """Encode one entry of the rejected output. `record` is the original: its bytes, a table's row, or None.

    >>> rejected_record("why", {"file": "a", "line": 2}, b'{"user_id": "ann", "action": 3}', redact=True)
    b'{"reason":"why","source":{"file":"a","line":2},"record":{"user_id":"[removed]","action":3},"version":1}'
    """
    copy = _copy(record, redact)
    if len(copy) > MAX_COPY_BYTES:
        copy = orjson.dumps(copy[: MAX_COPY_BYTES // 2].decode(errors="ignore"))
    return to_json(Rejected(reason[:_MAX_REASON], source, Raw(copy)))


def quoted(value: str) -> str:
    """Quote a value for a rejection's reason, masked if it is long or looks like an email or IP address."""
    return repr(shape_of(value) if len(value) > 60 or _ADDRESS.search(value) else value)


def shape_of(text: str) -> str:
    """Mask letters and digits but keep punctuation, which is usually enough to see what is wrong with the text.

    >>> shape_of('{"ip": 10.0.0.7')
    '{"xx": 00.0.0.0'
    """
    return re.sub(r"[^\W\d]", "x", re.sub(r"\d", "0", text[:_MAX_SHAPE]))


def _copy(record: Any, redact: bool) -> bytes:
    if not isinstance(record, bytes):
        return orjson.dumps(_redacted(record) if redact else record, default=str)
    try:
        return _copy(loads(record[:MAX_RECORD_BYTES]), redact)
    except (ValueError, RecursionError, orjson.JSONEncodeError):
        text = record[:MAX_COPY_BYTES].decode(errors="replace")
        return orjson.dumps(shape_of(text) if redact else text)


def _redacted(value: Any, key: str = "", depth: int = 0) -> Any:
    if isinstance(value, dict) and depth < _MAX_DEPTH:
        items = islice(value.items(), _MAX_KEYS)
        return {_unless_personal(name): _redacted(inner, name, depth + 1) for name, inner in items}
    if value is None or value == "" or (key in _HARMLESS and isinstance(value, int | float)):
        return value
    if key in _HARMLESS and isinstance(value, str):
        return _unless_personal(value)
    return REMOVED


def _unless_personal(text: str) -> str:
    text = text[:_MAX_SHAPE]
    return shape_of(text) if _LOOKS_PERSONAL.search(text) else text

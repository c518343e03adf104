"""Parses JSON as producers really write it, so that an odd value does not cost the record that holds it."""

import json
import re
from typing import Any

import msgspec

_ESCAPES = re.compile(r"\\(?:ud[89ab][\da-f]{2}\\ud[c-f][\da-f]{2}|(?P<lone>ud[89a-f][\da-f]{2})|.)", re.IGNORECASE)


def loads(text: str | bytes) -> Any:
    r"""Parse JSON, or raise `ValueError` or `RecursionError`.

    Python writes NaN and Infinity, which are read as null. JavaScript cuts text in the middle of an emoji, whose half
    is replaced, as is a byte that is not UTF-8. A string may hold control characters.

    >>> loads(rb'[NaN, "cut \ud83d"]') == [None, "cut \ufffd"]
    True
    """
    try:
        return msgspec.json.decode(text)
    except (msgspec.MsgspecError, UnicodeError):
        text = text if isinstance(text, str) else text.decode(errors="replace")
        text = _ESCAPES.sub(lambda escape: "\ufffd" if escape["lone"] else escape[0], text)
        return json.loads(text, strict=False, parse_constant=lambda _: None)


def unpacked(value: Any) -> Any:
    """Parse text as JSON, which is how tables hold nested values. Invalid JSON gives None; other types pass through."""
    if not isinstance(value, str | bytes):
        return value
    try:
        return loads(value) if value else None
    except (ValueError, RecursionError):
        return None

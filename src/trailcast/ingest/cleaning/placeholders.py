"""The ids that stand for nobody. Taken for real, each would merge all who send it into one person."""

import hashlib
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from trailcast.ingest.cleaning.blanks import Blanks
from trailcast.ingest.cleaning.fields import NO_VALUE_WORDS
from trailcast.ingest.cleaning.text import NO_TEXT

_WORDS = (
    *NO_VALUE_WORDS,
    *("none", "nil", "NA", "(null)", "(none)", "not set", "unknown", "true", "false", "{}", "[]", "-1"),
    *("anonymous", "guest", "not_authenticated", "unauthenticated", "not logged in", "logged_out"),
    # A field's name is sent in place of its value.
    *("id", "email", "user_id", "userId", "anonymous_id", "anonymousId", "distinct_id", "distinctId", "device_id"),
    "$posthog_cookieless",
    "00000000-0000-0000-0000-000000000000",
)
_HASHED_NOTHING = tuple(
    hashlib.new(name, text, usedforsecurity=False).hexdigest()
    for name in ("md5", "sha1", "sha256")
    for text in (b"", b"undefined", b"null")
)
_TEMPLATE = r"^(\{\{.*\}\}|<%.*%>|[$#]?[{<\[%][A-Za-z_. ]+[}>\]%])$"
_TEMPLATE_ENDS = b"}>]%"


def placeholder_words(more: Iterable[str]) -> Blanks:
    """Each also matches in quotes, as when a value was encoded twice."""
    return Blanks(
        f"{quote}{word}{quote}" for word in ("", *_WORDS, *_HASHED_NOTHING, *more) for quote in ("", '"', "'")
    )


def without_templates(ids: pa.Array | None) -> pa.Array | None:
    """Blank the variables that no template engine filled in, such as `{{user_id}}` and `${userId}`."""
    if ids is None or not any(map(bytes(ids.buffers()[2] or b"").__contains__, _TEMPLATE_ENDS)):
        return ids
    return pc.if_else(pc.match_substring_regex(ids, _TEMPLATE), NO_TEXT, ids)

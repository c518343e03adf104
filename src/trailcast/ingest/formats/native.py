"""trailcast's own events."""

from trailcast.config.input import PERSONAL_FIELDS, InputSettings
from trailcast.ingest.formats.format import Format, Place, at, own_fields
from trailcast.schemas.events import context_column

SENT_MARKER = "trailcast"
_EVENT_FIELDS = ("user_id", "anonymous_id", "session_id", "event_id", "timestamp", "action", "topic", "behaviour")
_ITEM_FIELDS = ("item", "url", "value", "site")
_MARKERS = ("action", "user_id+url+timestamp", "anonymous_id+url+timestamp")
_SENT_FIELDS = (
    *("navigation", "stated_time", "from_url", "page_type", "view", "sequence", "content_key", "rejected"),
    *("removes", "product_ids"),
)


def native(settings: InputSettings) -> Format:
    names = (*_EVENT_FIELDS, *_ITEM_FIELDS, *PERSONAL_FIELDS, "navigation", "user_agent", "consent")
    fields = {name: at(name) for name in names}
    fields["behaviour"] += at("behavior")
    return Format(fields | {column: (Place((name,)),) for column, name in _named_columns(settings).items()}, _MARKERS)


def sent(settings: InputSettings) -> Format:
    """The format that `trailcast send` writes. Its events are clean already, so the user's mapping is not applied."""
    extras = {name: at(name) for name in _SENT_FIELDS}
    named = {column: (Place((sent_key(column),)),) for column in _named_columns(settings)}
    return Format({**native(settings).fields, **extras, **named}, (SENT_MARKER,))


def sent_key(column: str) -> str:
    """Return a column's key in a sent record. A context loses its prefix, unless its name is also a field's."""
    name = column.removeprefix(context_column(""))
    return column if name in (*_EVENT_FIELDS, *_ITEM_FIELDS, *_SENT_FIELDS, SENT_MARKER) else name


def _named_columns(settings: InputSettings) -> dict[str, str]:
    return {context_column(name): name for name in settings.all_contexts} | own_fields(settings)

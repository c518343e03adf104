"""trailcast's own events."""

from trailcast.schemas.events import context_column
from trailcast.schemas.formats.format import Format, Place, at
from trailcast.schemas.settings.input import PERSONAL_FIELDS, InputSettings

SENT_MARKER = "trailcast"
_EVENT_FIELDS = ("user_id", "anonymous_id", "session_id", "event_id", "timestamp", "action", "topic", "behaviour")


def native(settings: InputSettings) -> Format:
    names = (*_EVENT_FIELDS, *PERSONAL_FIELDS, "navigation", "user_agent", "consent")
    fields = {name: at(name) for name in names}
    fields["behaviour"] += at("behavior")
    return Format(fields | {context_column(name): (Place((name,)),) for name in settings.all_contexts}, ("action",))


def sent(settings: InputSettings) -> Format:
    """What `trailcast send` writes: native events that are clean already, so that no mapping applies to them."""
    extras = {name: at(name) for name in ("stated_time", "from_url", "rejected")}
    return Format({**native(settings).fields, **extras}, (SENT_MARKER,))

"""PostHog's events, and Mixpanel's, whose properties have the same names: as sent, and as exported."""

from trailcast.config.input import InputSettings
from trailcast.ingest.formats.commerce import PAGE_URLS, SCREEN_NAMES, commerce_fields
from trailcast.ingest.formats.format import Format, Place, at, own_fields, picked
from trailcast.schemas.events import context_column

_MARKERS = ("distinct_id", "properties.distinct_id", "properties.$device_id", "properties.$user_id")


def posthog(settings: InputSettings) -> Format:
    fields = commerce_fields("properties") | {
        "user_id": _properties("$user_id") + at("user_id"),
        "anonymous_id": _properties("$device_id", "$anon_distinct_id") + at("device_id"),
        "distinct_id": _properties("distinct_id"),
        "identified": _properties("$is_identified"),
        "session_id": _properties("$session_id"),
        "event_id": at("uuid") + _properties("$insert_id") + at("insert_id"),
        "timestamp": at("timestamp") + _properties("$time", "time"),
        "event": at("event", "event_name", "mp_event_name"),
        "action": _properties("$screen_name", *SCREEN_NAMES),
        "url": _properties("$current_url", "mp_page", *PAGE_URLS, "$pathname", "current_url_path"),
        "host": _properties("$host", "current_domain"),
        "ip": _properties("$ip", "ip"),
        "user_agent": _properties("$raw_user_agent"),
        "region": _properties("$geoip_subdivision_1_name", "$region"),
        context_column("country"): _properties("$geoip_country_code", "mp_country_code"),
        context_column("device"): picked("properties.$device_type", lambda name: str(name).lower()),
    }
    for column, name in own_fields(settings).items():
        fields.setdefault(column, _properties(name))
    return Format(fields, _MARKERS, free_form=True)


def _properties(*names: str) -> tuple[Place, ...]:
    """Some exports make each property a column of its own."""
    return at(*(path for name in names for path in (f"properties.{name}", name)))

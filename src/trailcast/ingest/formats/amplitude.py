"""Amplitude's events: as its SDKs send them, and as it exports them."""

from trailcast.config.input import InputSettings
from trailcast.ingest.formats.commerce import PAGE_URLS, SCREEN_NAMES, commerce_fields
from trailcast.ingest.formats.format import Format, Place, at, own_fields
from trailcast.schemas.events import context_column

_BESIDE_EVENT_TYPE = ("device_id", "amplitude_id", "event_properties", "insert_id", "user_id+time")


def amplitude(settings: InputSettings) -> Format:
    fields = commerce_fields("event_properties") | {
        "user_id": at("user_id"),
        "anonymous_id": at("device_id"),
        "session_id": at("session_id"),
        "event_id": at("$insert_id", "insert_id", "uuid"),
        "timestamp": at("event_time", "time", "client_event_time"),
        # `event_time` is corrected for the device's clock at each delivery, so a retry changes it.
        "stated_time": at("client_event_time"),
        "event": at("event_type"),
        "action": _properties("[Amplitude] Screen Name", *SCREEN_NAMES),
        "url": _properties("[Amplitude] Page Location", "[Amplitude] Page URL", *PAGE_URLS, "[Amplitude] Page Path"),
        "host": _properties("[Amplitude] Page Domain"),
        "ip": at("ip_address", "ip"),
        "user_agent": at("user_agent"),
        "region": at("region"),
        context_column("country"): at("country"),
    }
    fields["item"] += _properties("$productId") + at("productId")
    fields["value"] += _properties("$revenue", "$price") + at("revenue", "price")
    for column, name in own_fields(settings).items():
        fields.setdefault(column, _properties(name) + at(f"user_properties.{name}", name))
    return Format(fields, tuple(f"event_type+{keys}" for keys in _BESIDE_EVENT_TYPE), free_form=True)


def _properties(*names: str) -> tuple[Place, ...]:
    return at(*(f"event_properties.{name}" for name in names))

"""Google Analytics 4's export to BigQuery."""

from functools import partial
from typing import Any

from trailcast.config.input import InputSettings
from trailcast.ingest.formats.commerce import ids_of
from trailcast.ingest.formats.format import Format, Place, at, dig, listed, own_fields, picked
from trailcast.schemas.events import context_column

KEYED_LISTS = ("event_params", "user_properties")
_VALUE_KEYS = ("string_value", "int_value", "double_value", "float_value")
_SCREEN_NAMES = ("firebase_screen", "screen_name", "ga_screen", "firebase_screen_class", "screen_class")


def ga4(settings: InputSettings) -> Format:
    fields = {
        "user_id": at("user_id"),
        "anonymous_id": at("user_pseudo_id"),
        "session_id": parameter("ga_session_id"),
        "timestamp": at("event_timestamp"),
        "event": at("event_name"),
        "batch_page": at("batch_page_id") + parameter("batch_page_id"),
        "batch_request": at("batch_ordering_id") + parameter("batch_ordering_id"),
        "batch_index": at("batch_event_index"),
        "action": picked("event_params", partial(_value_of, _SCREEN_NAMES)),
        "host": at("device.web_info.hostname"),
        "url": parameter("page_location"),
        "topic": at("items.0.item_category") + parameter("content_group"),
        "first_item": at("items.0.item_id", "items.0.item_name"),
        "product_ids": picked("items", partial(ids_of, ("item_id", "item_name"))),
        "value": at("ecommerce.purchase_revenue", "items.0.price"),
        "consent": at("privacy_info.analytics_storage"),
        "region": at("geo.region"),
        context_column("country"): at("geo.country"),
        context_column("device"): at("device.category"),
    }
    for column, name in own_fields(settings).items():
        fields.setdefault(column, parameter(name) + parameter(name, "user_properties"))
    return Format(fields, ("user_pseudo_id", "event_params"), free_form=True, has_unique_times=True)


def parameter(name: str, within: str = "event_params") -> tuple[Place, ...]:
    """Make the place of a named value in one of GA4's lists of keys and typed values."""
    return picked(within, partial(_value_of, (name,)))


def _value_of(names: tuple[str, ...], parameters: Any) -> Any:
    """Return the value of the first of these parameters that is given."""
    given = [entry for entry in listed(parameters) if isinstance(entry, dict) and entry.get("key") in names]
    if not given:
        return None
    entry = min(given, key=lambda each: names.index(each["key"]))
    values = (dig(entry, ("value", key)) for key in _VALUE_KEYS)
    return next((value for value in values if value is not None), None)

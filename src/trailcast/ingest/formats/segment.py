"""Segment's events, and RudderStack's, which follow the same specification."""

from functools import partial
from typing import Any

from trailcast.config.input import InputSettings
from trailcast.ingest.codecs.lenient_json import unpacked
from trailcast.ingest.formats.commerce import commerce_fields
from trailcast.ingest.formats.format import Format, at, dig, listed, own_fields, picked
from trailcast.schemas.events import context_column


def segment(settings: InputSettings) -> Format:
    categories = frozenset(name.lower() for name in settings.consent_categories)
    fields = commerce_fields("properties") | {
        "user_id": at("userId"),
        "anonymous_id": at("anonymousId", "previousId"),
        "session_id": at("context.sessionId"),
        "event_id": at("messageId"),
        "timestamp": at("timestamp", "originalTimestamp", "receivedAt", "sentAt"),
        # `timestamp` is corrected for the device's clock at each delivery, so a retry changes it.
        "stated_time": at("originalTimestamp"),
        "event": picked("type", lambda call: None if str(call).lower() == "track" else call) + at("event"),
        "action": at("name", "properties.name", "event"),
        "url": at("properties.url", "context.page.url", "properties.path", "context.page.path"),
        "base_url": at("context.page.url"),
        "path": at("properties.path", "context.page.path"),
        "topic": at("properties.category", "category", "properties.products.0.category"),
        "ip": at("context.ip", "request_ip"),
        "user_agent": at("context.userAgent"),
        "from_browser": picked("channel", lambda channel: channel != "server"),
        "consent": picked("context.consent.categoryPreferences", partial(_segment_consent, categories))
        + picked("context.consentManagement", partial(_rudderstack_consent, categories)),
        "region": at("context.location.region", "context.traits.address.state", "traits.address.state"),
        context_column("country"): at("context.location.country"),
    }
    for name in ("gender", "age", "marriage", "education", "income"):
        fields[name] = at(f"context.traits.{name}", f"traits.{name}")
    for column, name in own_fields(settings).items():
        fields.setdefault(column, at(f"properties.{name}", f"context.traits.{name}"))
    return Format(fields, ("messageId", "anonymousId", "userId"), free_form=True, has_batches=True)


def _segment_consent(categories: frozenset[str], preferences: Any) -> bool | None:
    preferences = unpacked(preferences)
    if not isinstance(preferences, dict):
        return None
    refused = [name for name, given in preferences.items() if given is False]
    return _consents(categories, refused, allows_some=len(refused) < len(preferences))


def _rudderstack_consent(categories: frozenset[str], choice: Any) -> bool:
    allowed = dig(choice, ("allowedConsentIds",))
    return _consents(categories, listed(dig(choice, ("deniedConsentIds",))), allows_some=allowed != [])


def _consents(categories: frozenset[str], refused: list[Any], allows_some: bool) -> bool:
    """Consent holds unless one of the configured categories is refused, or every category is, whatever its name."""
    return not refused or (allows_some and categories.isdisjoint(str(name).lower() for name in refused))

"""Takes events out of what producers wrap them in: lists, trackers' batches, log shippers' messages and strings."""

from collections.abc import Collection
from typing import Any

import msgspec

from trailcast.ingest.codecs.lenient_json import unpacked
from trailcast.ingest.verdicts import MAX_EVENTS_IN_RECORD, MAX_RECORD_BYTES

BATCH = "batch"
"""The key of Segment's, RudderStack's and PostHog's batches, which may have an event's own keys beside it."""
ENVELOPE_KEYS = (BATCH, "events", "message", "payload", "log")
"""The others are Amplitude's, RudderStack's or Filebeat's, Kafka Connect's and Fluentd's."""


class BatchTooLargeError(ValueError):
    pass


def contents_of(record: Any, keys: Collection[str]) -> list[bytes]:
    """Return the events in a list or under one of these keys, or nothing if there are none. Text is given as it is.

    >>> contents_of({"batch": [{"type": "page"}], "context": {"ip": "::1"}}, ENVELOPE_KEYS)
    [b'{"type":"page","context":{"ip":"::1"}}']
    """
    if isinstance(record, list):
        return _events_in(record, None)
    for key in keys:
        match record.get(key):
            case list(events):
                return _events_in(events, record.get("context"))
            case dict(event) if key != BATCH:
                return [msgspec.json.encode(event)]
            case str(line) if line and key != BATCH:
                return [line.encode()]
    return []


def with_objects_unpacked(record: Any, keys: Collection[str]) -> Any:
    """Parse the strings of JSON that stand for objects under these keys, which are in lower case."""
    if not isinstance(record, dict):
        return record
    return {
        key: with_objects_unpacked(unpacked(value) or value, keys) if key.lower() in keys else value
        for key, value in record.items()
    }


def _events_in(events: list[Any], context: Any) -> list[bytes]:
    """Give each event the batch's `context`, under its own."""
    context = context if isinstance(context, dict) else {}
    if len(events) > MAX_EVENTS_IN_RECORD or len(events) * len(msgspec.json.encode(context)) > 8 * MAX_RECORD_BYTES:
        raise BatchTooLargeError
    if not any(isinstance(event, dict) for event in events):
        return []
    for event in events if context else ():
        if isinstance(event, dict):
            event["context"] = context | (event["context"] if isinstance(event.get("context"), dict) else {})
    return list(map(msgspec.json.encode, events))

"""A batch of clean events: what every input format becomes, and all that the pipeline sees.

A batch is an Arrow record batch, so that compiled code reads its text in place, and so that it can be sorted,
split and sent to another worker without touching each event from Python.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import pyarrow as pa

Events: TypeAlias = pa.RecordBatch
ByReason: TypeAlias = Mapping[str, Sequence[int]]

BACKGROUND_CATEGORIES = ("region", "gender", "marriage", "education")
BACKGROUND_NUMBERS = ("age", "income")
NUMBERS = (*BACKGROUND_NUMBERS, "value")
ID_SEPARATOR = "\t"

ARRIVED = pa.field("arrived", pa.int64())
"""The column that the workers add to events: the Kafka time of their record."""

# The bits of an event's `view`.
PAGE_CALL = 1
"""It reports that a page or a screen was opened."""
PRODUCT_VIEW = 2
"""It reports that its item was viewed."""
OWN_ACTION = 4
"""The site named its action, so no page type may replace that."""
PRODUCT_PATH = 8
"""Its URL is a plain path that ends in its product's id, and so is no private link."""
FROM_SERVER = 16
"""It has no anonymous id, though its tracker gives every device one."""


def number_column(name: str) -> str:
    return f"number:{name}"


def context_column(name: str) -> str:
    return f"context:{name}"


def shows_devices(events: Events) -> bool:
    """Whether these events show that one with only a user id may belong to a device."""
    if (events["view"].to_numpy() & FROM_SERVER).any():
        return True
    users, devices = events["user_id"], events["anonymous_id"]
    return (
        len(events) not in (users.null_count, devices.null_count)
        and devices.filter(users.is_valid()).null_count < len(users) - users.null_count
    )


def with_column(events: Events, name: str, column: pa.Array) -> Events:
    return events.set_column(events.schema.get_field_index(name), events.schema.field(name), column)


def event_schema(contexts: Sequence[str], numbers: Sequence[str] = ()) -> pa.Schema:
    """The columns of a batch, given the names of the explicit contexts and of the site's own numbers.

    Text is valid UTF-8 and never empty.
    """
    return pa.schema(
        [
            # Which of the records given to the decoder held this event. One record may hold several.
            pa.field("record", pa.int64(), nullable=False),
            # The anonymous id where there is one, else the user id. It decides the shard and the session.
            pa.field("visitor", pa.string(), nullable=False),
            pa.field("user_id", pa.string()),
            pa.field("anonymous_id", pa.string()),
            # The key of the device that an event with only a user id has joined. Decoding leaves it null.
            pa.field("joined_device", pa.binary()),
            pa.field("session_id", pa.string()),
            # As given, else derived from the event's position.
            pa.field("event_id", pa.string(), nullable=False),
            # Milliseconds since the epoch.
            pa.field("timestamp", pa.int64(), nullable=False),
            # The time that the sender stated, which a retry repeats, or 0. It tells apart events that share an id.
            pa.field("stated_time", pa.int64(), nullable=False),
            # It orders a visitor's events of one millisecond: by their microseconds, then by GA4's batch fields.
            pa.field("sequence", pa.int64(), nullable=False),
            # Unless it is 0, it stands in for `event_id` in finding duplicates.
            pa.field("content_key", pa.int64(), nullable=False),
            pa.field("action", pa.string(), nullable=False),
            pa.field("topic", pa.string(), nullable=False),
            # An index into `InputSettings.all_behaviours`.
            pa.field("behaviour", pa.uint8(), nullable=False),
            # False for an event that is evidence of interest but no step in the path, such as a scroll.
            pa.field("navigation", pa.bool_(), nullable=False),
            # True if the action came from a URL, and so may be a private link.
            pa.field("from_url", pa.bool_(), nullable=False),
            # A product id, or else the URL where that says more than the action.
            pa.field("item", pa.string()),
            # The page's canonical URL.
            pa.field("url", pa.string()),
            # The action that the page has if it turns out to be a product's.
            pa.field("page_type", pa.string()),
            pa.field("view", pa.uint8(), nullable=False),
            pa.field("site", pa.string()),
            # True if it takes something out of the cart without buying it.
            pa.field("removes", pa.bool_(), nullable=False),
            # Every id and SKU that a purchase or a removal names, joined by `ID_SEPARATOR`; or an addition's SKU.
            pa.field("product_ids", pa.string()),
            *(pa.field(name, pa.string()) for name in BACKGROUND_CATEGORIES),
            *(pa.field(name, pa.float32()) for name in (*NUMBERS, *map(number_column, numbers))),
            *(pa.field(context_column(name), pa.string()) for name in contexts),
        ]
    )


@dataclass(frozen=True)
class Decoded:
    """The result of decoding some records. Each event is accepted, rejected or dropped."""

    events: Events
    rejected: list[bytes]
    """Records for the rejected output, as JSON."""
    rejected_from: ByReason
    """For each kind of rejection, the index of the input record behind each rejected event."""
    dropped_from: ByReason
    """For each reason to leave an event out on purpose, the index of the input record behind each such event."""

    @property
    def rejects(self) -> Counter[str]:
        return _count_by_reason(self.rejected_from)

    @property
    def drops(self) -> Counter[str]:
        return _count_by_reason(self.dropped_from)


def _count_by_reason(cases: ByReason) -> Counter[str]:
    return Counter({reason: len(each) for reason, each in cases.items()})

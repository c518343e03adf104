"""Orders the events of one millisecond, and recognises a repeat of an event that has no id."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trailcast.ingest.cleaning.fields import Fields
from trailcast.ingest.cleaning.times import Times
from trailcast.kernels.arrays import Ints, Keys
from trailcast.kernels.keys import keys_of
from trailcast.schemas.events import Events

_BATCH_FIELD_BITS = {"batch_page": 22, "batch_request": 11, "batch_index": 10}
"""GA4 gives all events of a request one time, and orders them by these. With the microseconds, they fit a float."""


def read_sequence(fields: Fields, microseconds: Times) -> Ints:
    if "sequence" in fields.format.fields:  # `trailcast send` has worked it out
        return fields.whole_numbers("sequence")
    sequence = np.maximum(microseconds, 0) % 1000
    for name, bits in _BATCH_FIELD_BITS.items():
        sequence <<= bits
        if name in fields:
            sequence |= fields.whole_numbers(name) % (1 << bits)
    return sequence


def read_content_keys(fields: Fields, columns: dict[str, pa.Array | None], microseconds: Times) -> Keys:
    """Hash what tells an event from its visitor's others of the same action and millisecond."""
    if not fields.format.has_unique_times or "event_id" in fields.format.fields:
        return fields.whole_numbers("content_key")
    parts = [columns.get(name) for name in ("sequence", "url", "item", "topic", "value")]
    texts = ("" if part is None else pc.cast(part, pa.string()).fill_null("") for part in parts)
    return keys_of(pc.binary_join_element_wise(*texts, " ")) * (microseconds > 0)


def in_sequence(events: Events) -> Events:
    """Sort each visitor's events of one millisecond by `sequence`, among the places that they have."""
    if not (sequence := events["sequence"].to_numpy()).any():
        return events
    moments = events["timestamp"].to_numpy(), keys_of(events["visitor"])
    order = np.empty(len(events), np.intp)
    order[np.lexsort(moments)] = np.lexsort((sequence, *moments))
    return events if (np.diff(order) > 0).all() else events.take(order)

"""From a batch of events to the arrays that the models take."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trailcast.kernels.arrays import Floats, Ints, Keys
from trailcast.kernels.hash_table import HashTable
from trailcast.kernels.keys import keys_of
from trailcast.models.clicks import Clicks
from trailcast.models.item_keys import item_keys_of
from trailcast.schemas.events import (
    BACKGROUND_CATEGORIES,
    BACKGROUND_NUMBERS,
    ID_SEPARATOR,
    PRODUCT_PATH,
    Events,
    context_column,
    number_column,
    with_column,
)
from trailcast.sessions.batches import Arrivals, Placed
from trailcast.sessions.identity import forgotten_among
from trailcast.state.user_keys import devices_of
from trailcast.state.users import Users

MAX_BATCH = 8192
_MAX_PRODUCT_IDS = 512
"""The ids that are read of one order. More would let a single event make a batch's arrays larger."""


def arrivals_of(events: Events, shards: Ints, users: Users, forgotten: HashTable, contexts: Sequence[str]) -> Arrivals:
    devices, known_users = devices_of(events), keys_of(events["user_id"])
    # Someone who was forgotten must not become a device's owner again by an event that is then dropped.
    were_forgotten = forgotten_among(forgotten, shards, known_users, events["timestamp"].to_numpy())
    content_keys = events["content_key"].to_numpy()
    return Arrivals(
        shard=shards,
        slot=users.slots_for(devices, shards, known_users * ~were_forgotten),
        visitor=devices["device"].copy(),
        user=known_users,
        named=keys_of(events["session_id"]),
        event_id=np.where(content_keys != 0, content_keys, keys_of(events["event_id"])),
        time=events["timestamp"].to_numpy(),
        sequence=events["sequence"].to_numpy(),
        stated_time=events["stated_time"].to_numpy(),
        action=keys_of(events["action"]),
        topic=keys_of(events["topic"]),
        behaviour=events["behaviour"].to_numpy(),
        navigation=_copy(events["navigation"]),
        from_url=_copy(events["from_url"]),
        item=item_keys_of(events["item"]),
        page=item_keys_of(events["url"]),
        page_type=keys_of(events["page_type"]),
        view_bits=events["view"].to_numpy(),
        site=keys_of(events["site"]),
        completes_view=np.zeros(len(events), np.bool_),
        shows_interest=np.ones(len(events), np.bool_),
        mistaken_item=np.zeros(len(events), np.int64),
        explicit=np.array([keys_of(events[context_column(name)]) for name in contexts]),
    )


class AsRead(NamedTuple):
    """The keys of the events' own text, before placing them has rewritten any."""

    action: Keys
    topic: Keys
    """0 where the event has none."""
    item: Keys

    @classmethod
    def of(cls, arrivals: Arrivals) -> "AsRead":
        return cls(arrivals.action.copy(), arrivals.topic * (arrivals.topic != arrivals.action), arrivals.item.copy())


def as_placed(events: Events, as_read: AsRead, arrivals: Arrivals) -> Events:
    """The events with the actions that placing gave them, and without the URLs that it found to be no items."""
    is_no_item = (as_read.item != 0) & (arrivals.item == 0) & arrivals.shows_interest
    changes = {"action": (arrivals.action != as_read.action, events["page_type"]), "item": (is_no_item, None)}
    for name, (is_changed, text) in changes.items():
        if is_changed.any():
            events = with_column(events, name, pc.if_else(is_changed, text, events[name]))
    return events


def clicks_of(events: Events, arrivals: Arrivals, placed: Placed, numbers: Sequence[str]) -> Clicks:
    rows = placed.row
    return Clicks(
        user=arrivals.slot[rows],
        shard=arrivals.shard[rows],
        session=placed.session,
        started=placed.started,
        clock=placed.clock,
        time=placed.time,
        pause=placed.pause,
        position=placed.position,
        action=arrivals.action[rows],
        topic=arrivals.topic[rows],
        has_topic=(arrivals.topic != arrivals.action)[rows],
        item=arrivals.item[rows],
        page=arrivals.page[rows],
        is_page_public=arrivals.view_bits[rows] & PRODUCT_PATH != 0,
        visitor=arrivals.visitor[rows],
        behaviour=arrivals.behaviour[rows],
        navigation=arrivals.navigation[rows],
        teaches=placed.teaches,
        completes_view=arrivals.completes_view[rows],
        shows_interest=arrivals.shows_interest[rows],
        mistaken_item=arrivals.mistaken_item[rows],
        removes=_copy(events["removes"])[rows],
        product_ids=_product_keys(events["product_ids"], rows),
        value=_copy(events["value"])[rows],
        own_numbers=_numbers(events, list(map(number_column, numbers)), rows),
        categories=np.array([keys_of(events[name]) for name in BACKGROUND_CATEGORIES]).T.take(rows, axis=0),
        numbers=_numbers(events, BACKGROUND_NUMBERS, rows),
    )


def _numbers(events: Events, names: Sequence[str], rows: Ints) -> Floats:
    columns = np.array([_copy(events[name]) for name in names], np.float32).reshape(len(names), len(events))
    return columns.T.take(rows, axis=0)


def _product_keys(joined_ids: pa.Array, rows: Ints) -> Keys:
    """A row of keys for each of these events, as wide as the longest list of ids among them."""
    if joined_ids.null_count == len(joined_ids):
        return np.zeros((len(rows), 0), np.int64)
    lists = pc.split_pattern(joined_ids.take(rows), ID_SEPARATOR, max_splits=_MAX_PRODUCT_IDS - 1)
    events = pc.list_parent_indices(lists).to_numpy()
    places = np.arange(len(events)) - events.searchsorted(events)
    keys = np.zeros((len(rows), places.max(initial=0) + 1), np.int64)
    keys[events, places] = item_keys_of(lists.flatten())
    return keys


def _copy(column: pa.Array) -> np.ndarray:
    return column.to_numpy(zero_copy_only=False, writable=True)  # type: ignore[no-any-return]

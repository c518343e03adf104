"""Decides whose state an event belongs to, and keeps out those who were forgotten or have long been idle.

A device belongs to the first known user seen on it. Any other known user on it is a guest, with a row of their own.
"""

import numpy as np

from trailcast.kernels.arrays import Flags, Ints, Key, Keys, Record, Records
from trailcast.kernels.compiling import compiled, inner
from trailcast.kernels.hash_table import HashTable, claim, find
from trailcast.kernels.keys import combine
from trailcast.sessions.batches import Arrivals

_MARKER = np.dtype([("key", "i8"), ("shard", "i8"), ("time", "i8")])


@compiled
def find_guests(visits: Records, slots: Ints, user_keys: Keys, is_guest: Flags) -> None:
    """Give each device that has no owner its first known user, and flag the events of any other."""
    for event, user in enumerate(user_keys):
        visit = visits[slots[event]]
        if visit.owner == 0:
            visit.owner = user
        is_guest[event] = user != 0 and user != visit.owner


def new_markers() -> HashTable:
    """Return an empty table for the ids erased from each shard, and the time up to which their events are dropped."""
    return HashTable(_MARKER)


@compiled
def mark_forgotten(markers: Records, used: Ints, shard: int, keys: Keys, times: Ints) -> None:
    for index, key in enumerate(keys):
        marker = markers[claim(markers, used, combine(key, shard))]
        marker.shard, marker.time = shard, times[index]


def forgotten_among(markers: HashTable, shards: Ints, keys: Keys, times: Ints) -> Flags:
    """Flag the events of users who were forgotten at or after their time."""
    flags = np.zeros(len(keys), np.bool_)
    if len(markers):
        _find_forgotten(markers.slots, shards.astype(np.int64), keys, times.copy(), flags)
    return flags


@compiled
def _find_forgotten(markers: Records, shards: Ints, keys: Keys, times: Ints, flags: Flags) -> None:
    for index, key in enumerate(keys):
        flags[index] = _is_marked(markers, key, shards[index], times[index])


@inner
def is_forgotten(markers: Records, arrivals: Arrivals, row: int) -> bool:
    shard, time = arrivals.shard[row], arrivals.time[row]
    return _is_marked(markers, arrivals.user[row], shard, time) or _is_marked(
        markers, arrivals.visitor[row], shard, time
    )


@inner
def _is_marked(markers: Records, key: Key, shard: int, time: int) -> bool:
    marker = markers[find(markers, combine(key, shard))]
    return bool(marker.key != 0 and time <= marker.time)


@inner
def expire(visit: Record, words: Ints) -> None:
    """Zero a visitor's whole row, given as words, except for what was noted of the whole batch beforehand."""
    owner, guest, origin = visit.owner, visit.guest, visit.origin
    for index in range(len(words)):
        words[index] = 0
    visit.owner, visit.guest, visit.origin = owner, guest, origin

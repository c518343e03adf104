"""A list of distinct actions, in which an action's place is found at once. A prediction's candidates are one."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trailcast.kernels.arrays import Key, Keys, Record
from trailcast.kernels.compiling import inner
from trailcast.kernels.hash_table import aligned_zeros
from trailcast.kernels.lanes import Lanes, equals, operations_for

CANDIDATES = 64
"""The lanes of one prediction: a multiple of 4. More hold the next action more often, and take longer."""
fill, load, matches = operations_for(CANDIDATES)

OTHER = CANDIDATES - 1
"""The last lane holds no action. It stands for all that are not candidates."""
_LANE_NUMBERS = np.arange(CANDIDATES, dtype=np.float32)[None]


class Shortlist(NamedTuple):
    actions: Keys
    """0 in the places that are not used, of which the last is always one."""
    places: NDArray[np.uint16]
    """A hash table from action to place. An empty slot points at the last place."""
    mask: int

    @classmethod
    def empty(cls, size: int = CANDIDATES, slots: int = 1024) -> "Shortlist":
        """`slots` is a power of two. The table has room after them, so that a probe need not wrap around."""
        return cls(aligned_zeros(size, np.int64), aligned_zeros(slots + size, np.uint16), slots - 1)


@inner
def only_lane(lane: int) -> Lanes:
    """1 in one lane, and 0 in the others."""
    return equals(load(_LANE_NUMBERS, 0), lane)


@inner
def used_lanes(candidates: Keys) -> Lanes:
    """1 in each lane that holds a candidate."""
    return 1 - matches(candidates, 0)


@inner
def clear(shortlist: Shortlist) -> None:
    for place in range(len(shortlist.actions)):
        shortlist.actions[place] = 0
    for slot in range(len(shortlist.places)):
        shortlist.places[slot] = len(shortlist.actions) - 1


@inner
def place_of(shortlist: Shortlist, action: Key) -> int:
    """An action's place, or the last place if it is not listed."""
    return shortlist.places[_slot_of(shortlist, action)]  # type: ignore[no-any-return]


@inner
def enlist(shortlist: Shortlist, length: int, action: Key) -> int:
    """Return an action's place, which is `length` if it was not listed before. The caller has checked for room."""
    slot = _slot_of(shortlist, action)
    place = min(np.uint64(shortlist.places[slot]), np.uint64(length))
    shortlist.places[slot], shortlist.actions[place] = place, action
    return place  # type: ignore[return-value]


@inner
def nominate(shortlist: Shortlist, chosen: int, action: Key) -> int:
    """Add a candidate unless it is already listed or the list is full. Returns the new number of candidates."""
    if chosen == OTHER or action == 0:
        return chosen
    return chosen + int(enlist(shortlist, chosen, action) == np.uint64(chosen))


@inner
def nominate_best(shortlist: Shortlist, chosen: int, row: Record, limit: int) -> int:
    """Nominate a row's best successors."""
    for place in range(min(row.listed, limit) if chosen < OTHER else 0):
        chosen = nominate(shortlist, chosen, row.actions[place])
    return chosen


@inner
def _slot_of(shortlist: Shortlist, action: Key) -> int:
    slot = np.uint64((action >> 8) & shortlist.mask)
    held = shortlist.actions[shortlist.places[slot]]
    while min(np.uint64(held), np.uint64(held ^ action)) != 0:  # probe past other actions, with one branch
        slot += np.uint64(1)
        held = shortlist.actions[shortlist.places[slot]]
    return slot  # type: ignore[return-value]

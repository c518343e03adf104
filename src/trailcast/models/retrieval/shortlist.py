"""The candidates for one prediction: distinct actions, one in each lane."""

from typing import NamedTuple

import numpy as np

from trailcast.kernels.arrays import Bytes, Key, Keys, Record
from trailcast.kernels.compiling import inner
from trailcast.kernels.hash_table import aligned_zeros
from trailcast.kernels.lanes import operations_for

CANDIDATES = 32
"""The lanes of one prediction: a multiple of 4, up to 256. More hold the next action more often, and take longer."""
fill, load, matches = operations_for(CANDIDATES)

OTHER = CANDIDATES - 1
"""The last lane holds no action. It stands for all that are not candidates."""
_SLOTS = 2048


class Shortlist(NamedTuple):
    actions: Keys
    """0 in the lanes that are not used."""
    lanes: Bytes
    """A hash table from action to lane. An empty slot points at `OTHER`."""

    @classmethod
    def empty(cls) -> "Shortlist":
        return cls(aligned_zeros(CANDIDATES, np.int64), aligned_zeros(_SLOTS + CANDIDATES, np.uint8))


@inner
def clear(shortlist: Shortlist) -> None:
    for lane in range(CANDIDATES):
        shortlist.actions[lane] = 0
    for slot in range(_SLOTS + CANDIDATES):
        shortlist.lanes[slot] = OTHER


@inner
def nominate(shortlist: Shortlist, chosen: int, action: Key) -> int:
    """Add an action unless it is already listed or the list is full. Returns the new number of candidates."""
    if chosen == OTHER or action == 0:
        return chosen
    slot = (action >> 8) & (_SLOTS - 1)
    held = shortlist.actions[shortlist.lanes[slot]]
    while min(np.uint64(held), np.uint64(held ^ action)) != 0:  # probe past other actions, with one branch
        slot += 1
        held = shortlist.actions[shortlist.lanes[slot]]
    lane = min(int(shortlist.lanes[slot]), chosen)
    shortlist.lanes[slot], shortlist.actions[np.uint64(lane)] = lane, action
    return chosen + int(held == 0)


@inner
def nominate_best(shortlist: Shortlist, chosen: int, row: Record, limit: int) -> int:
    """Nominate a row's best successors."""
    for place in range(min(row.listed, limit) if chosen < OTHER else 0):
        chosen = nominate(shortlist, chosen, row.actions[place])
    return chosen

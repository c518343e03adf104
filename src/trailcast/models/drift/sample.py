"""A bounded sample of recent histories, for refits to learn from. A newer history takes an older one's place.

It is never stored, since a copy could outlive the erasure of its visitor. A process draws it from its own visitors.
"""

import numpy as np

from trailcast.kernels.arrays import Ints, Record, Records
from trailcast.kernels.compiling import inner
from trailcast.kernels.keys import combine
from trailcast.models.drift.history import HISTORY, REACH

_SIZE = 4096
_FEWEST_STEPS = 24
_EVERY = 4
_WORDS = HISTORY.itemsize // 8


def empty_sample() -> Ints:
    """Histories as rows of words, which can be copied straight from the head of a user's record."""
    return np.zeros((_SIZE, _WORDS), np.int64)


def histories_in(sample: Ints) -> Records:
    return sample.compress(sample[:, 0] != 0, axis=0).view(HISTORY).ravel()


def draw(sample: Ints, users: Records) -> None:
    """Keep a copy of each of these visitors' histories that is long enough, and not in doubt."""
    chosen = users[(users["length"] >= _FEWEST_STEPS) & (users["alerted"] == 0)]
    sample[_place(chosen.view(np.recarray))] = chosen[:, None].view(np.int64)[:, :_WORDS]


@inner
def offer(sample: Ints, user: Record, words: Ints) -> bool:
    """Keep a copy of a history now and then. True if one was kept."""
    if user.length < _FEWEST_STEPS or user.length % _EVERY or user.alerted:
        return False
    place = _place(user)
    for word in range(_WORDS):
        sample[place, word] = words[word]
    return True


@inner
def withdraw(sample: Ints, user: Record) -> None:
    """Drop the copy of a history that has turned out not to be normal."""
    for word in range(_WORDS):
        sample[_place(user), word] = 0


@inner
def _place(user: Record) -> int:
    """A visitor keeps one place until all the steps in it have been replaced."""
    return (combine(np.int64(user.lot), (user.length - 1) // REACH) >> 8) % _SIZE  # type: ignore[no-any-return]

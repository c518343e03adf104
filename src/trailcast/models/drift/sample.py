"""A bounded sample of recent histories, for refits to learn from. A newer history takes an older one's place.

It is never stored, since a copy could outlive the erasure of its visitor. A process draws it from its own visitors.
"""

from typing import NamedTuple

import numpy as np

from trailcast.kernels.arrays import Ints, Record, Records, words_of
from trailcast.kernels.compiling import inner
from trailcast.kernels.keys import combine
from trailcast.models.drift.history import HISTORY, REACH

_SIZE = 8192
"""The histories that the sample holds. More give a refit more to learn from, and take more memory and time."""
_FEWEST_STEPS = 24
"""The steps that a history needs. Fewer fill the sample sooner, with histories that leave less room to splice."""
_EVERY = 4
"""A history is copied once in this many steps. Copying more often keeps the sample fresher, and costs time."""
_WORDS = HISTORY.itemsize // 8


class HistorySample(NamedTuple):
    words: Ints
    """Histories as rows of words, which can be copied straight from the head of a user's record."""
    shards: Ints
    """The shard of each one's visitor."""

    @classmethod
    def empty(cls) -> "HistorySample":
        return cls(np.zeros((_SIZE, _WORDS), np.int64), np.zeros(_SIZE, np.int64))

    @property
    def histories(self) -> Records:
        return self.words.compress(self.words[:, 0] != 0, axis=0).view(HISTORY).ravel()

    def draw(self, users: Records, shard: int) -> None:
        """Keep a copy of each of these visitors' histories that is long enough, and has raised no alert of late."""
        chosen = users[(users["length"] >= _FEWEST_STEPS) & (users["alerted"] == 0)]
        places = _place(chosen.view(np.recarray))
        self.words[places], self.shards[places] = words_of(chosen)[:, :_WORDS], shard

    def forget(self, user: Record) -> None:
        """Drop every history with this visitor's lot. That may take a stranger's too, which does no harm."""
        alike = np.flatnonzero(self.words.view(HISTORY).ravel()["lot"] == user["lot"])
        self.words[alike[self.words[alike, 0] != 0]] = 0

    def drop_shard(self, shard: int) -> None:
        self.words[self.shards == shard] = 0


@inner
def offer(sample: HistorySample, user: Record, words: Ints, shard: int) -> bool:
    """Keep a copy of a history now and then. True if one was kept."""
    if user.length < _FEWEST_STEPS or user.length % _EVERY or user.alerted:
        return False
    place = _place(user)
    for word in range(_WORDS):
        sample.words[place, word] = words[word]
    sample.shards[place] = shard
    return True


@inner
def withdraw(sample: HistorySample, user: Record) -> None:
    """Drop the copy of a history that has turned out not to be normal."""
    for word in range(_WORDS):
        sample.words[_place(user), word] = 0


@inner
def _place(user: Record) -> int:
    """Return the history's slot, which changes every `REACH` steps so that a long history can give several samples."""
    return (combine(np.int64(user.lot), (user.length - 1) // REACH) >> 8) % _SIZE  # type: ignore[no-any-return]

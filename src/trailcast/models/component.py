"""How models keep what they learn: online, event by event, or in a slow refit now and then."""

from collections.abc import Callable
from typing import Protocol, TypeAlias

from trailcast.kernels.arrays import Arrays

Job: TypeAlias = Callable[[], Arrays]
"""A seeded fit that carries its own data, and can be pickled to run in another process."""


class Learner(Protocol):
    def learned(self) -> Arrays:
        """What it has learned online, outside the counts."""

    def restore(self, learned: Arrays) -> None: ...

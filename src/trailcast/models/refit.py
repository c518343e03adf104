"""How models keep what they learn: online, event by event, or in a slow refit now and then."""

from collections.abc import Callable
from typing import Protocol, TypeAlias

from trailcast.models.arrays import Arrays

Job: TypeAlias = Callable[[], Arrays]
"""A seeded fit that carries its own data, and can be pickled to run in another process."""


class Refitted(Protocol):
    def refit_job(self) -> Job | None:
        """Copy what a fit needs; None if there is too little, or too little that is new."""

    def adopt(self, fitted: Arrays) -> None:
        """Use a job's result, which may come from another worker. Adopting it twice is harmless."""


class Learner(Protocol):
    def learned(self) -> Arrays:
        """What it has learned online, outside the counts."""

    def restore(self, learned: Arrays) -> None: ...

"""What the dashboard and the API need of a running pipeline. The demo and the workers each provide it."""

from collections.abc import Callable, Collection, Sequence
from typing import Protocol, TypeAlias, TypeVar

from trailcast.pipeline.model import Model
from trailcast.pipeline.shard import Shard
from trailcast.schemas.api import Totals

Seen = TypeVar("Seen")
Look: TypeAlias = Callable[[Model, Sequence[Shard]], Seen]


class UnavailableError(Exception):
    """There is no answer just now, and the message says why."""


class Backend(Protocol):
    @property
    def waiting_for(self) -> str | None:
        """What keeps the pipeline from running, in words for the operator."""

    @property
    def totals(self) -> Totals: ...

    @property
    def lag(self) -> int | None: ...

    @property
    def alerts(self) -> Collection[bytes]:
        """The latest few, as they were published, oldest first."""

    @property
    def shard_count(self) -> int: ...

    @property
    def peers(self) -> Collection[str]:
        """The URLs of the other workers."""

    async def look(self, look: Look[Seen]) -> Seen:
        """Run a function on the model and this process's shards, between two steps. May raise `UnavailableError`."""

"""What the dashboard and the API need of a running pipeline. The demo and the workers each provide it."""

from collections.abc import Callable, Collection, Mapping
from typing import Protocol, TypeVar

from trailcast.pipeline.model import Model
from trailcast.pipeline.pipeline import Pipeline
from trailcast.schemas.metrics import ShardMetrics

Seen = TypeVar("Seen")


class UnavailableError(Exception):
    """There is no answer just now, and the message says why."""


class Backend(Protocol):
    @property
    def waiting_for(self) -> str | None:
        """What keeps the pipeline from running, in words that follow "waiting for"."""

    @property
    def shards(self) -> list[ShardMetrics]:
        """The metrics of the shards that run in this process."""

    @property
    def alerts(self) -> Collection[bytes]:
        """The latest few drift alerts, as they were published, oldest first."""

    @property
    def shard_count(self) -> int:
        """The number of shards in the whole deployment."""

    @property
    def owners(self) -> Mapping[int, str]:
        """For each shard that runs in another worker, that worker's URL."""

    async def on_model(self, query: Callable[[Model], Seen]) -> Seen:
        """Run a function on the model, between two steps. Raises `UnavailableError` while there is none."""

    async def on_pipeline(self, query: Callable[[Pipeline], Seen]) -> Seen:
        """Like `on_model`, but run the function on the pipeline, which holds this process's shards."""

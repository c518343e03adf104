"""A worker, as the dashboard's backend."""

from collections.abc import Callable

from trailcast.agents.worker import Worker
from trailcast.pipeline.model import Model
from trailcast.pipeline.pipeline import Pipeline
from trailcast.schemas.metrics import ShardMetrics
from trailcast.web.backend import Seen, UnavailableError


class WorkerBackend:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self.shard_count, self.alerts = worker.shards, worker.recent_alerts

    @property
    def waiting_for(self) -> str | None:
        is_stalled = self._worker.status == "stalled" and not self._worker.registry_outage
        stall = f"Kafka, as this worker is making no progress ({self._worker.stall_cause})"
        return stall if is_stalled else self._worker.waiting_for

    @property
    def shards(self) -> list[ShardMetrics]:
        return self._worker.shard_metrics()

    @property
    def owners(self) -> dict[int, str]:
        return {shard: url for shard, url in self._worker.owners().items() if url != self._worker.url}

    async def on_model(self, query: Callable[[Model], Seen]) -> Seen:
        """Steps run on the event loop too, so none is halfway done."""
        if (model := self._worker.model) is None:
            raise UnavailableError(f"waiting for {self.waiting_for}")
        return query(model)

    async def on_pipeline(self, query: Callable[[Pipeline], Seen]) -> Seen:
        async with self._worker.pipeline() as pipeline:
            if pipeline is None:
                raise UnavailableError(f"waiting for {self.waiting_for}")
            return query(pipeline)

"""A worker process: it runs its shards, rebuilds them after a failure, and exits when it cannot go on."""

import asyncio
import contextlib
import gc
import logging
import time
from collections import deque
from collections.abc import AsyncIterator

from confluent_kafka import KafkaException

from trailcast.agents.faust_app import GroupMember
from trailcast.agents.metrics import Publisher, Rates
from trailcast.agents.reclustering import Reclustering
from trailcast.agents.runtime import WorkerRuntime
from trailcast.agents.state_folder import StateFolder
from trailcast.agents.topology import Topology
from trailcast.agents.waiting import background, until
from trailcast.config import Settings
from trailcast.errors import TrailcastError
from trailcast.pipeline.model import MissedChanges, Model
from trailcast.pipeline.pipeline import Pipeline
from trailcast.schemas.metrics import Metrics, ShardMetrics, Totals, WorkerState
from trailcast.state.store import DamagedStateError
from trailcast.streams.kafka.client.errors import describe, explain_refusal, recent_trouble
from trailcast.streams.kafka.registry.gate import Outage
from trailcast.streams.kafka.runtime.task import Task

log = logging.getLogger(__name__)

_TRANSIENT_FAILURES = (KafkaException, MissedChanges, DamagedStateError)
_COMMIT_AT_EXIT_SECONDS, _LEAVE_SECONDS = 6, 2
_LONGEST_PAUSE_SECONDS = 5
_RECENT_ALERTS = 50


class Worker:
    def __init__(self, settings: Settings, shards: int, folder: StateFolder) -> None:
        self.settings, self.shards, self._folder = settings, shards, folder
        self.url = ""
        self.recent_alerts = deque[bytes](maxlen=_RECENT_ALERTS)
        """The latest alerts that this worker has committed."""
        self._stop = asyncio.Event()
        self._app: GroupMember | None = None
        self._runtime: WorkerRuntime | None = None
        self._rates, self._publisher = Rates(), Publisher(settings.kafka)
        self._reclustering = Reclustering(settings)
        self._rebuilds = 0
        self._failing_since: float | None = None
        self._last_failure = ""
        self._seconds_worked = 0
        """The seconds of work since the last failure. A rebalance pauses the count, but does not restart it."""

    async def run(self, url: str) -> None:
        """Work until `stop`. Peers will look for this worker's HTTP server at `url`."""
        self.url = url
        topology = Topology(self.settings, url, self._recluster, self._publish_metrics, self._remove_unused_stores)
        app = self._app = topology.app
        try:
            async with background(self._watch(app)):
                while not self._stop.is_set():
                    await self._run_until_failure(topology)
        except ExceptionGroup as failures:
            raise _first(failures) from None
        finally:
            self._reclustering.refitter.close()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LEAVE_SECONDS):
                    await app.stop()

    def stop(self) -> None:
        """Commit, and leave the group."""
        self._stop.set()

    @property
    def status(self) -> WorkerState:
        if self._stop.is_set():
            return "stopping"
        # The wait for a schema is no part of the silence that ends the worker, since a restart would not shorten it.
        outage = self.registry_outage
        if max(self._silence, outage.seconds if outage else 0) > self.settings.worker.stall_seconds:
            return "stalled"
        if self._app is None:
            return "starting"
        return "recovering" if self.waiting_for else "working"

    @property
    def waiting_for(self) -> str | None:
        if self._app is None:
            return "its code to compile"
        return self._runtime.waiting_for if self._runtime else "the model to load"

    @property
    def registry_outage(self) -> Outage | None:
        return self._runtime.registry_outage if self._runtime else None

    @property
    def stall_cause(self) -> str:
        outage = self.registry_outage
        causes = "; ".join(filter(None, (outage.cause if outage else "", recent_trouble(), self._last_failure)))
        return causes or f"Kafka at {self.settings.kafka.broker} does not answer"

    def owners(self) -> dict[int, str]:
        """Return the address of the worker that owns each shard."""
        return self._app.owners() if self._app else {}

    @property
    def model(self) -> Model | None:
        """The model, or None while it loads. Do not await while you hold it, since a rebuild may replace it."""
        return self._runtime.shared.model if self._runtime and self._runtime.is_loaded else None

    @contextlib.asynccontextmanager
    async def pipeline(self) -> AsyncIterator[Pipeline | None]:
        """Yield the pipeline once no commit holds it, or None if no task runs. Do not await while you hold it."""
        task = self._task
        async with task.pipeline() if task else contextlib.nullcontext() as pipeline:
            yield pipeline if task is self._task else None  # a task that ended meanwhile has closed its stores

    @property
    def _task(self) -> Task | None:
        return self._runtime.task if self._runtime else None

    def metrics(self) -> Metrics:
        shards = self.shard_metrics()
        return Metrics(
            worker=self.url,
            timestamp=time.time_ns() // 1_000_000,
            status=self.status,
            events_per_second=self._rates.events_per_second,
            alerts_per_second=self._rates.alerts_per_second,
            lag_records=sum(shard.lag_records for shard in shards),
            rebuilds=self._rebuilds,
            model=self.model.statistics() if self.model else {},
            shards=shards,
        )

    def shard_metrics(self) -> list[ShardMetrics]:
        if (runtime := self._runtime) is None or runtime.task is None:
            return []
        totals = {index: checkpoint.totals for index, checkpoint in runtime.shared.checkpoints.items()}
        return [
            ShardMetrics(index, shard_input.lag, len(shard_input.merge), totals.get(index, Totals()))
            for index, shard_input in sorted(runtime.task.inputs.items())
        ]

    async def _run_until_failure(self, topology: Topology) -> None:
        self._runtime = WorkerRuntime(self.settings, self.shards, topology, self._folder, self.recent_alerts)
        try:
            await self._runtime.run(self._stop)
            return
        except* _TRANSIENT_FAILURES as failures:
            failure = _first(failures)
            explain_refusal(failure)
            self._last_failure = describe(failure)
            if isinstance(failure, DamagedStateError):
                self._folder.discard(failure)
            else:
                log.warning("rebuilding from the changelogs", extra={"error": self._last_failure})
            del failure  # its traceback holds the model
        finally:
            self._runtime = None
        self._rebuilds, self._seconds_worked = self._rebuilds + 1, 0
        self._failing_since = self._failing_since or time.monotonic()
        gc.collect()  # so that two models are never in memory
        await until(self._stop, asyncio.sleep(min(self._silence, _LONGEST_PAUSE_SECONDS)))

    @property
    def _silence(self) -> float:
        failing = time.monotonic() - self._failing_since if self._failing_since else 0
        return max(failing, self._runtime.silence if self._runtime else 0)

    async def _watch(self, app: GroupMember) -> None:
        """Log changes of status, and raise if the worker is stuck. A Faust timer would stop whenever Faust does."""
        status = self.status
        while await until(self._stop, asyncio.sleep(1)):
            await app.check()
            if status != (status := self.status):
                if status == "stalled":
                    log.error(status, extra={"cause": self.stall_cause})
                else:
                    log.info(status)
            # A failure that comes back soon after each rebuild is one long failure.
            self._seconds_worked += not self.waiting_for
            if self._seconds_worked > _LONGEST_PAUSE_SECONDS:
                self._failing_since, self._last_failure = None, ""
            if self._silence > self.settings.worker.give_up_seconds:
                raise TrailcastError(f"no progress for {self._silence:.0f} s: {self.stall_cause}")
        await asyncio.sleep(_COMMIT_AT_EXIT_SECONDS)
        raise TrailcastError(
            f"could not commit before stopping, so the next owner will redo the last events: {self.stall_cause}"
        )

    async def _publish_metrics(self) -> None:
        self._rates.sample(self.shard_metrics())
        await self._publisher.publish(self.metrics())

    async def _recluster(self) -> None:
        await self._reclustering.refit_if_due(self._runtime)

    async def _remove_unused_stores(self) -> None:
        self._folder.remove_unused(time.monotonic())


def _first(failure: BaseException) -> BaseException:
    return _first(failure.exceptions[0]) if isinstance(failure, BaseExceptionGroup) else failure

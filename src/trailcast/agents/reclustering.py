"""The timer on which the owner of shard 0 refits the slow models for all workers, and publishes them."""

import logging
import time

from trailcast.agents.refitter import Refitter
from trailcast.agents.runtime import WorkerRuntime
from trailcast.agents.waiting import until
from trailcast.config import Settings
from trailcast.pipeline.model import Model
from trailcast.pipeline.refits import checked
from trailcast.streams.kafka.runtime.takeover import LEADER
from trailcast.streams.kafka.runtime.task import Task

log = logging.getLogger(__name__)

_FIRST_INTERVAL_SECONDS = 2.0


class Reclustering:
    def __init__(self, settings: Settings) -> None:
        self._longest_interval, self._limit = settings.worker.refit_interval_seconds, settings.model.refit_limit_seconds
        self.refitter = Refitter()
        self._fitted_events = 0
        self._fitted_at, self._interval = time.monotonic(), _FIRST_INTERVAL_SECONDS

    async def refit_if_due(self, runtime: WorkerRuntime | None) -> None:
        """A refit is given up as soon as the shards are revoked, since its result could no longer be committed."""
        if runtime and runtime.task and runtime.assignment and LEADER in runtime.task.inputs:
            model = runtime.shared.model
            is_time = time.monotonic() - self._fitted_at >= min(self._interval, self._longest_interval)
            if model.refit_due or (is_time and model.events != self._fitted_events):
                await until(runtime.assignment.revoked, self._refit(model, runtime.task))

    async def _refit(self, model: Model, task: Task) -> None:
        events, refitted = model.events, []
        for name, job in model.refit_jobs().items():
            with model.refit_failures.contain(name):
                await task.adopt(name, checked(await self.refitter.run(job, self._limit)))
                refitted.append(name)
        if refitted:
            await task.publish_contexts()
            log.info("refitted", extra={"models": refitted, "events": events})
        # A young model changes fast, so the first refits come sooner.
        self._fitted_events, self._fitted_at = events, time.monotonic()
        self._interval = min(2 * self._interval, self._longest_interval)

"""What the owner of shard 0 does for all: it refits the slow models, in another process, and publishes them."""

import asyncio
import logging
import time
from typing import Self

from trailcast.agents.refitter import Refitter
from trailcast.config.worker import WorkerSettings
from trailcast.pipeline.model import Model
from trailcast.pipeline.refits import checked
from trailcast.streams.kafka.runtime.task import Task

log = logging.getLogger(__name__)

_CHECK_SECONDS = 0.5
_FIRST_INTERVAL_SECONDS = 2.0


class Leader:
    def __init__(self, settings: WorkerSettings, model: Model) -> None:
        self._model, self._longest_interval = model, settings.refit_interval_seconds
        self._refitter = Refitter()
        self._fitted_events = 0
        self._fitted_at, self._interval = time.monotonic(), _FIRST_INTERVAL_SECONDS

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._refitter.close()

    async def refit_forever(self, task: Task) -> None:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            is_time = time.monotonic() - self._fitted_at >= min(self._interval, self._longest_interval)
            if self._model.refit_due or (is_time and self._model.events > self._fitted_events):
                await self._refit(task)

    async def _refit(self, task: Task) -> None:
        events, refitted = self._model.events, []
        for name, job in self._model.refit_jobs().items():
            with self._model.refit_failures.contain(name):
                async with asyncio.timeout(self._model.settings.model.refit_limit_seconds):
                    fitted = await self._refitter.run(job)
                await task.adopt(name, checked(fitted))
                refitted.append(name)
        if refitted:
            await task.publish_contexts()
            log.info("refitted", extra={"models": refitted, "events": events})
        # A young model changes fast, so the first refits come sooner.
        self._fitted_events, self._fitted_at = events, time.monotonic()
        self._interval = min(2 * self._interval, self._longest_interval)

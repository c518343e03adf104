"""Finds out how far the whole deployment has processed its input, so that no session ends which a backlog continues."""

import asyncio
import math
import time

from trailcast.pipeline.session_ends import Horizon
from trailcast.streams.kafka.changelog.checkpoint import NEVER, Progress, has_processed, source_name
from trailcast.streams.kafka.client.cluster import LATEST
from trailcast.streams.kafka.runtime.shard_input import Deployment

_INTERVAL_SECONDS, _POLL_SECONDS = 1.0, 0.05
_HOPS = 2
"""An event is forwarded at most twice: to its user's home shard, and from there to its device's."""


class HorizonWatch:
    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._latest: Horizon | None = None

    def take(self) -> Horizon | None:
        """Return the horizon, if it has been measured since the last call."""
        latest, self._latest = self._latest, None
        return latest

    async def run(self) -> None:
        ends: dict[str, int] = {}
        while True:
            await asyncio.sleep(_INTERVAL_SECONDS)
            measured_at, earlier_ends = time.time_ns() // 1_000_000, ends
            looked_up = await self._deployment.cluster.offsets(self._deployment.sources, LATEST)
            ends = {source_name(source): end for source, end in looked_up.items()}
            horizon = self._horizon(earlier_ends, ends)
            for _ in range(_HOPS):
                await self._wait_for_inboxes()
            parked = min((each.parked_since or math.inf for each in self._deployment.checkpoints.values()), default=0)
            self._latest = Horizon(min(horizon.event_time, parked), min(horizon.backlog_time, parked), measured_at)

    def _horizon(self, earlier_ends: dict[str, int], ends: dict[str, int]) -> Horizon:
        """A source holds sessions open at its watermark, unless it has been read to an end that has stopped moving."""
        read = {name: each for shard in self._deployment.checkpoints.values() for name, each in shard.sources.items()}
        progress = {name: read.get(name, Progress(0)) for name in ends}
        busy = (each for name, each in progress.items() if not each.offset >= ends[name] == earlier_ends.get(name))
        backlog_time = min((each.watermark for each in busy), default=math.inf)
        newest = max((each.watermark for each in progress.values()), default=NEVER)
        return Horizon(min(backlog_time, newest), backlog_time)

    async def _wait_for_inboxes(self) -> None:
        """Wait until all that has been forwarded by now has been processed."""
        checkpoints, ends = self._deployment.checkpoints, dict[int, int]()
        for shard, offset in (pair for each in checkpoints.values() for pair in each.forwarded.items()):
            ends[shard] = max(ends.get(shard, 0), offset)
        while not has_processed(checkpoints, ends):
            await asyncio.sleep(_POLL_SECONDS)

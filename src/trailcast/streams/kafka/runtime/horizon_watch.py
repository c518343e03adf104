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
        earlier: dict[str, Progress] = {}
        while True:
            measured_at, before = time.time_ns() // 1_000_000, self._progress()
            ends = await self._deployment.cluster.offsets(self._deployment.sources, LATEST)
            await asyncio.sleep(_INTERVAL_SECONDS)
            after, backlog_time = self._progress(), math.inf
            # A source holds sessions open at its watermark, unless it was read to its end and brought no events.
            for source, end in ends.items():
                states = [each.get(source_name(source), Progress(0)) for each in (earlier, before, after)]
                if states[-1].offset < end or len({state.watermark for state in states}) > 1:
                    backlog_time = min(backlog_time, states[-1].watermark)
            for _ in range(_HOPS):
                await self._wait_for_inboxes()
            parked = (each.parked_since or math.inf for each in self._deployment.checkpoints.values())
            backlog_time, newest = (
                min([backlog_time, *parked]),
                max([NEVER, *(each.watermark for each in before.values())]),
            )
            self._latest, earlier = Horizon(min(backlog_time, newest), backlog_time, measured_at), before

    def _progress(self) -> dict[str, Progress]:
        return {name: each for shard in self._deployment.checkpoints.values() for name, each in shard.sources.items()}

    async def _wait_for_inboxes(self) -> None:
        """Wait until all that has been forwarded by now has been processed."""
        checkpoints, ends = self._deployment.checkpoints, dict[int, int]()
        for shard, offset in (pair for each in checkpoints.values() for pair in each.forwarded.items()):
            ends[shard] = max(ends.get(shard, 0), offset)
        while not has_processed(checkpoints, ends):
            await asyncio.sleep(_POLL_SECONDS)

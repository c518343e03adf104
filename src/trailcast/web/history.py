"""The last few minutes of a process's work, second by second, so that a page has charts as soon as it opens."""

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from trailcast.pipeline.model import Model
from trailcast.pipeline.shard import Shard
from trailcast.schemas.api import Second
from trailcast.web.backend import Backend, UnavailableError

_SECONDS_KEPT = 300


class History:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._totals = (0, 0, 0, 0, 0)
        self.seconds: deque[Second] = deque(maxlen=_SECONDS_KEPT)

    async def record(self) -> None:
        """Runs until it is cancelled."""
        while True:
            await asyncio.sleep(1 - time.time() % 1)
            with suppress(UnavailableError):
                self._add(await self._backend.look(_guesses))

    def _add(self, guesses: tuple[int, int, int]) -> None:
        backend = self._backend
        before, self._totals = self._totals, (backend.totals.predicted, backend.totals.rejected, *guesses)
        # A model that is rebuilt counts from zero again.
        predicted, rejected, scored, hits, first_order_hits = (
            max(new - old, 0) for new, old in zip(self._totals, before, strict=True)
        )
        self.seconds.append(
            Second(round(time.time()), predicted, rejected, scored, hits, first_order_hits, backend.lag)
        )


def _guesses(model: Model, _: Sequence[Shard]) -> tuple[int, int, int]:
    figures = model.accuracy.statistics()
    scored = int(figures["scored"])
    return scored, round(scored * figures["top1"]), round(scored * figures["first_order_top1"])

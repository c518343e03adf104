"""The last few minutes of a process's work, second by second, so that a page has charts as soon as it opens."""

import asyncio
import time
from collections import Counter, deque
from contextlib import suppress

from trailcast.pipeline.model import Model
from trailcast.schemas.api import Second
from trailcast.schemas.metrics import Totals
from trailcast.web.backend import Backend, UnavailableError

_SECONDS_KEPT = 300


class History:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._guesses = Counter[str]()
        self._outcomes: dict[int, Counter[str]] = {}
        self.seconds: deque[Second] = deque(maxlen=_SECONDS_KEPT)

    async def record(self) -> None:
        """Append a summary of each second's work, until cancelled."""
        while True:
            await asyncio.sleep(1 - time.time() % 1)
            with suppress(UnavailableError):
                self._add(await self._backend.on_model(_guesses))

    def _add(self, guesses: Counter[str]) -> None:
        shards = self._backend.shards
        outcomes = {shard.shard: _outcomes(shard.totals) for shard in shards}
        # A newly assigned shard's totals include its earlier work, so it is counted only from the next second.
        work = guesses - self._guesses
        for shard in outcomes.keys() & self._outcomes:
            work += outcomes[shard] - self._outcomes[shard]
        self._guesses, self._outcomes = guesses, outcomes
        self.seconds.append(Second(round(time.time()), sum(shard.lag_records for shard in shards), **work))


def _outcomes(totals: Totals) -> Counter[str]:
    return Counter(predictions=totals.predictions, rejected=sum(totals.rejected.values()))


def _guesses(model: Model) -> Counter[str]:
    figures = model.accuracy.statistics()
    hits, first_order_hits = (round(figures["scored"] * figures[name]) for name in ("top1", "first_order_top1"))
    return Counter(scored=int(figures["scored"]), hits=hits, first_order_hits=first_order_hits)

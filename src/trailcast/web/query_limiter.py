"""Limits queries to the pipeline, so that no number of HTTP clients can keep it from processing events."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from trailcast.pipeline.model import Model
from trailcast.pipeline.pipeline import Pipeline
from trailcast.web.backend import Backend, Seen, UnavailableError

# Allowing more queries at once shortens their wait, but holds up the pipeline's next step for longer.
_AT_ONCE = 8
# A query that has no answer after this long, its wait for a turn included, fails as unavailable.
_PATIENCE_SECONDS = 5
# Caching a result for longer spares the pipeline, but gives staler answers.
_FRESH_SECONDS = 2


class QueryLimiter:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._sharing = asyncio.Lock()
        self._kept: dict[Callable[[Model], Any], tuple[float, Any]] = {}

    async def on_model(self, query: Callable[[Model], Seen]) -> Seen:
        async with _with_timeout(), self._turns:
            return await self._backend.on_model(query)

    async def on_pipeline(self, query: Callable[[Pipeline], Seen]) -> Seen:
        async with _with_timeout(), self._turns:
            return await self._backend.on_pipeline(query)

    async def recent(self, query: Callable[[Model], Seen]) -> Seen:
        """Run a query on the model, or return its cached result if any caller passed the same function recently."""
        async with _with_timeout(), self._sharing:
            if query not in self._kept or time.monotonic() > self._kept[query][0]:
                seen = await self._backend.on_model(query)
                self._kept[query] = (time.monotonic() + _FRESH_SECONDS, seen)
        kept: Seen = self._kept[query][1]
        return kept


@asynccontextmanager
async def _with_timeout() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            yield
    except TimeoutError:
        raise UnavailableError("the pipeline is too busy to answer") from None

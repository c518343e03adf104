"""Rations looks at the pipeline, so that no number of readers can keep it from its work."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from trailcast.pipeline.model import Model
from trailcast.pipeline.pipeline import Pipeline
from trailcast.web.backend import Backend, Seen, UnavailableError

_AT_ONCE = 8
_PATIENCE_SECONDS = 5
_FRESH_SECONDS = 2


class QueryLimiter:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._sharing = asyncio.Lock()
        self._kept: dict[Callable[[Model], Any], tuple[float, Any]] = {}

    async def on_model(self, query: Callable[[Model], Seen]) -> Seen:
        async with _patiently(), self._turns:
            return await self._backend.on_model(query)

    async def on_pipeline(self, query: Callable[[Pipeline], Seen]) -> Seen:
        async with _patiently(), self._turns:
            return await self._backend.on_pipeline(query)

    async def recent(self, query: Callable[[Model], Seen]) -> Seen:
        """What this same function saw of the model a moment ago, for whoever asked."""
        async with _patiently(), self._sharing:
            if query not in self._kept or time.monotonic() > self._kept[query][0]:
                seen = await self._backend.on_model(query)
                self._kept[query] = (time.monotonic() + _FRESH_SECONDS, seen)
        kept: Seen = self._kept[query][1]
        return kept


@asynccontextmanager
async def _patiently() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            yield
    except TimeoutError:
        raise UnavailableError("the pipeline is too busy to answer") from None

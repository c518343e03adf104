"""A pipeline in this process, as the dashboard's backend."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import pyarrow as pa

from trailcast.config import Settings
from trailcast.ingest.catalogue import CatalogueCleaner
from trailcast.ingest.decoder import Decoder
from trailcast.ingest.origin import FileOrigin
from trailcast.pipeline.model import Model
from trailcast.pipeline.outputs import Outputs
from trailcast.pipeline.pipeline import Pipeline
from trailcast.pipeline.warm_up import warm_up
from trailcast.schemas.metrics import ShardMetrics, Totals
from trailcast.streams.local import LocalRun
from trailcast.web.backend import Seen, UnavailableError

_ALERTS_KEPT = 50
_STARTING = "the models to compile, which takes about a minute the first time only"


class LocalBackend:
    """Runs the pipeline on a thread of its own, so that the page is served even while the models compile."""

    owners: Mapping[int, str] = {}
    shard_count = 1

    def __init__(self, settings: Settings) -> None:
        self._settings, self._decoder = settings, Decoder(settings.input)
        self._thread = ThreadPoolExecutor(1)
        self._run: LocalRun | None = None
        self._rejected, self._dropped = Counter[str](), Counter[str]()
        self.totals = Totals(rejected=self._rejected, dropped=self._dropped)
        self.shards = [ShardMetrics(shard=0, lag_records=0, waiting_events=0, totals=self.totals)]
        self.alerts: deque[bytes] = deque(maxlen=_ALERTS_KEPT)

    @property
    def waiting_for(self) -> str | None:
        return None if self._run else _STARTING

    async def start(self) -> None:
        await self._on_thread(lambda: warm_up(self._settings))
        self._run = await self._on_thread(lambda: LocalRun(self._settings))

    async def load_catalogue(self, listings: pa.Table) -> None:
        rows = CatalogueCleaner(self._settings.input).clean_table(pa.concat_batches(listings.to_batches())).rows
        await self.on_model(lambda model: model.site.catalogue.update(rows))

    async def process(self, table: pa.Table) -> list[Outputs]:
        run, origin = self._started(), FileOrigin("demo", range(len(table)))
        decoded = await self._on_thread(lambda: self._decoder.decode_table(table, origin))
        outputs = await self._on_thread(lambda: run.process(decoded.events))
        self._rejected.update(decoded.rejects)
        self._dropped.update(decoded.drops)
        for part in outputs:
            self.totals.predictions += len(part.predictions)
            self._dropped.update(part.drops)
            self.totals.alerts += len(part.alerts)
            self.alerts += (alert.value for alert in part.alerts)
        return outputs

    async def on_model(self, query: Callable[[Model], Seen]) -> Seen:
        model = self._started().model
        return await self._on_thread(lambda: query(model))

    async def on_pipeline(self, query: Callable[[Pipeline], Seen]) -> Seen:
        pipeline = self._started().pipeline
        return await self._on_thread(lambda: query(pipeline))

    def _started(self) -> LocalRun:
        if self._run is None:
            raise UnavailableError(f"waiting for {_STARTING}")
        return self._run

    async def _on_thread(self, work: Callable[[], Seen]) -> Seen:
        return await asyncio.wrap_future(self._thread.submit(work))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()
        if self._run:
            self._run.close()

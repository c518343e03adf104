"""The shards of one assignment, read, stepped and committed together in one loop."""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Self

import pyarrow as pa
from aiokafka import TopicPartition

from trailcast.models.arrays import Arrays, Ints
from trailcast.pipeline import views
from trailcast.pipeline.batch import MAX_BATCH
from trailcast.pipeline.outputs import Alert
from trailcast.pipeline.pipeline import Pipeline
from trailcast.schemas.decoder import new_id_key
from trailcast.schemas.events import Events
from trailcast.schemas.outputs import to_json
from trailcast.schemas.state import ID_KEY
from trailcast.streams.kafka import inbox, totals
from trailcast.streams.kafka.gatherer import Gatherer
from trailcast.streams.kafka.intake import Deployment, Intake
from trailcast.streams.kafka.owned_shard import LEADER, Fences, OwnedShard
from trailcast.streams.kafka.reader import Reader
from trailcast.streams.kafka.shared_model import SharedModel
from trailcast.streams.kafka.topics import Names
from trailcast.streams.kafka.writer import Writer
from trailcast.streams.store import Store

log = logging.getLogger(__name__)

_BACKLOG_COMMIT_SECONDS = 1.0
_LAG_REPORT_SECONDS = 2.0
_BUSY_READS = 3
_IDLE_SECONDS, _MERGE_SECONDS = 0.25, 0.05
"""How often a task with nothing to read looks up: when it is idle, and when it waits for other shards."""


class Task:
    """After a failure, neither it nor the model may be used again: both hold what was never committed."""

    def __init__(self, deployment: Deployment, shared: SharedModel, recent_alerts: deque[bytes]) -> None:
        self._deployment, self._shared, self._recent_alerts = deployment, shared, recent_alerts
        self._settings, self._names = deployment.settings, Names(deployment.settings.kafka.prefix)
        self._reader = Reader(self._settings.kafka, [*self._settings.kafka.inputs, self._names.inbox])
        self._writer = Writer(self._settings, self._names.new_writer_id())
        self._fences = Fences(deployment)
        self._gatherer = Gatherer(deployment, self._reader, self._writer)
        self._pipeline = Pipeline(shared.model, deployment.shards)
        self._shards: dict[int, OwnedShard] = {}
        self._committing = asyncio.Lock()
        self._alerts: list[Alert] = []
        self._has_changes, self._reads = False, 0
        self._reported_offsets: Mapping[TopicPartition, int] = {}
        self._offsets: Mapping[TopicPartition, int] = {}
        self._committed_at = self._reported_at = -math.inf
        self._active_at: dict[int | None, float] = {None: time.monotonic()}
        """When the loop, and each shard that is recovering, last got anywhere."""

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as clients:
            await clients.enter_async_context(self._writer)
            await clients.enter_async_context(self._reader)
            self._clients = clients.pop_all()
        return self

    async def __aexit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        await self._clients.__aexit__(kind, error, None)

    @property
    def intakes(self) -> Mapping[int, Intake]:
        """Of the shards that run."""
        return self._gatherer.intakes

    @property
    def silence(self) -> float:
        """The longest that any part has gone without progress, in seconds."""
        return max(time.monotonic() - min(self._active_at.values()), self._reader.silence)

    async def add_shard(self, index: int, store: Store) -> None:
        """Take a shard over, while those that are here already go on."""
        self._note_activity(index)
        shard = OwnedShard(self._deployment, self._shared, index, store)
        await shard.take_over(self._writer.transactional_id, self._fences, partial(self._note_activity, index))
        intake = Intake(self._deployment, index, shard.position, self._reader, self._writer)
        await intake.start()
        async with self._committing:
            self._pipeline.add_shard(index, store)
            if (id_key := self._shared.id_key) is None:
                id_key = new_id_key()
                self._pipeline.shards[LEADER].keep([(ID_KEY, id_key)])
            self._gatherer.add(index, intake, id_key)
            self._shards[index], self._has_changes = shard, True
        del self._active_at[index]

    async def run(self, stop: asyncio.Event, deliver: Callable[["Task"], Awaitable[None]]) -> None:
        """Work until told to stop, then commit. `deliver` has the agent call `process`."""
        gatherer = self._gatherer
        while not stop.is_set():
            self._note_activity()
            self._has_changes |= await gatherer.find_sources()
            await gatherer.fill(0 if gatherer.has_work else self._time_to_wait())
            if gatherer.has_work:
                read_again_at = time.monotonic() + self._settings.worker.linger_ms / 1000
                await deliver(self)
                await self._writer.flush()
                if not self._is_commit_due() and not gatherer.has_backlog:
                    await asyncio.sleep(read_again_at - time.monotonic())
            if self._is_commit_due():
                is_busy, self._reads = self._reads >= _BUSY_READS, 0
                await self._commit()
                if is_busy:  # more is coming, and need not wait for a transaction to open
                    await self._writer.begin(self._shards)
                    self._has_changes = True
        if self._shards:
            await self._commit(final=True)

    async def watch_idle_sources(self, index: int) -> None:
        intake = self.intakes[index]
        while True:
            await (intake.check_for_idle_sources() if intake.is_waiting else asyncio.sleep(_IDLE_SECONDS))

    def process(self) -> None:
        """Predict what has been fetched, and put the outputs in the open transaction."""
        self._has_changes = True
        self._reads += 1
        for events, shards in self._gatherer.take(self._forget):
            for start in range(0, len(events), MAX_BATCH):
                self._predict(events[start : start + MAX_BATCH], shards[start : start + MAX_BATCH])

    @asynccontextmanager
    async def pipeline(self) -> AsyncIterator[Pipeline]:
        """The pipeline, between two commits. Do not await while you hold it."""
        async with self._committing:
            yield self._pipeline

    async def adopt(self, fitted: Mapping[str, Arrays]) -> None:
        """Use the results of refits, and publish them with the next commit."""
        async with self.pipeline() as pipeline:
            for name, arrays in fitted.items():
                pipeline.adopt(name, arrays)
            self._writer.send(self._names.contexts, {0: [(None, to_json(views.contexts_of(pipeline.model)))]})
            self._has_changes = True

    async def _commit(self, *, final: bool = False) -> None:
        """The steps are those of docs/exactness.md."""
        async with self._committing:
            # 1. Forward the events that belong to other shards.
            self._offsets = await self._gatherer.settle()
            # 2. Send each shard's changes and its position.
            changes = self._pipeline.checkpoint(final)
            for index, shard in self._shards.items():
                shard.add_position(changes[index])
            self._writer.send_changes(changes)
            # 3. Once the broker has every record, commit.
            reports_lag = final or time.monotonic() - self._reported_at >= _LAG_REPORT_SECONDS
            await self._writer.commit(self._offsets if reports_lag else None)
            # 4. Write the same changes to RocksDB.
            for index, shard in self._shards.items():
                shard.write(changes[index], self._writer)

            self._has_changes, self._committed_at = False, time.monotonic()
            if reports_lag:
                self._reported_offsets, self._reported_at = self._offsets, self._committed_at
            self._recent_alerts.extend(alert.value for alert in self._alerts)
            self._alerts = []

    def _commit_time(self) -> float:
        if self._has_changes:
            interval = self._settings.worker.commit_interval_ms / 1000
            return self._committed_at + (
                max(interval, _BACKLOG_COMMIT_SECONDS) if self._gatherer.has_backlog else interval
            )
        return self._reported_at + _LAG_REPORT_SECONDS if self._offsets != self._reported_offsets else math.inf

    def _is_commit_due(self) -> bool:
        return time.monotonic() >= self._commit_time() or self._pipeline.needs_checkpoint

    def _time_to_wait(self) -> float:
        is_waiting = any(intake.is_waiting for intake in self.intakes.values())
        return min(self._commit_time() - time.monotonic(), _MERGE_SECONDS if is_waiting else _IDLE_SECONDS)

    def _predict(self, events: Events, shards: Ints) -> None:
        now = time.time_ns() // 1_000_000
        outputs = self._pipeline.step(events, shards, now)
        self._writer.send_keyed(self._names.predictions, outputs.keys, outputs.predictions)
        totals.add_fates(self._gatherer.totals, shards, outputs.fates)
        if outputs.alerts:
            self._send_alerts(outputs.alerts, events, shards, now)

    def _send_alerts(self, alerts: list[Alert], events: Events, shards: Ints, now: int) -> None:
        """An alert starts a campaign, which is wrong for what happened long ago."""
        arrived, fresh = events[inbox.ARRIVED.name].to_numpy(), []
        for alert in alerts:
            counted = self._gatherer.totals[shards[alert.row]]
            if 0 <= arrived[alert.row] < now - self._settings.worker.alert_max_age_minutes * 60_000:
                counted.withheld_alerts += 1
            else:
                counted.alerts += 1
                fresh.append(alert)
        keys, values = [alert.key for alert in fresh], [alert.value for alert in fresh]
        self._writer.send_keyed(self._names.drift, pa.array(keys, pa.binary()), pa.array(values, pa.binary()))
        self._alerts += fresh

    def _forget(self, shard: int, ids: list[str]) -> None:
        erased = self._pipeline.forget(shard, ids, time.time_ns() // 1_000_000)
        self._alerts = []
        self._recent_alerts.clear()
        log.info("forgetting users", extra={"shard": shard, "asked": len(ids), "erased": erased})

    def _note_activity(self, part: int | None = None) -> None:
        self._active_at[part] = time.monotonic()

"""One shard on its owner: recovered from the changelogs, then stepped and committed in a loop."""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import pyarrow as pa
from aiokafka import TopicPartition

from trailcast.errors import TrailcastError
from trailcast.models.arrays import Arrays
from trailcast.pipeline import views
from trailcast.pipeline.outputs import Alert
from trailcast.pipeline.shard import MAX_BATCH, Shard
from trailcast.schemas.decoder import Decoder, new_id_key
from trailcast.schemas.events import Events
from trailcast.schemas.outputs import to_json
from trailcast.schemas.state import ID_KEY, Row
from trailcast.streams.kafka import changelog, inbox, position
from trailcast.streams.kafka.intake import Deployment, Intake, add_counts
from trailcast.streams.kafka.position import Position
from trailcast.streams.kafka.reader import EARLIEST, LATEST, Reader
from trailcast.streams.kafka.shared_model import SharedModel
from trailcast.streams.kafka.topics import Names
from trailcast.streams.kafka.writer import Writer
from trailcast.streams.store import Store

log = logging.getLogger(__name__)

LEADER = 0
"""The owner of this shard does what only one worker must do."""

_BACKLOG_COMMIT_SECONDS = 1.0
_LAG_REPORT_SECONDS = 2.0
_BUSY_READS = 3
_IDLE_SECONDS, _MERGE_SECONDS = 0.25, 0.05
"""How often a shard with nothing to read looks up: when it is idle, and when it waits for other shards."""


class ShardTask:
    """After a failure, neither it nor the model may be used again: both hold what was never committed."""

    def __init__(self, deployment: Deployment, shared: SharedModel, index: int, recent_alerts: deque[bytes]) -> None:
        self._deployment, self._shared, self.index = deployment, shared, index
        self._settings, self._names = deployment.settings, Names(deployment.settings.kafka.prefix)
        self._recent_alerts = recent_alerts
        self._reader = Reader(self._settings.kafka, [*self._settings.kafka.inputs, self._names.inbox])
        self._committing = asyncio.Lock()
        self._alerts: list[Alert] = []
        self._new_rows: list[Row] = []
        self._has_changes, self._reads = True, 0
        self._reported_offsets: Mapping[TopicPartition, int] = {}
        self._offsets: Mapping[TopicPartition, int] = {}
        self._committed_at = self._reported_at = -math.inf
        self._active_at = time.monotonic()

    @property
    def silence(self) -> float:
        """Seconds since it last got anywhere."""
        return max(time.monotonic() - self._active_at, self._reader.silence)

    async def recover(self, folder: Path, resources: AsyncExitStack) -> None:
        """Fence the last owner, and only then read what it had committed."""
        self._writer = await resources.enter_async_context(Writer(self._settings, self.index))
        partitions = [TopicPartition(topic, self.index) for topic in self._names.changelogs]
        starts, ends = [await self._deployment.cluster.offsets(partitions, at) for at in (EARLIEST, LATEST)]
        await self._shared.reach(self.index, ends[TopicPartition(self._names.model_changelog, self.index)])

        known = self._shared.positions.get(self.index) or Position()
        self._store = resources.enter_context(Store(folder))
        spans = {partition: range(starts[partition], ends[partition]) for partition in partitions}
        self._bookmark = await changelog.restore(
            self._settings.kafka, self._store, spans, known.lineage, self._note_activity
        )
        stored = self._store.get("model", position.KEY)
        if not stored and next(self._store.items("users"), None):
            raise TrailcastError(
                f"topic {self._names.model_changelog} has lost shard {self.index}, but {self._names.users_changelog} "
                "still has its users: start anew with another kafka.prefix"
            )
        self._position = position.decode(stored) if stored else known
        self._shard = Shard(self._shared.model, self._store, self.index, self._deployment.shards)

        await resources.enter_async_context(self._reader)
        decoder = Decoder(self._settings.input, await self._id_key())
        self.intake = Intake(self._deployment, self.index, self._position, decoder, self._reader, self._writer)
        await self.intake.start()

    async def run(
        self, stop: asyncio.Event, deliver: Callable[["ShardTask"], Awaitable[None]], shards_here: int
    ) -> None:
        """Work until told to stop, then commit. `deliver` has the agent call `process`."""
        # A read has a fixed cost. If every shard read as often as it could, they would only queue behind each other.
        linger = self._settings.worker.linger_ms * shards_here / 1000
        while not stop.is_set():
            self._note_activity()
            self._has_changes |= await self.intake.find_sources()
            await self.intake.fill(0 if self.intake.has_work else self._time_to_wait())
            if self.intake.has_work:
                read_again_at = time.monotonic() + linger
                await deliver(self)
                await self._writer.flush()
                if not self._is_commit_due() and not self.intake.has_backlog:
                    await asyncio.sleep(read_again_at - time.monotonic())
            if self._is_commit_due():
                is_busy, self._reads = self._reads >= _BUSY_READS, 0
                await self._commit()
                if is_busy:  # more is coming, and need not wait for a transaction to open
                    await self._writer.begin()
                    self._has_changes = True
        await self._commit(final=True)

    async def watch_idle_sources(self) -> None:
        while True:
            await (self.intake.check_for_idle_sources() if self.intake.is_waiting else asyncio.sleep(_IDLE_SECONDS))

    def process(self) -> None:
        """Predict what has been fetched, and put the outputs in the open transaction."""
        self._has_changes = True
        self._reads += 1
        for events in self.intake.take(self._forget):
            for start in range(0, len(events), MAX_BATCH):
                self._predict(events[start : start + MAX_BATCH])

    @asynccontextmanager
    async def shard(self) -> AsyncIterator[Shard]:
        """The shard, between two commits. Do not await while you hold it."""
        async with self._committing:
            yield self._shard

    async def adopt(self, fitted: Mapping[str, Arrays]) -> None:
        """Use the results of refits, and publish them with the next commit."""
        async with self.shard() as shard:
            for name, arrays in fitted.items():
                shard.adopt(name, arrays)
            self._writer.send(self._names.contexts, 0, [(None, to_json(views.contexts_of(shard.model)))])
            self._has_changes = True

    async def _commit(self, *, final: bool = False) -> None:
        """The steps are those of docs/exactness.md."""
        async with self._committing:
            # 1. Forward the events that belong to other shards.
            self._offsets = await self.intake.settle()
            # 2. Send the state's changes and the position.
            changes = self._shard.checkpoint(final)
            changes.model += [*self._new_rows, self._position.row]
            self._writer.send_changes(self.index, changes)
            # 3. Once the broker has every record, commit.
            reports_lag = final or time.monotonic() - self._reported_at >= _LAG_REPORT_SECONDS
            await self._writer.commit(self._offsets if reports_lag else None)
            # 4. Write the same changes to RocksDB.
            self._bookmark.advance(self._writer.ends)
            changes.local.append(self._bookmark.row)
            self._store.write(changes)

            self._has_changes, self._committed_at = False, time.monotonic()
            if reports_lag:
                self._reported_offsets, self._reported_at = self._offsets, self._committed_at
            self._recent_alerts.extend(alert.value for alert in self._alerts)
            self._alerts, self._new_rows = [], []

    def _commit_time(self) -> float:
        if self._has_changes:
            interval = self._settings.worker.commit_interval_ms / 1000
            return self._committed_at + (
                max(interval, _BACKLOG_COMMIT_SECONDS) if self.intake.has_backlog else interval
            )
        return self._reported_at + _LAG_REPORT_SECONDS if self._offsets != self._reported_offsets else math.inf

    def _is_commit_due(self) -> bool:
        return time.monotonic() >= self._commit_time() or self._shard.needs_checkpoint

    def _time_to_wait(self) -> float:
        return min(self._commit_time() - time.monotonic(), _MERGE_SECONDS if self.intake.is_waiting else _IDLE_SECONDS)

    def _predict(self, events: Events) -> None:
        now, totals = time.time_ns() // 1_000_000, self._position.totals
        outputs = self._shard.step(events, now)
        self._writer.send_keyed(self._names.predictions, outputs.keys, outputs.predictions)
        totals.predictions += len(outputs.keys)
        totals.late_events += outputs.late
        add_counts(totals.dropped, outputs.drops)
        if outputs.alerts:
            self._send_alerts(outputs.alerts, events, now)

    def _send_alerts(self, alerts: list[Alert], events: Events, now: int) -> None:
        """An alert starts a campaign, which is wrong for what happened long ago."""
        arrived, oldest = (
            events[inbox.ARRIVED.name].to_numpy(),
            now - self._settings.worker.alert_max_age_minutes * 60_000,
        )
        fresh = [alert for alert in alerts if not 0 <= arrived[alert.row] < oldest]
        keys, values = [alert.key for alert in fresh], [alert.value for alert in fresh]
        self._writer.send_keyed(self._names.drift, pa.array(keys, pa.binary()), pa.array(values, pa.binary()))
        self._position.totals.alerts += len(fresh)
        self._position.totals.withheld_alerts += len(alerts) - len(fresh)
        self._alerts += fresh

    def _forget(self, ids: list[str]) -> None:
        erased = self._shard.forget(ids, time.time_ns() // 1_000_000)
        self._alerts = []
        self._recent_alerts.clear()
        log.info("forgetting users", extra={"shard": self.index, "asked": len(ids), "erased": erased})

    async def _id_key(self) -> bytes:
        if self.index == LEADER and self._shared.id_key is None:
            key = new_id_key()
            self._new_rows.append((ID_KEY, key))
            return key
        return await self._shared.wait_for_id_key()

    def _note_activity(self) -> None:
        self._active_at = time.monotonic()

"""The shards of one assignment, read, stepped and committed together in one loop."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import NamedTuple, Self, TypeAlias

from trailcast.ingest.decoder import new_id_key
from trailcast.kernels.arrays import Arrays, Ints
from trailcast.pipeline import views
from trailcast.pipeline.batch import MAX_BATCH
from trailcast.pipeline.outputs import AlertRecord
from trailcast.pipeline.pipeline import Pipeline
from trailcast.pipeline.session_ends import Horizon
from trailcast.schemas.events import Events
from trailcast.schemas.outputs import to_json
from trailcast.state.open_sessions import MOST_OPEN
from trailcast.state.rows import ID_KEY, Changes
from trailcast.state.store import Store
from trailcast.streams.kafka.admin.topics import KafkaNames
from trailcast.streams.kafka.changelog.nudges import Nudges
from trailcast.streams.kafka.changelog.shared_model import SharedModel
from trailcast.streams.kafka.client.errors import passing_failure
from trailcast.streams.kafka.client.producer import GroupOffsets
from trailcast.streams.kafka.client.reader import Reader
from trailcast.streams.kafka.client.writer import Writer
from trailcast.streams.kafka.repartition import handovers
from trailcast.streams.kafka.runtime.batch_assembler import BatchAssembler
from trailcast.streams.kafka.runtime.commit_policy import CommitPolicy
from trailcast.streams.kafka.runtime.horizon_watch import HorizonWatch
from trailcast.streams.kafka.runtime.lag_reporter import LagReporter
from trailcast.streams.kafka.runtime.output_sender import OutputSender
from trailcast.streams.kafka.runtime.parked_events import ParkedEvents
from trailcast.streams.kafka.runtime.shard_input import Deployment, ShardInput
from trailcast.streams.kafka.runtime.takeover import LEADER, Fences, OwnedShard

log = logging.getLogger(__name__)

_TOPIC_CHECK_SECONDS = 1.0
_IDLE_SECONDS, _MERGE_SECONDS = 0.25, 0.01
"""The longest wait for input: when the task is idle, and when its events wait in a merge for other shards."""


class ErasureRequest(NamedTuple):
    task: "Task"
    shard: int
    ids: list[str]


Process: TypeAlias = Callable[["Task"], Awaitable[None]]
Erase: TypeAlias = Callable[[ErasureRequest], Awaitable[None]]


class Task:
    """Runs the shards of one assignment.

    After a failure, neither it nor the model may be used again, since both hold changes that were never committed.
    """

    def __init__(self, deployment: Deployment, shared: SharedModel, recent_alerts: deque[bytes]) -> None:
        self._deployment, self._shared, self._recent_alerts = deployment, shared, recent_alerts
        self._settings, self._names = deployment.settings, KafkaNames(deployment.settings.kafka.prefix)
        self._reader = Reader(deployment.cluster)
        ids = self._names.new_writer_ids()
        self._writer = Writer(self._settings, deployment.cluster, ids, check_ownership=self._check_ownership)
        self._lag_reporter = LagReporter(self._settings, f"{ids[0]}-lag")
        self._fences, self._horizon = Fences(deployment), HorizonWatch(deployment)
        self._assembler = BatchAssembler(deployment, self._reader, self._writer)
        self._sender = OutputSender(self._settings, self._writer, self._assembler.totals)
        self._pipeline = Pipeline(shared.model, deployment.shards)
        self._parked = ParkedEvents(self._pipeline, self._predict, self._pass_on)
        self._shards: dict[int, OwnedShard] = {}
        self._predecessor: Sequence[str] = ()
        """The transactional ids of the task whose pipeline this one inherited."""
        self._committing = asyncio.Lock()
        self._last_commit: asyncio.Task[None] | None = None
        self._erasures = deque[ErasureRequest]()
        self._alerts: list[AlertRecord] = []
        self._committed_alerts: list[AlertRecord] = []
        """The alerts of the transaction that is being committed."""
        self._policy, self._nudges = CommitPolicy(self._settings.worker.commit_interval_ms), Nudges()
        self._active_at: dict[int | None, float] = {None: time.monotonic()}
        """When each recovering shard last made progress, and under None, when the loop did."""

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as clients:
            await clients.enter_async_context(self._writer)
            await clients.enter_async_context(self._reader)
            self._clients = clients.pop_all()
        return self

    async def __aexit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        await self._clients.__aexit__(kind, error, None)

    @property
    def inputs(self) -> Mapping[int, ShardInput]:
        """The input of each shard that has recovered and is running."""
        return self._assembler.inputs

    @property
    def silence(self) -> float:
        """The longest time that any part has gone without progress, in seconds."""
        return max(time.monotonic() - min(self._active_at.values()), self._reader.silence)

    def succeed(self, last: "Task", shards: frozenset[int]) -> None:
        """Inherit the pipeline of a task that ended cleanly, and keep its cached users for these shards."""
        self._pipeline, self._predecessor = last._pipeline, last._writer.ids
        self._parked = ParkedEvents(self._pipeline, self._predict, self._pass_on)
        self._pipeline.remove_shards(remember=shards.intersection(last._shards))

    async def add_shard(self, index: int, store: Store) -> None:
        """Take a shard over, while the shards that have already recovered keep running."""
        self._note_activity(index)
        shard = OwnedShard(self._deployment, self._shared, index, store)
        await shard.take_over(self._writer, self._fences, partial(self._note_activity, index))
        shard_input = ShardInput(self._deployment, index, shard.checkpoint, self._reader, self._writer)
        await shard_input.start()
        async with self._committing:
            if shard.last_writers != self._predecessor:
                self._pipeline.clear_memory(index)
            self._pipeline.add_shard(index, store)
            self._parked.add_shard(index, store, shard_input.schema)
            if (id_key := self._shared.id_key) is None:
                id_key = new_id_key()
                self._pipeline.shards[LEADER].keep([(ID_KEY, id_key)])
            self._assembler.add(index, shard_input, id_key)
            self._shards[index] = shard
            self._policy.note_change()
        del self._active_at[index]

    async def run(self, stop: asyncio.Event, process: Process, erase: Erase) -> None:
        """Work until told to stop, then commit.

        The callbacks hand work to the Faust agents, which call this task's `process` and `forget`.
        """
        async with asyncio.TaskGroup() as commits:
            monitors = (
                self._assembler.watch_idle_sources(),
                self._watch_topics(),
                self._lag_reporter.run(),
                self._horizon.run(),
            )
            background = [commits.create_task(each) for each in monitors]
            while not stop.is_set():
                self._note_activity()
                await self._read(process, erase)
                if self._parked.is_overdue:
                    self._parked.advance()
                    self._policy.note_change()
                self._end_sessions()
                if time.monotonic() >= self._commit_time():
                    await self._commit(commits)
            if self._shards:
                await self._commit(commits, final=True)
                await self._lag_reporter.finish()
            for each in background:
                each.cancel()

    def process(self) -> None:
        """Predict what has been fetched, and put the outputs in the open transaction."""
        self._policy.note_change()
        for events, shards in self._assembler.take():
            self._parked.process(events, shards)
        for shard, taken in self._assembler.take_requests():
            for entries in taken.entries:
                self._pipeline.people.adopt(entries)
            for events in taken.to_join:
                self._join(shard, events)
            self._erasures += (ErasureRequest(self, shard, ids) for ids in taken.to_forget)

    def forget(self, shard: int, ids: list[str]) -> None:
        """Erase these people from a shard, with the next commit."""
        erased = self._pipeline.forget(shard, ids, _now())
        self._parked.release(ids)
        self._alerts, self._committed_alerts = [], []
        self._recent_alerts.clear()
        self._nudges = Nudges()
        log.info("forgetting users", extra={"shard": shard, "asked": len(ids), "erased": erased})

    @asynccontextmanager
    async def pipeline(self) -> AsyncIterator[Pipeline]:
        """Yield the pipeline once no commit holds it. Do not await while you hold it."""
        async with self._committing:
            yield self._pipeline

    async def adopt(self, name: str, fitted: Arrays) -> None:
        """Use the result of a refit, and pass it to the other workers with the next commit."""
        async with self.pipeline() as pipeline:
            pipeline.adopt(name, fitted)
            self._policy.note_change()

    async def publish_contexts(self) -> None:
        async with self.pipeline() as pipeline:
            self._writer.send(self._names.contexts, {0: [(None, to_json(views.contexts_of(pipeline.model)))]})
            self._policy.note_change()

    async def _read(self, process: Process, erase: Erase) -> None:
        assembler = self._assembler
        if await assembler.find_sources() or (self._nudges.is_due and self._shards):
            self._policy.note_change()
        if await assembler.fill(0 if assembler.has_work else self._time_to_wait()):
            self._policy.note_change()
        if assembler.has_work:
            read_again_at = time.monotonic() + self._settings.worker.linger_ms / 1000
            await process(self)
            while self._erasures:
                await erase(self._erasures.popleft())
            await self._writer.flush()
            if not assembler.has_backlog:
                self._writer.hurry()
            await asyncio.sleep(0 if assembler.has_backlog else read_again_at - time.monotonic())

    async def _commit(self, commits: asyncio.TaskGroup, *, final: bool = False) -> None:
        """Commit in the steps of docs/exactness.md. Steps 3 and 4 run concurrently with the next reads."""
        if self._last_commit:
            await self._last_commit
        async with self._committing:
            # 1. Forward the events that belong to other shards.
            offsets = await self._assembler.settle()
            # 2. Add each shard's changes and its checkpoint, and end the transaction.
            changes = self._pipeline.checkpoint(final)
            for index, rows in self._parked.save(
                {index: each.checkpoint for index, each in self._shards.items()}
            ).items():
                changes[index].users += rows
            for index, shard in self._shards.items():
                shard.add_checkpoint(changes[index])
            self._nudges.add_if_due(changes.values())
            self._writer.send_changes(changes)
            reports = self._policy.note_commit(time.monotonic(), offsets, final=final)
            group_offsets = GroupOffsets(offsets, self._reader.group_metadata) if reports else None
            committed = self._writer.commit(self._assembler.check_topic_ids)
            self._last_commit = commits.create_task(self._complete(committed, changes, group_offsets))
            self._alerts, self._committed_alerts = [], self._alerts
            if final or self._pipeline.relies_on_checkpoint:
                await self._last_commit

    async def _complete(
        self, committed: Awaitable[None], changes: Mapping[int, Changes], offsets: GroupOffsets | None
    ) -> None:
        # 3. Once the broker has every record, commit.
        await committed
        # 4. Write the same changes to RocksDB.
        for index, each in changes.items():
            self._shards[index].write(each, self._writer)
        self._recent_alerts.extend(alert.value for alert in self._committed_alerts)
        if offsets:
            self._lag_reporter.report(offsets)

    async def _watch_topics(self) -> None:
        while True:
            await asyncio.sleep(_TOPIC_CHECK_SECONDS)
            await self._assembler.check_topic_ids()

    async def _check_ownership(self) -> None:
        """Raise if the changelogs name another writer for one of the shards."""
        await self._shared.catch_up(shards := list(self._shards))
        if lost := [index for index in shards if self._shared.checkpoints[index].writers != self._writer.ids]:
            raise passing_failure(f"shard {lost[0]} has been taken over")

    def _commit_time(self) -> float:
        return self._policy.due_at(
            has_backlog=self._assembler.has_backlog, is_memory_full=self._pipeline.needs_checkpoint
        )

    def _time_to_wait(self) -> float:
        is_waiting = any(shard_input.is_waiting for shard_input in self.inputs.values())
        return min(self._commit_time() - time.monotonic(), _MERGE_SECONDS if is_waiting else _IDLE_SECONDS)

    def _join(self, shard: int, events: Events) -> None:
        """Pass known users' events through the index, and on to the shards of their devices."""
        joined = self._pipeline.join(events, shard, _now())
        self._pass_on(shard, joined.events.filter(events["anonymous_id"].is_null()))
        self._pass_on(shard, handovers.rows_for(joined))

    def _pass_on(self, shard: int, rows: Events) -> None:
        self.inputs[shard].outbox.pass_on(rows)

    def _predict(self, events: Events, shards: Ints, were_parked: bool) -> None:
        for start in range(0, len(events), MAX_BATCH):
            part = events[start : start + MAX_BATCH], shards[start : start + MAX_BATCH]
            self._alerts += self._sender.send_step(self._pipeline.step(*part, now := _now(), were_parked), *part, now)

    def _end_sessions(self) -> None:
        horizon, pipeline = self._horizon.take(), self._pipeline
        if (horizon or len(pipeline.open_sessions) > MOST_OPEN) and pipeline.runs_all_in_memory:
            ended = pipeline.end_sessions(horizon or Horizon(event_time=0))
            if len(ended.sessions):
                self._sender.send_sessions(ended, _now())
                self._policy.note_change()

    def _note_activity(self, part: int | None = None) -> None:
        self._active_at[part] = time.monotonic()


def _now() -> int:
    return time.time_ns() // 1_000_000

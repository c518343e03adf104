"""Turns what a shard has fetched, from its sources and its inbox, into the next events to predict."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import orjson
import pyarrow as pa
from aiokafka import TopicPartition

from trailcast.errors import TrailcastError
from trailcast.pipeline.shard import MAX_BATCH
from trailcast.schemas.decoder import Decoder
from trailcast.schemas.events import Events
from trailcast.schemas.origin import KafkaOrigin
from trailcast.schemas.settings import Settings
from trailcast.streams.kafka import inbox
from trailcast.streams.kafka.merge import Merge
from trailcast.streams.kafka.position import NEVER, Position, Progress, source_name
from trailcast.streams.kafka.reader import EARLIEST, LATEST, Cluster, OutOfRangeError, Reader, Records
from trailcast.streams.kafka.router import Router, is_keyed_by_visitor
from trailcast.streams.kafka.topics import Names
from trailcast.streams.kafka.watermarks import IdleCheck, Watermarks, watermark_of
from trailcast.streams.kafka.writer import Writer

log = logging.getLogger(__name__)

_EVENTS_AHEAD = 600_000
"""How many events, in the whole deployment, may wait in the merges before the sources that run ahead are paused."""
_MERGE_CAPACITY = 5 * _EVENTS_AHEAD


@dataclass(frozen=True)
class Deployment:
    """What all of a worker's shards have in common."""

    settings: Settings
    shards: int
    cluster: Cluster
    positions: Mapping[int, Position]

    @property
    def sources(self) -> list[TopicPartition]:
        return [partition for topic in self.settings.kafka.inputs for partition in self.cluster.partitions(topic)]


def add_counts(totals: dict[str, int], counts: Mapping[str, int]) -> None:
    for reason, count in counts.items():
        totals[reason] = totals.get(reason, 0) + count


class Intake:
    """It keeps `position` in step: whatever `take` has yielded counts as done."""

    def __init__(
        self, deployment: Deployment, shard: int, position: Position, decoder: Decoder, reader: Reader, writer: Writer
    ) -> None:
        self._deployment, self._settings, self._shard = deployment, deployment.settings, shard
        self._position, self._decoder, self._reader, self._writer = position, decoder, reader, writer
        self._names = Names(self._settings.kafka.prefix)
        self._schema = decoder.schema.append(inbox.ARRIVED)
        self._inbox = TopicPartition(self._names.inbox, shard)
        self._all_sources: dict[TopicPartition, str] = {}
        self._own_sources: dict[TopicPartition, Progress] = {}
        self._router = Router(shard, deployment.shards, self._forward)
        self._watermarks = Watermarks(shard)
        self._frontier, self._next_search = NEVER, 0.0
        self.merge = Merge(position.cuts, _MERGE_CAPACITY // deployment.shards)

    async def start(self) -> None:
        needed = self._position.inbox_needed
        if needed is None:  # a new shard starts where the others did, whatever this worker was told
            started = (peer for peer in self._deployment.positions.values() if peer.inbox_needed is not None)
            own_choice = self._settings.worker.start_from_ms
            self._position.start_from = next((peer.start_from for peer in started), own_choice)
        self._reader.seek(self._inbox, await self._offset(self._inbox, EARLIEST) if needed is None else needed)
        await self.find_sources()

    async def find_sources(self) -> bool:
        """Take up this shard's part of the input partitions. True if any is new."""
        if time.monotonic() < self._next_search:
            return False
        self._next_search = time.monotonic() + 1
        # A broker that has just started may list too few.
        self._all_sources |= {partition: source_name(partition) for partition in self._deployment.sources}
        own = (each for each in self._all_sources if each.partition % self._deployment.shards == self._shard)
        new = [partition for partition in own if partition not in self._own_sources]
        for partition in new:
            name = self._all_sources[partition]
            if name not in self._position.sources:
                self._position.sources[name] = Progress(await self._first_offset(partition))
            self._own_sources[partition] = self._position.sources[name]
            self._reader.seek(partition, self._own_sources[partition].offset)
        return bool(new)

    async def fill(self, timeout: float) -> None:
        try:
            await self._reader.fill(timeout)
        except OutOfRangeError as error:
            await self._skip_lost_input(error)
        self._move_frontier()

    @property
    def is_waiting(self) -> bool:
        """Whether events wait for a slower source."""
        return bool(self.merge) or self._router.newest_unmerged_time != NEVER

    @property
    def has_work(self) -> bool:
        return any(map(self._may_read, self._reader.ready)) or self.merge.has_due(self._frontier)

    @property
    def has_backlog(self) -> bool:
        behind = (partition for partition in (self._inbox, *self._own_sources) if self._reader.lag(partition))
        return any(map(self._may_read, behind)) or self.merge.has_due(self._frontier)

    @property
    def lag(self) -> int:
        return sum(map(self._reader.lag, (self._inbox, *self._own_sources)))

    def take(self, forget: Callable[[list[str]], None]) -> Iterator[Events]:
        """About one step's worth of events. Predict each batch before asking for the next."""
        if self.merge.has_due(self._frontier):
            yield self.merge.release(self._frontier, self._reader.offset(self._inbox))
            return
        room = MAX_BATCH
        for partition in filter(self._may_read, self._reader.ready):
            if partition == self._inbox:
                yield from self._read_inbox(forget)
            elif room > 0:
                records = self._reader.take(partition, room)
                room -= len(records.offsets)
                self._own_sources[partition].offset = self._reader.offset(partition)
                if records.offsets:
                    yield self._route(partition, self._decode(partition, records), records)
        self._move_frontier()

    async def settle(self) -> dict[TopicPartition, int]:
        """Complete the position for a commit. Returns the offsets that show the group's lag."""
        position, inbox_offset = self._position, self._reader.offset(self._inbox)
        self._router.forward()
        if self._writer.has_unconfirmed(self._names.inbox):
            await self._writer.confirm()
            ends = self._writer.ends.items()
            position.forwarded |= {
                partition.partition: end for partition, end in ends if partition.topic == self._inbox.topic
            }
        oldest = self.merge.oldest_offset
        position.inbox_needed = inbox_offset if oldest is None else oldest
        position.inbox_read = max(position.inbox_read, inbox_offset)
        self.merge.forget_cuts_before(position.inbox_needed)
        position.cuts = self.merge.cuts
        offsets = {partition: progress.offset for partition, progress in self._own_sources.items()}
        return offsets | {self._inbox: position.inbox_needed}

    async def check_for_idle_sources(self) -> None:
        """Whatever is older than the events seen so far has one idle limit to reach Kafka."""
        newest = max(self.merge.newest_time, self._router.newest_unmerged_time)
        await asyncio.sleep(self._settings.worker.idle_limit_ms / 1000)
        ends = await self._deployment.cluster.offsets(list(self._all_sources), LATEST)
        self._watermarks.check = IdleCheck(newest, {source_name(partition): end for partition, end in ends.items()})

    def _move_frontier(self) -> None:
        if self.is_waiting:
            self._watermarks.note_positions(self._deployment.positions, self._reader.offset(self._inbox))
            self._frontier = self._watermarks.frontier(list(self._all_sources.values()))
            self._router.forget_merged(self._frontier)
        else:
            self._watermarks.start_afresh()
            self._frontier = NEVER

    def _may_read(self, partition: TopicPartition) -> bool:
        """The slowest source is never paused, so the merges always move on."""
        if partition == self._inbox or self._own_sources[partition].watermark <= self._frontier:
            return True
        return self._router.unmerged(self._all_sources[partition]) < _EVENTS_AHEAD / len(self._all_sources)

    def _decode(self, partition: TopicPartition, records: Records) -> Events:
        origin = KafkaOrigin(partition.topic, partition.partition, records.offsets, records.times)
        decoded, totals = self._decoder.decode(records.values, origin), self._position.totals
        self._writer.send(self._names.rejected, self._shard, [(None, value) for value in decoded.rejected])
        add_counts(totals.rejected, decoded.rejects)
        add_counts(totals.dropped, decoded.drops)
        events = decoded.events
        if events:
            self._own_sources[partition].watermark = watermark_of(events)
        if self._position.history_end is not None:
            is_history = events["timestamp"].to_numpy() <= self._position.history_end
            if is_history.any():
                add_counts(totals.dropped, {"history": int(is_history.sum())})
                events = events.filter(~is_history)
        arrived = np.array(records.times, np.int64)[events["record"].to_numpy()]
        return events.append_column(inbox.ARRIVED, pa.array(arrived))

    def _route(self, partition: TopicPartition, events: Events, records: Records) -> Events:
        if len(self._all_sources) > 1 and len(self._settings.kafka.inputs) == 1 and self._settings.worker.trust_keys:
            in_order = is_keyed_by_visitor(events, records.keys)
        else:
            in_order = np.full(len(events), len(self._all_sources) == 1)
        staying = self._router.route(self._all_sources[partition], events, in_order)
        self._position.totals.forwarded_events += len(events) - len(staying)
        return staying

    def _forward(self, shard: int, key: bytes, value: bytes) -> None:
        self._writer.send(self._names.inbox, shard, [(key, value)])

    def _read_inbox(self, forget: Callable[[list[str]], None]) -> Iterator[Events]:
        in_order: list[Events] = []
        requests: list[list[str]] = []
        count = 0
        while count < MAX_BATCH and not requests and self._inbox in self._reader.ready:
            for offset, _, key, value in zip(*self._reader.take(self._inbox, 1), strict=True):
                if key.startswith(inbox.MERGE):
                    self.merge.add(offset, events := inbox.unpack(value, self._schema))
                    self._watermarks.note_events(key.removeprefix(inbox.MERGE).decode(), events)
                    count += len(events)
                elif offset < self._position.inbox_read:
                    continue  # read again only to refill the merge
                elif key == inbox.FORGET:
                    requests.append(orjson.loads(value))
                else:
                    in_order.append(inbox.unpack(value, self._schema))
                    count += len(in_order[-1])
        if in_order:
            yield pa.concat_batches(in_order)
        for ids in requests:
            forget(ids)

    async def _offset(self, partition: TopicPartition, at: int) -> int:
        return (await self._deployment.cluster.offsets([partition], at))[partition]

    async def _first_offset(self, partition: TopicPartition) -> int:
        if self._position.start_from is None:
            return await self._offset(partition, EARLIEST)
        end = await self._offset(partition, LATEST)
        first = await self._offset(partition, self._position.start_from)
        return end if first < 0 else first

    async def _skip_lost_input(self, error: OutOfRangeError) -> None:
        if not self._settings.worker.skip_lost_input:
            raise TrailcastError(
                f"{error}, so events were lost before they were read. To go on from the oldest record that is left, "
                "start once with TRAILCAST_WORKER_SKIP_LOST_INPUT=true"
            ) from None
        offset = await self._offset(error.partition, EARLIEST)
        log.warning("skipping lost input", extra={"lost": str(error), "offset": offset})
        self._reader.seek(error.partition, offset)

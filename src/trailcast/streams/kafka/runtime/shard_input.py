"""One shard's input: how far it has read its sources and its inbox, and the events that wait to be put in order."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import orjson
import pyarrow as pa
from confluent_kafka import Message
from kafka import TopicPartition

from trailcast.config import Settings
from trailcast.kernels.arrays import Ints
from trailcast.pipeline.batch import MAX_BATCH
from trailcast.schemas.events import ARRIVED, Events, event_schema
from trailcast.state.people import Entry
from trailcast.streams.kafka.admin.topics import KafkaNames
from trailcast.streams.kafka.changelog.checkpoint import (
    NEVER,
    Progress,
    ShardCheckpoint,
    source_name,
)
from trailcast.streams.kafka.client.cluster import EARLIEST, LATEST, Cluster
from trailcast.streams.kafka.client.reader import OutOfRangeError, Reader
from trailcast.streams.kafka.client.records import offset_of, rows_of
from trailcast.streams.kafka.client.writer import Writer
from trailcast.streams.kafka.registry.gate import SchemaGate
from trailcast.streams.kafka.repartition import handovers, inbox
from trailcast.streams.kafka.repartition.merge import TimeMerge
from trailcast.streams.kafka.repartition.outbox import Outbox
from trailcast.streams.kafka.repartition.watermarks import IdleCheck, Watermarks, watermark_of
from trailcast.streams.kafka.runtime.lost_input import accept_recreated, offset_after_loss

_EVENTS_AHEAD = 600_000
"""How many events, in the whole deployment, may wait in the merges before the sources that run ahead are paused."""
_MERGE_CAPACITY = 5 * _EVENTS_AHEAD


@dataclass(frozen=True)
class Deployment:
    """What all of a worker's shards have in common."""

    settings: Settings
    shards: int
    cluster: Cluster
    checkpoints: Mapping[int, ShardCheckpoint]
    schemas: SchemaGate | None = None
    """None if there is no schema registry."""

    @property
    def sources(self) -> list[TopicPartition]:
        return [partition for topic in self.settings.kafka.inputs for partition in self.cluster.partitions(topic)]


@dataclass
class Forwarded:
    """What a shard has taken from its inbox or its merge."""

    events: list[Events] = field(default_factory=list)
    to_forget: list[list[str]] = field(default_factory=list)
    """The ids to erase once `events` have been processed."""
    to_join: list[Events] = field(default_factory=list)
    entries: list[dict[int, Entry]] = field(default_factory=list)
    work: int = 0
    """How many events were handled, including those that now wait in the merge."""


class ShardInput:
    def __init__(
        self, deployment: Deployment, shard: int, checkpoint: ShardCheckpoint, reader: Reader, writer: Writer
    ) -> None:
        self._deployment, self._settings, self._shard = deployment, deployment.settings, shard
        self.checkpoint, self._reader, self._writer = checkpoint, reader, writer
        columns = event_schema(self._settings.input.all_contexts, self._settings.input.numbers)
        self.schema = pa.schema([*columns, ARRIVED, *handovers.FIELDS])
        self._inbox = TopicPartition(KafkaNames(self._settings.kafka.prefix).inbox, shard)
        self._all_sources: dict[TopicPartition, str] = {}
        self._own_sources: dict[TopicPartition, Progress] = {}
        self._watermarks = Watermarks(shard)
        self._frontier = self._joined_frontier = NEVER
        """The time up to which all events have been read, and that up to which they have also been joined."""
        self.outbox = Outbox(shard, deployment.shards, checkpoint, deployment.checkpoints, self._send)
        self.router = self.outbox.router
        self.merge = TimeMerge(checkpoint.cuts, _MERGE_CAPACITY // deployment.shards)
        self.joins = TimeMerge(checkpoint.join_cuts, _MERGE_CAPACITY // deployment.shards)
        """The events of the known users whose home this shard is."""

    async def start(self) -> None:
        needed = self.checkpoint.inbox_needed
        if needed is None:  # a new shard starts where the others did, whatever this worker's settings say
            started = (peer for peer in self._deployment.checkpoints.values() if peer.inbox_needed is not None)
            own_choice = self._settings.worker.start_from_ms
            self.checkpoint.start_from = next((peer.start_from for peer in started), own_choice)
            needed = await self._deployment.cluster.offset_at(self._inbox, EARLIEST)
        self._reader.seek(self._inbox, needed)
        self._start_again_on_new_topics()
        await self.find_sources()

    async def find_sources(self) -> bool:
        """Start reading this shard's input partitions, and return whether any is new."""
        # Known partitions are never removed, since a broker that has just started may list too few.
        self._all_sources |= {partition: source_name(partition) for partition in self._deployment.sources}
        own = (each for each in self._all_sources if each.partition % self._deployment.shards == self._shard)
        new = [partition for partition in own if partition not in self._own_sources]
        for partition in new:
            name = self._all_sources[partition]
            if name not in self.checkpoint.sources:
                self.checkpoint.sources[name] = Progress(await self._first_offset(partition))
            progress = self._own_sources[partition] = self.checkpoint.sources[name]
            progress.topic_id = progress.topic_id or self._deployment.cluster.topics[partition.topic].id
            self._reader.seek(partition, progress.offset, progress.epoch)
        return bool(new)

    async def go_on_after(self, loss: OutOfRangeError) -> None:
        """Move to the first record that has not been read, if the settings accept the loss."""
        wanted = self._reader.offset(loss.partition)
        offset = await offset_after_loss(self._deployment.cluster, loss, wanted, self._settings.worker)
        await self._reader.drop(loss.partition)
        self._reader.seek(loss.partition, offset)
        if progress := self._own_sources.get(loss.partition):
            progress.offset, progress.epoch = offset, None
        else:
            self.checkpoint.inbox_read = min(self.checkpoint.inbox_read, offset)
            self.merge.truncate(offset)
            self.joins.truncate(offset)
            for sender, checkpoint in self._deployment.checkpoints.items():  # what is lost will never come
                self.checkpoint.people_received[sender] = checkpoint.people_sent.get(self._shard, 0)

    @property
    def topic_ids(self) -> set[tuple[str, str | None]]:
        """The topics that this shard reads, each with the id that it had when the shard first read it."""
        return {(partition.topic, progress.topic_id) for partition, progress in self._own_sources.items()}

    @property
    def source_count(self) -> int:
        """The number of input partitions in the whole deployment."""
        return len(self._all_sources)

    @property
    def is_waiting(self) -> bool:
        """Whether events wait for a slower source."""
        return bool(self.merge) or bool(self.joins) or self.router.has_unmerged

    @property
    def has_due(self) -> bool:
        return self.joins.has_due(self._frontier) or self.merge.has_due(self._joined_frontier)

    @property
    def has_forwarded(self) -> bool:
        return self._reader.is_ready(self._inbox) or self.has_due

    @property
    def has_backlog(self) -> bool:
        reader, partitions = self._reader, (self._inbox, *self._own_sources)
        behind = (each for each in partitions if reader.is_ready(each) or reader.lag(each) > MAX_BATCH)
        return any(map(self.may_read, behind)) or self.has_due

    @property
    def lag(self) -> int:
        return sum(map(self._reader.lag, (self._inbox, *self._own_sources)))

    def may_read(self, partition: TopicPartition) -> bool:
        """Return False for a source that is too far ahead, or that waits for a schema.

        The slowest is never paused for the others' sake, so the merges move on.
        """
        if (schemas := self._deployment.schemas) and partition in schemas.held:
            return False
        if partition != self._inbox and self.outbox.is_paused(self._all_sources[partition]):
            return False
        if not self.is_waiting or partition == self._inbox or self._own_sources[partition].watermark <= self._frontier:
            return True
        return self.router.unmerged(self._all_sources[partition]) < _EVENTS_AHEAD / len(self._all_sources)

    def take_source(self, source: TopicPartition, limit: int) -> list[Message]:
        """Take up to `limit` records, but none from the first whose schema has yet to be fetched."""
        schemas, progress = self._deployment.schemas, self._own_sources[source]
        messages = schemas.take(self._reader, source, limit) if schemas else self._reader.take(source, limit)
        progress.offset, progress.epoch = self._reader.offset(source), self._reader.epoch(source)
        return messages

    def note_times(self, source: TopicPartition, times: Ints) -> None:
        self._own_sources[source].watermark = watermark_of(times)

    def take_forwarded(self) -> Forwarded:
        """Take about one step's worth of events: from a merge if any are due, or else from the inbox."""
        if self.joins.has_due(self._frontier):
            events = self.joins.release(self._frontier, self._reader.offset(self._inbox))
            return Forwarded(to_join=[events], work=len(events))
        if self.has_due:
            events = self.merge.release(self._joined_frontier, self._reader.offset(self._inbox))
            return Forwarded([events], work=len(events))
        taken = Forwarded()
        while taken.work < MAX_BATCH and not taken.to_forget and self._reader.is_ready(self._inbox):
            messages = self._reader.take(self._inbox, 1)
            for message, (key, value) in zip(messages, rows_of(messages), strict=True):
                self._receive(offset_of(message), key, value, taken)
        return taken

    def move_frontier(self) -> None:
        if self.is_waiting:
            self._watermarks.note_checkpoints(
                self._deployment.checkpoints, self._reader.offset(self._inbox), self.checkpoint.people_received
            )
            self._frontier = self._watermarks.frontier(list(self._all_sources.values()))
            self._joined_frontier = min(self._frontier, self._watermarks.joined_through())
            self.router.forget_merged(self._frontier)
            if self._frontier != NEVER and not self.joins.has_due(self._frontier):
                self.checkpoint.joined_through = self._frontier
        else:
            self._watermarks.start_afresh()
            self._frontier = self._joined_frontier = NEVER

    def settle(self) -> dict[TopicPartition, int]:
        """Record the inbox's progress in the checkpoint, and return the offsets that show the group's lag."""
        checkpoint, inbox_offset = self.checkpoint, self._reader.offset(self._inbox)
        checkpoint.joins_needed = self.joins.oldest_offset(inbox_offset)
        checkpoint.inbox_needed = self.merge.oldest_offset(checkpoint.joins_needed)
        checkpoint.inbox_read = max(checkpoint.inbox_read, inbox_offset)
        for merge in (self.merge, self.joins):
            merge.forget_cuts_before(checkpoint.inbox_needed)
        checkpoint.cuts, checkpoint.join_cuts = self.merge.cuts, self.joins.cuts
        offsets = {partition: progress.offset for partition, progress in self._own_sources.items()}
        return offsets | {self._inbox: checkpoint.inbox_needed}

    @property
    def unchecked_time(self) -> int | None:
        """The time of the newest waiting event, unless an idle check covers it already."""
        newest = max(self.merge.newest_time, self.joins.newest_time, self.router.newest_unmerged_time)
        return newest if newest > max(self._watermarks.checked_time, self._frontier) else None

    def note_idle_check(self, check: IdleCheck) -> None:
        self._watermarks.add_check(check)

    def _receive(self, offset: int, key: bytes, value: bytes, taken: Forwarded) -> None:
        if key.startswith((inbox.MERGE, inbox.HELD, inbox.PEOPLE)):
            (self.joins if key.startswith(inbox.PEOPLE) else self.merge).add(
                offset, events := inbox.unpack(value, self.schema)
            )
            if key.startswith(inbox.PEOPLE):
                sender, number = map(int, key.removeprefix(inbox.PEOPLE).split(b"/"))
                self.checkpoint.people_received[sender] = max(number, self.checkpoint.people_received.get(sender, 0))
            if key.startswith(inbox.MERGE):
                self._watermarks.note_times(key.removeprefix(inbox.MERGE).decode(), events["timestamp"].to_numpy())
            taken.work += len(events)
        elif offset < self.checkpoint.inbox_read:
            return  # it was handled before a restart, and is being reread only to refill the merge
        elif key == inbox.ENTRIES:
            taken.entries.append(entries := inbox.unpack_entries(value))
            taken.work += len(entries)
        elif key == inbox.FORGET:
            taken.to_forget.append(orjson.loads(value))
        else:
            taken.events.append(events := inbox.unpack(value, self.schema))
            taken.work += len(events)

    def _send(self, shard: int, key: bytes, value: bytes) -> None:
        self._writer.send(self._inbox.topic, {shard: [(key, value)]})

    def _start_again_on_new_topics(self) -> None:
        """Read a recreated topic from its start, since the old topic's offsets mean nothing in it."""
        for name, progress in list(self.checkpoint.sources.items()):
            topic, _, index = name.rpartition(":")
            facts = self._deployment.cluster.topics.get(topic)
            if facts and progress.topic_id not in (None, facts.id):
                accept_recreated(topic, self._settings.worker)
                del self.checkpoint.sources[name]
                if int(index) < facts.partitions:
                    self.checkpoint.sources[name] = Progress(0)

    async def _first_offset(self, partition: TopicPartition) -> int:
        offset_at = self._deployment.cluster.offset_at
        if self.checkpoint.start_from is None:
            return await offset_at(partition, EARLIEST)
        end = await offset_at(partition, LATEST)
        first = await offset_at(partition, self.checkpoint.start_from)
        return end if first < 0 else first

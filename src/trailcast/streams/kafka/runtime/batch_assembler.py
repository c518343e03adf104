"""Gathers what all of a worker's shards have fetched into one batch of events, which is decoded and stepped once."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
from confluent_kafka import Message
from kafka import TopicPartition

from trailcast.ingest.cleaning.sequence import in_sequence
from trailcast.ingest.decoder import Decoder
from trailcast.ingest.origin import KafkaOrigin
from trailcast.kernels.arrays import Flags, Ints
from trailcast.kernels.partitioner import shard_of
from trailcast.pipeline.batch import MAX_BATCH
from trailcast.schemas.events import ARRIVED, Events, shows_devices
from trailcast.schemas.metrics import Totals
from trailcast.streams.kafka.admin.topics import KafkaNames
from trailcast.streams.kafka.changelog.checkpoint import source_name
from trailcast.streams.kafka.client.cluster import LATEST
from trailcast.streams.kafka.client.errors import passing_failure
from trailcast.streams.kafka.client.reader import OutOfRangeError, Reader
from trailcast.streams.kafka.client.records import FetchedRecords, records_of
from trailcast.streams.kafka.client.writer import Writer
from trailcast.streams.kafka.registry.missing import MissingRegistryWatch
from trailcast.streams.kafka.repartition.router import is_keyed_by_visitor, only
from trailcast.streams.kafka.repartition.watermarks import IdleCheck
from trailcast.streams.kafka.runtime import totals
from trailcast.streams.kafka.runtime.shard_input import Deployment, Forwarded, ShardInput

_BACKFILL_IDLE_LIMIT_MS = 1000
_BETWEEN_CHECKS_SECONDS = 0.02


class BatchAssembler:
    """Advances the shards' checkpoints as it reads, so whatever `take` has yielded counts as processed."""

    def __init__(self, deployment: Deployment, reader: Reader, writer: Writer) -> None:
        self._deployment, self._settings, self._reader, self._writer = deployment, deployment.settings, reader, writer
        self._names = KafkaNames(self._settings.kafka.prefix)
        self.inputs: dict[int, ShardInput] = {}
        self.totals: dict[int, Totals] = {}
        self.has_backlog = False
        """Whether the last `take` left input that can be read at once."""
        self._source_count = 0
        self._schemas, self._registry_watch = deployment.schemas, MissingRegistryWatch(self._settings.kafka)
        self._requests: list[tuple[int, Forwarded]] = []
        self._needs_idle_check = asyncio.Event()

    def add(self, shard: int, shard_input: ShardInput, id_key: bytes) -> None:
        if not self.inputs:
            self._decoder = Decoder(self._settings.input, id_key)
            # Seeding writes the same value to every shard, so the first shard's will do.
            self._history_end = shard_input.checkpoint.history_end
        self.inputs[shard], self.totals[shard] = shard_input, shard_input.checkpoint.totals
        self._source_count = 0  # look again, since partitions may have been added while the shard started

    async def find_sources(self) -> bool:
        """Start reading any input partitions that have been added, and return whether there were some."""
        if self._source_count == (count := len(self._deployment.sources)):
            return False
        self._source_count = count
        return any([await shard_input.find_sources() for shard_input in list(self.inputs.values())])

    async def fill(self, timeout: float) -> bool:
        """Wait for input, and return whether a checkpoint has skipped over lost records."""
        try:
            await self._reader.fill(timeout, held=set(self._reader.ready).difference(self._readable()))
        except OutOfRangeError as loss:
            await self.check_topic_ids()
            if loss.partition.partition % self._deployment.shards not in self.inputs:  # the shard is still starting
                await asyncio.sleep(_BETWEEN_CHECKS_SECONDS)
                return False
            await self._shard_input_of(loss.partition).go_on_after(loss)
            return True
        if self._schemas:
            self._schemas.collect()
        self._move_frontiers()
        return False

    async def check_topic_ids(self) -> None:
        """Raise if an input topic has been recreated, as librdkafka may then read on from the old offset."""
        await (cluster := self._deployment.cluster).refresh()
        for topic, known_id in set().union(*(shard_input.topic_ids for shard_input in self.inputs.values())):
            if cluster.topics[topic].id != known_id:
                raise passing_failure(f"topic {topic} was deleted and recreated")

    async def watch_idle_sources(self) -> None:
        """While events wait in a merge, look up the sources' end offsets, to learn which sources are idle."""
        while await self._needs_idle_check.wait():
            self._needs_idle_check.clear()
            if newest := {each: time for each in self.inputs.values() if (time := each.unchecked_time) is not None}:
                if (limit := self._settings.worker.idle_limit_ms) is None:
                    limit = _BACKFILL_IDLE_LIMIT_MS * any(
                        each.merge.is_backfill or each.joins.is_backfill for each in newest
                    )
                await asyncio.sleep(limit / 1000)  # this gives older events time to reach Kafka
                ends = await self._deployment.cluster.offsets(self._deployment.sources, LATEST)
                for shard_input, time in newest.items():
                    shard_input.note_idle_check(IdleCheck(time, {source_name(each): end for each, end in ends.items()}))
                await asyncio.sleep(_BETWEEN_CHECKS_SECONDS)

    @property
    def has_work(self) -> bool:
        return bool(self._readable()) or any(shard_input.has_due for shard_input in self.inputs.values())

    def take(self) -> Iterator[tuple[Events, Ints]]:
        """Yield batches of events, with each event's shard. Predict a batch before asking for the next."""
        yield from self._take_forwarded()
        by_topic, room = defaultdict[str, list[list[Message]]](list), MAX_BATCH
        for partition in self._readable():
            shard_input = self._shard_input_of(partition)
            may_take = room > 0 and partition.topic != self._names.inbox and not shard_input.has_due
            if may_take and (run := shard_input.take_source(partition, room)):
                room -= len(run)
                by_topic[partition.topic].append(run)
        for topic, runs in by_topic.items():
            yield self._events_to_predict(topic, runs)
        self._move_frontiers()
        self.has_backlog = any(shard_input.has_backlog for shard_input in self.inputs.values())

    def take_requests(self) -> list[tuple[int, Forwarded]]:
        """Return what else `take` has read from each shard's inbox. Act on it before a commit."""
        requests, self._requests = self._requests, []
        return requests

    async def settle(self) -> dict[TopicPartition, int]:
        """Complete the checkpoints for a commit. Returns the offsets that show the group's lag."""
        for shard_input in self.inputs.values():
            shard_input.router.forward()
        if any(shard_input.router.is_awaited for shard_input in self.inputs.values()):
            await self._writer.confirm()
        ends = {each.partition: end for each, end in self._writer.ends.items() if each.topic == self._names.inbox}
        for shard_input in self.inputs.values():
            shard_input.outbox.note_ends(ends)
        return {
            partition: offset
            for shard_input in self.inputs.values()
            for partition, offset in shard_input.settle().items()
        }

    def _move_frontiers(self) -> None:
        for shard_input in self.inputs.values():
            shard_input.move_frontier()
            if shard_input.is_waiting:
                self._needs_idle_check.set()

    def _shard_input_of(self, partition: TopicPartition) -> ShardInput:
        return self.inputs[partition.partition % self._deployment.shards]

    def _readable(self) -> list[TopicPartition]:
        running = (each for each in self._reader.ready if each.partition % self._deployment.shards in self.inputs)
        return [partition for partition in running if self._shard_input_of(partition).may_read(partition)]

    def _take_forwarded(self) -> Iterator[tuple[Events, Ints]]:
        parts: list[Events] = []
        shards: list[int] = []
        room = MAX_BATCH
        for shard, shard_input in list(self.inputs.items()):
            if room > 0 and shard_input.has_forwarded:
                taken = shard_input.take_forwarded()
                parts, shards = parts + taken.events, shards + [shard] * len(taken.events)
                self._requests.append((shard, taken))
                room -= taken.work
                self.inputs[shard] = self.inputs.pop(shard)  # to the back of the queue
        if parts:
            yield in_sequence(pa.concat_batches(parts)), np.repeat(shards, list(map(len, parts)))

    def _events_to_predict(self, topic: str, runs: list[list[Message]]) -> tuple[Events, Ints]:
        """Decode a topic's records, and forward those that cannot be predicted at once by the shard that read them."""
        records = records_of(runs)
        events = self._decode(topic, records, chain.from_iterable(runs))
        rows, times = events["record"].to_numpy(), events["timestamp"].to_numpy()
        events = events.append_column(ARRIVED, pa.array(records.times[rows]))
        partitions = records.partitions[rows]
        shards, in_order = partitions % self._deployment.shards, self._are_in_order(events, records)
        stays, goes_on = (
            in_order & (shard_of(events["visitor"], self._deployment.shards) == shards),
            np.ones(len(events), bool),
        )
        if self._history_end is not None:
            goes_on = times > self._history_end
            totals.add_drops(self.totals, shards[~goes_on], "history")
        goes_home = self._are_known_users(events) & goes_on
        if goes_home.any():  # an event with only a user id comes to its device's shard from there
            goes_on = goes_on & np.asarray(events["anonymous_id"].is_valid())
        for index, run in _runs(partitions):
            shard_input = self._shard_input_of(source := TopicPartition(topic, index))
            shard_input.note_times(source, times[run])
            outbox, name = shard_input.outbox, source_name(source)
            if are_held := outbox.must_hold(name):
                stays[run] = False
            if goes_home[run].any():
                outbox.send_home(name, only(events[run], goes_home[run]))
            if (leaves := goes_on[run] & ~stays[run]).any():
                outbox.forward(name, only(events[run], leaves), in_order[run][leaves], are_held)
        stays &= goes_on
        return in_sequence(only(events, stays)), shards[stays]

    def _are_known_users(self, events: Events) -> Flags:
        """Flag the events that have a user id, once the input has shown that users have devices."""
        checkpoints = [shard_input.checkpoint for shard_input in self.inputs.values()]
        has_devices = any(each.has_devices for each in (*checkpoints, *self._deployment.checkpoints.values()))
        if not (has_devices or shows_devices(events)):
            return np.zeros(len(events), np.bool_)
        for checkpoint in checkpoints:
            checkpoint.has_devices = True
        return np.asarray(events["user_id"].is_valid())

    def _decode(self, topic: str, records: FetchedRecords, messages: Iterable[Message]) -> Events:
        origin = KafkaOrigin(topic, records.partitions, records.offsets, records.times)
        if self._schemas:
            values, rejects = self._schemas.values_of(list(messages))
            decoded = self._decoder.decode(values, origin, rejects)
        else:
            decoded = self._decoder.decode(records.values, origin)
            self._registry_watch.see(origin, decoded)
        self._writer.send(self._names.rejected, {min(self.inputs): [(None, value) for value in decoded.rejected]})
        totals.add_left_out(self.totals, records.partitions % self._deployment.shards, decoded)
        return decoded.events

    def _are_in_order(self, events: Events, records: FetchedRecords) -> Flags:
        sources = max(shard_input.source_count for shard_input in self.inputs.values())
        if sources > 1 and len(self._settings.kafka.inputs) == 1 and self._settings.worker.trust_keys:
            return is_keyed_by_visitor(events, records.keys)
        return np.full(len(events), sources == 1)


def _runs(numbers: Ints) -> Iterator[tuple[int, slice]]:
    """Yield each run of equal numbers, as the number and its slice."""
    starts = [0, *((numbers[1:] != numbers[:-1]).nonzero()[0] + 1).tolist()] if len(numbers) else []
    return ((int(numbers[start]), slice(start, end)) for start, end in pairwise([*starts, len(numbers)]))

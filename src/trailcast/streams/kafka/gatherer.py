"""Gathers what all of a worker's shards have fetched into one batch of events, which is decoded and stepped once."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
from aiokafka import TopicPartition

from trailcast.errors import TrailcastError
from trailcast.models.arrays import Flags, Ints
from trailcast.pipeline.batch import MAX_BATCH
from trailcast.schemas.decoder import Decoder
from trailcast.schemas.events import Events
from trailcast.schemas.metrics import Totals
from trailcast.schemas.origin import KafkaOrigin
from trailcast.streams.kafka import inbox, totals
from trailcast.streams.kafka.fetched import Batch, Records, records_of
from trailcast.streams.kafka.intake import Deployment, Intake
from trailcast.streams.kafka.partitioner import shard_of
from trailcast.streams.kafka.reader import EARLIEST, OutOfRangeError, Reader
from trailcast.streams.kafka.router import is_keyed_by_visitor, only
from trailcast.streams.kafka.topics import Names
from trailcast.streams.kafka.writer import Writer

log = logging.getLogger(__name__)


class Gatherer:
    """It keeps the shards' positions in step: whatever `take` has yielded counts as done."""

    def __init__(self, deployment: Deployment, reader: Reader, writer: Writer) -> None:
        self._deployment, self._settings, self._reader, self._writer = deployment, deployment.settings, reader, writer
        self._names = Names(self._settings.kafka.prefix)
        self.intakes: dict[int, Intake] = {}
        self.totals: dict[int, Totals] = {}
        self.has_backlog = False
        """Whether the last `take` left anything that may be read."""
        self._next_search = 0.0

    def add(self, shard: int, intake: Intake, id_key: bytes) -> None:
        if not self.intakes:
            self._decoder = Decoder(self._settings.input, id_key)
            # As the seed left it: the same in every shard.
            self._history_end = intake.position.history_end
        self.intakes[shard], self.totals[shard] = intake, intake.position.totals

    async def find_sources(self) -> bool:
        """Take up input partitions that have been added. True if there were any."""
        if time.monotonic() < self._next_search:
            return False
        self._next_search = time.monotonic() + 1
        return any([await intake.find_sources() for intake in list(self.intakes.values())])

    async def fill(self, timeout: float) -> None:
        try:
            await self._reader.fill(timeout)
        except OutOfRangeError as error:
            await self._skip_lost_input(error)
        for intake in self.intakes.values():
            intake.move_frontier()

    @property
    def has_work(self) -> bool:
        return bool(self._readable()) or any(intake.has_due for intake in self.intakes.values())

    def take(self, forget: Callable[[int, list[str]], None]) -> Iterator[tuple[Events, Ints]]:
        """A step's worth of events or two, with the shard of each. Predict a batch before asking for the next."""
        yield from self._take_forwarded(forget)
        by_topic, room = defaultdict[str, list[Batch]](list), MAX_BATCH
        for partition in self._readable():
            intake = self._intake_of(partition)
            if room > 0 and partition.topic != self._names.inbox and not intake.has_due:
                batches = intake.take_source(partition, room)
                room -= sum(batch.count for batch in batches)
                by_topic[partition.topic] += batches
        for topic, batches in by_topic.items():
            if batches:
                yield self._events_to_predict(topic, records_of(batches))
        for intake in self.intakes.values():
            intake.move_frontier()
        self.has_backlog = any(intake.has_backlog for intake in self.intakes.values())

    async def settle(self) -> dict[TopicPartition, int]:
        """Complete the positions for a commit. Returns the offsets that show the group's lag."""
        for intake in self.intakes.values():
            intake.router.forward()
        if self._writer.has_unconfirmed(self._names.inbox):
            await self._writer.confirm()
            ends = {each.partition: end for each, end in self._writer.ends.items() if each.topic == self._names.inbox}
            for intake in self.intakes.values():
                intake.position.forwarded |= ends
        return {partition: offset for intake in self.intakes.values() for partition, offset in intake.settle().items()}

    def _intake_of(self, partition: TopicPartition) -> Intake:
        return self.intakes[partition.partition % self._deployment.shards]

    def _readable(self) -> list[TopicPartition]:
        running = (each for each in self._reader.ready if each.partition % self._deployment.shards in self.intakes)
        return [partition for partition in running if self._intake_of(partition).may_read(partition)]

    def _take_forwarded(self, forget: Callable[[int, list[str]], None]) -> Iterator[tuple[Events, Ints]]:
        parts: list[Events] = []
        shards: list[int] = []
        erasures: list[Callable[[], None]] = []
        room = MAX_BATCH
        for shard, intake in list(self.intakes.items()):
            if room > 0 and intake.has_forwarded:
                taken = intake.take_forwarded()
                parts, shards = parts + taken.events, shards + [shard] * len(taken.events)
                erasures += [partial(forget, shard, ids) for ids in taken.to_forget]
                room -= taken.work
                self.intakes[shard] = self.intakes.pop(shard)  # to the back of the queue
        if parts:
            yield pa.concat_batches(parts), np.repeat(shards, list(map(len, parts)))
        for erase in erasures:
            erase()

    def _events_to_predict(self, topic: str, records: Records) -> tuple[Events, Ints]:
        """Decode a topic's records, and forward those that cannot be predicted at once by the shard that read them."""
        events = self._decode(topic, records)
        rows, times = events["record"].to_numpy(), events["timestamp"].to_numpy()
        events = events.append_column(inbox.ARRIVED, pa.array(records.times[rows]))
        partitions = records.partitions[rows]
        shards, in_order = partitions % self._deployment.shards, self._are_in_order(events, records)
        stays = in_order & (shard_of(events["visitor"], self._deployment.shards) == shards)
        leaves = ~stays
        if self._history_end is not None:
            is_new = times > self._history_end
            totals.add_drops(self.totals, shards[~is_new], "history")
            stays, leaves = stays & is_new, leaves & is_new
        all_stay = np.count_nonzero(stays) == len(stays)
        for index, run in _runs(partitions):
            intake = self._intake_of(source := TopicPartition(topic, index))
            intake.note_times(source, times[run])
            if not all_stay and (chosen := leaves[run]).any():
                intake.forward(source, only(events[run], chosen), in_order[run][chosen])
        return (events, shards) if all_stay else (events.filter(stays), shards[stays])

    def _decode(self, topic: str, records: Records) -> Events:
        origin = KafkaOrigin(topic, records.partitions, records.offsets, records.times)
        decoded = self._decoder.decode(records.values, origin)
        self._writer.send(self._names.rejected, {min(self.intakes): [(None, value) for value in decoded.rejected]})
        totals.add_left_out(self.totals, records.partitions % self._deployment.shards, decoded)
        return decoded.events

    def _are_in_order(self, events: Events, records: Records) -> Flags:
        sources = max(intake.source_count for intake in self.intakes.values())
        if sources > 1 and len(self._settings.kafka.inputs) == 1 and self._settings.worker.trust_keys:
            return is_keyed_by_visitor(events, records.keys)
        return np.full(len(events), sources == 1)

    async def _skip_lost_input(self, error: OutOfRangeError) -> None:
        if not self._settings.worker.skip_lost_input:
            raise TrailcastError(
                f"{error}, so events were lost before they were read. To go on from the oldest record that is left, "
                "start once with TRAILCAST_WORKER_SKIP_LOST_INPUT=true"
            ) from None
        offset = await self._deployment.cluster.offset_at(error.partition, EARLIEST)
        log.warning("skipping lost input", extra={"lost": str(error), "offset": offset})
        self._reader.seek(error.partition, offset)


def _runs(numbers: Ints) -> Iterator[tuple[int, slice]]:
    """Each run of equal numbers, and where it is."""
    starts = [0, *((numbers[1:] != numbers[:-1]).nonzero()[0] + 1).tolist()] if len(numbers) else []
    return ((int(numbers[start]), slice(start, end)) for start, end in pairwise([*starts, len(numbers)]))

"""Reads committed records from chosen partitions, many at a time, through librdkafka's consumer."""

import asyncio
import contextlib
import re
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import compress, count, groupby, repeat
from operator import is_not
from typing import Self, cast

import confluent_kafka
from confluent_kafka import Consumer, KafkaError, KafkaException, Message
from kafka import TopicPartition

from trailcast.errors import TrailcastError
from trailcast.streams.kafka.admin.topics import KafkaNames
from trailcast.streams.kafka.client.cluster import LATEST, Cluster
from trailcast.streams.kafka.client.errors import explain_refusal
from trailcast.streams.kafka.client.options import librdkafka_options, off_loop, unless_stuck
from trailcast.streams.kafka.client.records import offset_of

_RECORDS_AT_ONCE = 8192
_WAIT_SECONDS = 0.25
"""The longest that a thread waits for a record, and so the longest that closing waits for the thread."""
_ENDS_EVERY_SECONDS = 1.0
_DIVERGENCE = re.compile(r"truncation detected.* broker end offset is (\d+)")  # the error has no field for it
_UNREADABLE = (KafkaError._BAD_MSG, KafkaError._BAD_COMPRESSION, KafkaError._NOT_IMPLEMENTED)
_OPTIONS = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
    "isolation.level": "read_committed",
    "check.crcs": True,
    "fetch.max.bytes": 8 << 20,
    "queued.max.messages.kbytes": 16 << 10,
    "fetch.queue.backoff.ms": 5,  # by default a full queue stops all fetching for a second
    "fetch.error.backoff.ms": 100,
}


class OutOfRangeError(KafkaException):
    """The log does not continue from the offset that was asked for."""

    def __init__(self, partition: TopicPartition, cut_at: int | None) -> None:
        reason = f"topic {partition.topic}, partition {partition.partition}, does not continue where it was left"
        super().__init__(KafkaError(KafkaError.OFFSET_OUT_OF_RANGE, reason))
        self.partition, self.cut_at = partition, cut_at
        """The offset to which the log was truncated, if its leader epochs show that."""


@dataclass
class _Cursor:
    offset: int
    """The offset of the next record to hand out."""
    epoch: int | None
    """The leader epoch just before `offset`, by which a broker can tell whether the log has since been truncated."""
    fetched: int
    fetched_epoch: int | None
    messages: list[Message] = field(default_factory=list)
    end: int = -1
    """Where the committed log was last known to end."""
    is_assigned: bool = False
    has_answered: bool = False
    """Whether a fetch has answered since the last assignment. Until then, the consumer's position may be stale."""
    fetched_end: int = -1
    """Where a fetch last found nothing more."""


class Reader:
    """`fill` collects what librdkafka has fetched in the background, and `take` hands it out.

    The end of a partition is noticed, and a new partition is fetched, only after up to `long_poll_ms`.
    """

    def __init__(self, cluster: Cluster, long_poll_ms: int = 100) -> None:
        self._cluster, self._long_poll_ms = cluster, long_poll_ms
        self._cursors: dict[TopicPartition, _Cursor] = {}
        self._waiting: asyncio.Future[Message | None] | None = None
        self._failures: dict[TopicPartition, Exception] = {}
        self._heard_at = time.monotonic()

    async def __aenter__(self) -> Self:
        settings = self._cluster.settings
        # The consumer names the group, but never joins it.
        own = {"group.id": KafkaNames(settings.prefix).group, "fetch.wait.max.ms": self._long_poll_ms}
        self._consumer = await off_loop(Consumer, librdkafka_options(settings) | _OPTIONS | own)
        self._watching = asyncio.create_task(self._watch_ends())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._watching.cancel()
        if self._waiting:
            with contextlib.suppress(KafkaException):
                await unless_stuck(self._waiting, "poll")
        with contextlib.suppress(KafkaException):
            await unless_stuck(off_loop(self._consumer.close), "close")

    @property
    def group_metadata(self) -> object:
        """What a transaction needs in order to commit offsets for the group."""
        return self._consumer.consumer_group_metadata()

    def seek(self, partition: TopicPartition, offset: int, epoch: int | None = None) -> None:
        """Read this partition too, from this offset."""
        self._cursors[partition] = _Cursor(offset, epoch, offset, epoch)

    async def drop(self, partition: TopicPartition) -> None:
        """Stop reading a partition, and discard what has not been taken."""
        await self._collect(None)
        self._unassign(partition)
        self._failures.pop(partition, None)
        del self._cursors[partition]

    def offset(self, partition: TopicPartition) -> int:
        return self._cursors[partition].offset

    def epoch(self, partition: TopicPartition) -> int | None:
        return self._cursors[partition].epoch

    def lag(self, partition: TopicPartition) -> int:
        cursor = self._cursors[partition]
        return max(cursor.end, cursor.fetched) - cursor.offset

    def is_at_end(self, partition: TopicPartition) -> bool:
        """Return whether every record has been taken, up to where a fetch found the committed log to end."""
        return self._cursors[partition].offset == self._cursors[partition].fetched_end

    def is_ready(self, partition: TopicPartition) -> bool:
        """Return whether `take` would advance this partition's offset."""
        return self._cursors[partition].offset < self._cursors[partition].fetched

    @property
    def ready(self) -> list[TopicPartition]:
        """The partitions that have something to take, starting with the one that has waited longest."""
        return list(filter(self.is_ready, self._cursors))

    @property
    def silence(self) -> float:
        """The seconds since the leaders of all partitions last answered."""
        return time.monotonic() - self._heard_at

    async def fill(self, timeout: float, held: Collection[TopicPartition] = ()) -> None:
        """Wait up to `timeout` seconds for records. Nothing more is fetched for the `held` partitions."""
        if self._watching.done():
            self._watching.result()
        self._assign_all_but(held)
        wanted = _RECORDS_AT_ONCE - sum(len(each.messages) for each in self._cursors.values() if each.is_assigned)
        has_new_records = not self._waiting and wanted > 0 and self._receive(self._consumer.consume(wanted, 0))
        if not self._waiting and not has_new_records and timeout > 0:
            self._waiting = off_loop(self._consumer.poll, _WAIT_SECONDS)
        await self._collect(max(timeout, 0))
        for partition, failure in self._failures.items():
            if not self.is_ready(partition):
                raise failure

    def peek(self, partition: TopicPartition, limit: int) -> list[Message]:
        """Return the records that `take` would, but leave them in place."""
        return self._cursors[partition].messages[:limit]

    def take(self, partition: TopicPartition, limit: int) -> list[Message]:
        """Take up to `limit` records. There may be none, if the fetch held only transaction markers."""
        cursor = self._cursors[partition] = self._cursors.pop(partition)  # to the back of the queue
        taken, cursor.messages = cursor.messages[:limit], cursor.messages[limit:]
        if cursor.messages:
            cursor.offset, cursor.epoch = offset_of(taken[-1]) + 1, taken[-1].leader_epoch()
        else:
            cursor.offset, cursor.epoch = cursor.fetched, cursor.fetched_epoch
        return taken

    async def _collect(self, timeout: float | None) -> None:
        """Take the record for which a thread has been waiting, and all that came with it."""
        if self._waiting and not self._waiting.done():
            await asyncio.wait([self._waiting], timeout=timeout)
        if self._waiting and self._waiting.done():
            first, self._waiting = self._waiting.result(), None
            self._receive(([] if first is None else [first]) + self._consumer.consume(_RECORDS_AT_ONCE, 0))

    def _assign_all_but(self, held: Collection[TopicPartition]) -> None:
        """Assign every partition but the held ones.

        Nothing changes while a thread polls, since the record that it is receiving would belong to the old assignment.
        """
        if self._waiting:
            return
        for partition in held:
            self._unassign(partition)
        if new := {key: each for key, each in self._cursors.items() if not each.is_assigned and key not in held}:
            self._consumer.incremental_assign([_position(partition, cursor) for partition, cursor in new.items()])
            for cursor in new.values():
                cursor.is_assigned, cursor.has_answered = True, False

    def _unassign(self, partition: TopicPartition) -> None:
        if self._cursors[partition].is_assigned:
            self._consumer.incremental_unassign([confluent_kafka.TopicPartition(*partition)])
            self._cursors[partition].is_assigned = False

    def _receive(self, messages: list[Message]) -> bool:
        """File the messages by partition, and return whether any advanced. No Python loop visits each record."""
        before, start = sum(cursor.fetched for cursor in self._cursors.values()), 0
        for event in compress(count(), map(is_not, map(Message.error, messages), repeat(None))):
            self._note_records(messages[start:event])
            self._note_event(messages[event])
            start = event + 1
        self._note_records(messages[start:])
        self._skip_transaction_markers()
        return sum(cursor.fetched for cursor in self._cursors.values()) > before

    def _note_records(self, records: list[Message]) -> None:
        for topic, of_topic in groupby(records, Message.topic):
            for index, run in groupby(of_topic, Message.partition):
                cursor = self._cursors[TopicPartition(topic, index)]
                cursor.messages += run
                cursor.fetched, cursor.fetched_epoch = offset_of(last := cursor.messages[-1]) + 1, last.leader_epoch()
                cursor.has_answered = True

    def _note_event(self, event: Message) -> None:
        """Handle the end of a partition, or an error. librdkafka itself retries after any not named here."""
        partition, error = TopicPartition(event.topic(), event.partition()), cast(KafkaError, event.error())
        explain_refusal(KafkaException(error))
        if (cursor := self._cursors.get(partition)) is None:
            return
        if error.code() == KafkaError._PARTITION_EOF:
            cursor.has_answered, cursor.fetched_end = True, offset_of(event)
        elif error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION):
            cut = _DIVERGENCE.search(error.str())
            self._failures[partition] = OutOfRangeError(partition, int(cut[1]) if cut else None)
        elif error.code() in _UNREADABLE:
            place = f"topic {partition.topic}, partition {partition.partition}, offset {cursor.fetched}"
            self._failures[partition] = TrailcastError(f"cannot read {place}: {error.str()}")

    def _skip_transaction_markers(self) -> None:
        """Advance past transaction markers, which take up offsets but show only in the consumer's position."""
        answering = {key: each for key, each in self._cursors.items() if each.is_assigned and each.has_answered}
        positions = self._consumer.position([confluent_kafka.TopicPartition(*partition) for partition in answering])
        for cursor, position in zip(answering.values(), positions, strict=True):
            if position.offset > cursor.fetched:
                cursor.fetched, cursor.fetched_epoch = position.offset, position.leader_epoch
            if cursor.fetched_end > cursor.fetched:  # compaction has removed the last records
                cursor.fetched, cursor.fetched_epoch = cursor.fetched_end, None

    async def _watch_ends(self) -> None:
        """Poll the end offsets, since librdkafka reports neither its lag nor whether empty fetches are answered."""
        while True:
            await asyncio.sleep(_ENDS_EVERY_SECONDS)
            for partition, end in (await self._cluster.offsets(self._cursors, LATEST)).items():
                if partition in self._cursors:
                    self._cursors[partition].end = end
            self._heard_at = time.monotonic()


def _position(partition: TopicPartition, cursor: _Cursor) -> confluent_kafka.TopicPartition:
    epoch = -1 if cursor.fetched_epoch is None else cursor.fetched_epoch
    return confluent_kafka.TopicPartition(partition.topic, partition.partition, cursor.fetched, leader_epoch=epoch)

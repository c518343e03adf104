"""Writes records in Kafka transactions. Only this module reaches inside aiokafka's producer."""

import asyncio
import contextlib
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, chain, pairwise, product
from typing import Any, Self

import numpy as np
import pyarrow as pa
from aiokafka import AIOKafkaProducer, TopicPartition, errors
from aiokafka.producer import sender
from aiokafka.producer.transaction_manager import TransactionManager

from trailcast.errors import TrailcastError
from trailcast.models.arrays import Ints
from trailcast.schemas.settings import Settings
from trailcast.schemas.state import Changes
from trailcast.streams.kafka.clients import aiokafka_options
from trailcast.streams.kafka.fetched import records_of
from trailcast.streams.kafka.partitioner import shard_of
from trailcast.streams.kafka.record_batch import Column, RecordBatch
from trailcast.streams.kafka.topics import Names

# A transaction cannot begin until the broker has finished the last. aiokafka would ask again only after 20 ms.
sender.BACKOFF_OVERRIDE = 0.002

_RETRY_MS = 10
_ABORT_SECONDS = 1
_TOO_LARGE = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)
_FORBIDDEN = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
)


class _Transactions(TransactionManager):  # type: ignore[misc]
    def increment_sequence_number(self, tp: TopicPartition, increment: int) -> None:
        """After 2**31 records Kafka counts on from zero. aiokafka would go negative, and be refused."""
        self._sequence_numbers[tp] = (self._sequence_numbers[tp] + increment) % 2**31


class Writer:
    """Entering it fences the last writer with the same id, and aborts what that left open. After any failure, leave it.

    The timeout is generous, because a dead worker's transaction ends as soon as it is fenced.
    """

    def __init__(self, settings: Settings, transactional_id: str, timeout_seconds: int = 45) -> None:
        self._names, self.transactional_id = Names(settings.kafka.prefix), transactional_id
        self._compression = settings.worker.compression
        self._producer = AIOKafkaProducer(
            client_id=settings.kafka.prefix,
            transactional_id=transactional_id,
            transaction_timeout_ms=timeout_seconds * 1000,
            retry_backoff_ms=_RETRY_MS,
            **aiokafka_options(settings.kafka),
        )
        self._transactions = self._producer._txn_manager
        self._transactions.__class__ = _Transactions
        self._partition_counts: dict[str, int] = {}
        self._unsent: defaultdict[TopicPartition, deque[RecordBatch]] = defaultdict(deque)
        self._unconfirmed: list[tuple[TopicPartition, int, asyncio.Future[Any]]] = []
        self.ends: dict[TopicPartition, int] = {}
        """For each partition, the offset after the last record that the broker has confirmed."""

    async def __aenter__(self) -> Self:
        try:
            await self._producer.start()
            topics = (*self._names.outputs, *self._names.sharded)
            await self._producer.client.set_topics(topics)
            for topic in topics:
                self._partition_counts[topic] = len(await self._producer.partitions_for(topic))
        except BaseException as error:
            await self.__aexit__(type(error), error)
            raise
        return self

    async def __aexit__(self, _: object, error: BaseException | None, *__: object) -> None:
        await self._close()
        if error:
            explain_refusal(error)

    def send(self, topic: str, by_partition: Mapping[int, Sequence[tuple[bytes | None, bytes | None]]]) -> None:
        """Add records to the transaction. They leave with the next `flush`."""
        if rows := list(chain.from_iterable(by_partition.values())):
            keys, values = (Column.of(pa.array([row[side] for row in rows], pa.binary())) for side in range(2))
            ends = accumulate(map(len, by_partition.values()), initial=0)
            for partition, (start, end) in zip(by_partition, pairwise(ends), strict=True):
                self._add(self._partition(topic, partition), keys, values, np.arange(start, end))

    def send_keyed(self, topic: str, keys: pa.BinaryArray, values: pa.BinaryArray) -> None:
        """Send each record to the partition that Kafka's default partitioner chooses for its key."""
        partitions, columns = shard_of(keys, self._partition_counts[topic]), (Column.of(keys), Column.of(values))
        for partition in np.flatnonzero(np.bincount(partitions)).tolist():
            self._add(TopicPartition(topic, partition), *columns, np.flatnonzero(partitions == partition))

    def send_changes(self, by_shard: Mapping[int, Changes]) -> None:
        self.send(self._names.users_changelog, {shard: changes.users for shard, changes in by_shard.items()})
        self.send(self._names.model_changelog, {shard: changes.model for shard, changes in by_shard.items()})

    def has_unconfirmed(self, topic: str) -> bool:
        unsent = (partition for partition, batches in self._unsent.items() if batches)
        return any(partition.topic == topic for partition in (*unsent, *(sent[0] for sent in self._unconfirmed)))

    async def flush(self) -> None:
        """Pass all records to the producer. That waits while earlier ones for the same partition have not left."""
        while unsent := [(partition, batches) for partition, batches in self._unsent.items() if batches]:
            await self.begin()
            for partition, batches in unsent:
                batch = batches.popleft()
                sent = await self._producer.send_batch(batch, partition.topic, partition=partition.partition)
                self._unconfirmed.append((partition, batch.record_count(), sent))

    async def confirm(self) -> None:
        """Wait until the broker has every record. aiokafka would commit even after a failed send."""
        await self.flush()
        for partition, count, sent in self._unconfirmed:
            try:
                first = (await self._unless_failed(sent)).offset
            except _TOO_LARGE:
                raise TrailcastError(
                    f"topic {partition.topic} refuses a batch as too large: its max.message.bytes must be 1 MB or more"
                ) from None
            if first >= 0:  # the broker may have forgotten where a repeated batch went
                self.ends[partition] = first + count
        self._unconfirmed = []

    async def commit(self, group_offsets: Mapping[TopicPartition, int] | None = None) -> None:
        await self.begin()
        await self.flush()
        if group_offsets:
            await self._producer.send_offsets_to_transaction(dict(group_offsets), self._names.group)
        await self.confirm()
        self._raise_failure()
        await self._producer.commit_transaction()

    async def begin(self, shards: Iterable[int] = ()) -> None:
        """Open a transaction, unless one is open. It must then be committed, even if it stays empty."""
        self._raise_failure()
        if not self._transactions.is_in_transaction():
            await self._producer.begin_transaction()
            # Each partition must be announced before it is written. Doing so now spares these shards round trips.
            for topic, shard in product((*self._names.changelogs, self._names.predictions), shards):
                self._transactions.maybe_add_partition_to_txn(self._partition(topic, shard))

    def _partition(self, topic: str, index: int) -> TopicPartition:
        return TopicPartition(topic, index % self._partition_counts[topic])

    def _add(self, partition: TopicPartition, keys: Column, values: Column, rows: Ints) -> None:
        batches = self._unsent[partition]
        while len(rows):
            if not batches or batches[-1].is_full:
                batches.append(RecordBatch(self._compression if partition.topic in self._names.outputs else "snappy"))
            rows = rows[batches[-1].extend(keys, values, rows) :]

    async def _unless_failed(self, sent: asyncio.Future[Any]) -> Any:
        """A send is never answered if its partition could not join the transaction."""
        if not sent.done():
            ended = self._transactions.wait_for_transaction_end()
            await asyncio.wait([sent, ended], return_when=asyncio.FIRST_COMPLETED)
            self._raise_failure()
        return await sent

    def _raise_failure(self) -> None:
        """aiokafka would only complain that there is no transaction."""
        if (ended := self._transactions.wait_for_transaction_end()) and ended.done():
            ended.result()

    async def _close(self) -> None:
        """`AIOKafkaProducer.stop` would wait for ever on a broker that is gone."""
        if self._transactions.is_in_transaction():  # so that readers need not wait for its timeout
            with contextlib.suppress(errors.KafkaError, TimeoutError):
                await asyncio.wait_for(self._producer.abort_transaction(), _ABORT_SECONDS)
        self._producer._closed = True
        while (task := self._producer._sender.sender_task) and task.cancel():
            await asyncio.sleep(0)
        await self._producer.client.close()


def warm_up() -> None:
    """Compile what writing and reading records needs."""
    records_of([])
    names = pa.array([b"anyone"])
    shard_of(names, 1)
    RecordBatch("none").extend(Column.of(names), Column.of(names), np.arange(1))


def explain_refusal(error: BaseException) -> None:
    """Raise a missing permission as the user's mistake: trying again would not help."""
    if isinstance(error, _FORBIDDEN):
        raise TrailcastError(f"Kafka refused: {error}. `trailcast topics` lists the ACLs") from None

"""Writes a deployment's records in Kafka transactions, one after another."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Coroutine, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from itertools import accumulate, chain, pairwise, product
from typing import Self, TypeAlias

import numpy as np
import pyarrow as pa
from aiokafka import TopicPartition

from trailcast.models.arrays import Ints
from trailcast.schemas.settings import Settings
from trailcast.schemas.state import Changes
from trailcast.streams.kafka.fetched import records_of
from trailcast.streams.kafka.partitioner import shard_of
from trailcast.streams.kafka.producer import TIMEOUT_SECONDS, Producer
from trailcast.streams.kafka.record_batch import Column, RecordBatch
from trailcast.streams.kafka.topics import Names

_Unsent: TypeAlias = defaultdict[TopicPartition, deque[RecordBatch]]


class Writer:
    """Entering it fences whoever has used its ids. After any failure, leave it.

    A producer can send nothing while it commits. Given two ids, they take turns, so that records need not wait.
    """

    def __init__(self, settings: Settings, ids: Sequence[str], timeout_seconds: int = TIMEOUT_SECONDS) -> None:
        self._settings, self._names, self.ids = settings, Names(settings.kafka.prefix), ids
        self._timeout_seconds = timeout_seconds
        self._producers = deque[Producer]()
        """First, that of the present transaction."""
        self._unsent: _Unsent = defaultdict(deque)
        self._may_send = asyncio.Event()
        self._may_send.set()
        self.ends: dict[TopicPartition, int] = {}
        """For each partition, the offset after the last record that the broker has confirmed."""

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as exits:
            for each in self.ids:
                producer = await exits.enter_async_context(Producer(self._settings.kafka, each, self._timeout_seconds))
                self._partition_counts = await producer.count_partitions((*self._names.outputs, *self._names.sharded))
                self._producers.append(producer)
            self._exits = exits.pop_all()
        return self

    async def __aexit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        await self._exits.__aexit__(kind, error, None)

    def send(self, topic: str, by_partition: Mapping[int, Sequence[tuple[bytes | None, bytes | None]]]) -> None:
        """Add records to the transaction. They leave with the next `flush`."""
        if rows := list(chain.from_iterable(by_partition.values())):
            keys, values = (Column.of([row[side] for row in rows]) for side in range(2))
            ends = accumulate(map(len, by_partition.values()), initial=0)
            for partition, (start, end) in zip(by_partition, pairwise(ends), strict=True):
                self._add(self._partition(topic, partition), keys, values, np.arange(start, end))

    def send_keyed(self, topic: str, keys: pa.BinaryArray, values: pa.BinaryArray) -> None:
        """Send each record to the partition that Kafka's default partitioner chooses for its key."""
        partitions, columns = shard_of(keys, self._partition_counts[topic]), (Column.of(keys), Column.of(values))
        for partition in np.bincount(partitions).nonzero()[0].tolist():
            self._add(TopicPartition(topic, partition), *columns, (partitions == partition).nonzero()[0])

    def send_changes(self, by_shard: Mapping[int, Changes]) -> None:
        self.send(self._names.users_changelog, {shard: changes.users for shard, changes in by_shard.items()})
        self.send(self._names.model_changelog, {shard: changes.model for shard, changes in by_shard.items()})

    def has_unconfirmed(self, topic: str) -> bool:
        unsent = (partition for partition, batches in self._unsent.items() if batches)
        return any(each.topic == topic for each in (*unsent, *(sent[0] for sent in self._producers[0].unconfirmed)))

    @property
    def is_open(self) -> bool:
        """Whether the present transaction has begun, and so must be committed."""
        return self._producers[0].is_open

    async def flush(self) -> None:
        """Pass all records to the producer, once those of the last transaction are in place before them."""
        await self._may_send.wait()
        await self._producers[0].send(self._unsent)

    async def confirm(self) -> None:
        """Wait until the broker has every record."""
        await self.flush()
        self.ends |= await self._producers[0].confirm()

    def commit(self, group_offsets: Mapping[TopicPartition, int] | None = None) -> Coroutine[None, None, None]:
        """End the transaction at once: later records join the next. Await the result before committing again."""
        producer, unsent, self._unsent = self._producers[0], self._unsent, defaultdict(deque)
        self._producers.rotate()
        self._may_send.clear()
        return self._commit(producer, unsent, group_offsets)

    async def prepare(self, shards: Iterable[int]) -> None:
        """After a commit, have its producer open a transaction for these shards, ready for its next turn."""
        topics = (*self._names.changelogs, self._names.predictions)
        await self._producers[-1].begin(self._partition(topic, shard) for topic, shard in product(topics, shards))

    async def _commit(self, producer: Producer, unsent: _Unsent, offsets: Mapping[TopicPartition, int] | None) -> None:
        await producer.send(unsent)
        self.ends |= await producer.confirm()
        self._may_send.set()
        await producer.commit(self._names.group, offsets)

    def _partition(self, topic: str, index: int) -> TopicPartition:
        return TopicPartition(topic, index % self._partition_counts[topic])

    def _add(self, partition: TopicPartition, keys: Column, values: Column, rows: Ints) -> None:
        batches = self._unsent[partition]
        while len(rows):
            if not batches or batches[-1].is_full:
                is_output = partition.topic in self._names.outputs
                batches.append(RecordBatch(self._settings.worker.compression if is_output else "snappy"))
            rows = rows[batches[-1].extend(keys, values, rows) :]


def warm_up() -> None:
    """Compile what writing and reading records needs."""
    records_of([])
    names = pa.array([b"anyone"])
    shard_of(names, 1)
    RecordBatch("none").extend(Column.of(names), Column.of(names), np.arange(1))

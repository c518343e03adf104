"""Writes a deployment's records in Kafka transactions, one after another."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import AsyncExitStack
from typing import Self

import numpy as np
import pyarrow as pa
from kafka import TopicPartition

from trailcast.config import Settings
from trailcast.kernels.partitioner import shard_of
from trailcast.state.rows import Changes
from trailcast.streams.kafka.admin.topics import KafkaNames
from trailcast.streams.kafka.client.cluster import Cluster
from trailcast.streams.kafka.client.producer import TIMEOUT_SECONDS, PartitionBatch, Producer


class Writer:
    """Entering it fences any earlier producer with one of its ids. It must not be used again after a failure.

    A producer can send nothing while it commits. Given two ids, two producers take turns, so records need not wait.
    """

    def __init__(
        self,
        settings: Settings,
        cluster: Cluster,
        ids: Sequence[str],
        timeout_seconds: int = TIMEOUT_SECONDS,
        check_ownership: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self._names, self.ids = KafkaNames(settings.kafka.prefix), ids
        self._partition_counts = {name: facts.partitions for name, facts in cluster.topics.items()}
        self._producers = deque(Producer(settings, each, timeout_seconds, check_ownership) for each in ids)
        """The first producer is the one that writes the open transaction."""
        self._unsent: list[PartitionBatch] = []
        self._may_send = asyncio.Event()
        self._may_send.set()
        self.ends: dict[TopicPartition, int] = {}
        """For each partition, the offset after the last record that the broker has confirmed."""

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as exits:
            for producer in self._producers:
                await exits.enter_async_context(producer)
            self._exits = exits.pop_all()
        return self

    async def __aexit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        await self._exits.__aexit__(kind, error, None)

    def send(self, topic: str, by_partition: Mapping[int, Sequence[tuple[bytes | None, bytes | None]]]) -> None:
        """Add records to the transaction. They leave with the next `flush`."""
        for index, rows in by_partition.items():
            if rows:
                partition = TopicPartition(topic, index % self._partition_counts[topic])
                self._unsent.append(PartitionBatch(partition, [key for key, _ in rows], [value for _, value in rows]))

    def send_keyed(self, topic: str, keys: pa.BinaryArray, values: pa.BinaryArray) -> None:
        """Send each record to the partition that Kafka's default partitioner chooses for its key."""
        partitions = shard_of(keys, self._partition_counts[topic])
        columns = [column.to_numpy(zero_copy_only=False) for column in (keys, values)]
        for index in np.bincount(partitions).nonzero()[0].tolist():
            chosen = partitions == index
            self._unsent.append(
                PartitionBatch(TopicPartition(topic, index), *(column[chosen].tolist() for column in columns))
            )

    def send_changes(self, by_shard: Mapping[int, Changes]) -> None:
        self.send(self._names.users_changelog, {shard: changes.users for shard, changes in by_shard.items()})
        self.send(self._names.model_changelog, {shard: changes.model for shard, changes in by_shard.items()})

    async def flush(self) -> None:
        """Pass all records to the producer, once the broker has confirmed those of the previous transaction."""
        await self._may_send.wait()
        unsent, self._unsent = self._unsent, []
        for batch in unsent:
            self._producers[0].send(batch)

    def hurry(self) -> None:
        """Send the flushed records at once, without waiting for `linger.ms`."""
        self._producers[0].hurry()

    async def confirm(self) -> None:
        """Wait until the broker has every record."""
        await self.flush()
        self.ends |= await self._producers[0].confirm()

    def commit(self, condition: Callable[[], Awaitable[None]] | None = None) -> Coroutine[None, None, None]:
        """End the transaction at once: later records join the next. Await the result before committing again.

        Nothing is committed if the `condition` raises.
        """
        producer, unsent, self._unsent = self._producers[0], self._unsent, []
        self._producers.rotate()
        self._may_send.clear()

        async def complete() -> None:
            for batch in unsent:
                producer.send(batch)
            if condition:
                await condition()
            self.ends |= await producer.confirm()
            self._may_send.set()
            await producer.commit()

        return complete()

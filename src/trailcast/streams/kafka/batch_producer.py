"""A kafka-python producer that takes whole batches. This is the only module that touches its internals.

`KafkaProducer.send` spends most of its time on a future and on checks for each record. Here there is one future
for each batch, while retries, order and idempotence remain the library's.
"""

import time
from collections.abc import Iterable
from typing import Any

from kafka import KafkaProducer, TopicPartition
from kafka.errors import KafkaError
from kafka.producer.producer_batch import ProducerBatch
from kafka.record.memory_records import MemoryRecordsBuilder

Record = tuple[bytes | None, bytes]

BATCH_BYTES = 128 << 10
"""Well under the usual `max.message.bytes`, so that only a huge record is refused for its size."""


class BatchProducer:
    """Use it within the life of the producer that it is given."""

    def __init__(self, producer: KafkaProducer, topic: str) -> None:
        self._producer, self._topic = producer, topic
        self._queued: list[tuple[ProducerBatch, Any]] = []
        producer.partitions_for(topic)  # looks up the leaders
        # Splitting a batch that is too large needs a future for each record. Let it fail instead.
        producer._sender._can_split = lambda *_: False

    def send(self, partition: int, records: Iterable[Record]) -> None:
        now = time.time_ns() // 1_000_000
        batches, builder = [], None
        for key, value in records:
            if builder is None or builder.append(now, key, value) is None:
                builder = MemoryRecordsBuilder(magic=2, compression_type=0, batch_size=BATCH_BYTES)
                batch = ProducerBatch(TopicPartition(self._topic, partition), builder)
                batches.append((batch, batch.try_append(now, key, value, [])))  # a first record always fits
        for batch, _ in batches:
            self._enqueue(batch)
        self._queued += batches

    def flush(self) -> list[tuple[int, KafkaError]]:
        """Wait for every answer. Return the number of records and the error of each batch that was not taken."""
        self._producer.flush()
        refusals = []
        for batch, answer in self._queued:
            try:
                answer.get()
            except KafkaError as error:
                refusals.append((batch.record_count, error))
        self._queued = []
        return refusals

    def _enqueue(self, batch: ProducerBatch) -> None:
        accumulator = self._producer._accumulator
        with accumulator._tp_lock(batch.topic_partition):
            accumulator._incomplete.add(batch)
            accumulator._batches[batch.topic_partition].append(batch)

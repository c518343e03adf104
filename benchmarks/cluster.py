"""The benchmarks' own view of Kafka. It uses librdkafka, so that feeding and reading take little of the machine."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

import pyarrow as pa
from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from benchmarks.processes import BenchmarkError

NOT_YET = (
    KafkaError.NOT_COORDINATOR,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.GROUP_ID_NOT_FOUND,
)


class Cluster:
    def __init__(self, address: str) -> None:
        self.address = address
        self._client = {"bootstrap.servers": address, "log_level": 2}
        self._admin = AdminClient(self._client)

    def create(self, topic: str, partitions: int) -> None:
        self._admin.create_topics([NewTopic(topic, partitions)])[topic].result()
        while not self._partitions(topic):
            time.sleep(0.02)

    def delete(self, name: str) -> None:
        """Every topic that has this in its name."""
        topics = [topic for topic in self._admin.list_topics().topics if name in topic]
        for deletion in self._admin.delete_topics(topics).values():
            deletion.result()

    def written(self, topic: str) -> int:
        """The records in a topic, committed or not, and one more for each transaction in each partition."""
        request = {partition: OffsetSpec.latest() for partition in self._partitions(topic)}
        ends = self._admin.list_offsets(request, isolation_level=IsolationLevel.READ_UNCOMMITTED)
        return sum(end.result().offset for end in ends.values())

    def consumed(self, group: str, topic: str) -> int:
        """The sum of a group's committed offsets."""
        request = ConsumerGroupTopicPartitions(group, self._partitions(topic))
        answer = _about_group(self._admin.list_consumer_group_offsets([request])[group])
        return sum(max(0, partition.offset) for partition in answer.topic_partitions) if answer else 0

    def busy_members(self, group: str) -> int:
        answer = _about_group(self._admin.describe_consumer_groups([group])[group])
        return sum(bool(member.assignment.topic_partitions) for member in answer.members) if answer else 0

    def feeder(self, topic: str, settings: dict[str, object] | None = None) -> "Feeder":
        return Feeder(topic, self._client | (settings or {}))

    def reader(self, topic: str, isolation: str = "read_committed", from_end: bool = False) -> Consumer:
        settings = {"group.id": "benchmark", "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
        consumer = Consumer(self._client | settings | {"isolation.level": isolation})
        partitions = self._partitions(topic)
        for each in partitions:
            each.offset = consumer.get_watermark_offsets(each)[1] if from_end else OFFSET_BEGINNING
        consumer.assign(partitions)
        return consumer

    def values(self, topic: str, expected: int) -> Iterator[bytes]:
        """A topic's committed values. A run whose output has another number of them does not count."""
        reader, seen = self.reader(topic), 0
        while messages := reader.consume(min(10_000, expected - seen) or 1, timeout=30 if seen < expected else 0.3):
            seen += len(messages)
            yield from (message.value() for message in messages)
        reader.close()
        if seen != expected:
            raise BenchmarkError(f"{topic} has {seen:,} records, not {expected:,}")

    def _partitions(self, topic: str) -> list[TopicPartition]:
        return [TopicPartition(topic, index) for index in self._admin.list_topics(topic).topics[topic].partitions]


class Feeder:
    """Partitions keys as Kafka's Java client does, and spreads records without one at random."""

    def __init__(self, topic: str, settings: dict[str, object]) -> None:
        self._topic = topic
        self._failures: list[KafkaError] = []
        usual = {"partitioner": "murmur2_random", "sticky.partitioning.linger.ms": 0, "enable.idempotence": True}
        usual["queue.buffering.max.messages"] = 1_000_000
        reports = {"delivery.report.only.error": True, "on_delivery": self._note_failure}
        self.producer = Producer(usual | reports | settings)

    def send(self, records: pa.Table) -> None:
        for batch in records.to_batches(50_000):
            for key, value in _pairs(batch):
                self.producer.produce(self._topic, value, key)
            self._flush()

    def pace(self, records: pa.Table, rate: int, meanwhile: Callable[[], object] = lambda: None) -> list[float]:
        """Send `rate` records a second, and return when each was due, so that a late sender hides no delay."""
        start = time.perf_counter()
        due = [start + index / rate for index in range(len(records))]
        pairs = (pair for batch in records.to_batches(500) for pair in _pairs(batch))
        for moment, (key, value) in zip(due, pairs, strict=True):
            while time.perf_counter() < moment:
                meanwhile()
                time.sleep(0.0005)
            self.producer.produce(self._topic, value, key)
            self.producer.poll(0)
        while len(self.producer):
            meanwhile()
            self.producer.poll(0.0005)
        self._flush()
        return due

    def _flush(self) -> None:
        self.producer.flush()
        if self._failures:
            raise BenchmarkError(f"{self._topic} refused a record: {self._failures[0]}")

    def _note_failure(self, error: KafkaError, _: Message) -> None:
        self._failures.append(error)


def _about_group(request: Future) -> Any:
    """None until the group and its coordinator exist."""
    try:
        return request.result()
    except KafkaException as error:
        if error.args[0].code() in NOT_YET:
            return None
        raise


def _pairs(batch: pa.RecordBatch) -> Iterator[tuple[str | None, str]]:
    return zip(batch["key"].to_pylist(), batch["value"].to_pylist(), strict=True)

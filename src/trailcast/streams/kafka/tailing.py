"""Reads what has been committed to a topic, without joining a group."""

import time
from collections.abc import Callable, Iterator

from kafka import KafkaConsumer, TopicPartition

from trailcast.errors import TrailcastError
from trailcast.schemas.settings.kafka import KafkaSettings
from trailcast.streams.kafka.clients import admin_client, explained, kafka_python_options
from trailcast.streams.kafka.topics import partition_counts

STALL_SECONDS = 30


def wait_for_topic(topic: str, settings: KafkaSettings, on_missing: Callable[[], None]) -> int:
    """Return the topic's partition count, once it exists."""
    with admin_client(settings) as admin:
        if not partition_counts(admin, [topic]):
            on_missing()
        while not (counts := partition_counts(admin, [topic])):
            time.sleep(0.5)
        return counts[topic]


def committed_values(
    topic: str, partitions: int, settings: KafkaSettings, *, only_new: bool = False, until_end: bool = False
) -> Iterator[list[bytes]]:
    """Batches of values, in order within each partition."""
    with explained(settings), _consumer(settings, only_new) as consumer:
        assigned = [TopicPartition(topic, partition) for partition in range(partitions)]
        consumer.assign(assigned)
        if until_end:
            yield from _up_to(consumer, consumer.end_offsets(assigned))
        else:
            while True:
                fetched = consumer.poll(timeout_ms=1000)
                yield [record.value for records in fetched.values() for record in records if record.value]


def _consumer(settings: KafkaSettings, only_new: bool) -> KafkaConsumer:
    return KafkaConsumer(
        **kafka_python_options(settings),
        isolation_level="read_committed",
        auto_offset_reset="latest" if only_new else "earliest",
        allow_auto_create_topics=False,
        max_poll_records=10_000,
        fetch_max_wait_ms=100,
        metrics_enabled=False,
    )


def _up_to(consumer: KafkaConsumer, ends: dict[TopicPartition, int]) -> Iterator[list[bytes]]:
    remaining, last_progress = None, time.monotonic()
    while remaining != 0:
        for partition, records in consumer.poll(timeout_ms=100).items():
            yield [record.value for record in records if record.offset < ends[partition] and record.value]
        before, remaining = remaining, _remaining(consumer, ends)
        if remaining != before:
            last_progress = time.monotonic()
        elif time.monotonic() - last_progress > STALL_SECONDS:
            raise TrailcastError(f"Kafka stopped answering with up to {remaining:,} records left to read")


def _remaining(consumer: KafkaConsumer, ends: dict[TopicPartition, int]) -> int:
    positions = {partition: consumer.position(partition, STALL_SECONDS * 1000) or 0 for partition in ends}
    return sum(max(0, end - positions[partition]) for partition, end in ends.items())

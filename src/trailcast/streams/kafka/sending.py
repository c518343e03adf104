"""Produces events to the input topic, each on its visitor's partition."""

from collections.abc import Iterable, Sequence

import pyarrow as pa
from kafka import KafkaProducer

from trailcast.errors import TrailcastError
from trailcast.schemas.settings.kafka import KafkaSettings
from trailcast.streams.kafka.batch_producer import BatchProducer, Record
from trailcast.streams.kafka.clients import explained, kafka_python_options
from trailcast.streams.kafka.partitioner import shard_of
from trailcast.streams.kafka.topics import ensure_input


def send_records(batches: Iterable[Sequence[Record]], settings: KafkaSettings) -> int:
    """Return the number of records once the cluster has them all. Stop at the first batch with a refusal."""
    topic, partitions = settings.inputs[0], ensure_input(settings)
    sent = 0
    with explained(settings), _connect(settings) as connection:
        producer = BatchProducer(connection, topic)
        for records in batches:
            for partition, share in enumerate(_by_partition(records, partitions)):
                producer.send(partition, share)
            refusals = producer.flush()
            refused = sum(count for count, _ in refusals)
            sent += len(records) - refused
            if refusals:
                raise TrailcastError(
                    f"stopped after {sent:,} records: {topic} at {settings.broker} "
                    f"did not confirm {refused:,} more ({refusals[0][1]})"
                )
    return sent


def _connect(settings: KafkaSettings) -> KafkaProducer:
    return KafkaProducer(
        **kafka_python_options(settings),
        enable_idempotence=True,  # a retry neither repeats nor reorders a visitor's events
        reconnect_backoff_max_ms=1000,
        metrics_enabled=False,
    )


def _by_partition(records: Sequence[Record], partitions: int) -> list[list[Record]]:
    places = shard_of(pa.array([key for key, _ in records], pa.binary()), partitions).tolist()
    shares: list[list[Record]] = [[] for _ in range(partitions)]
    for record, partition in zip(records, places, strict=True):
        shares[partition].append(record)
    return shares

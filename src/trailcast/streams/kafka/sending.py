"""Produces events to the input topic, each on its visitor's partition."""

from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa
from kafka import KafkaProducer
from kafka.errors import KafkaError

from trailcast.errors import TrailcastError
from trailcast.schemas.settings.kafka import KafkaSettings
from trailcast.streams.kafka.clients import explained, kafka_python_options
from trailcast.streams.kafka.partitioner import shard_of
from trailcast.streams.kafka.topics import ensure_input

Record = tuple[bytes | None, bytes]


def send_records(batches: Iterable[Sequence[Record]], settings: KafkaSettings) -> int:
    """Return the number of records once the cluster has them all. Stop at the first batch with a refusal."""
    topic, partitions = settings.inputs[0], ensure_input(settings)
    sent = 0
    with explained(settings), _producer(settings) as producer:
        for records in batches:
            refusals = _send_batch(producer, topic, partitions, records)
            sent += len(records) - len(refusals)
            if refusals:
                raise TrailcastError(
                    f"stopped after {sent:,} records: {topic} at {settings.broker} "
                    f"did not take {len(refusals):,} more ({refusals[0]})"
                )
    return sent


def _producer(settings: KafkaSettings) -> KafkaProducer:
    return KafkaProducer(
        **kafka_python_options(settings),
        enable_idempotence=True,  # a retry neither repeats nor reorders a visitor's events
        batch_size=512 << 10,
        linger_ms=1000,  # each batch is flushed
        request_timeout_ms=15_000,
        delivery_timeout_ms=45_000,
        metrics_enabled=False,
    )


def _send_batch(producer: KafkaProducer, topic: str, partitions: int, records: Sequence[Record]) -> list[Exception]:
    """Wait for the cluster's answer to every record, which also bounds memory, and return the refusals."""
    places = shard_of(pa.array([key for key, _ in records], pa.binary()), partitions).tolist()
    answers: list[Any] = []
    refusals: list[Exception] = []
    for (key, value), partition in zip(records, places, strict=True):
        try:
            answers.append(producer.send(topic, value, key, partition=partition))
        except KafkaError as error:
            refusals.append(error)
    producer.flush()
    for answer in answers:
        try:
            answer.get()
        except KafkaError as error:
            refusals.append(error)
    return refusals

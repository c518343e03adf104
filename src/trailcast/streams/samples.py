"""The first records of a file or topic, each decoded alone, so that what became of it can be shown."""

from collections import Counter
from collections.abc import Iterator
from heapq import merge
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from trailcast.config import Settings
from trailcast.errors import TrailcastError
from trailcast.ingest.decoder import Decoder
from trailcast.ingest.origin import KafkaOrigin
from trailcast.schemas.events import Decoded
from trailcast.streams.files.chunks import Chunk
from trailcast.streams.files.reader import FileReader
from trailcast.streams.files.text import Unreadable


class Sample(NamedTuple):
    place: str
    decoded: Decoded


def file_samples(path: Path, settings: Settings) -> Iterator[Sample]:
    reader = FileReader(path, settings.input, Decoder(settings.input), Counter())
    # The broken lines of a block come in a chunk of their own, just before its rows.
    broken: list[tuple[int, Chunk]] = []
    for chunk in reader.chunks():
        if isinstance(chunk, Unreadable):
            broken += _one_by_one(chunk)
            continue
        for line, record in merge(broken, _one_by_one(chunk), key=itemgetter(0)):
            yield Sample(f"line {line}", reader.decode(record))
        broken = []
    yield from (Sample(f"line {line}", reader.decode(record)) for line, record in broken)


def _one_by_one(chunk: Chunk) -> Iterator[tuple[int, Chunk]]:
    for index, line in enumerate(chunk.numbers):
        parts: list[Any] = [part[index : index + 1] for part in chunk]
        yield line, type(chunk)(*parts)


def topic_samples(topic: str, settings: Settings) -> Iterator[Sample]:
    """Yield a topic's records, each decoded alone, without joining a consumer group or committing offsets."""
    from kafka import TopicPartition

    from trailcast.streams.kafka.admin.connection import explained
    from trailcast.streams.kafka.admin.topics import count_partitions
    from trailcast.streams.kafka.registry.cache import SchemaCache
    from trailcast.streams.kafka.tailing import committed_reader, records_up_to_end

    if not (partitions := count_partitions(settings.kafka, topic)):
        raise TrailcastError(f"there is no topic {topic} at {settings.kafka.broker}")
    decoder = Decoder(settings.input)
    schemas = SchemaCache(settings.kafka) if settings.kafka.schema_registry else None
    with explained(settings.kafka), committed_reader(settings.kafka) as consumer:
        consumer.assign([TopicPartition(topic, partition) for partition in range(partitions)])
        for record in chain.from_iterable(records_up_to_end(consumer)):
            origin = KafkaOrigin(topic, [record.partition], [record.offset], [record.timestamp])
            values, rejects = schemas.read_now(record.value, record.headers) if schemas else ([record.value], {})
            yield Sample(f"{record.partition}@{record.offset}", decoder.decode(values, origin, rejects))

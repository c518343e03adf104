"""Reads the changelogs: whole tables into memory, and a shard's local store up to date."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Mapping

import msgspec
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from trailcast.errors import TrailcastError
from trailcast.schemas.settings.kafka import KafkaSettings
from trailcast.schemas.state import Changes, Row
from trailcast.streams.kafka.clients import admin_client
from trailcast.streams.kafka.fetched import records_of
from trailcast.streams.kafka.reader import EARLIEST, LATEST, Cluster, Reader
from trailcast.streams.kafka.topics import TOMBSTONE_MS, Names, partition_counts
from trailcast.streams.store import Store

log = logging.getLogger(__name__)

_BOOKMARK = b"changelog-bookmark"
_ROWS_AT_ONCE = 8192
_PATIENCE_SECONDS = 30


class Bookmark(msgspec.Struct):
    """What a local store is a copy of."""

    lineage: str
    offsets: dict[str, int]
    """By changelog topic, the offset of the next record."""
    complete_at: float
    """When the store was last known to hold no row whose deletion it has yet to read."""

    @property
    def row(self) -> Row:
        return _BOOKMARK, msgspec.json.encode(self)

    def advance(self, ends: Mapping[TopicPartition, int]) -> None:
        self.offsets |= {partition.topic: end for partition, end in ends.items()}
        self.complete_at = time.time()


async def read_to_end(
    settings: KafkaSettings, partition: TopicPartition, start: int
) -> AsyncIterator[tuple[dict[bytes, bytes | None], int]]:
    """Yield the latest value of each key, some rows at a time, with the offset reached.

    It stops at an end that a fetch has just reported. That lies between two transactions, and compaction cannot yet
    have dropped a row for one beyond it.
    """
    async with Reader(settings, [partition.topic]) as reader:
        end = await reader.offset_at(partition, LATEST)
        reader.seek(partition, start)
        while reader.offset(partition) < end or reader.lag(partition):
            await reader.fill(0 if reader.ready else 1)
            if reader.ready:
                yield dict(records_of(reader.take(partition, _ROWS_AT_ONCE)).rows()), reader.offset(partition)
            elif reader.silence > _PATIENCE_SECONDS:
                raise KafkaError(f"no answer for topic {partition.topic}, partition {partition.partition}")


async def read_table(
    settings: KafkaSettings, partition: TopicPartition, start: int, on_progress: Callable[[], None] = lambda: None
) -> tuple[dict[bytes, bytes], int]:
    """The live rows of a changelog partition, and the offset that they reach."""
    table: dict[bytes, bytes | None] = {}
    reached = start
    async for rows, reached in read_to_end(settings, partition, start):  # noqa: B007
        table |= rows
        on_progress()
    return {key: value for key, value in table.items() if value is not None}, reached


def count_shards(settings: KafkaSettings) -> int:
    """Of a deployment that must exist already."""
    topic = Names(settings.prefix).model_changelog
    with admin_client(settings) as admin:
        if topic not in (counts := partition_counts(admin, [topic])):
            raise TrailcastError(f"Kafka at {settings.broker} has no topic {topic}: check kafka.prefix")
        return counts[topic]


def read_model_tables(settings: KafkaSettings) -> list[dict[bytes, bytes]]:
    """Each shard's model table, as committed."""
    count_shards(settings)
    try:
        return asyncio.run(model_tables(settings))
    except KafkaError as error:
        raise TrailcastError(f"Kafka at {settings.broker}: {error}") from None


async def model_tables(settings: KafkaSettings) -> list[dict[bytes, bytes]]:
    topic = Names(settings.prefix).model_changelog
    async with Cluster(settings, [topic]) as cluster:
        starts = await cluster.offsets(cluster.partitions(topic), EARLIEST)
    return [(await read_table(settings, partition, start))[0] for partition, start in starts.items()]


async def restore(
    settings: KafkaSettings,
    store: Store,
    spans: Mapping[TopicPartition, range],
    lineage: str,
    on_progress: Callable[[], None],
) -> Bookmark:
    """Bring a store up to the end of its two changelog partitions, whose offsets are the `spans`."""
    stored = store.get("local", _BOOKMARK)
    bookmark = msgspec.json.decode(stored, type=Bookmark) if stored else None
    if not bookmark or (flaw := _flaw(bookmark, spans, lineage)):
        if bookmark:
            log.warning("rebuilding a local store", extra={"folder": str(store.folder), "reason": flaw})
        store.clear()
        bookmark = Bookmark(lineage, {partition.topic: span.start for partition, span in spans.items()}, time.time())
    for partition in spans:
        is_users = partition.topic == Names(settings.prefix).users_changelog
        async for rows, offset in read_to_end(settings, partition, bookmark.offsets[partition.topic]):
            bookmark.offsets[partition.topic] = offset
            changes = Changes(local=[bookmark.row])
            (changes.users if is_users else changes.model).extend(rows.items())
            store.write(changes)
            on_progress()
    return bookmark


def _flaw(bookmark: Bookmark, spans: Mapping[TopicPartition, range], lineage: str) -> str | None:
    """Why reading on from the bookmark would not give a true copy."""
    if bookmark.lineage != lineage:
        return "it belongs to another deployment"
    for partition, span in spans.items():
        offset = bookmark.offsets.get(partition.topic, -1)
        if not span.start <= offset <= span.stop:
            return f"{partition.topic} does not have its offset"
        if offset < span.stop and time.time() - bookmark.complete_at > TOMBSTONE_MS / 1000:
            return "it may have missed deletions"
    return None

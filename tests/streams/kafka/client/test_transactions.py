"""The reader, the writer and the changelogs on a real broker."""

import asyncio
import itertools
import os
import time
from contextlib import asynccontextmanager

import orjson
import pyarrow as pa
import pytest
from confluent_kafka import Consumer, KafkaException
from confluent_kafka import TopicPartition as ConfluentPartition
from kafka import TopicPartition

from tests.worker_support import Deployment
from trailcast.config import load_settings
from trailcast.errors import TrailcastError
from trailcast.state.rows import Changes
from trailcast.state.store import Store
from trailcast.streams.kafka.admin.topics import TOMBSTONE_MS, KafkaNames, ensure_topics
from trailcast.streams.kafka.changelog import restore
from trailcast.streams.kafka.client.cluster import EARLIEST, LATEST, Cluster
from trailcast.streams.kafka.client.reader import OutOfRangeError, Reader
from trailcast.streams.kafka.client.records import records_of
from trailcast.streams.kafka.client.writer import Writer


@pytest.fixture
def deployment(broker, prefix, tmp_path):
    with Deployment(broker.address, prefix, tmp_path) as running:
        yield running


@pytest.fixture
def settings(deployment):
    kafka = {"broker": deployment.address, "prefix": deployment.prefix, "inputs": deployment.clicks, "shards": 2}
    settings = load_settings(kafka=kafka)
    ensure_topics(settings.kafka)
    return settings


@pytest.fixture
def names(prefix):
    return KafkaNames(prefix)


def cluster_of(settings):
    return Cluster(settings.kafka, [*settings.kafka.inputs, *KafkaNames(settings.kafka.prefix).own])


@asynccontextmanager
async def writer_of(settings):
    async with (
        cluster_of(settings) as cluster,
        Writer(settings, cluster, [KafkaNames(settings.kafka.prefix).shard_id(0)]) as writer,
    ):
        yield writer


def commit(settings, *transactions):
    async def write():
        async with writer_of(settings) as writer:
            for changes in transactions:
                writer.send_changes({0: changes})
                await writer.commit()

    asyncio.run(write())


async def read(settings, partition, start, count):
    offsets, values = [], []
    async with cluster_of(settings) as cluster, Reader(cluster) as reader:
        reader.seek(partition, start)
        while len(values) < count:
            await reader.fill(0.1)
            if reader.ready and (run := reader.take(partition, 7)):
                records = records_of([run])
                offsets, values = offsets + records.offsets.tolist(), values + records.values.to_pylist()
    return offsets, values


@pytest.mark.parametrize("compression", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_the_reader_starts_within_a_batch_and_skips_aborted_ones(deployment, settings, compression):
    producer = deployment.producer(**{"transactional.id": deployment.prefix, "compression.type": compression})
    producer.init_transactions()
    for numbers, end in ((range(20), "commit"), (range(20, 40), "abort"), (range(40, 60), "commit")):
        producer.begin_transaction()
        deployment.produce([{"n": number} for number in numbers], key=None, partition=0, producer=producer)
        getattr(producer, f"{end}_transaction")()
    offsets, values = asyncio.run(read(settings, TopicPartition(deployment.clicks, 0), 5, 35))
    assert [orjson.loads(value)["n"] for value in values] == [*range(5, 20), *range(40, 60)]
    assert offsets == [*range(5, 20), *range(42, 62)]


def test_the_reader_reports_an_offset_that_the_log_lacks(deployment, settings):
    with pytest.raises(OutOfRangeError):
        asyncio.run(read(settings, TopicPartition(deployment.clicks, 0), 5, 1))


def test_keyed_records_go_where_the_java_partitioner_puts_them(deployment, settings, names):
    keys = [f"user-{index}".encode() for index in range(3000)]

    async def write():
        async with writer_of(settings) as writer:  # several batches for each partition
            writer.send_keyed(names.predictions, pa.array(keys), pa.array([b"x" * 2000] * len(keys)))
            await writer.commit()

    asyncio.run(write())
    deployment.produce([{"user_id": key.decode()} for key in keys])
    consumer = Consumer({"bootstrap.servers": deployment.address, "group.id": deployment.prefix})
    placed = {names.predictions: ([], []), deployment.clicks: ([], [])}
    consumer.assign([ConfluentPartition(topic, index, 0) for topic in placed for index in range(2)])
    for message in consumer.consume(2 * len(keys), 60):
        placed[message.topic()][message.partition()].append(message.key())
    consumer.close()
    assert placed[names.predictions] == placed[deployment.clicks]
    assert sum(map(len, placed[names.predictions])) == len(keys)


def test_a_new_writer_fences_the_old_one(settings):
    async def overtake():
        async with writer_of(settings) as old:
            old.send_changes({0: Changes(model=[(b"who", b"old"), (b"only", b"old")])})
            await old.confirm()
            async with writer_of(settings) as new:
                new.send_changes({0: Changes(model=[(b"who", b"new")])})
                await new.commit()
            with pytest.raises(KafkaException):
                await old.commit()

    asyncio.run(overtake())
    assert restore.read_model_tables(settings.kafka) == [{b"who": b"new"}, {}]


def test_nothing_is_committed_after_a_failed_send(settings):
    with pytest.raises(TrailcastError, match="too large"):
        commit(settings, Changes(users=[(b"huge", os.urandom(2**21))], model=[(b"small", b"1")]))
    assert restore.read_model_tables(settings.kafka) == [{}, {}]


def test_a_partition_that_is_held_and_let_go_skips_and_repeats_nothing(deployment, settings):
    partition, count = TopicPartition(deployment.clicks, 0), 60_000
    deployment.produce([{"n": number} for number in range(count)], key=None, partition=0)

    async def read_by_fits():
        offsets = []
        async with cluster_of(settings) as cluster, Reader(cluster, long_poll_ms=10) as reader:
            reader.seek(partition, 0)
            for turn in itertools.count():
                await reader.fill(0.02, held=[partition] * (turn % 10 == 9))
                offsets += [message.offset() for message in reader.take(partition, 1500)]
                if reader.is_at_end(partition):
                    break
        return offsets

    assert asyncio.run(read_by_fits()) == list(range(count))


def restored_users(settings, store, lineage="ours"):
    async def catch_up():
        partitions = [TopicPartition(topic, 0) for topic in KafkaNames(settings.kafka.prefix).changelogs]
        async with writer_of(settings), cluster_of(settings) as cluster:
            starts, ends = [await cluster.offsets(partitions, at) for at in (EARLIEST, LATEST)]
            spans = {each: range(starts[each], ends[each]) for each in partitions}
            return await restore.restore(cluster, store, spans, lineage, lambda: None)

    bookmark = asyncio.run(catch_up())
    return dict(store.items("users")), bookmark


def test_a_store_is_brought_up_to_date_or_else_rebuilt(settings, names, tmp_path):
    commit(settings, Changes(users=[(b"ann", b"1"), (b"bob", b"1")]))
    with Store(tmp_path / "store") as store:
        assert restored_users(settings, store)[0] == {b"ann": b"1", b"bob": b"1"}
        # A row that the changelog lacks shows whether the store was kept.
        store.write(Changes(users=[(b"stray", b"")]))
        commit(settings, Changes(users=[(b"ann", None)]), Changes(users=[(b"bob", b"2")]))
        users, bookmark = restored_users(settings, store)
        assert users == {b"bob": b"2", b"stray": b""}

        offsets, long_ago = bookmark.offsets, time.time() - TOMBSTONE_MS / 1000 - 1
        for flawed in (
            restore.Bookmark("theirs", offsets, time.time()),
            restore.Bookmark("ours", offsets | {names.users_changelog: 1000}, time.time()),
            restore.Bookmark("ours", offsets | {names.users_changelog: 1}, long_ago),
        ):
            store.write(Changes(users=[(b"stray", b"")], local=[flawed.row]))
            assert restored_users(settings, store)[0] == {b"bob": b"2"}


def test_reading_a_deployment_that_does_not_exist(broker, prefix):
    with pytest.raises(TrailcastError, match=r"check kafka\.prefix"):
        restore.read_model_tables(load_settings(kafka={"broker": broker.address, "prefix": prefix}).kafka)

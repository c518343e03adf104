"""The reader, the writer and the changelogs on a real broker. These pin what they assume about aiokafka's insides."""

import asyncio
import os
import time

import orjson
import pyarrow as pa
import pytest
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError
from confluent_kafka import Consumer
from confluent_kafka import TopicPartition as ConfluentPartition

from tests.worker_support import Deployment
from trailcast.errors import TrailcastError
from trailcast.schemas.settings import load_settings
from trailcast.schemas.state import Changes
from trailcast.streams.kafka import changelog
from trailcast.streams.kafka.fetched import records_of
from trailcast.streams.kafka.reader import EARLIEST, LATEST, Cluster, OutOfRangeError, Reader
from trailcast.streams.kafka.topics import TOMBSTONE_MS, Names, ensure_topics
from trailcast.streams.kafka.writer import Writer
from trailcast.streams.store import Store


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
    return Names(prefix)


def writer_of(settings):
    return Writer(settings, [Names(settings.kafka.prefix).shard_id(0)])


def commit(settings, *transactions):
    async def write():
        async with writer_of(settings) as writer:
            for changes in transactions:
                writer.send_changes({0: changes})
                await writer.commit()

    asyncio.run(write())


async def read(settings, partition, start, count):
    offsets, values = [], []
    async with Reader(settings.kafka, [partition.topic]) as reader:
        reader.seek(partition, start)
        while len(values) < count:
            await reader.fill(0.1)
            if reader.ready:
                records = records_of(reader.take(partition, 7))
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
            with pytest.raises(KafkaError):
                await old.commit()

    asyncio.run(overtake())
    assert changelog.read_model_tables(settings.kafka) == [{b"who": b"new"}, {}]


def test_nothing_is_committed_after_a_failed_send(settings):
    with pytest.raises(TrailcastError, match="too large"):
        commit(settings, Changes(users=[(b"huge", os.urandom(2**21))], model=[(b"small", b"1")]))
    assert changelog.read_model_tables(settings.kafka) == [{}, {}]


def test_sequence_numbers_wrap_as_the_broker_expects(settings, names):
    async def wrap():
        async with writer_of(settings) as writer:
            writer._producers[0]._transactions.increment_sequence_number(
                TopicPartition(names.model_changelog, 0), 2**31 - 3
            )
            for index in range(3):
                writer.send_changes({0: Changes(model=[(b"a%d" % index, b""), (b"b%d" % index, b"")])})
                await writer.commit()

    asyncio.run(wrap())
    assert len(changelog.read_model_tables(settings.kafka)[0]) == 6


def restored_users(settings, store, lineage="ours"):
    async def restore():
        partitions = [TopicPartition(topic, 0) for topic in Names(settings.kafka.prefix).changelogs]
        async with writer_of(settings), Cluster(settings.kafka, [each.topic for each in partitions]) as cluster:
            starts, ends = [await cluster.offsets(partitions, at) for at in (EARLIEST, LATEST)]
            spans = {each: range(starts[each], ends[each]) for each in partitions}
            return await changelog.restore(settings.kafka, store, spans, lineage, lambda: None)

    bookmark = asyncio.run(restore())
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
            changelog.Bookmark("theirs", offsets, time.time()),
            changelog.Bookmark("ours", offsets | {names.users_changelog: 1000}, time.time()),
            changelog.Bookmark("ours", offsets | {names.users_changelog: 1}, long_ago),
        ):
            store.write(Changes(users=[(b"stray", b"")], local=[flawed.row]))
            assert restored_users(settings, store)[0] == {b"bob": b"2"}


def test_reading_a_deployment_that_does_not_exist(broker, prefix):
    with pytest.raises(TrailcastError, match=r"check kafka\.prefix"):
        changelog.read_model_tables(load_settings(kafka={"broker": broker.address, "prefix": prefix}).kafka)

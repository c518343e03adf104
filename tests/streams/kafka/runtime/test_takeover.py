"""Tasks that take shards from each other on a real broker, with no group to tell them who is right."""

import asyncio
from collections import deque
from contextlib import AsyncExitStack, asynccontextmanager

import pytest
from confluent_kafka import KafkaException
from kafka import TopicPartition
from kafka.partitioner import murmur2

from tests.kafka_support import Broker
from tests.worker_support import Deployment as Running
from tests.worker_support import wait_until
from trailcast.agents.waiting import background
from trailcast.config import load_settings
from trailcast.pipeline import views
from trailcast.pipeline.warm_up import warm_up
from trailcast.state.rows import Changes
from trailcast.state.store import Store
from trailcast.streams.kafka.admin.topics import KafkaNames, ensure_topics
from trailcast.streams.kafka.changelog import restore
from trailcast.streams.kafka.changelog.checkpoint import CHECKPOINT_KEY, decode_checkpoint
from trailcast.streams.kafka.changelog.shared_model import SharedModel
from trailcast.streams.kafka.client.cluster import Cluster
from trailcast.streams.kafka.client.producer import Producer
from trailcast.streams.kafka.client.writer import Writer
from trailcast.streams.kafka.runtime.shard_input import Deployment
from trailcast.streams.kafka.runtime.takeover import Fences, OwnedShard
from trailcast.streams.kafka.runtime.task import Task

DEVICE, OTHER_DEVICE, *ON_SHARD_0 = (name for name in map(str, range(40)) if murmur2(name.encode()) % 2 == 0)


@pytest.fixture
def running(broker, prefix, tmp_path):
    with Running(broker.address, prefix, tmp_path) as deployment:
        yield deployment


@pytest.fixture
def settings(running):
    kafka = {"broker": running.address, "prefix": running.prefix, "inputs": running.clicks, "shards": 2}
    settings = load_settings(kafka=kafka, worker={"commit_interval_ms": 3000})
    ensure_topics(settings.kafka)
    warm_up(settings)
    return settings


async def apply_changes(changes):
    for shard, records in changes.by_shard.items():
        changes.shared.apply(shard, records)


@asynccontextmanager
async def worker(settings):
    cluster = Cluster(settings.kafka, [*settings.kafka.inputs, *KafkaNames(settings.kafka.prefix).own])
    async with cluster, (shared := SharedModel(settings, cluster)).reader:
        await shared.load()
        async with background(shared.follow(apply_changes)):
            yield Deployment(settings, 2, cluster, shared.checkpoints), shared


def new_writer(parts):
    settings, cluster = parts[0].settings, parts[0].cluster
    return Writer(settings, cluster, KafkaNames(settings.kafka.prefix).new_writer_ids())


async def take_over(deployment, shared, folder, new, on_progress=lambda: None):
    with Store(folder) as store:
        await OwnedShard(deployment, shared, 0, store).take_over(new, Fences(deployment), on_progress)


def mark(who, shard):
    return {shard: Changes(model=[(b"who", who)])}


@pytest.mark.parametrize("earlier_commits", [1, 2])  # so that each of the writer's two ids has the open transaction
def test_taking_one_shard_ends_all_that_its_last_writer_had_open(settings, tmp_path, earlier_commits):
    async def overtake():
        async with worker(settings) as parts, new_writer(parts) as old, new_writer(parts) as new:
            await take_over(*parts, tmp_path / "old", old)
            for _ in range(earlier_commits):
                old.send_changes(mark(b"in time", 0))
                await old.commit()
            old.send_changes(mark(b"too late", 0) | mark(b"too late", 1))
            await old.confirm()
            await take_over(*parts, tmp_path / "new", new)
            with pytest.raises(KafkaException):
                await old.commit()
            return new.ids

    ids = asyncio.run(overtake())
    first, second = restore.read_model_tables(settings.kafka)
    assert (first[b"who"], second) == (b"in time", {})
    assert decode_checkpoint(first[CHECKPOINT_KEY]).writers == ids


def test_a_takeover_that_was_overtaken_fails(settings, tmp_path, monkeypatch):
    real_restore = restore.restore

    async def race():
        async with worker(settings) as parts, new_writer(parts) as slow, new_writer(parts) as quick:

            async def slow_restore(*arguments):
                monkeypatch.setattr(restore, "restore", real_restore)
                await take_over(*parts, tmp_path / "quick", quick)
                return await real_restore(*arguments)

            monkeypatch.setattr(restore, "restore", slow_restore)
            with pytest.raises(KafkaException):
                await take_over(*parts, tmp_path / "slow", slow)
            return quick.ids

    ids = asyncio.run(race())
    assert decode_checkpoint(restore.read_model_tables(settings.kafka)[0][CHECKPOINT_KEY]).writers == ids


def test_records_sent_during_a_commit_come_after_it(settings):
    partition = TopicPartition(KafkaNames(settings.kafka.prefix).users_changelog, 0)

    async def write_and_read():
        async with worker(settings) as parts, new_writer(parts) as both:
            for turn in range(0, 20, 2):
                both.send_changes({0: Changes(users=[(b"%d" % turn, bytes(800_000))] * 3)})
                committed = both.commit()
                both.send_changes({0: Changes(users=[(b"%d" % (turn + 1), b"")])})
                await asyncio.gather(both.flush(), committed)
            await both.commit()
            return [key async for _, rows, _ in restore.read_to_end(parts[0].cluster, {partition: 0}) for key in rows]

    keys = list(map(int, asyncio.run(write_and_read())))
    assert (keys, set(keys)) == (sorted(keys), set(range(20)))


async def serve(parts, folder, events, last=None):
    """Run shard 0 until the model has so many events."""
    stop = asyncio.Event()

    async def deliver(task):
        task.process()
        if parts[1].model.events >= events:
            stop.set()

    with Store(folder) as store:
        async with Task(*parts, deque()) as task:
            if last:
                task.succeed(last, frozenset([0]))
            await task.add_shard(0, store)
            await task.run(stop, deliver, erase=None)
            async with task.pipeline() as pipeline:
                return task, [views.visitor_of(pipeline, name) for name in (DEVICE, "ann")]


def test_users_stay_in_memory_through_a_rebalance_unless_the_shard_was_elsewhere(running, settings, tmp_path):
    def visit(device, action):
        running.produce(
            [{"anonymous_id": device, "user_id": "ann" * (device == DEVICE), "action": action}], key="anonymous_id"
        )

    async def move_about():
        async with worker(settings) as here, worker(settings) as elsewhere:
            visit(DEVICE, "a")
            first, _ = await serve(here, tmp_path / "here", 1)
            visit(OTHER_DEVICE, "x")
            second, (_, by_user_id) = await serve(here, tmp_path / "here", 2, first)
            assert by_user_id["path"] == ["a"]  # which only memory can tell
            visit(DEVICE, "b")
            await serve(elsewhere, tmp_path / "elsewhere", 3)
            visit(DEVICE, "c")
            _, (by_device, _) = await serve(here, tmp_path / "here", 4, second)
            assert by_device["path"] == ["a", "b", "c"]

    asyncio.run(move_about())


def test_rocksdb_gets_nothing_of_a_commit_that_fails(running, settings, tmp_path):
    async def work_until_fenced(store):
        async with AsyncExitStack() as stack:
            deployment, shared = await stack.enter_async_context(worker(settings))
            task = await stack.enter_async_context(Task(deployment, shared, deque()))
            await task.add_shard(0, store)

            async def deliver(task):
                task.process()
                if shared.model.events:
                    await shared.wait_for_id_key()  # which comes with the first commit, made before any event
                    for transactional_id in task.inputs[0].checkpoint.writers:
                        async with Producer(settings, transactional_id):
                            pass
                    stop.set()
                    task._writer.flush = lambda: asyncio.sleep(0)  # so that the commit is the first to fail

            stop = asyncio.Event()
            await task.run(stop, deliver, erase=None)

    running.produce([{"user_id": name, "action": "a"} for name in ON_SHARD_0])
    with Store(tmp_path / "store") as store:
        with pytest.raises(ExceptionGroup) as failures:
            asyncio.run(work_until_fenced(store))
        assert failures.group_contains(KafkaException)
        assert list(store.items("users")) == []


def test_a_writer_whose_id_has_expired_does_not_come_back_to_a_shard_that_was_taken(kafka_installed, prefix, tmp_path):
    """Brokers forget the fencing along with the id, so only the changelog can tell."""
    expiring = {
        "transactional.id.expiration.ms": 2000,
        "transaction.remove.expired.transaction.cleanup.interval.ms": 200,
    }

    async def come_back(settings, running):
        async with worker(settings) as parts, Task(*parts, deque()) as old, new_writer(parts) as new:
            with Store(tmp_path / "old") as store:
                await old.add_shard(0, store)
                await take_over(*parts, tmp_path / "new", new)
                await asyncio.to_thread(
                    wait_until, lambda: not any(running.administer(lambda admin: admin.list_transactions()).values())
                )
                old._writer.send_changes(mark(b"zombie", 0))
                with pytest.raises(KafkaException, match="taken over"):
                    await old._writer.commit()

    with Broker(tmp_path / "kafka", expiring) as broker, Running(broker.address, prefix, tmp_path) as running:
        settings = load_settings(kafka={"broker": broker.address, "prefix": prefix, "shards": 2})
        ensure_topics(settings.kafka)
        warm_up(settings)
        asyncio.run(come_back(settings, running))
        assert b"who" not in restore.read_model_tables(settings.kafka)[0]

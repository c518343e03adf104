"""What a worker does about damaged folders, full disks, and brokers that forget or keep too much."""

import subprocess
import time

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from tests.kafka_support import Broker
from tests.store_support import flip_bytes, largest_table
from tests.worker_support import Deployment, click, ids_of, shop_clicks, transitions_of, wait_until
from trailcast.state.store import Store
from trailcast.state.user_keys import PREFIX

DAMAGED = "rebuilding a damaged store from the changelogs"


@pytest.fixture(scope="module")
def forgetful_broker(kafka_installed, compiled, tmp_path_factory):
    properties = {
        "transactional.id.expiration.ms": 2000,
        "transaction.remove.expired.transaction.cleanup.interval.ms": 200,
        "producer.id.expiration.ms": 2000,
        "producer.id.expiration.check.interval.ms": 200,
        "log.cleaner.backoff.ms": 200,
    }
    with Broker(tmp_path_factory.mktemp("forgetful"), properties) as broker:
        yield broker


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "none", disk], capture_output=True).returncode:
        pytest.skip("NOT TESTED ON A FULL DISK: this user may not mount one")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk):
    with pytest.raises(OSError, match="No space"):
        (disk / "filler").write_bytes(bytes(64 << 20))


def test_a_damaged_folder_is_rebuilt_whether_that_shows_at_opening_or_at_a_read(deployment):
    clicks = shop_clicks(30_000)
    deployment.create_topic(deployment.clicks, 1)
    damages = [
        lambda folder: None,
        lambda folder: (folder / "CURRENT").write_text("junk"),
        lambda folder: flip_bytes(next(folder.glob("MANIFEST-*"))),
        lambda folder: flip_bytes(largest_table(folder)),
    ]
    for number, damage in enumerate(damages):
        damage(deployment.folder / "worker" / "shard-0")
        worker = deployment.start()
        deployment.produce(clicks[number * 7500 : (number + 1) * 7500])
        deployment.read("predictions", (number + 1) * 7500)
        worker.stop()
        Store(worker.state / "shard-0").close()
        assert len(worker.logged(DAMAGED)) == number
    assert "Traceback" not in worker.log.read_text()
    assert ids_of(deployment.read("predictions")) == ids_of(clicks)
    assert deployment.counts() == transitions_of(clicks)


def test_a_full_disk_is_one_line_with_its_path_and_loses_nothing(deployment, small_disk, tmp_path):
    clicks = shop_clicks(4000)
    deployment.create_topic(deployment.clicks, 1)
    worker = deployment.start("worker", f"--state={small_disk / 'state'}").ready()
    fill(small_disk)
    deployment.produce(clicks)
    assert worker.failure() == f"Error: the disk that holds {small_disk / 'state' / 'shard-0'} is full"
    assert str(small_disk) in deployment.start("worker", f"--state={small_disk / 'state'}").failure()
    assert "Traceback" not in worker.log.read_text()

    (file := tmp_path / "clicks.csv").write_text("user_id,action\n" + "ann,home\n" * 9000)
    for places in (["--out", small_disk / "out"], ["--out", tmp_path / "out", "--state", small_disk / "replay"]):
        (line,) = deployment.run("replay", file, *places).stderr.splitlines()[-1:]
        assert line.startswith(f"Error: the disk that holds {small_disk}")

    (small_disk / "filler").unlink()
    deployment.start("worker", f"--state={small_disk / 'state'}")
    assert ids_of(deployment.read("predictions", len(clicks))) == ids_of(clicks)


def test_an_expired_transactional_id_costs_no_rebuild(forgetful_broker, prefix, tmp_path):
    with Deployment(forgetful_broker.address, prefix, tmp_path, kafka_shards=1) as deployment:
        worker, clicks = deployment.start().ready(), shop_clicks(300)
        for start in range(0, 300, 100):
            wait_until(lambda: not any(deployment.administer(lambda admin: admin.list_transactions()).values()))
            deployment.produce(clicks[start : start + 100])
            deployment.read("predictions", start + 100)
        assert ids_of(deployment.read("predictions")) == ids_of(clicks)
        assert worker.metric("trailcast_rebuilds_total") == 0


def test_an_erased_row_leaves_a_changelog_that_has_gone_quiet(forgetful_broker, prefix, tmp_path):
    def stored_rows():
        consumer = Consumer({"bootstrap.servers": forgetful_broker.address, "group.id": "tests"})
        consumer.assign([TopicPartition(changelog, 0, OFFSET_BEGINNING)])
        rows = [
            message for message in consumer.consume(100, 1.5) if message.value() and message.key().startswith(PREFIX)
        ]
        consumer.close()
        return len(rows)

    with Deployment(forgetful_broker.address, prefix, tmp_path, kafka_shards=1) as deployment:
        worker, changelog = deployment.start().ready(), f"{prefix}.users-changelog"
        deployment.produce([click(user, "home", int(time.time() * 1000)) for user in ("ann", "bob")])
        wait_until(lambda: stored_rows() == 2)
        assert deployment.run("forget", "ann", "--broker", deployment.address).returncode == 0
        wait_until(lambda: worker.logged("forgetting users"))
        deployment.configure_topic(changelog, "max.compaction.lag.ms", 2000)
        wait_until(lambda: stored_rows() == 1, "the erased row to be cleaned away", patience=60)

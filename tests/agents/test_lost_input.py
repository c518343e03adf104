"""Input that has expired, been cut back or been made again: each is named truly, and none is skipped or repeated."""

import shutil
import signal

import pytest
from confluent_kafka import TopicPartition

from tests.kafka_support import Broker
from tests.worker_support import Deployment, click, ids_of, wait_until


def clicks(first, last):
    return [click("ann", "home", time) for time in range(first, last + 1)]


@pytest.fixture
def own_broker(kafka_installed, compiled, tmp_path):
    with Broker(tmp_path / "kafka", {"log.dirs": tmp_path / "kafka" / "log"}) as broker:
        yield broker


def test_expired_input_is_refused_until_the_user_accepts_it(deployment):
    deployment.create_topic(deployment.clicks, 1)
    deployment.produce(clicks(1, 1))
    worker = deployment.start()
    deployment.read("predictions", 1)
    worker.stop()
    deployment.produce(clicks(2, 3))
    for deletion in deployment.admin.delete_records([TopicPartition(deployment.clicks, 0, 2)]).values():
        deletion.result()

    assert "partition 0, no longer has offset 1" in deployment.start().failure()
    deployment.start(worker_skip_lost_input=True)
    assert ids_of(deployment.read("predictions", 2)) == ids_of(clicks(1, 1) + clicks(3, 3))


@pytest.mark.parametrize(("is_running", "new"), [(True, 9), (False, 2)])
def test_a_topic_that_was_made_again_is_read_from_its_first_record(deployment, is_running, new):
    deployment.create_topic(deployment.clicks, 1)
    deployment.produce(clicks(1, 5))
    worker = deployment.start()
    deployment.read("predictions", 5)
    if not is_running:
        worker.stop()
    deployment.admin.delete_topics([deployment.clicks])[deployment.clicks].result()
    deployment.create_topic(deployment.clicks, 1)
    deployment.produce(clicks(6, 5 + new))

    assert "was deleted and recreated" in (worker if is_running else deployment.start()).failure()
    worker = deployment.start(worker_skip_lost_input=True)
    deployment.read("predictions", 5 + new)
    worker.stop()
    deployment.produce(clicks(20, 20))
    deployment.start()
    assert ids_of(deployment.read("predictions", 6 + new)) == ids_of(clicks(1, 5 + new) + clicks(20, 20))


def test_a_log_that_was_cut_back_is_read_on_from_the_cut_even_once_it_has_grown_again(own_broker, prefix, tmp_path):
    with Deployment(own_broker.address, prefix, tmp_path) as deployment:
        deployment.create_topic(deployment.clicks, 1)
        partition, stale_replica = own_broker.data / "log" / f"{deployment.clicks}-0", tmp_path / "replica"
        deployment.produce(clicks(1, 3))
        own_broker.process.send_signal(signal.SIGSTOP)
        shutil.copytree(partition, stale_replica)
        own_broker.process.send_signal(signal.SIGCONT)
        deployment.produce(clicks(4, 6))
        worker = deployment.start()
        deployment.read("predictions", 6)
        worker.stop()

        own_broker.kill()
        shutil.rmtree(partition)
        stale_replica.rename(partition)
        own_broker.start()
        deployment.produce(clicks(7, 11))
        assert "was truncated to offset 3 after it had been read up to 6" in deployment.start().failure()
        worker = deployment.start(worker_skip_lost_input=True)
        deployment.read("predictions", 11)
        wait_until(lambda: worker.metric("trailcast_predictions_total") == 11)
        assert worker.metric("trailcast_dropped_total") == 0
        worker.stop()

        # A transaction that ends under a later leader than its records had is no sign of a cut.
        upstream = deployment.producer(**{"transactional.id": "upstream"})
        upstream.init_transactions()
        upstream.begin_transaction()
        deployment.produce(clicks(12, 12), producer=upstream)
        own_broker.restart()
        upstream.commit_transaction()
        worker = deployment.start()
        deployment.read("predictions", 12)
        worker.stop()
        deployment.produce(clicks(13, 13))
        deployment.start()
        assert ids_of(deployment.read("predictions", 13)) == ids_of(clicks(1, 13))

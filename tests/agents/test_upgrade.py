"""A worker goes on from the changelogs of format 1, with that release's folder and without it."""

import json
from base64 import b64decode

import pytest

from tests.format_1 import FUTURE, GUEST_FUTURE, GUEST_HISTORY, HISTORY, PREFIX, unpack
from tests.kafka_support import Broker
from tests.pipeline_support import true_counts
from tests.worker_support import Deployment, ids_of, wait_until
from trailcast.config.kafka import KafkaSettings
from trailcast.state import user_keys
from trailcast.state.store import Store
from trailcast.streams.kafka.admin.topics import ensure_topics


def write_changelogs(deployment, changelogs):
    """Each record gets its old offset, which the worker's folder refers to. Deletions fill the gap before it."""
    producer = deployment.producer()
    for topic, records in changelogs.items():
        end = 0
        for offset, key, value in records:
            for _ in range(end, offset):
                producer.produce(topic, None, b64decode(key), 0)
            producer.produce(topic, value and b64decode(value), b64decode(key), 0)
            end = offset + 1
    assert producer.flush(60) == 0


@pytest.fixture
def deployment(kafka_installed, compiled, tmp_path_factory, tmp_path):
    """The stored state fixes the topics' names, so each test has a broker of its own."""
    with Broker(tmp_path_factory.mktemp("kafka")) as broker, Deployment(broker.address, PREFIX, tmp_path) as running:
        yield running


@pytest.mark.parametrize("folder", ["worker", "empty"])
def test_a_deployment_of_format_1_goes_on(deployment, folder):
    unpack("deployment", deployment.folder)
    deployment.create_topic(deployment.clicks, 1)
    ensure_topics(KafkaSettings(broker=deployment.address, prefix=PREFIX, inputs=deployment.clicks))
    write_changelogs(deployment, json.loads((deployment.folder / "changelogs.json").read_text()))
    deployment.produce(HISTORY)
    deployment.produce(GUEST_HISTORY + GUEST_FUTURE, key="anonymous_id")
    deployment.produce(FUTURE)

    worker = deployment.start(folder)
    assert ids_of(deployment.read("predictions", len(FUTURE) + 1)) == ids_of(GUEST_FUTURE + FUTURE)
    wait_until(lambda: worker.get("/api/user?id=ann")[0] == 200, "the index of an idle user", 30)
    worker.stop()
    assert deployment.counts() == true_counts(HISTORY + FUTURE + GUEST_HISTORY + GUEST_FUTURE)
    assert not worker.logged("rebuilding a local store")
    with Store(worker.state / "shard-0") as store:
        assert [key[:1] for key, _ in store.items("users") if key < user_keys.OWNED] == [user_keys.PREFIX] * 22

"""A real Apache Kafka broker for tests, run by `deploy/local-kafka`."""

import os
import uuid

import pytest

from benchmarks.broker import Broker, KafkaUnavailableError, fetch_kafka, free_port

__all__ = ["Broker", "free_port"]


@pytest.fixture(scope="session")
def kafka_installed():
    """For tests that start a `Broker` of their own."""
    try:
        fetch_kafka()
    except KafkaUnavailableError as error:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"NOT TESTED AGAINST KAFKA: {error}")


@pytest.fixture(scope="session")
def broker(kafka_installed, tmp_path_factory):
    """One broker for the whole run. Use `prefix` in every name, and leave the broker running."""
    with Broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running


@pytest.fixture
def prefix():
    return f"test-{uuid.uuid4().hex[:8]}"

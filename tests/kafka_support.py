"""Real Apache Kafka brokers for tests, run by `deploy/local-kafka`."""

import contextlib
import fcntl
import os
import random
import signal
import socket
import subprocess
import time
import uuid

import psutil
import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient
from kafka import KafkaAdminClient

from benchmarks.broker import LOCAL_KAFKA, START_SECONDS, Broker, KafkaUnavailableError, fetch_kafka, free_port
from trailcast.config.kafka import KafkaSettings
from trailcast.streams.kafka.admin.connection import administer, find_broker
from trailcast.streams.kafka.client.options import kafka_python_options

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


class ThreeBrokers:
    """`deploy/local-kafka --brokers 3`. The brokers are numbered from 1."""

    def __init__(self, data, properties):
        self.data, self._properties, self._launchers = data, properties, []
        self.ports = dict(zip((1, 2, 3), consecutive_free_ports(3), strict=True))
        self.address = ",".join(f"127.0.0.1:{port}" for port in self.ports.values())

    def __enter__(self):
        settings = [f"--set={name}={value}" for name, value in self._properties.items()]
        self._launch("--brokers=3", f"--port={self.ports[1]}", *settings)
        try:
            self.wait_until_whole()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for launcher in self._launchers:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(launcher.pid, signal.SIGKILL)
            launcher.wait()

    def process(self, node):
        return psutil.Process(int((self.data / f"broker-{node}.pid").read_text()))

    def start(self, node):
        """Once its last process has ended."""
        with (self.data / f"broker-{node}.lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
        self._launch(f"--only={node}")

    def administer(self, operation):
        return administer(KafkaSettings(broker=self.address, connect_timeout_seconds=START_SECONDS), operation)

    def wait_until_whole(self):
        """Until all three serve clients, and every replica has caught up."""

        def is_whole():
            listed = AdminClient({"bootstrap.servers": self.address, "log_level": 0}).list_topics(timeout=2)
            partitions = [each for topic in listed.topics.values() for each in topic.partitions.values()]
            for port in self.ports.values():
                socket.create_connection(("127.0.0.1", port)).close()
            return len(listed.brokers) == 3 and all(len(each.isrs) == len(each.replicas) for each in partitions)

        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(KafkaException, OSError):
                if is_whole():
                    return
            time.sleep(0.3)
        pytest.fail(f"the cluster is not whole:\n{(self.data / 'brokers.log').read_text()[-3000:]}")

    def _launch(self, *arguments):
        with (self.data / "brokers.log").open("a") as log:
            command = [*LOCAL_KAFKA, f"--data={self.data}", *arguments]
            self._launchers.append(subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True))


def consecutive_free_ports(count):
    """Below those that the system hands out, so that a broker that was down finds its own free."""
    while True:
        ports = range(first := random.randrange(20_000, 30_000), first + count)
        with contextlib.suppress(OSError):
            for port in ports:
                socket.create_server(("127.0.0.1", port)).close()
            return ports


def admin_client(settings):
    return KafkaAdminClient(**kafka_python_options(settings, find_broker(settings)))

"""Real worker processes on a real broker, fed and read by a client that shares no code with them."""

import csv
import json
import os
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections import Counter

import orjson
import pyarrow.compute as pc
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.broker import free_port
from trailcast.config.kafka import KafkaSettings
from trailcast.simulator import Shop
from trailcast.state.counts import transition_counts
from trailcast.streams.kafka.admin.connection import administer
from trailcast.streams.kafka.changelog.restore import read_model_tables

TRAILCAST = [sys.executable, "-m", "trailcast"]
PATIENCE = 300  # seconds; a first compile and a busy machine must fit


def wait_until(condition, what="a condition", patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return result


def shop_clicks(count, seed=0):
    """Clicks in time order, no two at the same time, of returning users of whom many change their interests."""
    table = Shop(seed=seed, users=count // 80 + 10, change_share=0.5).table()
    table = table.filter(pc.equal(table["behaviour"], "click"))[:count]
    clicks = table.select(["user_id", "session_id", "event_id", "timestamp", "action", "topic"]).to_pylist()
    assert len(clicks) == count
    return [click | {"timestamp": click["timestamp"] + index} for index, click in enumerate(clicks)]


def click(user, action, time):
    return {"user_id": user, "session_id": user, "action": action, "timestamp": time, "event_id": f"{user}-{time}"}


def ids_of(records):
    return Counter(record["event_id"] for record in records)


def transitions_of(events):
    """An independent count: each visitor's consecutive actions within a session."""
    last, counts = {}, Counter()
    for event in events:
        session, action = last.get(event["user_id"], (None, None))
        if action and session == event.get("session_id"):
            counts[action, event["action"]] += 1
        last[event["user_id"]] = event.get("session_id"), event["action"]
    return counts


class Worker:
    def __init__(self, deployment, name, arguments, settings, command):
        self.state, self.port = deployment.folder / name, free_port()
        self.log = deployment.folder / f"{name}.log"
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*command, "worker", f"--state={self.state}", f"--port={self.port}", *arguments],
                env=deployment.environment(**settings),
                stdout=log,
                stderr=log,
            )

    def get(self, path):
        """The status and the body; (None, "") if nothing listens."""
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=10) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return None, ""

    def metric(self, name, **labels):
        """The sum over all samples that have these labels."""
        samples = (
            each for family in text_string_to_metric_families(self.get("/metrics")[1]) for each in family.samples
        )
        return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        return self.get("/readyz")[0] == 200

    def ready(self):
        wait_until(self.is_ready, "the worker to be ready")
        return self

    def logged(self, message):
        lines = (json.loads(line) for line in self.log.read_text().splitlines() if line.startswith("{"))
        return [line for line in lines if line["message"] == message]

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0, self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def failure(self):
        """Wait for a non-zero exit, and return the last line."""
        assert self.process.wait(PATIENCE) != 0
        return self.log.read_text().splitlines()[-1]


class Deployment:
    """Settings are given as keywords, such as `kafka_shards=2`."""

    def __init__(self, address, prefix, folder, **settings):
        self.address, self.prefix, self.folder = address, prefix, folder
        self.clicks = f"{prefix}-clicks"
        self.settings = {"kafka_broker": address, "kafka_prefix": prefix, "kafka_inputs": self.clicks} | settings
        self.admin = AdminClient(self._client())
        self.workers, self._readers = [], {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.kill()
        for consumer, _ in self._readers.values():
            consumer.close()

    def environment(self, **settings):
        return os.environ | {
            f"TRAILCAST_{name.upper()}": str(value) for name, value in (self.settings | settings).items()
        }

    def create_topic(self, name, partitions, **configs):
        self.admin.create_topics([NewTopic(name, partitions, config=configs)])[name].result()

    def configure_topic(self, name, setting, value):
        entry = ConfigEntry(setting, str(value), incremental_operation=AlterConfigOpType.SET)
        for result in self.admin.incremental_alter_configs(
            [ConfigResource("topic", name, incremental_configs=[entry])]
        ).values():
            result.result()

    def administer(self, operation):
        return administer(KafkaSettings(broker=self.address), operation)

    def total(self, name, **labels):
        """A metric, summed over the workers that are running."""
        return sum(worker.metric(name, **labels) for worker in self.workers if worker.process.poll() is None)

    def start(self, name="worker", *arguments, command=TRAILCAST, **settings):
        self.workers.append(Worker(self, name, arguments, settings, command))
        return self.workers[-1]

    def run(self, *arguments):
        command = [*TRAILCAST, *map(str, arguments)]
        return subprocess.run(command, env=self.environment(), capture_output=True, text=True, timeout=PATIENCE)

    def printed_counts(self, *place):
        result = self.run("counts", *place)
        assert result.returncode == 0, result.stderr
        rows = csv.DictReader(result.stdout.splitlines())
        return Counter({(row["from"], row["to"]): int(row["count"]) for row in rows})

    def counts(self):
        """The same as `trailcast counts --broker`, without starting a process."""
        tables = read_model_tables(KafkaSettings(broker=self.address, prefix=self.prefix))
        return Counter({(source, target): count for source, target, count in transition_counts(tables)})

    def producer(self, **options):
        """By default it partitions as the Java client does."""
        return Producer(self._client() | {"partitioner": "murmur2_random", "enable.idempotence": True} | options)

    def produce(self, events, key="user_id", topic=None, producer=None, **options):
        producer = self.producer() if producer is None else producer
        for index, event in enumerate(events):
            producer.produce(topic or self.clicks, orjson.dumps(event), event[key] if key else None, **options)
            if index % 20_000 == 19_999:
                producer.flush()
        assert producer.flush(PATIENCE) == 0

    def read(self, output, at_least=0):
        """All committed records of an output topic so far, once there are enough."""

        def has_enough():
            consumer, records = self._readers.get(output) or self._open(output)
            while consumer and (messages := consumer.consume(10_000, 0.2)):
                records += [orjson.loads(message.value()) for message in messages if not message.error()]
            if len(records) < at_least and self.workers:
                assert any(worker.process.poll() in (None, 0) for worker in self.workers), self.workers[
                    -1
                ].log.read_text()
            return len(records) >= at_least

        wait_until(has_enough, f"{at_least} records in {output}")
        return self._readers[output][1] if output in self._readers else []

    def _open(self, output):
        topic = f"{self.prefix}.{output}"
        if not (found := self.admin.list_topics(timeout=30).topics.get(topic)) or not found.partitions:
            return None, []
        options = {"group.id": "tests", "enable.auto.commit": False, "fetch.wait.max.ms": 50}
        consumer = Consumer(self._client() | options | {"isolation.level": "read_committed"})
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in found.partitions])
        return self._readers.setdefault(output, (consumer, []))

    def _client(self):
        """Quick to turn from a frozen broker, so that a test measures the workers and not itself."""
        patience = {"socket.timeout.ms": 3000, "socket.connection.setup.timeout.ms": 3000}
        patience |= {"reconnect.backoff.max.ms": 500, "topic.metadata.refresh.interval.ms": 2000}
        return {"bootstrap.servers": self.address, "log_level": 0} | patience

"""Three workers on a broker of their own, struck by faults at seeded moments.

For a long run: CHAOS_EVENTS=500000 CHAOS_FAULTS=21 CHAOS_SEED=1 pytest tests/agents/test_chaos.py --timeout=0
"""

import os
import random
import shutil
import signal
import time
import zlib
from collections import Counter

import orjson
import pytest

from tests.kafka_support import Broker
from tests.worker_support import Deployment, ids_of, shop_clicks, transitions_of, wait_until

EVENTS = int(os.environ.get("CHAOS_EVENTS", 40_000))
FAULTS = int(os.environ.get("CHAOS_FAULTS", 0))
SEED = int(os.environ.get("CHAOS_SEED", 0))
SESSION_SECONDS = 3
TICKS = 20


@pytest.fixture(scope="module")
def fragile_broker(kafka_installed, compiled, tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("chaos"), {"group.min.session.timeout.ms": 1000}) as broker:
        yield broker


class Chaos:
    """Each fault leaves something for `repair` to do, while events keep coming."""

    def __init__(self, broker, deployment):
        self.broker, self.deployment, self.random = broker, deployment, random.Random(SEED)
        self.workers = {name: deployment.start(name) for name in "abc"}
        self.repair = lambda: None

    def kill(self, worker):
        worker.kill()

    def wipe(self, worker):
        worker.kill()
        shutil.rmtree(worker.state, ignore_errors=True)

    def leave(self, worker):
        worker.process.terminate()
        self.repair = worker.process.wait

    def freeze(self, worker):
        def thaw():
            time.sleep(SESSION_SECONDS + 1)
            worker.process.send_signal(signal.SIGCONT)

        worker.process.send_signal(signal.SIGSTOP)
        self.repair = thaw

    def restart_broker(self, _):
        self.random.choice([self.broker.kill, self.broker.stop])()
        self.repair = self.broker.start

    def refuse_batches(self, _):
        topic = f"{self.deployment.prefix}.{self.random.choice(['predictions', 'users-changelog', 'model-changelog'])}"
        self.deployment.configure_topic(topic, "max.message.bytes", 300)
        self.repair = lambda: self.deployment.configure_topic(topic, "max.message.bytes", 1_048_588)

    def are_all_ready(self):
        """Start again those that have exited, as a supervisor would."""
        for name, worker in self.workers.items():
            if worker.process.poll() is not None:
                assert "\nTraceback" not in worker.log.read_text()
                self.workers[name] = self.deployment.start(name)
        return all(worker.get("/readyz")[0] == 200 for worker in self.workers.values())

    def run(self, clicks, kinds, send):
        faults = [kinds[index % len(kinds)] for index in range(FAULTS or len(kinds))]
        self.random.shuffle(faults)
        size = -(-len(clicks) // (len(faults) * TICKS))
        slices = (clicks[start : start + size] for start in range(0, len(faults) * TICKS * size, size))
        for index, fault in enumerate(faults):
            if index == 0 or fault in (Chaos.freeze, Chaos.refuse_batches) or self.random.random() < 0.6:
                wait_until(self.are_all_ready, "the workers to be ready")
            moment = self.random.randrange(TICKS // 4, TICKS * 3 // 4)
            for tick in range(TICKS):
                send(next(slices))
                time.sleep(self.random.uniform(0, 0.15))
                if tick == moment:
                    fault(self, self.workers[self.random.choice("abc")])
            self.repair()
            self.repair = lambda: None
            self.are_all_ready()

    def finish(self, clicks):
        """The predictions and the alerts, once every worker has stopped."""

        def is_done():
            return self.are_all_ready() and self.deployment.total("trailcast_predictions_total") >= len(clicks)

        wait_until(is_done, "all predictions")
        totals = {name: self.deployment.total(f"trailcast_{name}_total") for name in ("alerts", "late_events")}
        assert self.deployment.total("trailcast_predictions_total") == len(clicks)
        for worker in self.workers.values():
            worker.stop()
        assert ids_of(self.deployment.read("predictions", len(clicks))) == ids_of(clicks)
        alerts = ids_of(self.deployment.read("drift", totals["alerts"]))
        assert set(alerts.values()) == {1}
        assert len(alerts) == totals["alerts"]
        return totals


@pytest.fixture
def chaos(fragile_broker, prefix, tmp_path):
    settings = {"worker_session_timeout_seconds": SESSION_SECONDS, "worker_alert_max_age_minutes": "inf"}
    with Deployment(fragile_broker.address, prefix, tmp_path, **settings) as deployment:
        deployment.create_topic(deployment.clicks, 6)
        yield Chaos(fragile_broker, deployment)


def test_keyed_input_counts_once(chaos):
    clicks, deployment = shop_clicks(EVENTS, SEED), chaos.deployment
    producers = [deployment.producer(partitioner=name) for name in ("murmur2", "fnv1a")]

    def send(part):
        for click in part:
            producer = producers[zlib.crc32(click["user_id"].encode()) % 2]
            producer.produce(deployment.clicks, orjson.dumps(click), click["user_id"])
            producer.poll(0)

    kinds = [Chaos.kill, Chaos.wipe, Chaos.leave, Chaos.freeze, Chaos.restart_broker, Chaos.refuse_batches]
    chaos.run(clicks, kinds, send)
    assert [producer.flush(60) for producer in producers] == [0, 0]
    assert chaos.finish(clicks)["late_events"] == 0
    assert deployment.printed_counts("--broker", deployment.address) == transitions_of(clicks)


def test_unkeyed_input_gets_one_prediction_for_each_event(chaos):
    clicks, deployment = shop_clicks(EVENTS // 2, SEED), chaos.deployment
    producer = deployment.producer()

    def send(part):
        for click in part:
            producer.produce(deployment.clicks, orjson.dumps(click), partition=chaos.random.randrange(6))
            producer.poll(0)

    chaos.run(clicks, [Chaos.kill, Chaos.wipe, Chaos.freeze], send)
    assert producer.flush(60) == 0
    late = chaos.finish(clicks)["late_events"]
    check_counts_but_for_late_events(deployment.counts(), transitions_of(clicks), late)


def check_counts_but_for_late_events(counted, truth, late):
    """A late event teaches nothing: up to two transitions are missed, and one is learned across the gap."""
    assert (truth - counted).total() <= 2 * late
    assert (counted - truth).total() <= late
    assert truth.total() - late <= counted.total() <= truth.total()


@pytest.mark.parametrize("counted", [Counter(ab=3, bc=2), Counter(ab=4, bc=4), Counter(ab=1, bc=1)])
def test_the_check_on_unkeyed_counts_notices_transitions_counted_twice_or_lost(counted):
    check_counts_but_for_late_events(Counter(ab=1, bc=1, ac=1), Counter(ab=2, bc=2), late=1)
    with pytest.raises(AssertionError):
        check_counts_but_for_late_events(counted, Counter(ab=2, bc=2), late=1)


def test_a_worker_that_gets_nowhere_turns_unhealthy_and_exits(fragile_broker, prefix, tmp_path):
    with Deployment(fragile_broker.address, prefix, tmp_path, kafka_shards=1) as deployment:
        worker = deployment.start(worker_stall_seconds=3, worker_give_up_seconds=6).ready()
        assert worker.get("/healthz")[0] == 200
        fragile_broker.process.send_signal(signal.SIGSTOP)
        try:
            wait_until(lambda: worker.get("/healthz")[0] == worker.get("/readyz")[0] == 503)
            assert "no progress" in worker.failure()
        finally:
            fragile_broker.process.send_signal(signal.SIGCONT)

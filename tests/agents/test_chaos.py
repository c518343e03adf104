"""Three workers on three brokers of their own, struck by faults at seeded moments.

For a long run: CHAOS_EVENTS=500000 CHAOS_FAULTS=100 CHAOS_SEED=1 pytest tests/agents/test_chaos.py --timeout=0
"""

import os
import random
import signal
import time
import zlib
from collections import Counter

import orjson
import pytest
from kafka.partitioner import murmur2

from tests.chaos import BROKER_FAULTS, SESSION_SECONDS, WORKER_FAULTS, Chaos
from tests.kafka_support import Broker, ThreeBrokers
from tests.people_support import carts_in, in_order, key_of, shoppers
from tests.worker_support import Deployment, ids_of, shop_clicks, transitions_of, wait_until
from trailcast.api import Trailcast

EVENTS = int(os.environ.get("CHAOS_EVENTS", 40_000))
FAULTS = int(os.environ.get("CHAOS_FAULTS", 0))
SEED = int(os.environ.get("CHAOS_SEED", 0))
FREEZE_SECONDS = float(os.environ.get("FREEZE_SECONDS", 0))
FROZEN_BROKERS = [int(node) for node in os.environ.get("FROZEN_BROKERS", "1").split(",")]


@pytest.fixture(scope="module")
def brokers(kafka_installed, compiled, tmp_path_factory):
    with ThreeBrokers(tmp_path_factory.mktemp("chaos"), {"group.min.session.timeout.ms": 1000}) as brokers:
        yield brokers


@pytest.fixture
def deployment(brokers, prefix, tmp_path):
    with Deployment(brokers.address, prefix, tmp_path, worker_alert_max_age_minutes="inf") as deployment:
        deployment.create_topic(deployment.clicks, 6, **{"min.insync.replicas": "2"})
        yield deployment


@pytest.fixture
def chaos(brokers, deployment):
    deployment.settings["worker_session_timeout_seconds"] = SESSION_SECONDS
    return Chaos(brokers, deployment, SEED)


def planned(short_run):
    """A long run has every kind of fault, in turn."""
    kinds = [*WORKER_FAULTS, *BROKER_FAULTS]
    return [kinds[index % len(kinds)] for index in range(FAULTS)] or short_run


def test_keyed_input_counts_once(chaos):
    clicks, deployment = shop_clicks(EVENTS, SEED), chaos.deployment
    producers = [deployment.producer(partitioner=name) for name in ("murmur2", "fnv1a")]

    def send(part):
        for click in part:
            producer = producers[zlib.crc32(click["user_id"].encode()) % 2]
            producer.produce(deployment.clicks, orjson.dumps(click), click["user_id"])
            producer.poll(0)

    chaos.run(clicks, planned([*WORKER_FAULTS, Chaos.kill_coordinator, Chaos.rolling_restart]), send)
    assert [producer.flush(60) for producer in producers] == [0, 0]
    assert chaos.finish(clicks)["late_events"] == 0
    assert deployment.printed_counts("--broker", deployment.address) == transitions_of(clicks)


def test_unkeyed_input_gets_one_prediction_for_each_event(chaos):
    clicks, deployment = shop_clicks(EVENTS // 2, SEED), chaos.deployment
    producer, dice = deployment.producer(), random.Random(SEED)

    def send(part):
        for click in part:
            producer.produce(deployment.clicks, orjson.dumps(click), partition=dice.randrange(6))
            producer.poll(0)

    chaos.run(clicks, planned([Chaos.wipe, Chaos.freeze, Chaos.freeze_broker, Chaos.kill_leader, Chaos.reassign]), send)
    assert producer.flush(60) == 0
    late = chaos.finish(clicks)["late_events"]
    check_counts_but_for_late_events(deployment.counts(), transitions_of(clicks), late)


def test_logins_servers_orders_and_ended_sessions_count_once(chaos):
    shop, deployment = shoppers(EVENTS // 16, SEED), chaos.deployment
    producer = deployment.producer()

    def send(part):
        for event in part:
            producer.produce(deployment.clicks, orjson.dumps(event), key_of(event))
            producer.poll(0)

    chaos.run(shop.events, planned([Chaos.kill, Chaos.wipe, Chaos.leave, Chaos.freeze]), send)
    assert producer.flush(60) == 0
    wait_until(lambda: chaos.are_all_ready() and len(deployment.read("sessions")) >= len(shop.sessions))
    assert chaos.finish(shop.events, has_alerts=False)["late_events"] == 0
    assert in_order(deployment.read("sessions")) == shop.sessions
    assert deployment.counts() == shop.transitions
    with Trailcast() as replay:
        assert carts_in(deployment.read("predictions")) == carts_in(replay.learn(shop.events).predictions)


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


@pytest.mark.parametrize("node", FROZEN_BROKERS)
def test_every_shard_and_every_command_goes_on_while_a_broker_is_frozen(brokers, deployment, node, tmp_path):
    """With default settings. FREEZE_SECONDS=180 FROZEN_BROKERS=1,2,3 and `-s` print the longest silence of a shard."""
    workers = [deployment.start(name) for name in "abc"]
    wait_until(lambda: all(each.is_ready() and each.metric("trailcast_shards") == 2 for each in workers))
    visitors = {murmur2(name.encode()) % 2**31 % 6: name for name in map(str, range(100))}
    producer, sent, heard_at, silences, answered = deployment.producer(), [], {}, [], {}

    def all_shards_answer():
        """Send a click to each shard, and say whether one that was sent since the freeze has come back from each."""
        for visitor in visitors.values():
            sent.append({"user_id": visitor, "action": "home", "event_id": str(len(sent))})
            producer.produce(deployment.clicks, orjson.dumps(sent[-1]), visitor)
        latest = {record["user_id"]: int(record["event_id"]) for record in deployment.read("predictions")}
        for visitor, _ in latest.items() - answered.items():
            silences.append(time.monotonic() - heard_at.get(visitor, time.monotonic()))
            heard_at[visitor] = time.monotonic()
        answered.update(latest)
        return sum(number >= first_wanted for number in answered.values()) == 6

    first_wanted = 0
    wait_until(all_shards_answer)
    brokers.process(node).suspend()
    try:
        first_wanted, frozen_at = len(sent), time.monotonic()
        wait_until(
            lambda: all_shards_answer() and time.monotonic() > frozen_at + FREEZE_SECONDS, patience=FREEZE_SECONDS + 90
        )
        print(f"broker {node} frozen: the longest silence of a shard was {max(silences):.1f} s")
        assert producer.flush(60) == 0

        (file := tmp_path / "clicks.csv").write_text("user_id,action,event_id\nann,home,file\n")
        for command in (
            ["topics"],
            ["send", file],
            ["inspect"],
            ["tail", "metrics", "-n1"],
            ["counts"],
            ["forget", "bob"],
        ):
            result = deployment.run(*command, "--broker", brokers.address)
            assert result.returncode == 0, (command, result.stderr)
        assert ids_of(deployment.read("predictions", len(sent) + 1)) == ids_of([*sent, {"event_id": "file"}])
        assert all(worker.process.poll() is None for worker in workers)
    finally:
        brokers.process(node).resume()
        brokers.wait_until_whole()


def test_a_worker_that_gets_nowhere_turns_unhealthy_and_exits(kafka_installed, compiled, prefix, tmp_path):
    with (
        Broker(tmp_path / "kafka") as broker,
        Deployment(broker.address, prefix, tmp_path, kafka_shards=1) as deployment,
    ):
        worker = deployment.start(
            worker_stall_seconds=4, worker_give_up_seconds=7, kafka_request_timeout_seconds=2
        ).ready()
        assert worker.get("/healthz")[0] == 200
        broker.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: worker.get("/healthz")[0] == worker.get("/readyz")[0] == 503)
        assert "no progress" in worker.failure()
        assert f"broker {broker.address}" in worker.failure()

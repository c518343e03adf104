"""Logins, servers' orders and ended sessions, on two workers."""

import time

import orjson
import pytest

from tests.people_support import carts_in, in_order, key_of, shoppers
from tests.pipeline_support import DAY
from tests.worker_support import ids_of, wait_until
from trailcast.api import Trailcast


def two_workers(deployment, **settings):
    workers = [deployment.start(name, **settings) for name in "ab"]
    wait_until(lambda: all(each.is_ready() and each.metric("trailcast_shards") == 3 for each in workers))
    return workers


def produce(deployment, events, is_keyed=True, **options):
    producer = deployment.producer()
    for event in events:
        producer.produce(deployment.clicks, orjson.dumps(event), key_of(event) if is_keyed else None, **options)
    assert producer.flush(60) == 0


def user(worker, name):
    status, body = worker.get(f"/api/user?id={name}")
    return orjson.loads(body) if status == 200 else status


@pytest.mark.parametrize("is_keyed", [True, False])
def test_a_backlog_has_the_sessions_counts_and_carts_that_a_replay_has(deployment, is_keyed):
    shop = shoppers(3000)
    deployment.create_topic(deployment.clicks, 6)
    produce(deployment, shop.events, is_keyed)
    workers = two_workers(deployment)
    predictions = deployment.read("predictions", len(shop.events))
    assert ids_of(predictions) == ids_of(shop.events)
    assert in_order(deployment.read("sessions", len(shop.sessions))) == shop.sessions
    assert deployment.counts() == shop.transitions
    with Trailcast() as replay:
        assert carts_in(predictions) == carts_in(replay.learn(shop.events).predictions)
    chances = sorted((each["timestamp"], each["goals"]["buy"]) for each in predictions if each["action"] == "checkout")
    assert min(chance for _, chance in chances[-50:]) > 0.75  # near 0 if the orders miss their sessions

    last_seen = {each["user_id"]: each["ended"] for each in sorted(shop.sessions, key=lambda each: each["ended"])}
    for name in [name for name in last_seen if name.startswith("user")][:20]:
        assert all(user(worker, name)["last_seen"] >= last_seen[name] for worker in workers)


def test_live_events_after_a_backlog_and_then_silence(deployment):
    deployment.create_topic(deployment.clicks, 6)
    old = shoppers(100).events
    produce(deployment, old, timestamp=time.time_ns() // 10**6 - DAY)
    workers = two_workers(deployment, model_session_gap_minutes=0.1)

    def send(**fields):
        events = [{"user_id": f"u{n}", "timestamp": time.time_ns() // 10**6} for n in range(12)]
        events = [event | {name: value.format(n) for name, value in fields.items()} for n, event in enumerate(events)]
        produce(deployment, old.extend(events) or events)
        return deployment.read("predictions", len(old))[-12:]

    send(anonymous_id="phone{}", action="add", item="pot", behaviour="cart")
    send(anonymous_id="laptop{}", action="login")
    wait_until(lambda: all("pot" in str(user(workers[0], f"laptop{n}")["interests"]) for n in range(12)), patience=30)
    forwarded = deployment.total("trailcast_forwarded_events_total")
    assert {each["cart_items"] for each in send(anonymous_id="laptop{}", action="checkout")} == {1}
    assert {each["session_id"][:6] for each in send(action="order", behaviour="buy")} == {"laptop"}

    sessions = deployment.read("sessions", 24)
    outcomes = sorted((each["anonymous_id"][:5], each["goals"], each["abandoned"]) for each in sessions)
    assert outcomes == [("lapto", ["buy"], False)] * 12 + [("phone", [], False)] * 12
    assert deployment.total("trailcast_forwarded_events_total") == forwarded + 12
    assert deployment.total("trailcast_withheld_sessions_total") > 100

    assert deployment.run("forget", "u0", "--broker", deployment.address).returncode == 0
    wait_until(lambda: [user(workers[0], name) for name in ("u0", "phone0", "laptop0")] == [404] * 3)

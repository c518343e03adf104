"""Sessions belong to a device, and profiles to a person."""

import random
import time
from statistics import mean

import orjson
import pytest

from tests.people_support import in_order, shoppers
from tests.pipeline_support import DAY, HOUR, MINUTE, SECOND, START, batch, click, counts_of, feed, path
from trailcast.api import Trailcast
from trailcast.config import Settings
from trailcast.kernels.keys import key_of
from trailcast.pipeline import views
from trailcast.state import open_sessions, people
from trailcast.state.store import Store
from trailcast.state.user_keys import key_of_device
from trailcast.streams.local import LocalRun
from trailcast.streams.replay import replay


def on(device, user, actions, at=0, **fields):
    return path(user, actions, at, anonymous_id=device, **fields)


def chance_at_checkout(predictions):
    return mean([each["goals"]["buy"] for each in predictions if each["action"] == "checkout"][-50:])


def replayed(tmp_path, events, name, state=None):
    (tmp_path / f"{name}.jsonl").write_bytes(b"\n".join(map(orjson.dumps, events)))
    replay([tmp_path / f"{name}.jsonl"], tmp_path / name, Settings(), state)
    return list(map(orjson.loads, (tmp_path / name / "sessions.jsonl").read_bytes().splitlines()))


@pytest.mark.parametrize("seed", range(3))
def test_servers_orders_join_their_sessions_however_batches_are_cut(run, seed, monkeypatch):
    monkeypatch.setattr(people, "_MOST_CACHED", 20)
    shop, dice, start, answers = shoppers(150, seed), random.Random(seed), 0, []
    while part := shop.events[start : start + dice.choice([1, 7, 300])]:
        answers, start = answers + feed(run, part), start + len(part)
    assert counts_of(run) == shop.transitions
    assert {each["session_id"] for each in answers[:-200]} == {each["session_id"] for each in shop.sessions}


def test_an_order_from_the_server_teaches_as_one_from_the_browser_does():
    chances = []
    for have_devices in (False, True):
        with Trailcast() as site:
            chances.append(chance_at_checkout(site.learn(shoppers(900, 1, have_devices).events).predictions))
    assert chances[0] == pytest.approx(chances[1], abs=0.01)
    assert chances[0] > 0.9


def test_an_order_joins_the_latest_device_and_has_its_session_s_id(run):
    visits = on("phone", "ann", "ab", session_id="p") + on("laptop", "ann", "cd", MINUTE, session_id="l")
    feed(run, visits + on("phone", "ann", "e", 2 * MINUTE, session_id="p"))
    (order,) = feed(run, [click("ann", "order", 3 * MINUTE)])
    assert (order["user_id"], order["session_id"], "anonymous_id" in order) == ("ann", "p", False)
    assert counts_of(run) == dict.fromkeys([("a", "b"), ("c", "d"), ("b", "e"), ("e", "order")], 1)


def test_orders_on_a_shared_device_stay_with_their_own_people(run):
    orders = [click("ann", "ann's", MINUTE), click("bob", "bob's", MINUTE)]
    feed(run, on("kiosk", "ann", "a") + on("kiosk", "bob", "b", SECOND) + orders)
    assert counts_of(run) == {("a", "ann's"): 1, ("b", "bob's"): 1}
    assert [views.visitor_of(run.pipeline, user)["path"] for user in ("ann", "bob")] == [["a", "ann's"], ["b", "bob's"]]


@pytest.mark.parametrize("first_device", ["phone", None])
def test_interests_history_and_the_cart_follow_a_person(tmp_path, first_device):
    with Trailcast(tmp_path) as site:
        site.learn(on(first_device, "ann", ["product"] * 30, topic="tea", item="pot", behaviour="cart"))
    with Trailcast(tmp_path) as site:
        (answer,) = site.learn(on("laptop", "ann", ["home"], DAY, topic="offers")).predictions
        ann = site.visitor("ann")
        site.learn(on("laptop", "bob", ["home"], 2 * DAY, topic="offers"))
        assert [each["topic"] for each in site.visitor("bob")["interests"]] == ["offers"]
    assert (ann["path"], ann["interests"][0]["topic"], answer["cart_items"]) == (["home"], "tea", 1)


def test_an_account_that_many_share_does_not_move_with_every_event(run):
    events = batch([click("staff", "a", n, anonymous_id=f"till-{n % 50}") for n in range(1000)])
    assert len(run.pipeline.join(events, 0, START + DAY).moves) == 8


def test_a_user_id_finds_its_user_after_a_restart(tmp_path):
    with Trailcast(tmp_path) as site:
        site.learn(on("phone", "ann", "ab") + on("laptop", "ann", "c", DAY))
    with Trailcast(tmp_path) as site:
        assert [site.visitor(each)["path"] for each in ("ann", "phone")] == [["c"], ["a", "b"]]


def test_forgetting_reads_no_other_user_and_leaves_no_row(tmp_path, monkeypatch):
    with Trailcast(tmp_path) as site:
        site.learn(on("phone", "ann", "a") + on("kiosk", "bob", "b") + on("kiosk", "ann", "c", MINUTE))
        site.learn(event for n in range(200) for event in on(f"d{n}", f"u{n}", "a", MINUTE))
    read, items = [], Store.items
    with LocalRun(Settings(), tmp_path) as run:
        before = len(list(run.store.items("users")))
        monkeypatch.setattr(Store, "items", lambda *given: (read.append(row) or row for row in items(*given)))
        assert run.pipeline.forget(0, ["ann"], START + HOUR) == 2
        monkeypatch.undo()
        run.save()
        # Each of her two devices had a row, an entry under its owner and an open session, and she had one entry.
        assert (len(read), before - len(list(run.store.items("users")))) == (2, 7)
        assert feed(run, on("tablet", "ann", "d", 2 * MINUTE)) == []
        assert views.visitor_of(run.pipeline, "ann") is None
        assert "ann" not in run.end_sessions(all_of_them=True).texts


def test_each_session_has_one_true_record(tmp_path):
    shop = shoppers(200)
    sessions = replayed(tmp_path, shop.events, "whole")
    assert (in_order(sessions), len(sessions)) == (shop.sessions, len(shop.sessions) + 200)


def test_a_session_that_the_next_file_continues_has_one_record(tmp_path):
    shop = shoppers(200)
    cut = next(n for n, event in enumerate(shop.events) if n > 500 and event["action"] == "order")
    parts = {"first": shop.events[:cut], "second": shop.events[cut:]}
    first, second = (replayed(tmp_path, part, name, tmp_path / "state") for name, part in parts.items())
    assert first
    assert in_order(first + second) == shop.sessions


def test_sessions_that_interleave_or_come_back():
    steps = [("a", 0), ("b", MINUTE), ("a", 2 * MINUTE), ("a", DAY)]
    with Trailcast() as site:
        site.learn(click("ann", "page", at, session_id=name) for name, at in steps)
        sessions = site.end_sessions()
    assert [(each["session_id"], each["steps"]) for each in sessions] == [("b", 1), ("a", 2), ("a", 1)]


ADD, ORDER = {"behaviour": "cart", "item": "hat"}, {"behaviour": "buy", "item": "hat"}


@pytest.mark.parametrize(
    "events",
    [
        on("phone", "ann", "a", **ADD) + on("laptop", "ann", "b", MINUTE) + path("ann", "c", 2 * MINUTE, **ORDER),
        on("phone", "ann", "a", session_id="1", **ADD) + on("phone", "ann", "b", MINUTE, session_id="2", **ORDER),
        on("pc", "bob", "a", -DAY)
        + on("phone", None, "a", **ADD)
        + path("ann", "b", MINUTE, **ORDER)
        + on("phone", "ann", "c", 2 * MINUTE),
        [
            *on("phone", None, "a", **ADD),
            {"type": "identify", "anonymousId": "phone", "userId": "ann", "timestamp": START + MINUTE},
            *path("ann", "b", 2 * MINUTE, **ORDER),
        ],
    ],
)
@pytest.mark.parametrize("bought", ["hat", "cap"])
def test_a_cart_is_not_abandoned_if_it_was_bought_while_its_session_was_open(events, bought):
    with Trailcast() as site:
        site.learn(each | {"item": bought} if each.get("behaviour") == "buy" else each for each in events)
        (session,) = [each for each in site.end_sessions() if each["cart"]]
    is_guest_order = events[0].get("user_id") == "bob"  # of which only the time is kept
    assert session["abandoned"] == (bought == "cap" and not is_guest_order)


@pytest.mark.parametrize("stray", [5 * MINUTE, 4000 * DAY])
def test_a_late_event_or_a_fast_clock_does_not_take_the_orders(run, stray):
    now = time.time_ns() // 10**6 - START
    feed(run, on("laptop", "ann", "a", now - HOUR) + on("laptop", "ann", "b", now - 40 * MINUTE))
    feed(run, on("tv", "ann", "x", now - HOUR + stray))
    feed(run, on("laptop", "ann", "c", now + MINUTE) if stray > HOUR else on("pc", "bob", "c"))
    assert run.pipeline.people.device_of(key_of("ann")) == key_of_device("laptop")


def test_two_people_who_begin_at_once_on_one_device_have_a_record_each():
    with Trailcast() as site:
        site.learn(on("kiosk", "ann", "a") + on("kiosk", "bob", "b"))
        assert sorted(each["user_id"] for each in site.end_sessions()) == ["ann", "bob"]


def test_a_forgotten_user_s_old_event_does_not_make_her_a_device_s_owner(run):
    run.forget(["ann"])
    feed(run, on("pc", None, "a") + on("pc", "ann", "b", SECOND) + on("pc", "bob", "c", MINUTE))
    assert (counts_of(run), run.forget(["ann"])) == ({("a", "c"): 1}, 0)


def test_a_device_with_a_slow_clock_has_one_session():
    with Trailcast() as site:
        site.learn(click(user, "home", DAY) for user in range(9))
        ended = [each for event in path("slow", "abc") for each in site.learn(event).sessions]
        assert (ended, [each["steps"] for each in site.end_sessions() if each["user_id"] == "slow"]) == ([], [3])


def test_past_the_limit_the_sessions_idle_longest_end_early(monkeypatch):
    monkeypatch.setattr(open_sessions, "MOST_OPEN", 8)
    with Trailcast() as site:
        ended = site.learn(click(user, "home", user) for user in range(10)).sessions
    assert [each["user_id"] for each in ended] == ["0", "1", "2"]

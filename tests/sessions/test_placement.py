import random

import pytest

from tests.pipeline_support import (
    DAY,
    HOUR,
    MINUTE,
    SECOND,
    START,
    batch,
    click,
    counts_of,
    feed,
    path,
    predictions,
    random_walks,
    true_counts,
)
from trailcast.pipeline import views
from trailcast.state.user_keys import PREFIX

CENTURY = 36_500 * DAY


def sessions(run, records):
    """Each event's session, numbered in the order of appearance."""
    numbers = {}
    return [numbers.setdefault(p["session_id"], len(numbers)) for p in feed(run, records)]


def crowd(at=0):
    return [record for user in range(20) for record in path(f"other-{user}", "xy", at)]


def test_thirty_minutes_of_silence_end_a_session(run):
    records = [click("u", "a"), click("u", "b", 30 * MINUTE), click("u", "c", 60 * MINUTE + 1)]
    assert sessions(run, records) == [0, 0, 1]
    assert counts_of(run) == {("a", "b"): 1}


def test_a_session_id_outranks_the_silence(run):
    records = [click("u", "a", session_id="1"), click("u", "b", 5 * HOUR, session_id="1")]
    feed(run, [*records, click("u", "c", 5 * HOUR + SECOND, session_id="2")])
    assert counts_of(run) == {("a", "b"): 1}


def test_two_sessions_of_one_visitor_may_interleave(run):
    feed(run, [click("u", action, at, session_id=str(at % 2)) for at, action in enumerate("axbycz")])
    assert counts_of(run) == {("a", "b"): 1, ("b", "c"): 1, ("x", "y"): 1, ("y", "z"): 1}


def test_a_session_id_that_visitors_share_does_not_merge_them(run):
    feed(run, [click(user, action, at, session_id="1") for at, (user, action) in enumerate(["ua", "vx", "ub", "vy"])])
    assert counts_of(run) == {("a", "b"): 1, ("x", "y"): 1}


def test_a_login_does_not_split_the_session(run):
    answers = feed(run, [click(None, "a", anonymous_id="tablet"), click("ann", "b", SECOND, anonymous_id="tablet")])
    assert [(p["user_id"], p["anonymous_id"]) for p in answers] == [("tablet", "tablet"), ("ann", "tablet")]
    assert answers[0]["session_id"] == answers[1]["session_id"]
    assert counts_of(run) == {("a", "b"): 1}


def test_two_known_users_on_one_device_stay_two(run):
    turns = [("ann", "a"), ("bob", "x"), ("ann", "b"), ("bob", "y")]
    for at, (user, action) in enumerate(turns):
        feed(run, [click(user, action, at, anonymous_id="tablet")])
    assert counts_of(run) == {("a", "b"): 1, ("x", "y"): 1}


def test_a_repeated_event_counts_once(run):
    first, second = click("u", "a", event_id="1"), click("u", "b", SECOND, event_id="2")
    (outputs,) = run.process(batch([first, first, second, first, second]))
    assert [p["event_id"] for p in predictions([outputs])] == ["1", "2"]
    assert outputs.drops == {"duplicate": 3}
    assert outputs.keys.to_pylist() == [b"u", b"u"]
    assert counts_of(run) == {("a", "b"): 1}


def test_different_events_and_users_that_share_an_id_are_all_kept(run):
    assert len(feed(run, path("u", "aba", event_id="1") + path("v", "aba", event_id="1"))) == 6
    assert counts_of(run) == {("a", "b"): 2, ("b", "a"): 2}


@pytest.mark.parametrize("seed", range(10))
def test_slight_disorder_gives_the_counts_of_the_true_order(run, seed):
    records, dice = random_walks(30, 10, seed), random.Random(seed)
    arrived = sorted(records, key=lambda record: record["timestamp"] + dice.uniform(0, 3.5 * SECOND))
    assert arrived != records
    outputs = run.process(batch(arrived))
    assert sum(part.late for part in outputs) == 0
    assert counts_of(run) == true_counts(records)


def test_a_very_late_event_is_answered_and_counted_but_teaches_nothing(run):
    records = [*crowd(), *path("u", "ab", 3 * HOUR), click("u", "late", HOUR), click("u", "c", 3 * HOUR + MINUTE)]
    (outputs,) = run.process(batch(records))
    assert (len(outputs.predictions), outputs.late) == (len(records), 1)
    assert counts_of(run) == {("x", "y"): 20, ("a", "b"): 1, ("b", "c"): 1}


@pytest.mark.parametrize("leap", [CENTURY, 200 * DAY, 5 * HOUR])
def test_a_time_far_in_the_future_ends_no_session_and_expires_nothing(run, leap):
    feed(run, crowd())
    traffic = run.model.site.graph().traffic.sum()
    records = [click("u", "a", MINUTE), click("v", "a", MINUTE), click("u", "odd", leap)]
    u, v, _, u_again, v_again = sessions(run, [*records, click("u", "b", 2 * MINUTE), click("v", "b", 2 * MINUTE)])
    assert (u, v) == (u_again, v_again)
    run.save()
    assert len(list(run.store.items("users", PREFIX))) == 22
    assert run.model.site.graph().traffic.sum() > traffic


def test_a_scroll_is_answered_but_is_no_step(run):
    answers = feed(run, [click("u", "a"), click("u", "scrolled", 1, behaviour="scroll"), click("u", "b", 2)])
    assert len(answers) == 3
    assert "scrolled" not in {option["action"] for p in answers for option in p["next"]}
    assert counts_of(run) == {("a", "b"): 1}


def test_a_runaway_visitor_does_not_take_over(run):
    feed(run, [record for user in range(200) for record in path(f"u{user}", ["home", "shop"], user * SECOND)])
    feed(run, [click("robot", ["home", "trap"][step % 2], HOUR + step) for step in range(100_000)])
    assert views.predict_path(run.model, ["home"])["next"][0].action == "shop"
    assert counts_of(run)["home", "trap"] == 50_000


def test_a_runaway_visitor_gains_nothing_by_changing_its_session_id(run):
    feed(run, [record for user in range(200) for record in path(f"u{user}", ["home", "shop"], user * SECOND)])
    feed(run, [click("robot", ["home", "trap"][n % 2], HOUR + n, session_id=str(n // 2)) for n in range(4000)])
    assert views.predict_path(run.model, ["home"])["next"][0].action == "shop"


def test_a_visitor_whose_first_time_is_weeks_ahead_is_not_late_for_weeks(run):
    (outputs,) = run.process(batch([*crowd(), click("u", "odd", 20 * DAY), *path("u", "ab", MINUTE)]))
    assert outputs.late == 0
    assert counts_of(run) == {("x", "y"): 20, ("a", "b"): 1}


def test_a_repeated_late_event_counts_once(run):
    late = click("u", "late", event_id="0")
    (outputs,) = run.process(batch([*path("u", "ab", HOUR), late, late]))
    assert (outputs.late, outputs.drops) == (1, {"duplicate": 1})


def test_a_few_wrong_clocks_move_the_shards_neither_way(run):
    wrong = [click("slow", "a", -DAY), click("fast", "a", DAY), click("slow", "b", -DAY), click("fast", "b", DAY)]
    feed(run, crowd() + wrong * 5)
    assert run.pipeline._clocks["time"][0] == START + SECOND

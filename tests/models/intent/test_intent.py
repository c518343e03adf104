"""Leaving and goals, on sites whose true chances are known."""

import pickle
import random

import numpy as np
import pyarrow as pa
import pytest

from tests.pipeline_support import HOUR, MINUTE, SECOND, START, click, feed
from trailcast.api import Trailcast
from trailcast.config import Settings
from trailcast.kernels.keys import key_of
from trailcast.models.intent.bayesian_regression import MEAN
from trailcast.pipeline.shard_samples import SAMPLES
from trailcast.state import blobs
from trailcast.streams.local import LocalRun


def visit(user, start, pages, **fields):
    """Pages named `cart` and `buy` have those behaviours. Only the first event has the `fields`."""
    behaviours = [page if page in ("cart", "buy") else "click" for page in pages]
    records = [click(user, page, start + at * SECOND, behaviour=behaviours[at]) for at, page in enumerate(pages)]
    return [records[0] | fields, *records[1:]]


def answers(records, **settings):
    with LocalRun(Settings(**settings)) as run:
        return list(zip(records, feed(run, records), strict=True))[len(records) * 2 // 3 :]


def chance_to_buy(answered, **fields):
    return np.mean([answer["goals"]["buy"] for record, answer in answered if fields.items() <= record.items()])


def test_a_visitors_past_tells_whether_they_will_buy_and_whether_they_will_stay():
    dice, records = random.Random(0), []
    for number in range(3000):
        is_keen = number % 2
        pages = ["home"] + ["list"] * 3 * (dice.random() < (0.2, 0.8)[is_keen])
        pages += ["buy"] * (len(pages) > 1 and is_keen and dice.random() < 0.5)
        records += visit(
            f"u{number % 100}", number * MINUTE, pages, keen=is_keen, buys="buy" in pages, leaves=len(pages) == 1
        )
    answered = answers(records)
    for is_keen in (0, 1):
        firsts = [(record, answer) for record, answer in answered if record.get("keen") == is_keen]
        said = np.mean([(answer["goals"]["buy"], answer["end_probability"]) for _, answer in firsts], axis=0)
        rates = np.mean([(record["buys"], record["leaves"]) for record, _ in firsts], axis=0)
        assert said == pytest.approx(rates, abs=0.06)


def test_a_cart_from_an_earlier_session_counts():
    dice, records = random.Random(0), []
    for user in range(2000):
        has_cart, item = user % 2, f"item-{user % 7}"
        records += visit(f"u{user}", user * MINUTE, ["cart"], item=item)
        records += [] if has_cart else [click(f"u{user}", "remove_from_cart", user * MINUTE + 5, item=item)]
        pages = ["home"] + ["buy"] * (dice.random() < (0.1, 0.6)[has_cart])
        records += visit(f"u{user}", user * MINUTE + HOUR, pages, has_cart=has_cart)
    answered = answers(sorted(records, key=lambda record: record["timestamp"]))
    assert [chance_to_buy(answered, has_cart=each) for each in (0, 1)] == pytest.approx([0.1, 0.6], abs=0.06)


@pytest.mark.parametrize("currency", [1, 20_000])
@pytest.mark.parametrize("first", ["product", "cart"])
def test_the_price_of_an_item_or_a_cart_counts_in_any_currency(first, currency):
    dice, records = random.Random(0), []
    for user in range(2000):
        price, chance = dice.choice([(5, 0.7), (200, 0.2)])
        pages = [first] + ["review"] * (first == "cart") + ["buy"] * (dice.random() < chance)
        steps = visit(f"u{user}", user * MINUTE, pages, item=f"item-{user}", value=price * currency)
        steps[first == "cart"]["price"] = price
        records += steps
    answered = answers(records)
    assert [chance_to_buy(answered, price=price) for price in (5, 200)] == pytest.approx([0.7, 0.2], abs=0.07)


def test_a_number_of_the_sites_own_holds_for_its_session_and_may_act_in_any_way():
    dice, records, chances = random.Random(0), [], {-30: 0.7, 0: 0.2, 30: 0.2, 60: 0.7, None: 0.5}
    for user in range(5000):
        credit = dice.choice(list(chances))
        steps = visit(f"u{user}", user * MINUTE, ["home", "list"] + ["buy"] * (dice.random() < chances[credit]))
        steps[0]["account"], steps[1]["had"] = {"credit": credit}, credit
        records += steps
    answered = answers(records, input={"numbers": ["credit"], "fields": {"credit": "account.credit"}})
    assert {credit: chance_to_buy(answered, had=credit) for credit in chances} == pytest.approx(chances, abs=0.08)


@pytest.mark.parametrize("delay", [2 * SECOND, 5 * MINUTE])
def test_an_order_that_arrives_after_the_thank_you_page_counts_for_the_events_before_it(delay):
    records = []
    for user in range(1000):
        checkout, order = visit(f"u{user}", user * MINUTE, ["checkout", "buy"], country="PL", device="mobile")
        records += [checkout, click(f"u{user}", "thanks", user * MINUTE + delay), order]
    answered = answers(records)
    assert chance_to_buy(answered, action="checkout") > 0.97
    assert chance_to_buy(answered, action="thanks") < 0.03


def test_a_shard_too_busy_for_its_queue_is_not_biased_towards_leaving():
    visitors, random = 40_000, np.random.default_rng(0)
    lengths = random.geometric(0.25, visitors)
    users = np.repeat(np.arange(visitors), lengths)
    steps = np.arange(len(users)) - np.repeat(lengths.cumsum() - lengths, lengths)
    times = START + users * (2 * HOUR // visitors) + steps * 20 * SECOND
    events = pa.table({"user_id": users, "action": ["page"] * len(users), "timestamp": times}).sort_by("timestamp")
    with Trailcast() as site:
        for part in np.array_split(np.arange(len(users)), 3):
            site.learn(events.take(part), predictions=False)
            assert site.predict(["page", "page"])["end_probability"] == pytest.approx(0.25, abs=0.04)


def short_visits(count):
    dice = random.Random(0)
    paths = (dice.choices(["home", "list", "cart", "buy"], k=dice.randint(1, 5)) for _ in range(count))
    return [each for number, pages in enumerate(paths) for each in visit(f"u{number % 50}", number * MINUTE, pages)]


def test_a_run_in_two_halves_learns_what_the_whole_does(tmp_path):
    records, learned = short_visits(80), []  # too few for a refit, whose sample is not stored
    for name, parts in (("whole", [records]), ("halves", [records[:150], records[150:]])):
        for part in parts:
            with LocalRun(Settings(), tmp_path / name) as run:
                feed(run, part)
        learned.append(run.model.intent.checkpoint())
    assert learned[0]["examples of goal buy"] > 20
    np.testing.assert_equal(*learned)


def test_waiting_examples_are_dropped_and_weights_kept_when_the_numbers_change(tmp_path):
    with LocalRun(Settings(), tmp_path) as run:
        feed(run, short_visits(80))
        before = run.model.intent.checkpoint()
    with LocalRun(Settings(input={"numbers": ["credit"]}), tmp_path) as run:
        assert not len(run.model.intent.checkpoint_shard(0)["examples"])
        after = run.model.intent.checkpoint()
    assert before["posterior of end"][MEAN].any()
    assert after["posterior of end"][MEAN].tolist() == before["posterior of end"][MEAN].tolist()


def test_nothing_of_a_forgotten_person_is_left_in_memory_or_in_the_stored_samples(run):
    records = short_visits(60)
    feed(run, records + visit("ann", 60 * MINUTE, ["home", "list", "cart"] * 20))
    run.save(final=True)

    def holders(visitor):
        stored = blobs.from_rows(SAMPLES, dict(run.store.items("model")))
        held = {name: vars(component) | {"site": None} for name, component in run.model.components.items()}
        key = np.int64(key_of(visitor)).tobytes()
        return {name for name, each in (held | stored).items() if key in pickle.dumps(each)}

    waiting = len(run.model.intent.checkpoint_shard(0)["examples"])
    in_store = {"clock", "intent/sessions", "circumstances/reservoir"}
    assert holders("ann") == {"clusters", "intent", "circumstances", *in_store}
    run.forget(["ann"])
    assert not holders("ann")
    run.save(final=True)
    assert not holders("ann")
    assert len(run.model.intent.checkpoint_shard(0)["examples"]) == waiting - 60
    assert "intent/sessions" in holders("u9")


def test_a_past_follows_its_person_between_devices_and_is_not_counted_twice(run):
    records = visit("ann", 0, ["home", "cart", "buy"])
    records += [click("ann", "home", HOUR + turn * SECOND) for turn in range(6)]
    devices = ["phone"] * 3 + ["laptop", "phone"] * 3
    feed(run, [record | {"anonymous_id": device} for record, device in zip(records, devices, strict=True)])
    profiles = run.pipeline.users.rows["intent"]
    latest = profiles[profiles["time"].argmax()]
    assert (latest["total"]["events"], latest["total"]["purchases"], latest["sessions"]) == (9, 1, 3)
    assert latest["session"]["events"] == 3

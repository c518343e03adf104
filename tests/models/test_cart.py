import random

import numpy as np
import orjson
import pyarrow as pa
import pytest

from tests.input_support import NOON, ga4, segment, snowplow, snowplow_tsv
from tests.pipeline_support import DAY, HOUR, MINUTE, SECOND, click, feed, predictions
from trailcast.config import Settings
from trailcast.ingest.decoder import Decoder
from trailcast.ingest.origin import FileOrigin
from trailcast.models.cart import MAX_CART, Cart
from trailcast.models.item_keys import item_keys_of
from trailcast.streams.local import LocalRun


def add(item, at, user="ann"):
    return click(user, "add", at, behaviour="cart", item=item)


def remove(item, at, user="ann"):
    return click(user, "remove_from_cart", at, item=item)


def buy(item, at, user="ann"):
    return click(user, "order", at, behaviour="buy", item=item)


def sizes(run, records):
    return [each["cart_items"] for each in feed(run, records)]


def keys(items):
    return item_keys_of(pa.array(items, pa.string())).tolist()


@pytest.fixture
def run():
    with LocalRun(Settings()) as running:
        yield running


@pytest.fixture
def changes(monkeypatch):
    """Collects the time, the session's items and whether any is abandoned, for each change to a cart."""
    collected, step = [], Cart.step

    def collecting(self, batch, users):
        step(self, batch, users)
        for event, items, is_abandoned in zip(*batch.carts[1:], strict=True):
            collected.append((int(batch.clicks.time[event]), items[items != 0].tolist(), bool(is_abandoned)))

    monkeypatch.setattr(Cart, "step", collecting)
    return collected


def test_it_agrees_with_plain_sets_over_many_sessions(run, changes):
    dice, records, expected_sizes, expected_changes = random.Random(0), [], [], []
    held, removed, added, time = set(), set(), [], 0
    for _ in range(600):
        pause = dice.choice([SECOND] * 9 + [HOUR])
        time, added = time + pause, [] if pause == HOUR else added
        kind, item, before = dice.choice([add, add, add, remove, buy]), dice.choice("abcdef"), set(held)
        item = None if kind is buy and dice.random() < 0.3 else item
        if kind is add:
            held, added = held | {item}, added if item in added else [*added, item]
            removed.discard(item)
        else:
            held = held - {item} if item else set()
            removed |= before - held if kind is remove else set()
        records.append(kind(item, time))
        expected_sizes.append(len(held))
        if kind is add or held != before:
            listed = [each for each in added if each not in removed]
            expected_changes.append((records[-1]["timestamp"], keys(listed), not held.isdisjoint(added)))
    assert sizes(run, records) == expected_sizes
    assert changes == expected_changes


def test_additions_that_name_no_item_count_and_any_purchase_takes_them(run, changes):
    records = [add(None, 0), add(None, 1), add(None, 2), add("hat", 3), remove(None, 4), buy("scarf", 5)]
    assert sizes(run, records) == [1, 2, 3, 4, 3, 1]
    assert changes[0][1:] == ([], True)


def test_a_full_cart_drops_its_oldest_item_and_old_items_expire(run, changes):
    items = [f"item-{number}" for number in range(MAX_CART + 1)]
    assert sizes(run, [add(item, at) for at, item in enumerate(items)])[-2:] == [MAX_CART, MAX_CART]
    assert changes[-1][1] == keys(items[1:])
    assert sizes(run, [add(items[3], 20 * DAY), click("ann", "home", 31 * DAY)]) == [MAX_CART, 1]


@pytest.mark.parametrize("delay", [5 * SECOND, 10 * MINUTE])
def test_a_late_order_takes_out_what_was_added_before_it_and_a_late_addition_does_not_undo_it(run, changes, delay):
    records = [add("hat", 0), click("ann", "thanks", 3000), add("scarf", delay), buy(None, 2000), add("cap", 1000)]
    assert sizes(run, records) == [1, 1, 2, 1, 1]
    assert changes[-1][1:] == (keys(["hat", "scarf"]), True)


def test_an_order_on_a_page_with_an_id_names_no_product(run):
    order = click("ann", "order", 1, behaviour="buy", url="https://shop.example/orders/123")
    assert sizes(run, [add("hat", 0), order]) == [1, 0]


def in_segment(name, ids):
    properties = {"products": [{"sku": f"sku-{each}"} for each in ids]}
    if name != "Order Completed":
        properties = {"product_id": ids[0], "sku": f"sku-{ids[0]}"}
    return segment("track", event=name, properties=properties, messageId=f"{name}{ids}")


def in_posthog(name, ids):
    return {"event": name, "distinct_id": "ann", "properties": {"products": [{"product_id": each} for each in ids]}}


def in_amplitude(name, ids):
    return {"event_type": name, "device_id": "ann", "event_properties": {"products": [{"id": each} for each in ids]}}


def in_ga4(name, ids):
    return ga4(name, items=[{"item_id": each} for each in ids])


def in_snowplow(name, ids):
    products = {"contexts_com_snowplowanalytics_snowplow_ecommerce_product_1": [{"id": each} for each in ids]}
    return snowplow(name, event_id=f"{name}{ids}", **products)


def in_snowplow_tsv(name, ids):
    schema = "iglu:com.snowplowanalytics.snowplow.ecommerce/product/jsonschema/1-0-0"
    contexts = orjson.dumps({"data": [{"schema": schema, "data": {"id": each}} for each in ids]}).decode()
    return snowplow_tsv(name, event_id=f"{name}{ids}", contexts=contexts)


@pytest.mark.parametrize("write", [in_segment, in_posthog, in_amplitude, in_ga4, in_snowplow, in_snowplow_tsv])
def test_an_order_takes_out_all_of_its_products_in_every_format(run, write):
    calls = [*(("Product Added", [item]) for item in range(1, 6)), ("Product Removed", [5])]
    records = [write(*call) for call in [*calls, ("Order Completed", [9, 1, 2, 4])]]
    values = [each if isinstance(each, bytes) else orjson.dumps(each | {"time": NOON}) for each in records]
    events = Decoder(Settings().input).decode(values, FileOrigin("", range(len(values)))).events
    assert [each["cart_items"] for each in predictions(run.process(events))] == [1, 2, 3, 4, 5, 4, 1]


@pytest.mark.parametrize("removal", [{"action": "Drop Line"}, {"behaviour": "remove_from_cart"}])
def test_a_removal_may_have_a_name_of_its_own_or_be_a_behaviour(removal):
    with LocalRun(Settings(input={"events": {"Drop Line": "remove"}})) as run:
        assert sizes(run, [add("hat", 0), click("ann", "edit", 1, item="hat") | removal]) == [1, 0]


def move(run, source, target):
    """Hand a cart from one device to another. Their rows are in the order in which they were first seen."""
    carts = run.pipeline.users.rows["cart"]
    slots = np.flatnonzero(carts["time"])
    run.model.components["cart"].inherit(carts[slots[target]], carts[slots[source]], is_richer=True)


@pytest.mark.parametrize("item", ["hat", None])
def test_nothing_bought_comes_back_when_a_person_moves_between_devices(run, changes, item):
    feed(run, [add(item, 0, "phone"), click("laptop", "home", 1)])
    move(run, 0, 1)
    assert sizes(run, [add("scarf", 2, "laptop"), buy(item, 3, "laptop"), add("cap", 4, "laptop")])[0] == 2
    left = 2 if item else 1
    for turn in range(2):
        move(run, 1, 0)
        assert sizes(run, [click("phone", "home", 10 + 2 * turn)]) == [left]
        move(run, 0, 1)
        assert sizes(run, [click("laptop", "home", 11 + 2 * turn)]) == [left]
    assert changes[-1][1:] == (keys([item] if item else []), False)


def test_a_device_keeps_only_what_it_added_in_its_open_session(run):
    feed(run, [add("old", 0, "phone"), add("hat", DAY, "laptop"), add("new", DAY + HOUR, "phone")])
    move(run, 1, 0)
    assert sizes(run, [remove(item, DAY + HOUR + 1, "phone") for item in ("old", "new", "hat")]) == [2, 1, 0]

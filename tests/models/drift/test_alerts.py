"""What alerts say, through the whole pipeline. Every visitor here turns from three topics to three others."""

import numpy as np
import orjson
import pytest

from tests.pipeline_support import MINUTE, batch, click, feed
from tests.shop_support import call, view
from trailcast.config import load_settings
from trailcast.pipeline import views
from trailcast.streams.local import LocalRun

CUT, HOME = 60, "https://shop.example/"
TOPICS = list("aabc" * 15 + "xxyz" * 8)
PRODUCTS = [f"{topic}{step % 3}" for step, topic in enumerate(TOPICS)]


def alerts_of(records, **drift):
    with LocalRun(load_settings(drift=drift)) as run:
        return [orjson.loads(alert.value) for part in run.process(batch(records)) for alert in part.alerts]


def named(side):
    return [interest["topic"] for interest in side]


def views_of(**fields):
    """One event a minute. Each field has a value for each step."""
    rows = (dict(zip(fields, values, strict=True)) for values in zip(*fields.values(), strict=True))
    return [click("ann", "product", step * MINUTE, **row) for step, row in enumerate(rows)]


def test_an_alert_says_when_the_change_began_and_which_items_show_it():
    records = views_of(topic=TOPICS, item=PRODUCTS)
    [alert] = alerts_of(records)
    assert (named(alert["before"])[0], set(named(alert["after"]))) == ("a", set("xyz"))
    assert alert["since"] == records[CUT]["timestamp"]
    assert alert["items"][0][0] == "x"
    assert set(alert["items"]) <= set(PRODUCTS[CUT:])
    assert not alert["bought"]


@pytest.mark.parametrize(
    ("events", "bought"),
    [
        ([{"behaviour": "buy", "topic": "x"}], True),
        ([{"behaviour": "buy", "item": PRODUCTS[CUT]}], True),
        ([{"behaviour": "buy", "topic": "a"}], False),
        ([{"behaviour": "cart", "topic": "x"}], False),
        ([{"behaviour": "cart", "topic": "x"}, {"behaviour": "buy"}], True),
        ([{"behaviour": "buy"}], False),
    ],
)
def test_an_alert_says_whether_the_new_topic_has_been_bought(events, bought):
    records = views_of(topic=TOPICS, item=PRODUCTS)
    records[CUT + 2 : CUT + 2] = [click("ann", "shop", (CUT + 1) * MINUTE + 1 + n, **e) for n, e in enumerate(events)]
    [alert] = alerts_of(records)
    assert (named(alert["after"])[0], alert["bought"]) == ("x", bought)


@pytest.mark.parametrize("product_first", [False, True])
def test_page_calls_leave_the_alert_as_it_was(product_first):
    [plain] = alerts_of(views_of(topic=TOPICS, item=PRODUCTS))
    records = [call("ann", HOME, -MINUTE)]
    for step, topic in enumerate(TOPICS):
        records += view("ann", step + 1000 * ord(topic), step * MINUTE, product_first=product_first, category=topic)
    [tracked] = alerts_of(records)
    assert (tracked["before"], tracked["after"]) == (plain["before"], plain["after"])


def test_events_without_a_topic_are_no_interests_however_many():
    records = views_of(topic=TOPICS)
    menus = [click("ann", "menu", step * MINUTE + delay) for step in range(len(TOPICS)) for delay in (1, 2)]
    [alert] = alerts_of(sorted(records + menus, key=lambda record: record["timestamp"]))
    assert (set(named(alert["before"])), set(named(alert["after"]))) == (set("abc"), set("xyz"))
    assert alert["since"] == records[CUT]["timestamp"]


def test_items_are_the_interests_of_a_site_without_topics():
    [alert] = alerts_of(views_of(item=TOPICS))
    assert (set(named(alert["before"])), set(named(alert["after"]))) == (set("abc"), set("xyz"))


def test_actions_are_the_interests_of_a_site_with_neither_despite_a_stray_topic():
    records = [click("ann", topic, step * MINUTE) for step, topic in enumerate(TOPICS)]
    others = [click(f"u{n}", "home", -MINUTE) for n in range(100)]
    [alert] = alerts_of([*others, click("bob", "home", -MINUTE, topic="stray"), *records])
    assert set(named(alert["after"])) == set("xyz")


def test_pages_from_before_a_site_s_first_topic_are_no_interests(run):
    feed(run, [click("ann", "home"), click("ann", "hat", 1, topic="hats"), click("ann", "checkout", 2)])
    assert [each.topic for each in views.visitor_of(run.pipeline, "ann")["interests"]] == ["hats"]


def test_a_profile_of_the_last_release_shows_no_page_among_its_topics(run):
    feed(run, [click("ann", "home"), click("ann", "checkout", 1)])
    run.pipeline.users.rows["drift"]["kind"] = 0
    feed(run, [click("ann", "hat", 2, topic="hats")])
    assert [each.topic for each in views.visitor_of(run.pipeline, "ann")["interests"]] == ["hats"]


@pytest.mark.parametrize("never_named", ["abc", "xyz"])
def test_there_is_no_alert_if_one_side_cannot_be_named(never_named):
    assert alerts_of(views_of(topic=TOPICS), never_named=list(never_named)) == []


def test_an_alert_waits_for_another_top_topic():
    topics = "abc" * 20 + "xxaxy" * 4 + "xxy" * 4
    [alert] = alerts_of(views_of(topic=topics), never_named=list("bcx"))
    assert (named(alert["before"])[0], named(alert["after"])[0]) == ("a", "y")


def test_private_urls_are_neither_items_nor_topics_of_an_alert():
    urls = [f"https://shop.example/doc/{ord(topic)}" for topic in TOPICS]
    assert alerts_of(views_of(url=urls)) == []
    [alert] = alerts_of(views_of(url=urls, topic=TOPICS))
    assert alert["items"] == []
    crowd = [
        click(f"u{n}", "product", -MINUTE + m, url=url) for n in range(12) for m, url in enumerate(np.unique(urls))
    ]
    [alert] = alerts_of(crowd + views_of(url=urls))
    assert alert["items"][0] == named(alert["after"])[0] == urls[CUT]

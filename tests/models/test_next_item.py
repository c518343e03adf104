import random
from itertools import chain

import pytest

from tests.pipeline_support import DAY, HOUR, MINUTE, START, click, counts_of, feed
from tests.shop_support import actions, call, items, random_paths, track, view, visit, visits
from trailcast.api import Trailcast
from trailcast.config import Settings
from trailcast.pipeline import views
from trailcast.streams.local import LocalRun

HOME = "https://shop.example/"


def test_a_site_without_items_has_empty_lists(run):
    answers = feed(run, [click(user, page) for user in range(20) for page in "ab"])
    assert {(answer["item"], len(answer["next_items"])) for answer in answers} == {(None, 0)}


def test_it_learns_the_next_product_and_never_lists_the_current_one(run):
    answers = feed(run, visits(random_paths(0, 1500, 200)))
    assert not any(answer["item"] in items(answer) for answer in answers)
    assert all(len(items(answer)) == 5 for answer in answers[200:])
    statistics = run.model.statistics()
    assert statistics["item_top1"] > 0.4  # the usual successor follows half the time
    for product in range(0, 200, 20):
        assert str((product * 7 + 1) % 200) in items(feed(run, view(f"new{product}", product, 6 * DAY))[-1])[:2]


def test_a_late_event_s_own_item_is_not_listed_either(run):
    feed(run, visits([[1, 2, 3]] * 10))
    answers = feed(run, [*view("ann", 1, DAY), track("ann", HOME, DAY - 10 * MINUTE, "Product Added", product_id="2")])
    assert (items(answers[-2])[0], items(answers[-1])[0]) == ("2", "3")
    assert "2" not in items(answers[-1])


def test_a_visitor_with_no_item_yet_gets_the_site_s_favourites(run):
    feed(run, visits([[1], [1], [2]] * 30))
    assert items(feed(run, [call("bob", HOME, DAY)])[0]) == ["1", "2"]


def test_a_neighbour_s_neighbour_is_offered_though_it_never_came_with_the_item(run):
    dice = random.Random(0)
    within_shelves = [
        [shelf * 10 + each for each in dice.sample(range(8), 2)] for shelf in dice.choices(range(200), k=2000)
    ]
    feed(run, visits([*within_shelves, ["a1", "b1"], ["b1", "c1"]]))
    assert set(items(feed(run, view("bob", "a1", 8 * DAY))[-1])[:2]) == {"b1", "c1"}


def test_urls_are_items_where_there_are_no_product_ids_once_enough_visitors_have_had_them(run):
    first, second = "https://news.example/story/1", "https://news.example/story/2"

    def offered_after_one_more_reader(reader):
        feed(run, [call(f"r{reader}", first, reader * HOUR), call(f"r{reader}", second, reader * HOUR + MINUTE)])
        return feed(run, [call(f"s{reader}", f"{first}?utm_medium=x", reader * HOUR + 2 * MINUTE)])[0]["next_items"]

    lists = [offered_after_one_more_reader(reader) for reader in range(8)]
    assert lists[:4] == [[]] * 4
    assert [(each["item"], each["url"]) for each in lists[-1]] == [(second, second)]


@pytest.mark.parametrize("path", ["ann-smith/list/{product}", "p/x7Kq9ZpLm2", "products/made-for-ann-smith"])
def test_a_product_is_offered_at_once_but_a_url_that_says_more_than_its_id_waits(run, path):
    feed(run, [*view("ann", 1, 0), *view("ann", 2, MINUTE, url="https://{host}/" + path)])
    feed(run, view("ann", 3, 2 * MINUTE))
    offered = {each["item"]: each["url"] for each in feed(run, view("bob", 1, HOUR))[-1]["next_items"]}
    assert offered == {"2": None, "3": "https://shop.example/product/3"}


def test_an_item_unseen_for_two_months_is_not_offered(run):
    feed(run, visits([[1, 2]] * 50))
    feed(run, visits([[3]] * 10, 60 * DAY, "w"))
    assert items(feed(run, view("bob", 1, 61 * DAY))[-1]) == ["3"]


def test_an_item_whose_traffic_has_stopped_fades_out_long_before_that(run):
    feed(run, visits([[1, 2], [3, 4]] * 200))
    assert feed(run, view("ann", 1, 2 * DAY))[-1]["next_items"][0]["probability"] > 0.9
    feed(run, visits([[3, 4]] * 1500, 2 * DAY, "w"))
    chances = {each["item"]: each["probability"] for each in feed(run, view("bob", 1, 8 * DAY))[-1]["next_items"]}
    assert chances["2"] < 0.05


def test_one_brand_s_visitors_are_offered_nothing_of_another_s(run):
    def shop(host, products, at):
        events = visits([products] * 20, at, host, host=host, category="hats")
        for n in range(20):
            events.append(track(f"{host}{n}", f"https://{host}/", at + n * 5 * MINUTE + 2 * MINUTE, "Product Added"))
            events.append(call(f"{host}{n}", f"https://{host}/basket", at + n * 5 * MINUTE + 3 * MINUTE))
        return events

    feed(run, shop("a.example", [1, 2, 3, 7], 0) + shop("b.example", [7, 8], DAY))
    order = {"type": "track", "userId": "buyer", "event": "Order Completed", "properties": {"product_id": "3"}}
    feed(run, [order | {"timestamp": START + 2 * DAY}])  # from a server, so with no site
    session = [call("bob", "https://b.example/new", 2 * DAY), *visit("bob", [9, 7], 2 * DAY + MINUTE, host="b.example")]
    answers = feed(run, [*session, track("bob", "https://b.example/", 2 * DAY + 5 * MINUTE, "Product Added")])
    assert {each["url"] for answer in answers for each in answer["next_items"]} == {
        f"https://b.example/product/{product}" for product in (7, 8, 9)
    }
    assert not any(action.startswith("a.example") for answer in answers for action in actions(answer))
    assert actions(answers[-1])[0] == "b.example/basket"
    shared = feed(run, view("cy", 3, 3 * DAY, host="a.example"))[-1]["next_items"][0]
    assert shared["url"] == "https://a.example/product/7"


def test_a_step_to_another_host_that_visitors_really_take_is_predicted(run):
    pages = ["https://blog.example/post", "https://shop.example/offers"]
    answers = feed(run, [call(f"v{n}", page, n * HOUR + step) for n in range(20) for step, page in enumerate(pages)])
    assert actions(answers[-2])[0] == "shop.example/offers"


def test_an_item_and_an_action_of_one_name_are_kept_apart(run):
    feed(run, [click(user, action, item=item) for user in range(9) for action, item in ("ab", "bc")])
    assert counts_of(run) == {("a", "b"): 9}
    assert [node["action"] for node in views.graph_of(run.model, 9)["nodes"]] in (["a", "b"], ["b", "a"])


def test_a_typed_path_may_hold_urls_and_product_ids(run):
    url = "https://{host}/shop/hat-{product}-blue"
    feed(run, visits([[1, 2], [3, 4]] * 20, url=url))
    for step in ("3", "https://shop.example/shop/hat-3-blue?gclid=1"):
        answer = views.predict_path(run.model, [step])
        assert (answer["unknown"], answer["next_items"][0].item) == ([], "4")
        assert answer["next_items"][0].url == "https://shop.example/shop/hat-4-blue"
    assert answer["next"][0].action == "shop.example/shop/:slug"


def test_items_urls_and_links_are_stored(tmp_path):
    url = "https://{host}/shop/hat-{product}-blue"
    with LocalRun(Settings(), tmp_path) as run:
        feed(run, visits([[1, 2], [3, 4]] * 20, url=url) + view("ann", 3, DAY, url=url))
        before = views.visitor_of(run.pipeline, "ann")["next_items"][0]
    with LocalRun(Settings(), tmp_path) as run:
        after = views.visitor_of(run.pipeline, "ann")["next_items"][0]
        (answer,) = feed(run, [call("bob", "https://shop.example/shop/hat-1-blue", DAY)])
        assert run.model.statistics()["items"] == 4
    assert (after.item, after.url) == (before.item, before.url) == ("4", "https://shop.example/shop/hat-4-blue")
    assert after.probability == pytest.approx(before.probability, abs=0.05)
    assert (answer["action"], answer["item"], items(answer)[0]) == ("shop.example/shop/:slug", "1", "2")


@pytest.mark.parametrize("seed", range(3))
def test_no_answer_depends_on_later_events_or_on_where_batches_are_cut(seed):
    dice, events = random.Random(seed), [call(f"early{n}", HOME, -HOUR) for n in range(20)]
    for n, path in enumerate(random_paths(seed, 150, 40)):
        host, product_first = dice.choice(["a.example", "b.example"]), dice.random() < 0.5
        url = dice.choice(["https://{host}/product/{product}", "https://{host}/shop/hat-{product}-blue"])
        options = {"host": host, "url": url, "product_first": product_first, "category": f"c{n % 3}"}
        events += [each for each in visit(f"v{n % 60}", path, n * 40 * MINUTE, **options) if dice.random() < 0.9]
    with LocalRun(Settings()) as run:
        whole = feed(run, events)
    with LocalRun(Settings()) as run:
        cuts = sorted(dice.sample(range(1, len(events)), 150))
        parts = [feed(run, events[start:end]) for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    assert next((pair for pair in zip(whole, chain(*parts), strict=True) if pair[0] != pair[1]), None) is None


@pytest.mark.parametrize(
    ("listing", "kinds"),
    [
        ({"item": "https://shop.example/product/2"}, ("page", "track")),
        ({"item": "sku-2", "link": "https://shop.example/product/2?variant=1"}, ("page",)),
    ],
)
def test_a_sold_out_page_is_not_offered_however_the_catalogue_names_it(listing, kinds):
    with Trailcast() as site:
        site.learn(event for event in visits([[1, 2], [1, 2], [1, 3]] * 20) if event["type"] in kinds)
        site.update_catalogue([listing | {"available": False}])
        offered = site.predict(["https://shop.example/product/1"])["next_items"]
    assert [each["url"] for each in offered] == ["https://shop.example/product/3"]


@pytest.mark.parametrize(("field", "prefix"), [("action", ""), ("url", "https://shop.example/product/")])
def test_an_action_that_is_a_sold_out_item_is_not_offered_until_it_is_back(field, prefix):
    paths = enumerate([[1, 2], [1, 2], [1, 3]] * 20)
    with Trailcast(input={"exact_urls": True}, model={"top": 1}) as site:
        site.learn({"user_id": user, field: f"{prefix}{step}"} for user, path in paths for step in path)
        for available, best in ((False, 3), (True, 2)):
            site.update_catalogue([{"item": 2, "url": "https://shop.example/product/2", "available": available}])
            assert actions(site.predict([f"{prefix}1"])) == [f"{prefix}{best}"]

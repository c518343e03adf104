"""Pages are told apart as the site means them, and one page is one page."""

import pytest

from tests.input_support import event_of, ga4, segment
from tests.pipeline_support import MINUTE, counts_of, feed
from tests.shop_support import call
from trailcast.api import Trailcast


def page(url, **settings):
    return event_of(segment(properties={"url": url}, context={"page": None}), **settings)


@pytest.mark.parametrize(
    ("url", "action"),
    [
        ("/a/b/?q=1#top", "/a/b"),
        ("//a//b", "/a/b"),
        ("a/./c/../b", "/a/b"),
        ("https://user:secret@A.example:443", "a.example/"),
        ("b.example:8080/a", "b.example:8080/a"),
        ("//www.b.example./a", "b.example/a"),
        ("https://bücher.example/a", "xn--bcher-kva.example/a"),
        ("/caf%C3%A9;jsessionid=9", "/café"),
        ("/order/3f2504e0-4f89-11d3-9a0c-0305e82c3301/items/7.html", "/order/:id/items/:id.html"),
        ("/reset/k3Jd92xLq0Pz/ann@mail.example", "/reset/:id/:id"),
        ("/dp/SKU-10442/5d41402abc4b2a76", "/dp/:id/:id"),
        ("/v2/top-10-hats/iphone15/facade", "/v2/top-10-hats/iphone15/facade"),
        ("/iso-27001/rtx4090/expo-2025", "/iso-27001/rtx4090/expo-2025"),
        ("/404", "/404"),
        ("/room/404", "/room/:id"),
        ("/a?" + "q" * 5000, "/a"),
        ("/a?page=" + "q" * 5000, "/a"),
        ("/docs/index.html", "/docs"),
        ("/Default.aspx", "/"),
        ("/tagged/node.js", "/tagged/node.js"),
        ("/api/logo.png", "/api/logo.png"),
        ("/?utm_source=a#/orders/77?tab=2#row", "/#/orders/:id"),
        ("/app/#!/settings/", "/app#/settings"),
        ("/#!settings", "/#/settings"),
        ("/#/", "/"),
        ("/#/access_token=secret", "/"),
        ("/#/order?id=7", "/#/order?id=:id"),
        ("/index.php?sid=9&page=about", "/?page=about"),
        ("/#/orders;sort=new/77;tab=2", "/#/orders/:id"),
        ("/index.php/", "/"),
        ("/user_10442/order-10442", "/:id/:id"),
        ("/?product=blue-hat", "/?product=:id"),
        ("/?view=about", "/?view=about"),
        ("/?p=12", "/?p=:id"),
        ("/w/index.php?title=Main_Page&action=edit", "/w?action=edit&title=Main_Page"),
        ("/viewtopic.php?t=5&start=20", "/viewtopic.php?t=:id"),
        ("/watch?v=abc", "/watch?v=:id"),
        ("/hats?page=2&p=3&view=grid&v=4", "/hats"),
        ("/?page=ann@mail.example", "/?page=:id"),
    ],
)
def test_actions_from_urls(url, action):
    assert page(url)["action"] == action


@pytest.mark.parametrize("url", ["/?p={}", "/#/orders/{}", "/p/hat-p-8841{}", "/x.php?id={}", "/#/order?id={}"])
def test_pages_that_share_an_action_are_items_at_their_own_urls(url):
    events = [page(f"https://a.example{url.format(number)}") for number in (1, 2)]
    assert events[0]["action"] == events[1]["action"]
    assert [event["item"] for event in events] == [f"https://a.example{url.format(number)}" for number in (1, 2)]


def test_every_spelling_of_a_page_is_one_action_and_one_item():
    urls = ["https://a.example/story/5", "http://www.a.example/story/5/", "/story/5/index.html", "story/5#top"]
    with Trailcast() as site:
        answers = site.learn([call("ann", url, n * MINUTE) for n, url in enumerate(urls)]).predictions
    assert {(each["action"], each["item"]) for each in answers} == {("a.example/story/:id", urls[0])}


def test_a_relative_url_is_on_its_own_visitor_s_host_however_batches_are_cut(run):
    steps = [("ann", "https://a.example/"), ("bob", "https://b.example/"), ("ann", "/x"), ("bob", "/x"), ("cy", "/x")]
    events = [call(visitor, url, n * MINUTE) for n, (visitor, url) in enumerate(steps)]
    answers = feed(run, events[:3]) + feed(run, events[3:])
    assert [answer["action"] for answer in answers[2:]] == ["a.example/x", "b.example/x", "/x"]
    assert counts_of(run) == {("a.example/", "a.example/x"): 1, ("b.example/", "b.example/x"): 1}


@pytest.mark.parametrize(
    ("properties", "context", "action"),
    [
        ({"url": "https://a.example/", "path": "/blog"}, None, "a.example/blog"),
        ({"url": "https://a.example/old", "path": "/"}, {"url": "https://a.example/old"}, "a.example/"),
        ({"url": "https://a.example/new", "path": "/old"}, {"url": "https://a.example/old"}, "a.example/new"),
        ({"url": "https://a.example/#/cart", "path": "/"}, None, "a.example/#/cart"),
        ({"url": "https://a.example/#/cart", "path": "/cart"}, None, "a.example/#/cart"),
        ({"url": "https://a.example/app/cart/", "path": "/cart"}, None, "a.example/app/cart"),
        ({"url": "../b"}, {"url": "https://a.example/x/y/z"}, "a.example/x/b"),
    ],
)
def test_what_the_site_gave_wins_over_the_tracker_s_default(properties, context, action):
    assert event_of(segment(properties=properties, context={"page": context}))["action"] == action


def test_a_path_is_on_the_host_that_its_event_names():
    parameters = [{"key": "page_location", "value": {"string_value": "/x"}}]
    assert (
        event_of(ga4(event_params=parameters, device={"web_info": {"hostname": "a.example"}}))["action"]
        == "a.example/x"
    )


@pytest.mark.parametrize(
    ("url", "action"),
    [
        ("/blog/hello?x=1", "/blog/:post"),
        ("/year/2026", "/year/2026"),
        ("https://www.a.example/x", "a.example/y"),
        ("https://b.example/x", "b.example/x"),
        ("/item/1", "/item/:id"),
        ("https://b.example/app/?utm_source=a&screen=cart&sid=7", "b.example/app/cart"),
        ("/tabs#billing", "/tabs/billing"),
    ],
)
def test_url_rules_see_the_host_the_query_and_the_fragment(url, action):
    rules = {"/blog/.+": "/blog/:post", r"/year/(\d+)": r"/year/\1", r"a\.example/x": "/y"}
    rules |= {r"/app/?\?.*screen=(\w+).*": r"/app/\1", r"/tabs#(\w+)": r"/tabs/\1"}
    assert page(url, url_rules=rules)["action"] == action


def test_a_page_that_a_rule_chose_by_its_query_can_be_fetched():
    assert page("/app?sid=7&screen=cart", url_rules={r"/app\?.*screen=(\w+).*": r"/\1"})["url"] == "/app?screen=cart"


@pytest.mark.parametrize(("fragment", "kept"), [("#top", ""), ("#/cart", "#/cart")])
def test_exact_urls_can_be_fetched(fragment, kept):
    url = "https://www.a.example/p/1/?size=2"
    assert page(url + fragment, exact_urls=True)["action"] == url + kept

"""Each format gives the fields that one reads from its records by eye."""

import orjson
import pytest

from tests.input_support import (
    CRAWLER,
    NOON,
    PAGE,
    URL,
    as_bytes,
    column,
    decode,
    event_of,
    ga4,
    log_line,
    native,
    read,
    segment,
    snowplow,
    snowplow_tsv,
)

CLICK, SCROLL, BOOKMARK, SAVE, CART, BUY = range(6)
SHOP_ACTION = {"data": {"schema": "iglu:x/snowplow_ecommerce_action/jsonschema/1-0-0", "data": {"type": "add_to_cart"}}}
A_PAGE = {"action": PAGE, "timestamp": NOON, "from_url": True, "navigation": True, "behaviour": CLICK}
SNOWPLOW_PAGE = A_PAGE | {"visitor": "browser-2", "context:continent": "Europe", "context:device": "mobile"}


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (native(user_id=7, action=2.0), {"visitor": "7", "action": "2", "topic": "2", "event_id": "clicks-3-100"}),
        (native(action="/p/1?x"), {"action": "/p/1?x", "from_url": False}),
        (native(anonymous_id="b"), {"visitor": "b", "user_id": "ann"}),
        (native(user_id="7.0", anonymous_id="1.05"), {"visitor": "1.05", "user_id": "7"}),
        (native(behaviour="scroll"), {"behaviour": SCROLL, "navigation": False}),
        (native(behavior="Purchase", age="31", income="1.234,5"), {"behaviour": BUY, "age": 31, "income": 1234.5}),
        (b"\0\0\0\0\x07" + as_bytes(native()), {"action": "home"}),
        (segment(properties={"category": "hats"}), A_PAGE | {"topic": "hats", "event_id": "m1"}),
        (segment(context={"page": None}, name="Home"), {"action": "Home", "from_url": False}),
        (segment("screen", name="Basket"), {"action": "Basket", "from_url": False}),
        (segment("track", event="Order Completed"), {"action": "Order Completed", "behaviour": BUY}),
        (segment("track", event="Product Added", properties={"products": [{"category": "toys"}]}), {"topic": "toys"}),
        (segment("identify", userId=9, traits={"age": 40}), {"user_id": "9", "age": 40, "navigation": False}),
        (segment(originalTimestamp="2026-03-04T11:59:59Z"), {"timestamp": NOON, "stated_time": NOON - 1000}),
        (segment(properties={"category": ["odd"]}, context={"traits": []}), A_PAGE | {"topic": PAGE}),
        ({"message": segment(userId="", context={"sessionId": 5})}, A_PAGE | {"session_id": "5", "user_id": None}),
        (snowplow(), SNOWPLOW_PAGE),
        (snowplow_tsv(), SNOWPLOW_PAGE),
        (snowplow("struct", se_action="play", se_category="video"), {"action": "play", "topic": "video"}),
        (snowplow_tsv("unstruct", unstruct_event=orjson.dumps(SHOP_ACTION).decode()), {"behaviour": CART}),
        (ga4(), A_PAGE | {"visitor": "12.34", "session_id": "77", "context:country": "JP"}),
        (ga4("purchase", items=[{"item_category": "toys"}]), {"action": "purchase", "behaviour": BUY, "topic": "toys"}),
        (ga4("scroll"), {"action": PAGE, "behaviour": SCROLL, "navigation": False}),
        (log_line(), A_PAGE | {"action": "/product/:id", "user_id": None, "context:device": "desktop"}),
        (b"Shop.example:443 " + log_line(), {"action": PAGE}),
        (log_line(client="203.0.113.9, 10.0.0.1"), {"action": "/product/:id"}),
        (log_line("POST /checkout HTTP/1.1", 302), {"action": "/checkout"}),
        (b'2001:db8::1 - bob [04/Mar/2026:12:00:00 +0000] "GET / HTTP/1.0" 304 -', {"visitor": "bob", "action": "/"}),
    ],
)
def test_fields(record, expected):
    event = event_of(record)
    assert {name: event[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (native(consent=False), "consent"),
        (native(consent="denied", user_id=None), "consent"),
        (ga4(privacy_info={"analytics_storage": "No"}), "consent"),
        (segment(context={"consent": {"categoryPreferences": {"Analytics": False, "Ads": True}}}), "consent"),
        (segment(context={"consentManagement": {"deniedConsentIds": ["C2"], "allowedConsentIds": []}}), "consent"),
        (
            snowplow(unstruct_event_com_snowplowanalytics_snowplow_consent_preferences_1={"eventType": "deny_all"}),
            "consent",
        ),
        (log_line(agent=CRAWLER), "bot"),
        (log_line(agent="curl/8.5.0"), "bot"),
        (segment(context={"userAgent": CRAWLER}), "bot"),
        (snowplow(contexts_com_iab_snowplow_spiders_and_robots_1=[{"spiderOrRobot": True}]), "bot"),
        (log_line("GET /app.CSS?v=2 HTTP/1.1"), "asset"),
        (log_line(status=404), "failed_request"),
        (log_line(r"\x16\x03\x01", status=400), "failed_request"),
        (log_line(status=301), "redirect"),
        (log_line("HEAD / HTTP/1.1"), "not_navigation"),
        (snowplow("page_ping"), "not_navigation"),
        (ga4("session_start"), "not_navigation"),
        (segment("track", event="Cookie Consent Shown"), "not_navigation"),
        (segment("identify", context={"page": None}), "not_navigation"),
    ],
)
def test_drops(record, reason):
    result = decode(record)
    assert (result.events, result.rejected, result.drops) == ([], [], {reason: 1})


def test_apps_and_servers_that_report_for_people_are_not_bots():
    agents = ["okhttp/4.12.0", "analytics-node/2.1", "Shop/3 CFNetwork/1492 Darwin/23.3"]
    assert len(decode(*(segment(context={"userAgent": agent}) for agent in agents)).events) == 3
    assert event_of(log_line(agent=CRAWLER), drop_bots=False)


def test_a_site_names_its_own_consent_categories():
    record = segment(context={"consentManagement": {"deniedConsentIds": ["C0002"], "allowedConsentIds": ["C0001"]}})
    assert event_of(record)
    assert decode(record, consent_categories=["C0002"]).drops == {"consent": 1}


def test_a_batch_gives_each_of_its_events_in_place():
    batch = {"batch": [segment(messageId=None), 5, segment("track", event="Go")], "context": {"sessionId": "s"}}
    result = decode(native(), batch, [native(), native()], native())
    assert column(result, "record") == [0, 1, 1, 2, 2, 3]
    assert column(result, "event_id")[1:5] == ["clicks-3-101-1", "m1", "clicks-3-102-1", "clicks-3-102-2"]
    assert column(result, "session_id")[1:3] == ["s", "s"]
    assert [rejected["source"]["offset"] for rejected in result.rejected] == [101]


def test_any_json_through_a_mapping():
    record = {"who": {"ids": [4, 5]}, "page.href": URL, "at": NOON // 1000, "action": "ignored", "tier": {"n": "pro"}}
    fields = {"user_id": ["login", "who.ids.1"], "url": "page.href", "timestamp": "at", "plan": "tier.n"}
    event = event_of(record, fields=fields, contexts=["plan"])
    assert (event["visitor"], event["action"], event["timestamp"], event["context:plan"]) == ("5", PAGE, NOON, "pro")


def test_a_mapping_refines_a_known_format():
    assert event_of(segment(properties={"section": "news"}), fields={"topic": "properties.section"})["topic"] == "news"
    assert event_of(ga4(), fields={"topic": "event_params.ga_session_id"})["topic"] == "77"


def test_each_topic_may_have_its_own_mapping():
    sources = {"app-*": {"fields": {"user_id": "uid", "event": "name"}}}
    record = {"uid": "u", "name": "add_to_cart"}
    assert event_of(record, topic="app-ios", sources=sources)["behaviour"] == CART
    assert decode(record, topic="web", sources=sources).rejects == {"missing_user": 1}


def test_settings_give_events_their_meaning():
    settings = {"behaviours": ["signup"], "events": {"Joined": "signup", "Hover": "ignore", "page_ping": "evidence"}}
    result = decode(
        segment("track", event="joined"), segment("track", event="Hover"), snowplow("page_ping"), **settings
    )
    assert [(event["behaviour"], event["navigation"]) for event in result.events] == [(6, True), (CLICK, False)]
    assert result.drops == {"not_navigation": 1}


def test_the_vendors_own_samples(shared_data):
    paths = [path for path in (shared_data / "formats").rglob("*.*") if path.suffix not in (".txt", ".md")]
    results = {path.name: read(path) for path in paths}
    assert [name for name, result in results.items() if not result.events] == []
    assert {name: len(result.rejected) for name, result in results.items() if result.rejected} == {"access.log.gz": 1}
    for name, records in (("access.log.gz", 9999), ("snowplow_web_events.csv", 160), ("events.ndjson", 13)):
        assert len(results[name].events) + results[name].drops.total() == records


def test_a_real_log_with_its_own_columns(shared_data):
    fields = {"user_id": "host", "timestamp": "time", "url": "url", "status": "response"}
    result = read(shared_data / "nasa.tsv.gz", fields=fields)
    assert len(result.events) + result.drops.total() == 30_969
    first = result.events[0]
    assert (first["visitor"], first["action"]) == ("host1", "/shuttle/missions/missions.html")
    assert first["timestamp"] == 807_256_804_000

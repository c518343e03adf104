"""Trackers' events: whose they are, what they mean and in which order they came."""

from itertools import permutations

import orjson
import pyarrow as pa
import pyarrow.parquet
import pytest

from tests.input_support import CRAWLER, NOON, PAGE, URL, column, decode, event_of, ga4, native, read, segment, snowplow
from tests.pipeline_support import counts_of, feed
from trailcast.api import Trailcast
from trailcast.config.input import InputSettings
from trailcast.streams.files.sending import native_records

CART, BUY = 4, 5
SNOWPLOW, MOBILE = "com_snowplowanalytics_snowplow", "com_snowplowanalytics_mobile"


def posthog(name="$pageview", distinct_id="d1", **properties):
    properties = {"$current_url": URL, "$session_id": "s1"} | properties
    return {"uuid": "e1", "event": name, "distinct_id": distinct_id, "timestamp": NOON, "properties": properties}


def mixpanel(name="$mp_web_page_view", **properties):
    usual = {"time": NOON / 1000, "distinct_id": "$device:d1", "$insert_id": "e1", "$current_url": URL}
    return {"event": name, "properties": usual | properties}


def amplitude(name="[Amplitude] Page Viewed", **properties):
    usual = {"device_id": "d1", "session_id": -1, "event_time": "2026-03-04 12:00:00.000000", "$insert_id": "e1"}
    return usual | {"event_type": name, "event_properties": {"[Amplitude] Page Location": URL} | properties}


def parameter(key, value):
    return {"key": key, "value": {"string_value": value}}


def write_csv(path, records):
    def cell(value):
        return '"' + (value if isinstance(value, str) else orjson.dumps(value).decode()).replace('"', '""') + '"'

    path.write_text("\n".join(",".join(map(cell, row)) for row in [records[0], *(each.values() for each in records)]))
    return path


@pytest.mark.parametrize("tracker", [posthog, mixpanel, amplitude])
def test_pages_products_and_purchases_need_no_setting(tracker):
    events = [tracker(), tracker("Product Viewed", product_id=5, category="hats"), tracker("purchase", revenue=9.5)]
    page, product, purchase = decode(*events).events
    assert (page["visitor"], page["action"], page["timestamp"], page["event_id"]) == ("d1", PAGE, NOON, "e1")
    assert (product["item"], product["topic"], purchase["behaviour"], purchase["value"]) == ("5", "hats", BUY, 9.5)
    assert page["session_id"] == ("s1" if tracker is posthog else None)


@pytest.mark.parametrize(
    "record",
    [
        {"api_key": "k", "batch": [posthog()]},
        {"api_key": "k", "events": [amplitude()]},
        [mixpanel()],
        posthog() | {"properties": orjson.dumps(posthog()["properties"]).decode()},
        mixpanel() | {"properties": orjson.dumps(mixpanel()["properties"]).decode()},
        amplitude() | {"event_properties": orjson.dumps(amplitude()["event_properties"]).decode()},
    ],
)
def test_batches_and_exports(record):
    assert (event_of(record)["visitor"], event_of(record)["action"]) == ("d1", PAGE)


@pytest.mark.parametrize("tracker", [posthog, amplitude])
def test_exported_tables(tmp_path, tracker):
    assert column(read(write_csv(tmp_path / "export.csv", [tracker()])), "action") == [PAGE]


@pytest.mark.parametrize(
    ("record", "device", "user"),
    [
        (posthog(**{"$device_id": "d1"}), "d1", None),
        (posthog(distinct_id="ann", **{"$device_id": "d1"}), "d1", "ann"),
        (posthog(distinct_id="d2", **{"$device_id": "d1", "$is_identified": False}), "d1", None),
        (posthog("purchase", distinct_id="ann"), None, "ann"),
        (mixpanel(), "d1", None),
        (mixpanel(distinct_id="ann", **{"$device_id": "d1", "$user_id": "ann"}), "d1", "ann"),
        (snowplow(domain_userid=None, network_userid="n1", user_id="ann", platform="web"), "n1", "ann"),
        (snowplow(domain_userid=None, network_userid="n1", user_id="ann", platform="srv"), None, "ann"),
        (snowplow(domain_userid=None, network_userid="n1", platform="srv"), "n1", None),
    ],
)
def test_only_an_id_that_lasts_is_the_device_s(record, device, user):
    assert (event_of(record)["anonymous_id"], event_of(record)["user_id"]) == (device, user)


@pytest.mark.parametrize(
    "record",
    [
        mixpanel("mp_page_view", **{"$current_url": None, "mp_page": URL}),
        mixpanel("Page View", **{"$current_url": None, "url": URL}),
        posthog(**{"$time": NOON / 1000, "time": "5 min"}) | {"timestamp": None},
        amplitude()
        | {"event_properties": {"[Amplitude] Page Domain": "shop.example", "[Amplitude] Page Path": "/product/1"}},
        native(action=None, url=URL, payload={"size": 9}),
        native(action=None, url=URL, event_type="load", device_id="d1"),
    ],
)
def test_other_shapes_of_a_page_view(record):
    assert (event_of(record)["action"], event_of(record)["timestamp"]) == (PAGE, NOON)


@pytest.mark.parametrize("null", ["\\N", "NULL"])
def test_a_warehouse_s_word_for_an_empty_cell_is_no_name(tmp_path, null):
    screens = [f"unstruct_event_{MOBILE}_screen_view_{version}" for version in (1, 2)]
    page = snowplow(se_action=null, event_name="page_view") | dict.fromkeys(screens, null)
    screen = page | {"event_name": "screen_view", screens[1]: {"name": "Home"}}
    assert column(read(write_csv(tmp_path / "a", [page, screen])), "action") == [PAGE, "Home"]


def test_properties_may_be_a_map(tmp_path):
    properties = pa.array([[("$current_url", URL)], None], pa.map_(pa.string(), pa.string()))
    table = pa.table({"event": ["$pageview", "Paid"], "distinct_id": ["d1", "d1"], "properties": properties})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    assert column(read(tmp_path / "a.parquet"), "action") == [PAGE, "Paid"]


def test_a_table_that_only_has_an_event_type_is_not_taken_for_amplitude_s():
    assert decode({"user_id": 1, "event_type": "view", "event_time": NOON}).rejects == {"missing_action": 1}


@pytest.mark.parametrize(
    "record",
    [
        segment("screen", properties={"name": "Home"}),
        segment("screen", event="Home"),
        mixpanel("Screen Viewed", screen="Home"),
        amplitude("Screen Viewed", **{"Screen Name": "Home"}),
        posthog("$screen", **{"$screen_name": "Home"}),
        amplitude("[Amplitude] Screen Viewed", **{"[Amplitude] Screen Name": "Home"}),
        ga4("screen_view", event_params=[parameter("firebase_screen_class", "Main"), parameter("screen_name", "Home")]),
        snowplow("screen_view", **{f"unstruct_event_{SNOWPLOW}_screen_view_1_0_0": {"name": "Home"}}),
        snowplow(
            "screen_view", unstruct_event={"data": {"schema": "iglu:a/screen_view/j/1", "data": {"name": "Home"}}}
        ),
    ],
)
def test_screens_are_named(record):
    assert event_of(record)["action"] == "Home"


@pytest.mark.parametrize("in_table", [False, True])
@pytest.mark.parametrize(("version", "spell"), [("1", str.lower), ("1_0_2", str.upper), ("2_10_0", str.title)])
def test_snowplow_s_columns_whatever_their_version_and_case(tmp_path, in_table, version, spell):
    columns = {
        f"contexts_{SNOWPLOW}_client_session": [{"user_id": "install-1", "sessionId": "s1"}],
        f"unstruct_event_{SNOWPLOW}_ecommerce_snowplow_ecommerce_action": {"type": "add_to_cart"},
        f"contexts_{SNOWPLOW}_ecommerce_product": [{"id": "1", "category": "hats"}],
    }
    record = snowplow("unstruct", domain_userid=None, network_userid="n1", platform="mob")
    for name, value in columns.items():
        record |= {f"{name}_1_0_0": None, f"{name}_{version}": value, f"{name}_3_0_0": []}
    robot = record | {f"contexts_com_iab_snowplow_spiders_and_robots_{version}": [{"spider_or_robot": True}]}
    records = [{spell(key): value for key, value in each.items()} for each in (record, robot | {"platform": "web"})]
    results = [read(write_csv(tmp_path / "a", [each])) if in_table else decode(each) for each in records]
    (event,) = results[0].events
    assert [event[name] for name in ("visitor", "session_id", "item", "topic")] == ["install-1", "s1", "1", "hats"]
    assert (event["behaviour"], results[1].drops) == (CART, {"bot": 1})


@pytest.mark.parametrize("agent", ["python-requests/2.32.3", "Go-http-client/1.1", "Ruby", "GuzzleHttp/7", "curl/8"])
def test_a_server_s_purchase_is_kept_and_a_scraper_s_page_is_not(agent):
    purchases = [
        snowplow("transaction", useragent=agent),
        snowplow(useragent=agent, platform="srv"),
        segment("track", event="Order Completed", context={"userAgent": agent}),
        native(behaviour="buy", user_agent=agent),
    ]
    assert len(decode(*purchases).events) == 4
    assert decode(snowplow(useragent=agent), snowplow("transaction", useragent=CRAWLER, platform="srv")).drops == {
        "bot": 2
    }


@pytest.mark.parametrize(
    "name",
    [
        *("Application Foregrounded", "Application Crashed", "Install Attributed", "Push Notification Received"),
        *("Email Bounced", "Video Ad Playing", "Video Playback Buffer Started", "ping_event", "percent_progress_event"),
        *("$feature_flag_called", "$web_vitals", "$pageleave", "$set", "$$heatmap", "$mp_click", "session_end", "LCP"),
        *("[Amplitude] Element Clicked", "app_clear_data", "notification_receive", "firebase_campaign"),
        "survey shown",
    ],
)
def test_what_no_visitor_chose_is_no_step(name):
    assert decode(segment("track", event=name)).drops == {"not_navigation": 1}


@pytest.mark.parametrize("name", ["Email Link Clicked", "Application Submitted", "$5 Deal Claimed", "Shipping Added"])
def test_what_a_visitor_chose_is_one(name):
    assert event_of(segment("track", event=name))["action"] == name


def ga4_step(name, microseconds=0, page=1, request=1, index=1):
    order = {"batch_page_id": NOON + page, "batch_ordering_id": request, "batch_event_index": index}
    return ga4(name, event_timestamp=str(NOON * 1000 + microseconds), **order)


GA4_STEPS = [
    ga4_step("a", index=9),
    ga4_step("b", index=10),
    ga4_step("c", request=2),
    ga4_step("d", page=2),
    ga4_step("e", microseconds=1),
]


def test_ga4_s_order_holds_in_a_batch_in_a_file_and_when_sent(tmp_path):
    with Trailcast() as site:
        assert [each["action"] for each in site.learn(GA4_STEPS[::-1]).predictions] == list("abcde")
    (tmp_path / "a").write_bytes(b"\n".join(map(orjson.dumps, GA4_STEPS[::-1])))
    from_file = read(tmp_path / "a")
    sent = decode(*(value for batch in native_records([tmp_path / "a"], InputSettings()) for _, value in batch))
    assert column(from_file, "action") == list("abcde")
    assert all(column(sent, name) == column(from_file, name) for name in ("action", "sequence", "content_key"))


@pytest.mark.parametrize("steps", list(permutations(GA4_STEPS[1:4])))
def test_ga4_s_order_holds_in_the_counts_when_its_events_come_one_by_one(run, steps):
    for step in steps:
        feed(run, [step])
    assert counts_of(run) == {("b", "c"): 1, ("c", "d"): 1}


def test_a_ga4_event_that_is_exported_twice_counts_once():
    views = [ga4("view_item", items=[{"item_id": item}]) for item in (1, 1, 2)]
    with Trailcast() as site:
        learned = site.learn([ga4(), ga4(), ga4(event_timestamp=NOON * 1000 + 124), *views])
    assert learned.dropped == {"duplicate": 2}

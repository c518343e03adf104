import orjson
import pytest

from tests.input_support import URL, event_of, ga4, log_line, native, segment, snowplow, snowplow_tsv
from trailcast.config.input import InputSettings
from trailcast.ingest.cleaning.urls import page_of

CANONICAL = "https://shop.example/product/8841/"
HAT = {"id": "h7", "category": "hats", "price": 19.5}
SNOWPLOW = "iglu:com.snowplowanalytics.snowplow.ecommerce"
ENTITIES = "contexts_com_snowplowanalytics_snowplow_ecommerce_product_1"
SHOP_ACTION = "unstruct_event_com_snowplowanalytics_snowplow_ecommerce_snowplow_ecommerce_action_1"


def tracked(event, **properties):
    return segment("track", event=event, properties=properties)


def self_describing(data):
    return orjson.dumps(
        {"schema": "iglu:com.snowplowanalytics.snowplow/wrapper/jsonschema/1-0-0", "data": data}
    ).decode()


@pytest.mark.parametrize(
    "record",
    [
        native(item="h7", topic="hats", value="19,50", url=URL),
        tracked("Product Viewed", product_id="h7", sku="other", category="hats", price=19.5),
        tracked("Viewed Product", **HAT),
        tracked("Product Added", productId="h7", category="hats", price=19.5),
        tracked("Order Completed", total=19.5, products=[{"product_id": "h7", "category": "hats", "price": 1}]),
        ga4("view_item", items=[{"item_id": "h7", "item_category": "hats", "price": 19.5}]),
        snowplow("unstruct", **{SHOP_ACTION: {"type": "product_view"}, ENTITIES: [HAT]}),
        snowplow_tsv(
            "unstruct",
            unstruct_event=self_describing(
                {"schema": f"{SNOWPLOW}/snowplow_ecommerce_action/jsonschema/1-0-2", "data": {"type": "add_to_cart"}}
            ),
            contexts=self_describing([{"schema": f"{SNOWPLOW}/product/jsonschema/1-0-0", "data": HAT}]),
        ),
    ],
)
def test_each_tracker_s_product_is_read_with_no_setting(record):
    event = event_of(record)
    assert [event[name] for name in ("item", "topic", "value")] == ["h7", "hats", 19.5]
    assert (event["url"], event["site"]) == (CANONICAL, "shop.example")


def test_the_first_product_of_a_list_is_not_the_item_of_the_list_s_view():
    page = {"context": {"page": {"url": "https://shop.example/hats"}}}
    assert event_of(tracked("Product List Viewed", products=[{"product_id": "h7"}]) | page)["item"] is None
    assert event_of(tracked("Video Played", id="h7") | page)["item"] is None
    assert event_of(tracked("Order Completed", id="order-55") | page)["item"] is None


def test_a_url_is_the_item_only_where_it_says_more_than_the_action():
    assert event_of(segment())["item"] == CANONICAL
    assert event_of(log_line())["item"] == "/product/8841"
    assert event_of(log_line("GET /about HTTP/1.1"))["item"] is None
    assert (
        event_of(native(action="article", url="https://news.example/floods"))["item"] == "https://news.example/floods"
    )
    assert event_of(segment(), exact_urls=True)["item"] is None


def test_a_native_url_gives_the_action_only_where_there_is_none():
    assert event_of({"user_id": "ann", "url": URL})["action"] == "shop.example/product/:id"
    assert event_of(native(url="https://shop.example/logo.png"))["action"] == "home"


def test_an_odd_item_url_value_or_site_does_not_cost_the_event():
    event = event_of(native(item={"id": 1}, url=[1], value={"a": 1}, site="a\nb"))
    assert [event[name] for name in ("item", "url", "value", "site")] == [None] * 4


@pytest.mark.parametrize("record", [segment(properties={}), tracked("Product Viewed", product_id="h7")])
def test_a_mapped_action_or_item_always_wins(record):
    record["properties"] |= {"step": "detail", "model": "m1"}
    event = event_of(record, format="segment", fields={"action": "properties.step", "item": "properties.model"})
    assert (event["action"], event["item"]) == ("detail", "m1")


def test_a_row_that_lacks_the_mapped_action_keeps_its_usual_one():
    assert (
        event_of(segment(), format="segment", fields={"action": "properties.step"})["action"]
        == "shop.example/product/:id"
    )


@pytest.mark.parametrize("tracking", ["utm_source=mail", "UTM_Medium=a&gclid=1", "fbclid=x", "_gl=1*a", "srsltid"])
@pytest.mark.parametrize("exact_urls", [False, True])
def test_tracking_parameters_never_split_a_page(tracking, exact_urls):
    settings = InputSettings(exact_urls=exact_urls)
    for plain, joint in (("https://shop.example/hat", "?"), ("https://shop.example/hat?size=2", "&")):
        assert page_of(plain + joint + tracking, settings) == page_of(plain, settings)


@pytest.mark.parametrize(
    ("path", "action", "product_type"),
    [
        ("/products/hats", "/products/hats", "/products/:slug"),
        ("/products/blue-hat", "/products/:slug", "/products/:slug"),
        ("/collections/sale/products/hat", "/collections/sale/products/hat", "/collections/:slug/products/:slug"),
        ("/collections/sale/products/blue-hat", *["/collections/:slug/products/:slug"] * 2),
        ("/en-gb/blue-hat/5", "/en-gb/blue-hat/:id", "/en-gb/:slug/:id"),
        ("/product.php?id=5", "/product.php?id=:id", "/product.php?id=:id"),
        ("/en-gb/hats/blue.html", "/en-gb/hats/blue.html", "/en-gb/hats/:slug.html"),
        ("/big-blue-hat/dp/B0012345", "/big-blue-hat/dp/:id", "/:slug/dp/:id"),
        ("/", "/", None),
    ],
)
def test_page_types(path, action, product_type):
    page = page_of(path, InputSettings())
    assert (page.action, page.product_type) == (action, product_type)


def test_a_canonical_url_has_no_login_session_id_or_fragment_and_one_spelling():
    urls = ["https://ann:pw@Shop.example:443//caf%C3%A9/12;jsessionid=A1?x=1#top", "shop.example/café/12"]
    assert {page_of(url, InputSettings()).url for url in urls} == {"https://shop.example/caf%C3%A9/12"}

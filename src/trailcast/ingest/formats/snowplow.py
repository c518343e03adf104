"""Snowplow's enriched events: as TSV, as the JSON of its SDKs, or as a warehouse's table."""

from collections.abc import Callable
from functools import partial
from typing import Any

from trailcast.config.input import InputSettings
from trailcast.ingest.formats.commerce import ids_of
from trailcast.ingest.formats.format import ANY_VERSION, Format, LineFormat, Place, at, dig, listed, own_fields, picked
from trailcast.schemas.events import context_column

_TSV_HEADER = """
app_id platform etl_tstamp collector_tstamp dvce_created_tstamp event event_id txn_id name_tracker v_tracker
v_collector v_etl user_id user_ipaddress user_fingerprint domain_userid domain_sessionidx network_userid geo_country
geo_region geo_city geo_zipcode geo_latitude geo_longitude geo_region_name ip_isp ip_organization ip_domain
ip_netspeed page_url page_title page_referrer page_urlscheme page_urlhost page_urlport page_urlpath page_urlquery
page_urlfragment refr_urlscheme refr_urlhost refr_urlport refr_urlpath refr_urlquery refr_urlfragment refr_medium
refr_source refr_term mkt_medium mkt_source mkt_term mkt_content mkt_campaign contexts se_category se_action se_label
se_property se_value unstruct_event tr_orderid tr_affiliation tr_total tr_tax tr_shipping tr_city tr_state tr_country
ti_orderid ti_sku ti_name ti_category ti_price ti_quantity pp_xoffset_min pp_xoffset_max pp_yoffset_min
pp_yoffset_max useragent br_name br_family br_version br_type br_renderengine br_lang br_features_pdf
br_features_flash br_features_java br_features_director br_features_quicktime br_features_realplayer
br_features_windowsmedia br_features_gears br_features_silverlight br_cookies br_colordepth br_viewwidth
br_viewheight os_name os_family os_manufacturer os_timezone dvce_type dvce_ismobile dvce_screenwidth
dvce_screenheight doc_charset doc_width doc_height tr_currency tr_total_base tr_tax_base tr_shipping_base ti_currency
ti_price_base base_currency geo_timezone mkt_clickid mkt_network etl_tags dvce_sent_tstamp refr_domain_userid
refr_device_tstamp derived_contexts domain_sessionid derived_tstamp event_vendor event_name event_format
event_version event_fingerprint true_tstamp
"""
TSV_COLUMNS = tuple(_TSV_HEADER.split())

_SNOWPLOW, _MOBILE = "com_snowplowanalytics_snowplow", "com_snowplowanalytics_mobile"
_SHOP = f"{_SNOWPLOW}_ecommerce"
_REFUSALS = ("deny_all", "withdrawn")


def snowplow(settings: InputSettings) -> Format:
    product, session = partial(_entity, _SHOP, "product"), partial(_entity, _SNOWPLOW, "client_session")
    fields = {
        "user_id": at("user_id"),
        "anonymous_id": at("domain_userid") + session("userId"),
        "cookie_id": at("network_userid"),
        "from_browser": picked("platform", lambda platform: platform == "web" if platform else None),
        "session_id": at("domain_sessionid") + session("sessionId") + at("domain_sessionidx"),
        "event_id": at("event_id"),
        "timestamp": at("derived_tstamp", "collector_tstamp"),
        # `derived_tstamp` is corrected for the device's clock at each delivery, so a retry changes it.
        "stated_time": at("dvce_created_tstamp"),
        "event": at("se_action") + _event(_SHOP, "snowplow_ecommerce_action", "type") + at("event_name", "event"),
        "action": _event(_MOBILE, "screen_view", "name")
        + _event(_SNOWPLOW, "screen_view", "name")
        + _entity(_MOBILE, "screen", "name"),
        "url": at("page_url", "page_urlpath"),
        "host": at("page_urlhost"),
        "topic": at("ti_category") + product("category") + at("se_category"),
        "item": at("ti_sku"),
        "first_item": product("id"),
        "product_ids": _places(f"contexts_{_SHOP}_product", "contexts", "product", partial(ids_of, ("id",))),
        "value": at("tr_total", "ti_price") + _entity(_SHOP, "transaction", "revenue") + product("price"),
        "ip": at("user_ipaddress"),
        "user_agent": at("useragent"),
        "consent": _event(_SNOWPLOW, "consent_preferences", "eventType", lambda choice: choice not in _REFUSALS),
        "bot": _entity("com_iab_snowplow", "spiders_and_robots", "spiderOrRobot", "derived_contexts"),
        "region": at("geo_region"),
        context_column("country"): at("geo_country"),
    }
    for column, name in own_fields(settings).items():
        fields.setdefault(column, at(name))
    return Format(fields, ("collector_tstamp", "derived_tstamp"), free_form=True)


def snowplow_tsv(settings: InputSettings) -> LineFormat:
    def split(line: str) -> list[str] | None:
        return line.split("\t") if line.count("\t") == len(TSV_COLUMNS) - 1 else None

    return LineFormat(split, TSV_COLUMNS, snowplow(settings))


def _entity(vendor: str, schema: str, name: str, wrapper: str = "contexts") -> tuple[Place, ...]:
    """Make the places of a field of an event's first entity of some schema."""
    return _places(f"contexts_{vendor}_{schema}", wrapper, schema, partial(_field, name))


def _event(vendor: str, schema: str, name: str, read: Callable[[Any], Any] = lambda value: value) -> tuple[Place, ...]:
    """Make the places of a field of a self-describing event."""

    def pick(data: Any) -> Any:
        return None if (value := _field(name, data)) is None else read(value)

    return _places(f"unstruct_event_{vendor}_{schema}", "unstruct_event", schema, pick)


def _places(column: str, wrapper: str, schema: str, pick: Callable[[Any], Any]) -> tuple[Place, ...]:
    """A warehouse has a column for each version of a schema. Elsewhere all schemas share a wrapper."""
    return picked(column + ANY_VERSION, pick) + picked(wrapper, lambda wrapped: pick(_data_of(wrapped, schema)))


def _field(name: str, data: Any) -> Any:
    """Loaders differ in whether they wrap the data in a list, and in how they spell its keys."""
    first = next(iter(listed(data)), None)
    if not isinstance(first, dict):
        return None
    return next((value for key, value in first.items() if key.replace("_", "").lower() == name.lower()), None)


def _data_of(wrapper: Any, schema: str) -> list[Any]:
    """Return the data of each entity of the named schema, from self-describing JSON."""
    if isinstance(wrapper, str) and schema not in wrapper:  # which spares parsing most
        return []
    entities = listed(dig(wrapper, ("data",)))
    return [dig(entity, ("data",)) for entity in entities if f"/{schema}/" in str(dig(entity, ("schema",)))]

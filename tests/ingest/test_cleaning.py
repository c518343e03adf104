import logging
import random
import re
import tomllib
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pytest
from mmdb_writer import MMDBWriter
from netaddr import IPSet
from pydantic import ValidationError

from tests.input_support import NOON, PHONE, RECORD_TIME, column, decode, event_of, log_line, native, segment
from trailcast.config.input import InputSettings
from trailcast.errors import TrailcastError


def test_accents_have_one_spelling():
    assert column(decode(native(action="caf\u00e9"), native(action="cafe\u0301")), "action") == ["caf\u00e9"] * 2


def test_topics_come_from_the_event_then_the_hierarchy_then_the_action():
    topics = {"wear/hats": ["/product/88*", "A13"], "wear": "/product/*"}
    records = [native(action="A13", topic="sale"), native(action="A13"), segment(), native(action="/product"), native()]
    assert column(decode(*records, topics=topics), "topic") == ["sale", "wear/hats", "wear/hats", "wear", "home"]
    assert event_of(segment(), topics=topics, topic_depth=1)["topic"] == "wear"


@pytest.mark.parametrize(("others", "warned"), [(50, True), (300, False)])
def test_warns_when_nearly_all_events_share_a_topic(caplog, others, warned):
    with caplog.at_level(logging.WARNING):
        decode(*[native(topic="shop")] * 1000, *(native(topic=index) for index in range(others)))
    assert ("share one topic" in caplog.text) == warned


@pytest.mark.parametrize(
    "nobody",
    [
        "undefined",
        "null",
        "NULL",
        "",
        " ",
        "None",
        "[object Object]",
        None,
        "tbd",
        False,
        -1,
        "distinct_id",
        "id",
        "email",
        "not_authenticated",
        '"undefined"',
        "'null'",
        "{{user_id}}",
        "${user.id}",
        "%USER_ID%",
        "d41d8cd98f00b204e9800998ecf8427e",
    ],
)
def test_placeholder_ids_never_merge_people(nobody):
    records = [native(user_id=nobody, anonymous_id="b"), native(anonymous_id=nobody, session_id=nobody)]
    result = decode(*records, native(user_id=nobody, ip="203.0.113.9"), placeholder_ids=["tbd"])
    ids = [(event["visitor"], event["user_id"], event["session_id"]) for event in result.events]
    assert ids == [("b", None, None), ("ann", "ann", None)]
    assert result.rejects == {"missing_user": 1}


@pytest.mark.parametrize("somebody", ["0", "{3F2504E0-4F89-11D3-9A0C-0305E82C3301}", "idris", "a%"])
def test_an_id_that_only_resembles_a_placeholder_is_kept(somebody):
    assert event_of(native(user_id=somebody))["visitor"] == somebody


def test_an_id_from_an_address_is_a_keyed_hash():
    def visitor(line=log_line(), **options):  # noqa: B008
        return event_of(line, **options)["visitor"]

    assert visitor() == visitor()
    others = [visitor(id_key=b"other"), visitor(log_line(client="203.0.113.10")), visitor(log_line(agent=PHONE))]
    assert len({visitor(), visitor(id_key=None), visitor(id_key=None), *others}) == 6
    assert visitor(id_key=b"one", id_secret="s" * 16) == visitor(id_key=b"two", id_secret="s" * 16)


@pytest.mark.parametrize("field", ["ip", "user_id"])
def test_a_mapped_address_never_leaves_the_decoder(field):
    event = event_of({"client": "203.0.113.9", "action": "home"}, fields={field: "client"})
    assert event["visitor"].startswith("ip-")
    assert "203.0" not in str(event)


def test_countries_and_continents():
    result = decode(*(native(country=name) for name in ("pl", "NA", "USA", "United Kingdom", "Narnia", "(not set)")))
    assert column(result, "context:country") == ["PL", "NA", "US", "GB", "Narnia", None]
    assert column(result, "context:continent") == ["Europe", "Africa", "North America", "Europe", None, None]


def test_geography_from_a_maxmind_database(tmp_path):
    writer = MMDBWriter()
    writer.insert_network(IPSet(["203.0.113.0/24"]), {"country": {"iso_code": "BR"}})
    writer.to_db_file(str(tmp_path / "countries.mmdb"))
    records = [native(ip=ip) for ip in ("203.0.113.9", "198.51.100.1", "2001:db8::1", "junk", None)]
    result = decode(*records, native(ip="203.0.113.9", country="PL"), geoip_database=tmp_path / "countries.mmdb")
    assert column(result, "context:continent") == ["South America", None, None, None, None, "Europe"]
    assert "203.0" not in str(result.events)


def test_a_file_that_is_no_database():
    with pytest.raises(TrailcastError, match="geoip_database"):
        decode(native(), geoip_database=__file__)


@pytest.mark.parametrize(
    "time",
    [
        *(NOON // 1000, NOON, NOON * 1000, NOON * 1_000_000, NOON / 1000, str(NOON), "20260304120000"),
        *("2026-03-04T12:00:00Z", "2026-03-04T12:00", "2026-03-04 13:30:00.000+01:30", "2026-03-04 12:00:00 UTC"),
        *("2026/03/04 12:00:00", "04.03.2026 12:00", "Wed, 04 Mar 2026 12:00:00 GMT", "Mar 4, 2026 12:00 PM"),
        *("Wed Mar 04 2026 13:00:00 GMT+0100 (Central European Standard Time)", "Wed Mar 04 2026 12:00:00 GMT+0000"),
        *("2026-03-04 12:00:00 +0000 UTC", "2026-03-04 13:00:00.000000001 +0100 CET m=+0.5", "2026-03-04 12:00:00+00"),
        *("Wed Mar 04 12:00:00 UTC 2026", "2026-03-04T13:00+01:00[Europe/Paris]", f"/Date({NOON})/"),
        *("2026-03-04 12:00:00.000 Z", "2026-03-04 07:00:00 -0500", "20260304T120000Z", "2026-03-04 12:00:00,000"),
    ],
)
def test_spellings_of_noon(time):
    assert event_of(native(timestamp=time))["timestamp"] == NOON


@pytest.mark.parametrize(
    "time",
    [
        "03/04/2026 12:00",
        "1.77263E+12",
        "2026-02-30T00:00:00Z",
        -5,
        "soon",
        "31/Apr/2026:12:00:00 +0000",
        True,
        1e30,
        46085.5,
        "0000-00-00 00:00:00",
        "2026-03-04 12:00 CST",
    ],
)
def test_a_time_is_never_guessed(time):
    assert decode(native(timestamp=time)).rejects == {"bad_timestamp": 1}


def test_settings_resolve_a_time():
    settings = {"time_format": "%d/%m/%Y %H:%M", "timezone": "Europe/Warsaw"}
    records = [native(timestamp=time) for time in ("04/03/2026 13:00", "2026-03-04 13:00", "2026-03-04T12:00Z", NOON)]
    assert column(decode(*records, **settings), "timestamp") == [NOON] * 4
    assert event_of(native(timestamp="2026-03-04 13:00:00"), timezone="Europe/Warsaw")["timestamp"] == NOON


def test_the_time_defaults_to_the_kafka_record_s():
    event = event_of(native(timestamp=None))
    assert (event["timestamp"], event["stated_time"]) == (RECORD_TIME, 0)


def test_times_are_read_alike_in_bulk_and_mixed():
    def moment(time, zone=UTC):
        return (datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=time)).astimezone(zone)

    spellings = [
        lambda time: time,
        lambda time: str(time * 1000 + 999),
        lambda time: f"{time // 1000}.{time % 1000:03}",
        lambda time: moment(time, timezone(timedelta(hours=-7))).isoformat(),
        lambda time: f"{moment(time):%Y-%m-%d %H:%M:%S.%f}",
        lambda time: f"{moment(time):%Y-%m-%dT%H:%M:%S.%f}999Z",
    ]
    chance = random.Random(1)
    seconds = [chance.randrange(10**9, 4 * 10**9) * 1000 for _ in range(50)]
    logged = (f"{moment(time, timezone(timedelta(hours=-7.5))):%d/%b/%Y:%H:%M:%S %z}" for time in seconds)
    assert column(decode(*(native(timestamp=time) for time in logged)), "timestamp") == seconds
    times = [chance.randrange(10**11, 10**13) for _ in range(300)]
    for chosen in [*([spelling] for spelling in spellings), spellings]:
        assert column(decode(*(native(timestamp=chance.choice(chosen)(time)) for time in times)), "timestamp") == times


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fields": {"usr": "a"}}, "no field 'usr'"),
        ({"sources": {"a": {"fields": {"usr": "a"}}}}, "no field 'usr'"),
        ({"events": {"Joined": "signup"}}, "'signup' is not one of"),
        ({"contexts": ["gender"]}, "is personal"),
        ({"url_rules": {"/a": r"\1"}}, "url_rules"),
        ({"fields": {"user_id": 0}}, "count from 1"),
        ({"encoding": "klingon"}, "no text encoding"),
    ],
)
def test_mistaken_settings(settings, message):
    with pytest.raises(ValidationError, match=message):
        InputSettings(**settings)


def test_the_manual_s_settings_are_valid():
    manual = (Path(__file__).parents[2] / "docs" / "input.md").read_text()
    examples = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    assert len([InputSettings(**tomllib.loads(example)["input"]) for example in examples]) >= 4

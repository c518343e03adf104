import json
import random
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest

from tests.input_support import NOON, event_of
from tests.registry_support import CLICK, avro_bytes, record_schema
from trailcast.ingest.codecs.avro import AvroCodec
from trailcast.ingest.codecs.datums import PayloadError, SchemaError

ID = "3f2b8c1e-9d4a-4e6b-8a7c-5d1e2f3a4b5c"
CHAIN = record_schema("Link", next=["null", "Link"])


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name} | more


def transcoded(schema, datum):
    return AvroCodec(json.dumps(schema))(avro_bytes(schema, datum))


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        (["null", "string", "long"], 2**63 - 1, 2**63 - 1),
        (["null", record_schema("Page", url="string")], {"url": "/hats"}, {"url": "/hats"}),
        ({"type": "enum", "name": "Kind", "symbols": ["click", "buy"]}, "buy", "buy"),
        ({"type": "map", "values": {"type": "array", "items": "int"}}, {"a": [1, 2]}, {"a": [1, 2]}),
        ("double", float("nan"), None),
        ("bytes", "zoë".encode(), "zoë"),
        ({"type": "fixed", "name": "Two", "size": 2}, b"\xff\x00", "ff00"),
        (logical("string", "uuid"), ID, ID),
        (logical("fixed", "uuid", name="Id", size=16), UUID(ID).bytes, ID),
        (logical("int", "date"), date(2026, 3, 4), "2026-03-04"),
        (logical("int", "date"), 2**31 - 1, None),
        (logical("long", "timestamp-millis"), 2**63 - 1, 2**63 - 1),
        (logical("long", "local-timestamp-millis"), 2**63 - 1, None),
        (logical("bytes", "decimal", precision=9, scale=2), Decimal("-19.99"), -19.99),
        (logical("fixed", "decimal", name="Id", size=9, precision=20), Decimal(10**19 + 1), 10**19 + 1),
        (logical("bytes", "decimal", precision=9), b"\x7f" * 500_000, None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_each_type_becomes_what_json_would_hold(kind, value, expected):
    assert json.loads(transcoded(record_schema(field=kind), {"field": value})) == {"field": expected}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("timestamp-millis", datetime(2026, 3, 4, 12, tzinfo=UTC)),
        ("timestamp-micros", datetime(2026, 3, 4, 12, tzinfo=UTC)),
        ("timestamp-nanos", NOON * 10**6),
        ("local-timestamp-millis", NOON + 9 * 3_600_000),
        ("local-timestamp-micros", (NOON + 9 * 3_600_000) * 10**3),
        ("local-timestamp-nanos", (NOON + 9 * 3_600_000) * 10**6),
    ],
)
def test_only_a_local_timestamp_is_in_the_sites_zone(name, value):
    schema = record_schema(user_id="long", action="string", timestamp=logical("long", name))
    event = event_of(transcoded(schema, {"user_id": 0, "action": "home", "timestamp": value}), timezone="Asia/Tokyo")
    assert (event["visitor"], event["timestamp"]) == ("0", NOON)


def test_a_union_of_references_that_refer_to_others():
    page, view = record_schema("shop.Page", url="string"), record_schema("shop.View", page="Page")
    codec = AvroCodec('["shop.Page", "shop.View"]', [json.dumps(page), json.dumps(view)])
    assert codec(b"\x02\x04/a") == b'{"page":{"url":"/a"}}'


@pytest.mark.parametrize(
    ("schema", "payload", "words"),
    [
        (CLICK, b"\x06ann\x08ho", "cut short"),
        (CLICK, b"\x06ann\x08home!", "left over"),
        (CLICK, b"\x06\xffnn\x08home", "UTF-8"),
        (CLICK, avro_bytes("long", 2**50), "cut short"),
        ({"type": "array", "items": "null"}, avro_bytes("long", 2**50), "not Avro of that schema"),
        (CHAIN, b"\x02" * 500_000 + b"\0", "nested too deeply"),
        (CLICK, avro_bytes(CLICK, {"user_id": "\0" * 200_000, "action": ""}), "1,200,026 bytes as JSON"),
    ],
    ids=range(7),
)
def test_a_bad_payload_is_refused(schema, payload, words):
    with pytest.raises(PayloadError, match=words):
        AvroCodec(json.dumps(schema))(payload)


@pytest.mark.parametrize("schema", ["{", "{}", '"Missing"', '{"type": "record", "name": "A", "fields": 3}'])
def test_a_bad_schema_is_refused(schema):
    with pytest.raises(SchemaError, match="not a valid Avro schema"):
        AvroCodec(schema)


def test_damage_raises_nothing_else():
    kinds = {"a": ["null", "double", "float"], "b": {"type": "map", "values": "boolean"}, "c": CHAIN, "d": "bytes"}
    schema = record_schema(**kinds, e={"type": "enum", "name": "E", "symbols": ["x"]}, f=logical("int", "date"))
    sound = avro_bytes(schema, {"a": 1.5, "b": {"k": True}, "c": {"next": None}, "d": b"ab", "e": "x", "f": 3})
    codec, rng = AvroCodec(json.dumps(schema)), random.Random(0)
    for _ in range(20_000):
        at = rng.randrange(len(sound))
        with suppress(PayloadError):
            json.loads(codec(sound[:at] + rng.randbytes(rng.randrange(12)) + sound[at + rng.randrange(30) :]))

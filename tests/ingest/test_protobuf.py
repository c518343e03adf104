import json
import random
from contextlib import suppress

import pytest
from google.protobuf.json_format import ParseDict

from tests.input_support import NOON, decode, event_of, segment
from tests.registry_support import compile_protos
from trailcast.ingest.codecs.datums import PayloadError
from trailcast.ingest.codecs.protobuf import ProtobufCodec

SOURCE = """
syntax = "proto3";
package shop;
import "google/protobuf/any.proto";
import "google/protobuf/duration.proto";
import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";

message Click {
  enum Device { DEVICE_UNSPECIFIED = 0; mobile = 1; }
  int64 user_id = 1;
  string action = 2;
  google.protobuf.Timestamp timestamp = 3;
  Device device = 4;
  optional uint64 item = 5;
  google.protobuf.Int64Value session_id = 6;
  map<int32, Device> devices = 7;
  repeated Click earlier = 8;
  google.protobuf.Struct properties = 9;
  google.protobuf.Any extra = 10;
  oneof target { int32 slot = 11; bytes token = 12; }
  repeated double scores = 13;
  google.protobuf.Duration dwell = 14;
}
message Product {
  enum Shelf { FRONT = 0; BACK = 1; }
  message Part { string name = 1; }
  string sku = 1;
  bool available = 2;
  int32 stock = 3;
  Shelf shelf = 4;
}
message Call {
  message Context { message Page { string url = 1; } string ip = 1; string user_agent = 2; Page page = 3; }
  string type = 1;
  string message_id = 2;
  string browser = 3 [json_name = "anonymousId"];
  google.protobuf.Timestamp timestamp = 4;
  Context context = 5;
}
"""
CLICK, PRODUCT, PART, CALL = b"\0", b"\2\2", b"\4\2\0", b"\2\4"
EVERYTHING = {
    "user_id": 2**63 - 1,
    "action": "home",
    "timestamp": "2026-03-04T12:00:00.250999Z",
    "device": "mobile",
    "item": 0,
    "session_id": 0,
    "devices": {"3": "mobile"},
    "earlier": [{"action": "search"}],
    "properties": {"id": 8841, "price": 1.5, "tags": ["a", None, True, {"b": "c"}]},
    "extra": {"@type": "type.googleapis.com/shop.Product.Part", "name": "brim"},
    "slot": 0,
    "scores": [0.5, "NaN"],
    "dwell": "1.5s",
}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return compile_protos(tmp_path_factory.mktemp("protos"), shop=SOURCE)


def encoded(shop, name, fields):
    kind = shop[1][f"shop.{name}"]
    return ParseDict(fields, kind(), descriptor_pool=kind.DESCRIPTOR.file.pool).SerializeToString()


def test_each_type_becomes_what_json_would_hold(shop):
    changed = {"timestamp": NOON + 250, "extra": {"name": "brim"}, "scores": [0.5, None], "dwell": 1.5}
    record = ProtobufCodec(shop[0])(CLICK + encoded(shop, "Click", EVERYTHING))
    assert json.loads(record) == EVERYTHING | changed
    assert b'"id":8841,' in record or b'"id":8841}' in record


def test_what_the_schema_does_not_know_does_no_harm(shop):
    click = shop[1]["shop.Click"](device=7, token=b"\xff", extra={"type_url": "x/other.Type", "value": b"\xff"})
    record = ProtobufCodec(shop[0])(CLICK + click.SerializeToString() + b"\xf8\x07\x01")
    assert json.loads(record) == {"device": 7, "token": "ff", "extra": None}


def test_an_unset_id_is_no_visitor(shop):
    record = ProtobufCodec(shop[0])(CLICK + encoded(shop, "Click", {"action": "home"}))
    assert decode(record).rejects == {"missing_user": 1}


def test_defaults_that_mean_something_are_kept(shop):
    assert json.loads(ProtobufCodec(shop[0])(PRODUCT)) == {"available": False, "shelf": "FRONT"}
    assert json.loads(ProtobufCodec(shop[0], True)(PRODUCT)) == {"available": False, "stock": 0, "shelf": "FRONT"}


def test_message_indexes_lead_to_a_nested_type(shop):
    assert ProtobufCodec(shop[0])(PART + b"\n\4brim") == b'{"name":"brim"}'


def test_segments_calls_get_their_json_names(shop):
    assert event_of(ProtobufCodec(shop[0])(CALL + encoded(shop, "Call", segment()))) == event_of(segment())


@pytest.mark.parametrize(
    "indexes", [b"", b"\2", b"\2\6", b"\2\1", b"\4\2\2", b"\xff" * 1000, b"\xfe\xff\x03" + bytes(99)]
)
def test_bad_message_indexes_are_refused(shop, indexes):
    with pytest.raises(PayloadError, match="message indexes"):
        ProtobufCodec(shop[0])(indexes)


@pytest.mark.parametrize("through_any", [False, True])
def test_deep_nesting_is_refused(shop, through_any):
    kind, payload = shop[1]["shop.Click"], b""
    for _ in range(2000):
        packed = kind(extra={"type_url": "x/shop.Click", "value": payload}).SerializeToString()
        payload = packed if through_any else b"\x42" + kind(token=payload).SerializeToString()[1:]
    with pytest.raises(PayloadError, match="nested too deeply"):
        ProtobufCodec(shop[0])(CLICK + payload)


def test_damage_raises_nothing_else(shop):
    codec, sound, rng = ProtobufCodec(shop[0]), CLICK + encoded(shop, "Click", EVERYTHING), random.Random(0)
    for _ in range(20_000):
        at, size = rng.randrange(len(sound)), rng.randrange(4)
        with suppress(PayloadError):
            json.loads(codec(sound[:at] + rng.randbytes(size) + sound[at + size :]))

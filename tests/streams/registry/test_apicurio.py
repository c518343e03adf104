"""Records from confluent-kafka's serializers, with their schemas in a real registry."""

import json

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext

from benchmarks.serializers import as_avro, as_protobuf
from tests.input_support import decode, native, segment, snowplow
from tests.registry_support import compile_protos, framed, record_schema
from trailcast.config.kafka import KafkaSettings
from trailcast.errors import TrailcastError
from trailcast.streams.kafka.registry.cache import SchemaCache

PAGE = 'syntax = "proto3"; package shop; message Page { string url = 1; }'
VIEW = """syntax = "proto3"; package shop; import "page.proto"; import "google/protobuf/timestamp.proto";
message Other {} message View { Page page = 1; google.protobuf.Timestamp time = 2; }"""


def read(url, *records):
    cache = SchemaCache(KafkaSettings(schema_registry=url))
    return [(one := cache.read_now(record)).values[0] or one.rejects[0].reason for record in records]


@pytest.mark.parametrize("serialize", [as_avro, as_protobuf])
def test_formats_and_versions_in_one_topic(real_registry, serialize):
    events = [native(), native(item=7, value=1.5, navigation=False), segment(), snowplow()]
    records = [serialize([event], real_registry, serialize.__name__)[0] for event in events]
    assert len({record[:5] for record in records}) == len(events)
    assert len(expected := decode(*events).events) == len(events)
    assert decode(*read(real_registry, *records)).events == expected


def test_avro_references(real_registry):
    client, references = SchemaRegistryClient({"url": real_registry}), []
    for name, fields in {"a.Url": {"path": "string"}, "a.Page": {"url": "Url"}, "a.View": {"page": "Page"}}.items():
        schema_id = client.register_schema(name, Schema(json.dumps(record_schema(name, **fields)), "AVRO", references))
        references = [SchemaReference(name, name, 1)]
    assert read(real_registry, framed(schema_id, b"\4/a")) == [b'{"page":{"url":{"path":"/a"}}}']


def test_protobuf_references_as_text_and_as_descriptors(real_registry, tmp_path):
    client = SchemaRegistryClient({"url": real_registry})
    kind = compile_protos(tmp_path, page=PAGE, view=VIEW)[1]["shop.View"]
    view = kind(page={"url": "/a"}, time={"seconds": 2})
    serialize = ProtobufSerializer(kind, client, {"subject.name.strategy.type": "TOPIC"})
    from_python = serialize(view, SerializationContext("views", "value"))
    client.register_schema("page-text", Schema(PAGE, "PROTOBUF"))
    as_text = client.register_schema("view", Schema(VIEW, "PROTOBUF", [SchemaReference("page.proto", "page-text", 1)]))
    records = from_python, framed(as_text, b"\2\2" + view.SerializeToString())
    assert read(real_registry, *records) == [b'{"page":{"url":"/a"},"time":2000}'] * 2


def test_an_unknown_id_is_told_from_a_wrong_url(real_registry):
    [reason] = read(real_registry, framed(999, b""))
    assert reason == "the record's schema 999 cannot be used: the registry does not have it"
    with pytest.raises(TrailcastError, match="status 404; check the URL's path"):
        read(real_registry.removesuffix("/v6"), framed(999, b""))

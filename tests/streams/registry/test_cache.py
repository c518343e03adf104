"""Logins, failures and limits, against a local server that follows the registry's documented API."""

import base64
import json
import socket
import ssl
import subprocess

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext

from tests.kafka_support import free_port
from tests.registry_support import CLICK, LocalRegistry, compile_protos, framed
from trailcast.config import load_settings
from trailcast.errors import TrailcastError
from trailcast.streams.kafka.registry import cache
from trailcast.streams.kafka.registry.cache import SchemaCache

ANN, AS_JSON = b"\6ann\x08home", b'{"user_id":"ann","action":"home"}'
PROTO = 'syntax = "proto3"; message Other {} message Click { string user_id = 1; string action = 2; }'
BASIC = f"Basic {base64.b64encode(b'key:s3cret/@').decode()}"


def cache_of(url, kafka=None, **settings):
    own = {f"schema_registry_{name}": value for name, value in settings.items()}
    return SchemaCache(load_settings(kafka={"schema_registry": url} | own | (kafka or {})).kafka)


def read(schemas, record, headers=None):
    values, rejects = schemas.read_now(record, headers)
    return rejects[0].reason if rejects else values[0]


def oauth_token():
    return "s3cret", 4e9


def test_json_passes_framed_or_not(registry):
    schemas, schema_id = cache_of(registry.url), registry.add("{}", schemaType="JSON")
    assert [read(schemas, each) for each in (framed(schema_id, AS_JSON), AS_JSON, None)] == [AS_JSON, AS_JSON, None]


def test_a_guid_in_a_header(registry, tmp_path):
    client, kind = SchemaRegistryClient({"url": registry.url}), compile_protos(tmp_path, click=PROTO)[1]["Click"]
    options = {"schema.id.serializer": header_schema_id_serializer, "subject.name.strategy.type": "TOPIC"}
    for serialize, click in [
        (AvroSerializer(client, json.dumps(CLICK), conf=options), json.loads(AS_JSON)),
        (ProtobufSerializer(kind, client, options), kind(**json.loads(AS_JSON))),
    ]:
        record = serialize(click, SerializationContext("clicks", "value", headers := [("trace", b"1")]))
        assert read(cache_of(registry.url), record, headers) == AS_JSON


def test_the_registrys_own_descriptor_is_preferred_to_its_text(registry, tmp_path):
    serialized = base64.b64encode(compile_protos(tmp_path, click=PROTO)[0][0].SerializeToString()).decode()
    schema_id = registry.add("text that protoc would refuse", schemaType="PROTOBUF", serialized=serialized)
    assert read(cache_of(registry.url), framed(schema_id, b"\2\2\n\3ann\x12\4home")) == AS_JSON


def test_confluents_own_types_need_no_reference(registry):
    source = """syntax = "proto3"; import "confluent/meta.proto"; import "confluent/type/decimal.proto";
    message Sale { confluent.type.Decimal value = 1 [(confluent.field_meta) = { doc: "A price" }]; }"""
    record = framed(registry.add(source, schemaType="PROTOBUF"), b"\0\n\6\n\2\x07\xcf\x18\2")
    assert read(cache_of(registry.url), record) == b'{"value":19.99}'


def test_each_reject_names_the_schema(registry):
    orphan = {"references": [{"name": "Page", "subject": "gone", "version": 1}]}
    circle = {"subject": "self", "references": [{"name": "Self", "subject": "self", "version": 1}]}
    schemas = cache_of(registry.url)
    for record, words in [
        (framed(registry.add(CLICK), ANN[:-1]), "read with schema 1: it is cut short"),
        (framed(registry.add('"Page"', **orphan), b""), "schema 2 cannot be used: the registry does not have its ref"),
        (framed(registry.add('"Self"', **circle), b""), "schema 3 cannot be used: it is not a valid Avro"),
        (framed(registry.add("message {", schemaType="PROTOBUF"), b""), "schema 4 cannot be used: it is not a valid P"),
        (framed(registry.add("<a/>", schemaType="XML"), b""), "schema 5 cannot be used: its type is XML"),
        (framed(2**32 - 1, b""), "0x00ffffffff, is not a valid one"),
        (framed(1, bytes(2**20 + 1)), "1,048,577 bytes"),
    ]:
        assert words in read(schemas, record)


def test_junk_ids_are_bounded_and_asked_for_again_only_later(registry, monkeypatch, caplog):
    monkeypatch.setattr(cache, "MAX_REFUSALS", 20)
    schemas, sound = cache_of(registry.url), framed(registry.add(CLICK), ANN)
    for record in [sound, *(framed(number // 3, ANN) for number in range(150, 5, -1)), sound]:
        read(schemas, record)
    assert (len(registry.requests), len(schemas.codecs), caplog.text.count("rejecting the records")) == (50, 21, 10)

    late = framed(registry.add(CLICK, "late"), ANN)
    assert "does not have it" in read(schemas, late)
    monkeypatch.setattr(cache, "REFUSAL_SECONDS", 0)
    schemas.update({})
    assert read(schemas, late) == AS_JSON


@pytest.mark.parametrize(
    ("userinfo", "settings", "authorization"),
    [
        ("key:s3cret%2F%40@", {}, BASIC),
        ("", {"username": "key", "password": "s3cret/@"}, BASIC),
        ("", {"token": "s3cret\n"}, "Bearer s3cret"),
    ],
)
def test_a_login_is_sent_and_never_shown(registry, caplog, userinfo, settings, authorization):
    caplog.set_level("DEBUG")
    schemas = cache_of(registry.url.replace("//", f"//{userinfo}"), **settings)
    record = framed(registry.add(CLICK), ANN)
    with pytest.raises(TrailcastError) as refusal:
        read(schemas, record)
    assert str(refusal.value) == f"the schema registry at {registry.url}: it answers with status 401; check the login"
    registry.authorization = authorization
    assert read(schemas, record) == AS_JSON
    assert "s3cret" not in caplog.text


def test_the_brokers_oauth_tokens(registry, monkeypatch):
    monkeypatch.setattr(cache, "oauth_token", oauth_token, raising=False)
    kafka = {"security_protocol": "SASL_SSL", "sasl_mechanism": "OAUTHBEARER"}
    kafka |= {"oauth_token_provider": f"{cache.__name__}:oauth_token", "oauth_extensions": {"identityPoolId": "pool"}}
    registry.authorization = "Bearer s3cret"
    assert read(cache_of(registry.url, kafka, oauth=True, cluster="lsrc"), framed(registry.add(CLICK), ANN)) == AS_JSON
    [(_, headers)] = registry.requests
    assert (headers["target-sr-cluster"], headers["Confluent-Identity-Pool-Id"]) == ("lsrc", "pool")


def test_tls_with_a_client_certificate(tmp_path):
    request = "req -x509 -newkey rsa:2048 -passout pass:s3cret -keyout key -out cert -subj /CN=a"
    command = ["openssl", *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    cert, key = tmp_path / "cert", tmp_path / "key"
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=cert)
    tls.load_cert_chain(cert, key, "s3cret")
    tls.verify_mode = ssl.CERT_REQUIRED
    with LocalRegistry(tls) as registry:
        record, files = framed(registry.add(CLICK), ANN), {"ca_file": cert, "cert_file": cert, "key_file": key}
        assert read(cache_of(registry.url, **files, key_password="s3cret"), record) == AS_JSON
        with pytest.raises(TrailcastError, match="certificate verify failed"):
            read(cache_of(registry.url), record)
        with pytest.raises(TrailcastError, match="cannot use the schema registry's CA file, certificate or key"):
            cache_of(registry.url, **files)


@pytest.mark.parametrize("status", [200, 403, 404, 429, 500, 503])
def test_a_failure_is_no_reject(registry, status):
    registry.failure = status
    with pytest.raises(TrailcastError, match=f"the schema registry at {registry.url}: "):
        read(cache_of(registry.url), framed(1, ANN))


def test_the_next_url_is_tried_after_one_that_is_down_or_silent(registry):
    record = framed(registry.add(CLICK), ANN)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        urls = f"http://127.0.0.1:{free_port()}, http://127.0.0.1:{silent.getsockname()[1]}, {registry.url}"
        assert read(cache_of(urls, {"request_timeout_seconds": 2}), record) == AS_JSON


@pytest.mark.parametrize(
    ("url", "settings", "words"),
    [
        ("registry:8081", {}, "expected http"),
        ("http://key:s3cret/x@registry", {}, "percent-encode"),
        ("http://key:s3cret@registry", {"token": "s3cret"}, "one login"),
        ("http://registry", {"password": "s3cret"}, "need each other"),
        ("http://registry", {"ca_file": "ca.pem"}, "need an https"),
        ("http://registry", {"oauth": True}, "needs sasl_mechanism"),
    ],
)
def test_bad_settings(url, settings, words):
    with pytest.raises(TrailcastError, match=words) as refusal:
        cache_of(url, **settings)
    assert "s3cret" not in str(refusal.value)

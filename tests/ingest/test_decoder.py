"""Bad records are rejected alone, and nothing is lost or depends on how records were batched."""

import random

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.input_support import (
    PAGE,
    URL,
    as_bytes,
    column,
    decode,
    ga4,
    log_line,
    native,
    outcome,
    segment,
    snowplow,
    snowplow_tsv,
)
from trailcast.config import Settings
from trailcast.config.input import InputSettings
from trailcast.ingest.decoder import Decoder
from trailcast.ingest.origin import KafkaOrigin
from trailcast.streams.replay import replay

SAMPLES = [
    *(native(country="PL", age=3, behaviour="cart", topic="t"), segment(), segment("track", event="Go", properties={})),
    *({"message": segment()}, snowplow(), snowplow_tsv(), ga4(items=[{}]), log_line()),
]
ODD_VALUES = [None, "", " ", "\0", "é", "null", 0, -1, 1.5, 2**63, 1e308, True, [], [[]], [1], {}, {"a": 1}, "x" * 3000]


@pytest.mark.parametrize(
    ("record", "kind", "words"),
    [
        (None, "empty", "tombstone"),
        (b"", "empty", "empty"),
        (b'{"user_id": "\xff", "action": "a"}', "unreadable", "UTF-8"),
        (b'{"user_id": "a", "action": "\\ud8"}', "unreadable", "JSON"),
        (b'{"user_id": "a", "action": "a", "age": nan}', "unreadable", "JSON"),
        (b'{"user_id": "a", "act', "unreadable", "JSON"),
        (b"[1, 2, 3]", "unreadable", "JSON"),
        (b"42", "unreadable", "JSON"),
        (log_line()[:-9], "unreadable", "access log"),
        (native(user_id=["a"]), "wrong_type", "user_id"),
        (native(action=True), "wrong_type", "action"),
        (native(topic={}), "wrong_type", "topic"),
        (native(timestamp=[1]), "wrong_type", "timestamp"),
        (native(action="a\nb"), "unreadable", "line break"),
        (native(user_id="1.23457E+15"), "unreadable", "lost digits"),
        (native(action=None), "missing_action", "action"),
        (native(behaviour="juggle"), "unknown_behaviour", "input.behaviours"),
        (native(user_id="u" * 513), "too_long", "user_id"),
        (native(action="a" * 2049), "too_long", "action"),
        (segment(properties={"url": "/" + "a" * 3000}), "too_long", "url"),
        (native(junk="x" * 2_000_000), "too_large", "limit"),
        ([{}] * 5001, "too_large", "batch"),
        (b'{"user_id": "a", "action": "a", "x": ' + b"[" * 200_000 + b"]" * 200_000 + b"}", "too_large", "nested"),
        (b"\0\0\0\0\x01\x06ann\x08home", "unsupported_format", "Avro or Protobuf"),
        (b"\n\x03ann\x12\x04home", "unsupported_format", "Avro or Protobuf"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_record_is_rejected_alone(record, kind, words):
    result = decode(native(), record, native())
    assert column(result, "record") == [0, 2]
    assert result.rejects == {kind: 1}
    (rejected,) = result.rejected
    assert words in rejected["reason"]
    assert rejected["source"] == {"topic": "clicks", "partition": 3, "offset": 101}
    assert rejected["version"] == 1


@pytest.mark.parametrize("cut", [0, 1])
def test_a_rejected_record_keeps_no_personal_detail(cut):
    secrets = {"user_id": "annabel", "ip": "203.0.113.9", "gender": "female", "income": 52123, "mail": "a@b.example"}
    record = as_bytes(secrets | {"traits": secrets, "timestamp": "203.0.113.9", "action": "/reset?key=annabel"})
    record = record[: len(record) - cut]
    redacted, whole = str(decode(record).rejected), str(decode(record, redact_rejected=False).rejected)
    assert not any(str(secret) in redacted for secret in secrets.values())
    assert all(str(secret) in whole for secret in secrets.values())


@pytest.mark.parametrize("redact", [True, False])
def test_a_rejected_record_always_fits_its_topic(redact):
    wide = {f"{outer}" * 50: {f"{inner}" * 20: 1 for inner in range(100)} for outer in range(100)}
    result = decode(b"\x01" * 3_000_000, wide, native(timestamp="\\" * 400_000), redact_rejected=redact)
    assert len(result.rejected) == 3
    assert max(len(orjson.dumps(rejected)) for rejected in result.rejected) < 20_000


def test_no_records():
    assert decode().events == []


def assert_accounted_for(values):
    result = decode(*values)
    assert len(result.events) + len(result.rejected) + result.drops.total() == len(values)
    assert result.rejects.total() == len(result.rejected)
    assert "" not in {value for event in result.events for value in event.values()}
    return result


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.lists(st.binary() | st.text().map(str.encode)))
def test_no_bytes_crash_the_decoder(values):
    assert_accounted_for(values)


def damaged(record, chance):
    if isinstance(record, dict) and record and chance.random() < 0.8:
        key = chance.choice(list(record))
        inner = damaged(record[key], chance) if isinstance(record[key], dict) else chance.choice(ODD_VALUES)
        return record | {key: inner}
    return chance.choice(ODD_VALUES)


def mangled(record, chance):
    if isinstance(record, dict) and chance.random() < 0.7:
        return orjson.dumps(damaged(record, chance))
    value = bytearray(as_bytes(record))
    for _ in range(chance.randrange(3)):
        at = chance.randrange(len(value))
        value[at : at + chance.randrange(3)] = chance.randbytes(chance.randrange(3))
    return bytes(value)


@pytest.mark.parametrize("seed", range(3))
def test_damaged_records_are_accounted_for_however_they_are_batched(seed):
    chance = random.Random(seed)
    values = [mangled(chance.choice(SAMPLES), chance) for _ in range(1000)]
    whole = assert_accounted_for(values)
    assert min(len(whole.events), len(whole.rejected)) > 100

    decoder, batches, start = Decoder(InputSettings(), b"key"), [], 0
    while batch := values[start : start + chance.choice([1, 1, 3, 20])]:
        offsets = range(100 + start, 100 + start + len(batch))
        origin = KafkaOrigin("clicks", [3] * len(batch), offsets, [1_800_000_000_000] * len(batch))
        batches.append(decoder.decode(batch, origin))
        start += len(batch)
    pieces = outcome(batches)
    assert [event | {"record": 0} for event in pieces.events] == [event | {"record": 0} for event in whole.events]
    assert (pieces.rejected, pieces.drops) == (whole.rejected, whole.drops)


def test_events_in_are_predictions_rejected_or_counted_drops(tmp_path):
    chance = random.Random(9)
    lines = [mangled(chance.choice(SAMPLES), chance).replace(b"\n", b"").replace(b"\r", b"") for _ in range(2000)]
    (tmp_path / "in.jsonl").write_bytes(b"\n".join(lines))
    summary = replay([tmp_path / "in.jsonl"], tmp_path, Settings())
    predictions, rejected = (
        list(map(orjson.loads, (tmp_path / f"{name}.jsonl").read_bytes().splitlines()))
        for name in ("predictions", "rejected")
    )
    assert min(len(predictions), len(rejected), summary.drops.total()) > 100
    assert len(predictions) + len(rejected) + summary.drops.total() == len(lines)


@pytest.mark.parametrize(
    "odd", [b"NaN", b"-Infinity", b"1e999", rb'"cut \ud83d"', b'"a\ttab"', b'"caf\xe9"', b"9" * 30]
)
def test_an_odd_value_that_nobody_reads_costs_no_event(odd):
    parameter = {"key": "page_title", "value": {"string_value": "?"}}
    records = [
        native(note="?", age="?" if odd == b"NaN" else 3),
        ga4(event_params=[parameter, *ga4()["event_params"]]),
        {"messageId": "b", "batch": [segment(properties={"title": "?"}), segment()], "context": {"locale": "?"}},
    ]
    result = decode(*(as_bytes(record).replace(b'"?"', odd) for record in records))
    assert (column(result, "action"), result.rejected) == (["home", PAGE, PAGE, PAGE], [])


@pytest.mark.parametrize(
    "record",
    [
        {"schema": {"type": "struct"}, "payload": segment()},
        {"message": as_bytes(segment()).decode(), "@timestamp": "2026"},
        {"log": (b"shop.example " + log_line()).decode(), "stream": "stdout"},
        segment() | {"context": as_bytes(segment()["context"]).decode()},
        {"user_id": "ann", "url": URL, "message": "hello"},
        b"\0\0\0\0\x07" + as_bytes([segment()]),
        {key.upper(): value for key, value in snowplow().items()},
    ],
)
def test_an_event_is_found_in_its_wrapping(record):
    assert column(decode(record), "action") == [PAGE]


def test_a_time_that_is_really_an_id_is_not_quoted():
    (rejected,) = decode({"user_id": "u", "action": "a", "at": "annabel-77"}, fields={"timestamp": "at"}).rejected
    assert "annabel" not in str(rejected)

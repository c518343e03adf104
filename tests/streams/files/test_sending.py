import pytest

from tests.input_support import (
    CRAWLER,
    RECORD_TIME,
    as_bytes,
    column,
    decode,
    ga4,
    log_line,
    native,
    read,
    segment,
    snowplow_tsv,
    without,
)
from trailcast.config.input import InputSettings
from trailcast.streams.files import native_records

RECORDS = [
    native(timestamp=5, age=31.3, income=52000.25, gender="f", plan="pro", due=-7.5, action="A13", topic="A13"),
    native(behaviour="share", session_id="s", country="NA", timestamp=None),
    segment("identify", userId="ann", originalTimestamp="2026-03-04T11:00:00Z"),
    segment("track", event="Order Completed", properties={"products": [{"product_id": 1}, {"sku": "b"}]}),
    segment("track", event="Product Removed", properties={"product_id": 1}),
    *(snowplow_tsv(), ga4("scroll"), log_line(), log_line(agent=CRAWLER), b"{broken", native(action=None)),
]


def sent(path, **settings):
    return [record for batch in native_records([path], InputSettings(**settings), b"key") for record in batch]


@pytest.mark.parametrize("more", [{}, {"topics": {"hats": ["A13", "/product/*"]}}, {"fields": {"topic": "name"}}])
def test_a_worker_gets_what_a_replay_does(tmp_path, caplog, more):
    path = tmp_path / "mixed.jsonl"
    path.write_bytes(b"\n".join(map(as_bytes, RECORDS)))
    settings = {"behaviours": ["share"], "contexts": ["plan", "topic"], "numbers": ["due"]} | more
    keys, values = zip(*sent(path, **settings), strict=True)
    replayed, consumed = read(path, **settings), decode(*values, **settings)

    assert len(replayed.events) == 8
    assert without(consumed.events, "record") == without(replayed.events, "record")
    assert [key.decode() for key in keys if key] == column(replayed, "visitor")
    reasons = [f"{path}:{bad['source']['line']}: {bad['reason']}" for bad in replayed.rejected]
    assert [bad["reason"] for bad in consumed.rejected] == reasons
    assert "2 of the records sent are bad" in caplog.text
    assert "1 bot" in caplog.text


def test_a_worker_s_mapping_is_not_applied_twice(tmp_path):
    path = tmp_path / "own.csv"
    path.write_text("who,page\nann,/p/1\n")
    fields = {"user_id": "who", "url": "page"}
    (event,) = decode(*(value for _, value in sent(path, fields=fields)), fields=fields).events
    assert (event["visitor"], event["action"], event["from_url"]) == ("ann", "/p/:id", True)
    assert event["timestamp"] == RECORD_TIME

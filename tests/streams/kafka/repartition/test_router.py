import pyarrow as pa
from kafka.partitioner import murmur2

from trailcast.pipeline.batch import MAX_BATCH
from trailcast.state.rows import MAX_VALUE_BYTES
from trailcast.streams.kafka.repartition import inbox
from trailcast.streams.kafka.repartition.router import Router, is_keyed_by_visitor

SCHEMA = pa.schema({"record": pa.int64(), "visitor": pa.string(), "timestamp": pa.int64()})


def events_of(visitors):
    return pa.record_batch({"record": range(len(visitors)), "visitor": visitors, "timestamp": range(len(visitors))})


def test_an_event_is_keyed_by_the_key_of_its_own_record():
    events = pa.record_batch({"record": [0, 0, 2, 3], "visitor": ["a", "b", "c", "d"]})
    assert is_keyed_by_visitor(events, pa.array([b"a", b"c", None, b"\xff"])).tolist() == [True, False, False, False]


def test_events_go_to_their_visitors_shards_apart_from_those_to_merge():
    visitors, sent = [f"v{index}" for index in range(60)], {}
    router = Router(
        3, lambda shard, key, value: sent.update({(shard, key): inbox.unpack(value, SCHEMA)["visitor"].to_pylist()})
    )
    events = events_of(visitors).append_column("joined_device", pa.nulls(60, pa.binary()))
    router.add(inbox.IN_ORDER, events[:30])
    router.add(b"merge/clicks:1", events[30:], "clicks:1")
    router.forward()

    def of(shard, part):
        return [name for name in part if (murmur2(name.encode()) & 0x7FFFFFFF) % 3 == shard]

    ordered = {(shard, inbox.IN_ORDER): of(shard, visitors[:30]) for shard in range(3)}
    assert sent == ordered | {(shard, b"merge/clicks:1"): of(shard, visitors[30:]) for shard in range(3)}
    assert router.unmerged("clicks:1") == 30
    router.forget_merged(60)
    assert router.unmerged("clicks:1") == 0


def test_packed_events_fit_a_record_and_a_step():
    events = events_of(["x" * 5000] * 500 + ["y"] * 20_000)
    values = list(inbox.pack(events))
    parts = [inbox.unpack(value, SCHEMA) for value in values]
    assert max(map(len, values)) <= MAX_VALUE_BYTES
    assert max(map(len, parts)) <= MAX_BATCH
    assert pa.concat_batches(parts) == events


def test_events_packed_under_other_contexts_get_the_present_ones():
    (value,) = inbox.pack(events_of(["ann"]).append_column("context:old", pa.array(["x"])))
    events = inbox.unpack(value, SCHEMA.append(pa.field("context:new", pa.string())))
    assert events.to_pylist() == [{"record": 0, "visitor": "ann", "timestamp": 0, "context:new": None}]

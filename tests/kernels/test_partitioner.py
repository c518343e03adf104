import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st
from kafka.partitioner.default import murmur2

from trailcast.kernels.partitioner import shard_of


@settings(deadline=None, derandomize=True)
@given(st.lists(st.text(max_size=40)), st.integers(1, 1024), st.integers(0, 3))
def test_agrees_with_kafka_pythons_partitioner(visitors, shards, skipped):
    expected = [(murmur2(visitor.encode()) & 0x7FFFFFFF) % shards for visitor in visitors[skipped:]]
    assert shard_of(pa.array(visitors, pa.string())[skipped:], shards).tolist() == expected

import random

import numpy as np
import pyarrow as pa
import pytest
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.memory_records import MemoryRecords

from trailcast.schemas.state import MAX_VALUE_BYTES
from trailcast.streams.kafka.record_batch import Column, RecordBatch


def column(items):
    """Sliced, as columns often are."""
    return Column.of(items if None in items else pa.array([b"before", *items], pa.binary())[1:])


@pytest.mark.parametrize("seed", range(10))
def test_it_writes_the_same_bytes_as_aiokafka(seed):
    chooser = random.Random(seed)
    choices = [None, *(chooser.randbytes(size) for size in (0, 1, 57, 63, 64, 400, 8191, 8192))]
    keys, values = (chooser.choices(choices, k=150) for _ in range(2))
    batch = RecordBatch("none")
    for rows in (np.arange(70), np.arange(70, 150)):
        assert batch.extend(column(keys), column(values), rows) == len(rows)
    batch._set_producer_state(2**40, 7, 12345)

    theirs = DefaultRecordBatchBuilder(2, 0, 1, 2**40, 7, 12345, 10**7)
    for offset, (key, value) in enumerate(zip(keys, values, strict=True)):
        theirs.append(offset, batch._time, key, value, [])
    assert batch._build() == theirs.build()


@pytest.mark.parametrize("compression", ["none", "gzip", "snappy", "zstd"])
def test_a_full_batch_fits_the_brokers_limit_and_can_be_read(compression):
    values = [random.Random(index).randbytes(10_000) for index in range(100)]
    batch = RecordBatch(compression)
    count = batch.extend(column([None] * 100), column(values), np.arange(100))
    assert (count, batch.is_full) == (89, True)
    assert len(batch._build()) < MAX_VALUE_BYTES * 1.01
    read = MemoryRecords(bytes(batch._build())).next_batch()
    assert read.validate_crc()
    assert [(record.key, record.value) for record in read] == [(None, value) for value in values[:count]]

import random

import pytest
from aiokafka import TopicPartition
from aiokafka.errors import CorruptRecordException
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.legacy_records import LegacyRecordBatchBuilder
from crc32c import crc32c

from trailcast.errors import TrailcastError
from trailcast.streams.kafka.fetched import batches_in, records_of

PARTITION = TopicPartition("clicks", 3)
TIME = 1_800_000_000_000


def built(records, codec=0):
    """By aiokafka, from (offset, time, key, value), with the base offset that a broker would write."""
    builder, base = DefaultRecordBatchBuilder(2, codec, 0, -1, -1, -1, 10**8), records[0][0]
    for offset, time, key, value in records:
        builder.append(offset - base, time, key, value, [("trace", b"header")])
    return base.to_bytes(8) + bytes(builder.build()[8:])


def with_new_checksum(batch):
    return batch[:17] + crc32c(batch[21:]).to_bytes(4) + batch[21:]


def read(data, wanted=0):
    records = records_of([batch.decompressed() for batch in batches_in(data, PARTITION, wanted)])
    assert set(records.partitions.tolist()) <= {3}
    return [(*numbers, *row) for *numbers, row in zip(records.offsets, records.times, records.rows(), strict=True)]


@pytest.mark.parametrize("seed", range(10))
def test_it_reads_what_aiokafka_wrote(seed):
    dice = random.Random(seed)
    choices = [None, *(dice.randbytes(size) for size in (0, 1, 63, 64, 8192))]
    offsets = sorted(dice.sample(range(2**33, 2**33 + 500), 120))  # with the gaps that compaction leaves
    records = [(offset, TIME + dice.randint(-(10**10), 10**10), *dice.choices(choices, k=2)) for offset in offsets]
    data = b"".join(built(records[start : start + 20], codec=start // 20 % 5) for start in range(0, 120, 20))
    assert read(data, wanted=offsets[7]) == records[7:]
    assert read(data[: -dice.randrange(1, 60)]) == records[:100]


def test_the_brokers_time_replaces_the_producers():
    batch = bytearray(built([(0, TIME, b"a", b"1"), (1, TIME + 5, b"b", b"2")]))
    batch[22] |= 0x08
    batch[35:43] = (TIME + 99).to_bytes(8)
    assert [time for _, time, _, _ in read(with_new_checksum(bytes(batch)))] == [TIME + 99] * 2


def test_damage_is_noticed():
    batch = built([(0, TIME, b"key", b"value")])
    with pytest.raises(CorruptRecordException, match="checksum"):
        read(batch.replace(b"value", b"valve"))
    with pytest.raises(CorruptRecordException, match="longer than its batch"):
        read(with_new_checksum(batch[:61] + b"\x7e" + batch[62:]))


def test_the_record_format_from_before_transactions_is_named():
    builder = LegacyRecordBatchBuilder(1, 0, 1000)
    builder.append(0, TIME, b"key", b"value")
    with pytest.raises(TrailcastError, match=r"clicks, partition 3, offset 0 .* before Kafka 0\.11"):
        read(bytes(builder.build()))

"""Reads Kafka's record batches straight into columns.

aiokafka's reader makes an object of each record, and three more of its parts.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from aiokafka import TopicPartition, codec, errors
from crc32c import crc32c

from trailcast.compiled import compiled, inner
from trailcast.errors import TrailcastError
from trailcast.models.arrays import Bytes, Ints
from trailcast.schemas.text import NewText, append, end_row
from trailcast.streams.kafka.record_batch import BEFORE_LENGTH, HEADER, MAGIC, START, TRANSACTIONAL

_DECOMPRESSORS = (None, codec.gzip_decode, codec.snappy_decode, codec.lz4_decode, codec.zstd_decode)
_CODEC, _LOG_APPEND_TIME, _CONTROL = 0x07, 0x08, 0x20
_PARTITION, _WANTED, _OFFSET, _TIME, _ATTRIBUTES, _COUNT, _SIZE = range(7)


class Batch(NamedTuple):
    partition: int
    wanted: int
    """The first offset that is wanted. A fetch starts with a whole batch."""
    offset: int
    time: int
    attributes: int
    count: int  # type: ignore[assignment]
    next_offset: int
    producer: int
    payload: memoryview | bytes

    @property
    def is_control(self) -> bool:
        return bool(self.attributes & _CONTROL)

    @property
    def is_transactional(self) -> bool:
        return bool(self.attributes & TRANSACTIONAL)

    def decompressed(self) -> "Batch":
        decompress = _DECOMPRESSORS[self.attributes & _CODEC]
        return self._replace(payload=decompress(bytes(self.payload))) if decompress else self


class Records(NamedTuple):
    partitions: Ints
    offsets: Ints
    times: Ints
    keys: pa.BinaryArray
    values: pa.BinaryArray

    def rows(self) -> Iterator[tuple[bytes, bytes]]:
        """Each key and its value, either of which may in truth be None."""
        return zip(self.keys.to_pylist(), self.values.to_pylist(), strict=True)


def batches_in(fetched: bytes, partition: TopicPartition, wanted: int) -> Iterator[Batch]:
    """A fetch may end with a part of a batch, which is left out."""
    data, start = memoryview(fetched), 0
    while start + START.size <= len(data):
        offset, length, _, magic, checksum = START.unpack_from(data, start)
        header, start = start + START.size, start + BEFORE_LENGTH + length
        if magic != MAGIC:
            raise TrailcastError(
                f"topic {partition.topic}, partition {partition.partition}, offset {offset} is in the record format "
                "from before Kafka 0.11: choose a later --start-from"
            )
        if start > len(data):
            return
        if crc32c(data[header:start]) != checksum:
            raise errors.CorruptRecordException("a fetched batch fails its checksum")
        attributes, last, first_time, last_time, producer, _, _, count = HEADER.unpack_from(data, header)
        time, payload = last_time if attributes & _LOG_APPEND_TIME else first_time, data[header + HEADER.size : start]
        yield Batch(partition.partition, wanted, offset, time, attributes, count, offset + last + 1, producer, payload)


def records_of(batches: Sequence[Batch]) -> Records:
    """The wanted records of batches that are decompressed."""
    headers = np.array([(*batch[:_SIZE], len(batch.payload)) for batch in batches], np.int64).reshape(-1, _SIZE + 1)
    data, most = np.frombuffer(b"".join([batch.payload for batch in batches]), np.uint8), headers[:, _COUNT].sum()
    numbers = np.empty((3, most), np.int64)
    columns = [NewText.with_room_for(most, len(data)) for _ in range(2)]
    if (count := _read(data, headers, numbers, *columns)) < 0:
        raise errors.CorruptRecordException("a fetched record is longer than its batch")
    keys, values = (column.finish(pa.binary(), count) for column in columns)
    return Records(numbers[0, :count], numbers[1, :count], numbers[2, :count], keys, values)


@compiled
def _read(data: Bytes, headers: Ints, numbers: Ints, keys: NewText, values: NewText) -> int:
    """Returns how many records were wanted, or -1 if one is malformed."""
    row = start = 0
    for header in headers:
        batch, end = data[start : start + header[_SIZE]], 0
        start += header[_SIZE]
        for _ in range(header[_COUNT]):
            length, at = _read_varint(batch, end)
            end = at + length
            delay, at = _read_varint(batch, at + 1)
            place, at = _read_varint(batch, at)
            if length < 0 or end > len(batch):
                return -1
            if header[_OFFSET] + place >= header[_WANTED]:
                numbers[0, row], numbers[1, row] = header[_PARTITION], header[_OFFSET] + place
                numbers[2, row] = header[_TIME] + delay * (header[_ATTRIBUTES] & _LOG_APPEND_TIME == 0)
                _read_field(batch[:end], _read_field(batch[:end], at, keys, row), values, row)
                row += 1
    return row


@inner
def _read_field(record: Bytes, at: int, column: NewText, row: int) -> int:
    size, at = _read_varint(record, at)
    value = record[at : at + max(size, 0)]
    end_row(column, row, append(column, column.offsets[row], value), size >= 0)
    return at + len(value)


@inner
def _read_varint(data: Bytes, at: int) -> tuple[int, int]:
    """The number, and its end."""
    zigzag, shift, byte = 0, 0, 0x80
    while byte & 0x80 and at < len(data) and shift < 64:
        byte = np.int64(data[at])  # type: ignore[assignment]
        zigzag, shift, at = zigzag | (byte & 0x7F) << shift, shift + 7, at + 1
    return (zigzag >> 1) ^ -(zigzag & 1), at

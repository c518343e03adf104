"""Writes Kafka's record batches straight from Arrow columns.

aiokafka's builder needs two Python objects and a call for each record, which would be an eighth of a worker's time.
"""

import struct
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from aiokafka import codec
from crc32c import crc32c

from trailcast.compiled import compiled, inner
from trailcast.models.arrays import Bytes, Ints
from trailcast.schemas.byte_vectors import copy_bytes
from trailcast.schemas.state import MAX_VALUE_BYTES
from trailcast.schemas.text import text_of

# LZ4 is left out: at the level that aiokafka chooses, it costs ten times as much as Snappy.
_CODECS: dict[str, tuple[int, Callable[[bytes], bytes]]] = {
    "gzip": (1, codec.gzip_encode),
    "snappy": (2, codec.snappy_encode),
    "zstd": (4, codec.zstd_encode),
}
START = struct.Struct(">qiibI")  # base offset, length of the rest, leader epoch, magic, checksum of the rest
HEADER = struct.Struct(">hiqqqhii")  # attributes, last offset, first and last time, producer, epoch, sequence, count
BEFORE_LENGTH, MAGIC, TRANSACTIONAL = 12, 2, 0x10
_MOST_OVERHEAD = 24  # of a record: four varints and three bytes
_NULL = -1


class Column(NamedTuple):
    """The keys, or the values, of some records. Only a list may hold nulls."""

    data: Bytes
    starts: Ints
    sizes: Ints

    @classmethod
    def of(cls, items: pa.BinaryArray | list[bytes | None]) -> "Column":
        if isinstance(items, list):  # several times faster than by way of Arrow
            sizes = np.array([_NULL if item is None else len(item) for item in items], np.int64)
            data = np.frombuffer(b"".join(filter(None, items)), np.uint8)
            return cls(data, sizes.clip(0).cumsum() - sizes, sizes)
        offsets, data = text_of(items)
        bounds = offsets.astype(np.int64)
        return cls(data, bounds, bounds[1:] - bounds[:-1])


class RecordBatch:
    """One batch of a transaction. It stands in for aiokafka's `BatchBuilder`, and so keeps that class's names."""

    def __init__(self, compression: str) -> None:
        self._compression, self._time = compression, time.time_ns() // 1_000_000
        self._pieces: list[Any] = []
        self._count = self._size = 0
        self._producer_state = (-1, -1, 0)
        self.is_full = False

    def extend(self, keys: Column, values: Column, rows: Ints) -> int:
        """Add as many of these rows as fit, and say how many. An empty batch takes one of any size."""
        count, most = _fit(keys.sizes, values.sizes, rows, self._size)
        if count:
            piece = np.empty(most, np.uint8)
            size = _write_records(keys, values, rows[:count], self._count, piece)
            self._pieces.append(piece[:size].data)
            self._count, self._size = self._count + count, self._size + size
        self.is_full = count < len(rows)
        return count

    def record_count(self) -> int:
        return self._count

    def closed(self) -> bool:
        return True

    def close(self) -> None:
        """The producer never adds to it."""

    def _set_producer_state(self, producer_id: int, producer_epoch: int, base_sequence: int) -> None:
        self._producer_state = (producer_id, producer_epoch, base_sequence)

    def _build(self) -> bytearray:
        attributes, pieces = TRANSACTIONAL, self._pieces
        if self._compression in _CODECS:
            number, compress = _CODECS[self._compression]
            attributes, pieces = attributes | number, [compress(b"".join(pieces))]
        header = HEADER.pack(attributes, self._count - 1, self._time, self._time, *self._producer_state, self._count)
        batch = bytearray().join([bytes(START.size), header, *pieces])
        checksum = crc32c(memoryview(batch)[START.size :])  # in hardware, which aiokafka's own is not
        START.pack_into(batch, 0, 0, len(batch) - BEFORE_LENGTH, -1, MAGIC, checksum)
        return batch


@compiled
def _fit(key_sizes: Ints, value_sizes: Ints, rows: Ints, used: int) -> tuple[int, int]:
    """How many of the rows fit, and the most bytes that they can take."""
    total = 0
    for count, row in enumerate(rows):
        size = key_sizes[row] + value_sizes[row] + _MOST_OVERHEAD
        if used + total > 0 and used + total + size > MAX_VALUE_BYTES:
            return count, total
        total += size
    return len(rows), total


@compiled
def _write_records(keys: Column, values: Column, rows: Ints, first_offset: int, out: Bytes) -> int:
    at = 0
    for index, row in enumerate(rows):
        offset = first_offset + index
        length = 3 + _varint_size(offset) + _field_size(keys.sizes[row]) + _field_size(values.sizes[row])
        at = _write_varint(out, at, length)
        out[at] = out[at + 1] = 0  # no attributes, and the batch's time
        at = _write_varint(out, at + 2, offset)
        at = _write_field(out, _write_field(out, at, keys, row), values, row)
        at = _write_varint(out, at, 0)  # no headers
    return at


@inner
def _field_size(size: int) -> int:
    return _varint_size(size) + max(size, 0)


@inner
def _write_field(out: Bytes, at: int, column: Column, row: int) -> int:
    at = _write_varint(out, at, column.sizes[row])
    field = column.data[column.starts[row] : column.starts[row] + max(column.sizes[row], 0)]
    copy_bytes(out, at, field)
    return at + len(field)


@inner
def _zigzag(number: int) -> int:
    return (number << 1) ^ (number >> 63)


@inner
def _varint_size(number: int) -> int:
    rest, size = _zigzag(number) >> 7, 1
    while rest:
        rest, size = rest >> 7, size + 1
    return size


@inner
def _write_varint(out: Bytes, at: int, number: int) -> int:
    rest = _zigzag(number)
    while rest > 0x7F:
        out[at] = 0x80 | (rest & 0x7F)
        rest, at = rest >> 7, at + 1
    out[at] = rest
    return at + 1

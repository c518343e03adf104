"""Reads Avro container files, a block at a time, as JSON records.

fastavro decodes the records, but not the blocks: it would decompress one to any size, and ignore its checksum.
"""

import bz2
import lzma
import zlib
from collections.abc import Callable, Iterator
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import pyarrow as pa

from trailcast.errors import TrailcastError
from trailcast.ingest.codecs.datums import PayloadError, SchemaError, to_json
from trailcast.ingest.verdicts import Reject
from trailcast.streams.files.text import BLOCK_BYTES, Lines, Unreadable

if TYPE_CHECKING:
    from trailcast.ingest.codecs.avro import AvroCodec

MAGIC = b"Obj\x01"
MAX_BLOCK_BYTES = 64 << 20
_SYNC_BYTES = 16
_TOO_LARGE = f"a block or the header has over {MAX_BLOCK_BYTES >> 20} MiB"


def read_avro(file: BinaryIO, path: Path) -> Iterator[Lines | Unreadable]:
    """Yield the records in chunks. A record's number, counted from 1, stands for its line."""
    values, numbers, size = list[bytes](), list[int](), 0
    for number, record in enumerate(_Container(file, path), start=1):
        if isinstance(record, Reject):
            yield Unreadable([number], [b"null"], [record])
            continue
        values.append(record)
        numbers.append(number)
        if (size := size + len(record)) >= BLOCK_BYTES:
            yield Lines(values, numbers)
            values, numbers, size = [], [], 0
    if values:
        yield Lines(values, numbers)


class _Container:
    """Iterates over a file's records, as JSON or as the reason why one is rejected."""

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self._path = file, path
        self._position = self._block_start = self._records = 0

    def __iter__(self) -> Iterator[bytes | Reject]:
        try:
            codec, decompress, sync = self._header()
            while block := self._block(sync):
                yield from self._records_of(codec, block[0], decompress(block[1]))
        except (PayloadError, SchemaError, EOFError, OSError, ValueError, zlib.error, lzma.LZMAError) as error:
            place = f"the block at byte {self._block_start:,}, after record {self._records:,}"
            raise TrailcastError(
                f"cannot read {self._path}, in {place if self._block_start else 'its Avro header'}: {error}"
            ) from None

    def _header(self) -> tuple["AvroCodec", Callable[[bytes], bytes], bytes]:
        from trailcast.ingest.codecs.avro import AvroCodec

        self._read(len(MAGIC))
        metadata = {}
        while count := self._long():
            if count < 0:  # the entries' size in bytes follows
                self._long()
            for _ in range(abs(count)):
                key = self._read(self._long())
                metadata[key] = self._read(self._long())
                if self._position > MAX_BLOCK_BYTES:
                    raise ValueError(_TOO_LARGE)
        if (name := metadata.get(b"avro.codec", b"null").decode()) not in _DECOMPRESSORS:
            raise ValueError(f"its codec {name[:40]!r} is none of {', '.join(_DECOMPRESSORS)}")
        return AvroCodec(metadata.get(b"avro.schema", b"")), _DECOMPRESSORS[name], self._read(_SYNC_BYTES)

    def _block(self, sync: bytes) -> tuple[int, bytes] | None:
        """Return the next block's count of records and its data, or None at the file's end."""
        self._block_start = self._position
        try:
            count = self._long()
        except EOFError:
            if self._position == self._block_start:
                return None
            raise
        data = self._read(self._long())
        if self._read(_SYNC_BYTES) != sync:
            raise ValueError("it is damaged: it does not end in the file's sync marker")
        return count, data

    def _records_of(self, codec: "AvroCodec", count: int, data: bytes) -> Iterator[bytes | Reject]:
        if len(data) > MAX_BLOCK_BYTES:
            raise ValueError(_TOO_LARGE)
        if not 0 <= count <= len(data):
            raise ValueError(f"it is damaged: it cannot hold {count:,} records")
        stream = BytesIO(data)
        for _ in range(count):
            start = stream.tell()
            try:
                yield to_json(codec.read(stream))
            except PayloadError as error:
                # The record is rejected alone if its end can be found. Otherwise this raises, as the rest is lost.
                stream.seek(start)
                codec.read(stream, bad_text="ignore")
                yield Reject("unreadable", f"the record cannot be read: {error}")
            self._records += 1
        if stream.tell() != len(data):
            raise ValueError("it is damaged: bytes are left over after its last record")

    def _long(self) -> int:
        zigzag = _varint(iter(lambda: self._read(1)[0], None))
        return (zigzag >> 1) ^ -(zigzag & 1)

    def _read(self, size: int) -> bytes:
        if not 0 <= size <= MAX_BLOCK_BYTES:
            raise ValueError(_TOO_LARGE if size > 0 else "it is damaged: a length is negative")
        data = self._file.read(size)
        self._position += len(data)
        if len(data) < size:
            raise EOFError("the file is cut short")
        return data


def _varint(data: Iterator[int]) -> int:
    number = 0
    for shift, byte in zip(range(0, 64, 7), data, strict=False):
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number
    raise ValueError("it is damaged: a number has no end")


def _snappy(block: bytes) -> bytes:
    """Snappy's data begins with its full size, and Avro adds a checksum after it."""
    if (size := _varint(iter(block))) > MAX_BLOCK_BYTES:
        raise ValueError(_TOO_LARGE)
    data: bytes = pa.decompress(block[:-4], size, "snappy", asbytes=True)
    if zlib.crc32(data) != int.from_bytes(block[-4:]):
        raise ValueError("it is damaged: its checksum is wrong")
    return data


def _zstandard(block: bytes) -> bytes:
    stream = pa.input_stream(pa.py_buffer(block), "zstd")
    return b"".join(islice(iter(lambda: stream.read(BLOCK_BYTES), b""), MAX_BLOCK_BYTES // BLOCK_BYTES + 1))


_DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "null": bytes,
    "deflate": lambda block: zlib.decompressobj(-zlib.MAX_WBITS).decompress(block, MAX_BLOCK_BYTES + 1),
    "snappy": _snappy,
    "zstandard": _zstandard,
    "bzip2": lambda block: bz2.BZ2Decompressor().decompress(block, MAX_BLOCK_BYTES + 1),
    "xz": lambda block: lzma.LZMADecompressor().decompress(block, MAX_BLOCK_BYTES + 1),
}
"""Each stops soon after the limit, so that a small block cannot fill the memory."""

"""Opens text files, detects their layout, and splits lines and JSON documents into records."""

import io
import json
import lzma
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

import pyarrow as pa

from trailcast.errors import TrailcastError
from trailcast.ingest.formats.format import LineFormat
from trailcast.ingest.verdicts import MAX_RECORD_BYTES, Reject

BLOCK_BYTES = 1 << 20
BOM = b"\xef\xbb\xbf"
W3C_FIELDS = re.compile(rb"#Fields:\s*(.+)", re.IGNORECASE)
_HEADER_OF_A_LOG = re.compile(rb"(?i)(^|[\t\"])(collector_tstamp|cs.uri.stem)[\t\"]")
"""Snowplow's and CloudFront's rows are known without a header, but a table of them may have one."""
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_BETWEEN_VALUES = re.compile(r"[\s,\[\]]*")


class Lines(NamedTuple):
    values: list[bytes]
    numbers: Sequence[int]


class Unreadable(NamedTuple):
    """Lines that cannot be split into records."""

    numbers: Sequence[int]
    values: Sequence[bytes]
    rejects: Sequence[Reject]


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[io.BufferedReader]:
    """Open a file as a stream of UTF-8, decompressed according to its suffix. The file need not be seekable."""
    suffix = path.suffix.lower()
    with lzma.open(path) if suffix == ".xz" else path.open("rb") as file:
        stream = pa.transcoding_input_stream(pa.input_stream(file, _CODECS.get(suffix)), encoding, "utf-8")
        text = io.BufferedReader(stream, BLOCK_BYTES)
        if text.peek().startswith(BOM):
            text.read(len(BOM))
        yield text


def layout_of(head: bytes, path: Path, logs: Sequence[LineFormat]) -> Literal["lines", "document", "w3c", "table"]:
    """Guess a file's layout from its first bytes and its name.

    `lines` is JSON Lines, or lines in one of the formats of `logs`. `document` is a JSON array, or JSON objects that
    are each spread over several lines. `w3c` is a log that names its fields. `table` is CSV or TSV.
    """
    lines = [line.rstrip(b" ") for line in head.splitlines()[:200] if line.strip()]
    if not lines:
        return "lines"
    first = lines[0].strip()
    if any(map(W3C_FIELDS.match, lines)):
        return "w3c"
    is_logged = [any(log.split(line.decode(errors="replace")) for log in logs) for line in lines]
    if first.startswith((b"{", b"[")) and not is_logged[0]:
        one_a_line = any(line.startswith(b"{") and line.rstrip().endswith(b"}") for line in lines)
        return "lines" if one_a_line and first != b"[" and not first.startswith(b"[{") else "document"
    if {".jsonl", ".ndjson"} & set(path.suffixes):
        return "lines"
    records = sum(line.lstrip().startswith(b"{") and line.rstrip().endswith(b"}") for line in lines)
    records += sum(is_logged) * (not _HEADER_OF_A_LOG.search(first))
    return "lines" if records >= len(lines) / 4 else "document" if ".json" in path.suffixes else "table"


def read_blocks(text: BinaryIO) -> Iterator[bytes]:
    """Yield blocks of whole lines. An overlong line may be cut, but stays long enough to be rejected."""
    rest = b""
    while more := text.read(BLOCK_BYTES):
        block = rest + more
        # A carriage return at the very end may be half of a line break.
        end = (block.rfind(b"\n") + 1) or (block.rfind(b"\r", 0, -1) + 1)
        if end:
            yield block[:end]
        rest = block[end : end + MAX_RECORD_BYTES + 1]
    if rest:
        yield rest


def read_lines(text: BinaryIO) -> Iterator[Lines]:
    line_number = 1
    for block in read_blocks(text):
        lines = block.splitlines() if b"\r" in block else block.removesuffix(b"\n").split(b"\n")
        numbers: Sequence[int] = range(line_number, line_number + len(lines))
        line_number += len(lines)
        if not all(map(bytes.strip, lines)):
            numbers = [number for number, line in zip(numbers, lines, strict=True) if line.strip()]
            lines = list(filter(bytes.strip, lines))
        if lines:
            yield Lines(lines, numbers)


def read_json_document(text: BinaryIO, path: Path) -> Iterator[Lines]:
    """Split a JSON document into its records through a sliding window, so that it may be larger than memory."""
    reader = io.TextIOWrapper(text, "utf-8", "surrogateescape")
    end_of = json.JSONDecoder(parse_int=str, strict=False).raw_decode
    window, line = "", 1
    while True:
        more = reader.read(BLOCK_BYTES)
        window, start = window + more, 0
        values, numbers = [], []
        while (begin := _BETWEEN_VALUES.match(window, start).end()) < len(window):  # type: ignore[union-attr]
            line, start = line + window.count("\n", start, begin), begin
            try:
                _, end = end_of(window, start)
            except (ValueError, RecursionError) as error:
                if more and len(window) - start <= MAX_RECORD_BYTES:
                    break  # the value goes on in the next block
                problem = getattr(error, "msg", "nested too deeply")
                raise TrailcastError(
                    f"{path}:{line}: the JSON that starts here is invalid or over 1 MiB: {problem}"
                ) from None
            values.append(window[start:end].encode(errors="surrogateescape"))
            numbers.append(line)
            line, start = line + window.count("\n", start, end), end
        if values:
            yield Lines(values, numbers)
        if not more:
            return
        window = window[start:]

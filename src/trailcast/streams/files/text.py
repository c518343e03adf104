"""Text files: how they are opened, what they hold, and the readers of those that hold one record after another."""

import io
import json
import lzma
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import pyarrow as pa

from trailcast.errors import TrailcastError
from trailcast.schemas.formats import access_log
from trailcast.schemas.formats.snowplow import TSV_COLUMNS
from trailcast.schemas.verdicts import MAX_RECORD_BYTES

BLOCK_BYTES = 1 << 20
BOM = b"\xef\xbb\xbf"
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_BETWEEN_VALUES = re.compile(r"[\s,\[\]]*")


class Lines(NamedTuple):
    values: list[bytes]
    numbers: Sequence[int]


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[io.BufferedReader]:
    """A file's text as UTF-8, decompressed as its name says. It need not be seekable."""
    suffix = path.suffix.lower()
    with ExitStack() as stack:
        file = stack.enter_context(lzma.open(path) if suffix == ".xz" else path.open("rb"))
        stream = pa.transcoding_input_stream(pa.input_stream(file, _CODECS.get(suffix)), encoding, "utf-8")
        text = stack.enter_context(io.BufferedReader(stream, BLOCK_BYTES))
        if text.peek().startswith(BOM):
            text.read(len(BOM))
        yield text


def first_lines(head: bytes) -> list[bytes]:
    return [line.rstrip() for line in head[: 1 << 16].splitlines() if line.strip()][:50]


def holds_json_document(lines: list[bytes]) -> bool:
    """An array of events, or events that are each spread over several lines."""
    one_a_line = any(line.startswith(b"{") and line.endswith(b"}") for line in lines)
    return lines[0].lstrip().startswith((b"{", b"[")) and (lines[0] == b"[" or not one_a_line)


def holds_record_lines(head: bytes) -> bool:
    """JSON Lines, an access log, or Snowplow's TSV, which has no header."""
    lines = head[: 1 << 16].splitlines()[:50]
    return any(
        line.lstrip().startswith(b"{")
        or access_log.LINE.match(line.decode(errors="replace"))
        or (line.count(b"\t") == len(TSV_COLUMNS) - 1 and b"collector_tstamp" not in lines[0].lower())
        for line in lines
    )


def read_lines(text: BinaryIO) -> Iterator[Lines]:
    line_number = 1
    while block := text.read(BLOCK_BYTES):
        block += _rest_of_line(text)
        lines = block.splitlines() if b"\r" in block else block.removesuffix(b"\n").split(b"\n")
        numbers: Sequence[int] = range(line_number, line_number + len(lines))
        line_number += len(lines)
        if not all(map(bytes.strip, lines)):
            numbers = [number for number, line in zip(numbers, lines, strict=True) if line.strip()]
            lines = list(filter(bytes.strip, lines))
        if lines:
            yield Lines(lines, numbers)


def _rest_of_line(text: BinaryIO) -> bytes:
    """Enough of an overlong line is kept for it to be rejected, and the rest is skipped."""
    rest = piece = text.readline(MAX_RECORD_BYTES + 1)
    while piece and not piece.endswith(b"\n"):
        piece = text.readline(MAX_RECORD_BYTES)
    return rest


def read_json_document(text: BinaryIO, path: Path) -> Iterator[Lines]:
    """Finds the end of each value with a window of the text, so that the document may be larger than memory."""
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

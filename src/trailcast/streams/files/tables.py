"""Readers of CSV, TSV and Parquet."""

import csv
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from trailcast.config.input import column_at
from trailcast.ingest.formats.positional import DELIMITERS, cells_of
from trailcast.ingest.verdicts import MAX_RECORD_BYTES, Reject
from trailcast.streams.files.text import BLOCK_BYTES, BOM, Unreadable, read_blocks

if TYPE_CHECKING:
    from _csv import Reader

_HEADER_SEARCH_LINES = 30
_PARQUET_ROWS = 16_384
# A quote that is still open after this many lines is taken as a mistake, not as a cell with line breaks.
_MAX_ROW_LINES = 1000
_OPEN_QUOTE = Reject("unreadable", "the row opens a quote that is not closed")
_TOO_LARGE = Reject("too_large", "the row is too long")


class TableChunk(NamedTuple):
    """Some rows of a table, with the number of each: its line in a text file, or its row in Parquet."""

    rows: pa.RecordBatch
    numbers: Sequence[int]


class Header(NamedTuple):
    names: list[str]
    delimiter: str
    line: int
    end: int
    """The offset in bytes of the first row after the header."""
    is_written: bool = True
    """False if the names stand for positions, and `line` is that of any title."""


def read_parquet(path: Path) -> Iterator[TableChunk]:
    import pyarrow.parquet

    first = 1
    with pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=BLOCK_BYTES) as file:
        for rows in file.iter_batches(_PARQUET_ROWS, use_threads=False):
            yield TableChunk(rows, range(first, first + len(rows)))
            first += len(rows)


def find_header(head: bytes, relevance: Callable[[list[str]], int]) -> Header:
    """Find the line and delimiter that give the most relevant column names, since exports often start with a title."""
    candidates = list(_each_line_as_header(head))
    relevant = max(candidates, key=lambda header: relevance(header.names) * (len(header.names) > 1))
    return relevant if relevance(relevant.names) else max(candidates, key=lambda header: len(header.names))


def find_positions(head: bytes) -> Header:
    """Name the columns of a table with no header. Its rows are the lines of the usual shape, after any title."""
    lines = list(_each_line_as_header(head))
    shapes = Counter((len(line.names), line.delimiter) for line in lines if len(line.names) > 1)
    width, delimiter = max(shapes, key=lambda shape: (shapes[shape], shape[0]), default=(1, ","))
    titles = takewhile(
        lambda line: sum(map(bool, line.names)) < 2, (each for each in lines if each.delimiter == delimiter)
    )
    title = [Header([], delimiter, 0, 0), *titles][-1]
    return title._replace(names=[column_at(position + 1) for position in range(width)], is_written=False)


def _each_line_as_header(head: bytes) -> Iterator[Header]:
    end = 0
    for number, line in enumerate(head[: 1 << 16].splitlines(keepends=True)[:_HEADER_SEARCH_LINES], start=1):
        end += len(line)
        for delimiter in DELIMITERS:
            cells = cells_of(line.decode(errors="replace"), delimiter)
            yield Header([cell.strip() for cell in cells], delimiter, number, end)


class CsvReader:
    """Cells are read as bytes: an id keeps its leading zeros, and a cell that is not UTF-8 spoils only its row.

    Arrow reads each block in which every line is one whole row. It cannot say which line a row began on, nor go on
    after a quote left open, so the `csv` module takes any other block.
    """

    def __init__(self, header: Header) -> None:
        self._header = header
        self._line = header.line + 1
        self._unfinished: list[str] = []
        self._least_cells = max(index + 1 for index, name in enumerate(header.names) if name or not index)

    def read(self, text: BinaryIO) -> Iterator[TableChunk | Unreadable]:
        text.read(self._header.end)
        for block in chain(read_blocks(text), [b""]):
            rows = None if self._unfinished else self._row_on_each_line(block)
            if rows is None:
                yield from self._row_by_row(block)
            else:
                yield from self._data(rows, range(self._line, self._line + len(rows)))
                self._line += len(rows)

    def _row_on_each_line(self, block: bytes) -> pa.RecordBatch | None:
        """Parse a block with Arrow, or return None unless each of its lines is one whole row."""
        delimiter, keys = self._header.delimiter, [str(index) for index in range(len(self._header.names))]
        last_line = block[block.rfind(b"\n", 0, -1) + 1 :]
        if b'"' in block and (last_line.count(b'"') % 2 or f'{delimiter} "'.encode() in block):
            return None
        with suppress(pa.ArrowInvalid):
            table = pyarrow.csv.read_csv(
                pa.py_buffer(block),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=keys),
                pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.binary())),
            )
            if len(table) == block.count(b"\n") + (not block.endswith(b"\n")):
                return table.combine_chunks().to_batches()[0].rename_columns(self._header.names)
        return None

    def _row_by_row(self, block: bytes) -> Iterator[TableChunk | Unreadable]:
        """Parse a block with the `csv` module. An empty block marks the end of the file."""
        # Latin-1 carries each byte through unchanged.
        lines = self._unfinished + [line.decode("latin-1") for line in block.splitlines(keepends=True)]
        rows, numbers, broken, start = [], [], [], 0
        while start < len(lines):
            cells, span = self._row_at(lines, start)
            if cells is _OPEN_QUOTE and block and len(lines) - start < _MAX_ROW_LINES:
                break  # the next block may close it
            if isinstance(cells, Reject):
                broken.append((self._line + start, lines[start].encode("latin-1"), cells))
            elif cells:
                rows.append(cells)
                numbers.append(self._line + start)
            start += span
        self._line, self._unfinished = self._line + start, lines[start:]
        if broken:
            yield Unreadable(*zip(*broken, strict=True))
        if rows:
            columns = [pa.array([cell.encode("latin-1") for cell in cells]) for cells in zip(*rows, strict=True)]
            yield from self._data(pa.record_batch(columns, self._header.names), numbers)

    def _row_at(self, lines: list[str], start: int) -> tuple[list[str] | Reject, int]:
        """Return a row's cells, or why it is rejected, and the number of lines that it takes.

        A rejected row takes only its first line, so that a stray quote does not swallow the rows after it.
        """
        line, span = lines[start], 1
        if len(line) > MAX_RECORD_BYTES:
            return _TOO_LARGE, 1
        try:
            cells = next(self._reader([line.rstrip("\r\n") + "\n"], strict=False), [])
        except csv.Error:
            return _TOO_LARGE, 1
        if cells and cells[-1].endswith("\n"):
            reader = self._reader(lines[start : start + _MAX_ROW_LINES], strict=True)
            try:
                cells, span = next(reader), reader.line_num
            except csv.Error:
                return _OPEN_QUOTE, 1
        width = len(self._header.names)
        if not any(map(str.strip, cells)):
            return [], span
        if len(cells) < self._least_cells or any(map(str.strip, cells[width:])):
            usual = "the header has" if self._header.is_written else "most rows have"
            return Reject("unreadable", f"{usual} {self._least_cells} cells, but the row has {len(cells)}"), 1
        return (cells + [""] * width)[:width], span

    def _reader(self, lines: list[str], strict: bool) -> "Reader":
        return csv.reader(lines, delimiter=self._header.delimiter, skipinitialspace=True, strict=strict)

    def _data(self, rows: pa.RecordBatch, numbers: Sequence[int]) -> Iterator[TableChunk]:
        """Yield the rows, less any that are empty or that repeat the header, as where files were concatenated."""
        filled, repeats_header = np.zeros(len(rows), bool), np.ones(len(rows), bool)
        for name, column in reversed(list(zip(rows.column_names, rows.columns, strict=True))):
            filled |= pc.binary_length(column).to_numpy() > 0
            if repeats_header.any():
                spellings = pa.array([name.encode(), BOM + name.encode()])
                repeats_header &= pc.is_in(column, spellings).to_numpy(zero_copy_only=False)
            elif filled.all():
                break
        if (is_data := filled & ~repeats_header).all():
            yield TableChunk(rows, numbers)
        elif is_data.any():
            yield TableChunk(rows.filter(is_data), np.asarray(numbers)[is_data].tolist())

"""Readers of CSV, TSV and Parquet."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from trailcast.errors import TrailcastError
from trailcast.schemas.records.columns import loose_name
from trailcast.schemas.verdicts import Reject
from trailcast.streams.files.text import BLOCK_BYTES

_DELIMITERS = ",\t;|"
_HEADER_SEARCH_LINES = 30
_PARQUET_ROWS = 16_384


class Table(NamedTuple):
    rows: pa.RecordBatch
    numbers: Sequence[int]


class BrokenRow(NamedTuple):
    text: bytes
    number: int
    reject: Reject


class Header(NamedTuple):
    names: list[str]
    delimiter: str
    line: int
    end: int
    """The offset of the first row."""


def read_parquet(path: Path) -> Iterator[Table]:
    import pyarrow.parquet

    first = 1
    with pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=BLOCK_BYTES) as file:
        for rows in file.iter_batches(_PARQUET_ROWS, use_threads=False):
            yield Table(rows, range(first, first + len(rows)))
            first += len(rows)


def find_header(head: bytes, relevance: Callable[[list[str]], int]) -> Header:
    """The line and delimiter that give the most relevant column names. Exports often have a title above them."""
    candidates, end = [], 0
    for number, line in enumerate(head[: 1 << 17].splitlines(keepends=True)[:_HEADER_SEARCH_LINES], start=1):
        end += len(line)
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line.decode(errors="replace")], delimiter=delimiter, skipinitialspace=True), [])
            candidates.append(Header([cell.strip() for cell in cells], delimiter, number, end))
    relevant = max(candidates, key=lambda header: relevance(header.names))
    return relevant if relevance(relevant.names) else max(candidates, key=lambda header: len(header.names))


def read_csv(text: io.BufferedReader, header: Header, path: Path) -> Iterator[Table | BrokenRow]:
    text.read(header.end)
    if not text.peek().strip():
        return
    broken: list[pyarrow.csv.InvalidRow] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        broken.append(row)
        return "skip"

    # Cells are read as bytes: an id keeps its leading zeros, and a cell that is not UTF-8 spoils only its row.
    keys = [str(index) for index in range(len(header.names))]
    counter = _LineCounter(header)
    try:
        for rows in pyarrow.csv.open_csv(
            text,
            pyarrow.csv.ReadOptions(use_threads=False, block_size=BLOCK_BYTES, column_names=keys, encoding="utf8"),
            pyarrow.csv.ParseOptions(
                delimiter=header.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.binary())),
        ):
            yield from counter.numbered(rows.rename_columns(header.names), broken)
    except pa.ArrowInvalid as error:
        if "straddl" not in str(error):
            raise
        raise TrailcastError(
            f"{path}: a row after line {counter.line - 1} is over 1 MiB; is a quote left open?"
        ) from None
    yield from counter.numbered(None, broken)


class _LineCounter:
    """Arrow counts rows, but people look for lines, and a quoted cell may span several."""

    def __init__(self, header: Header) -> None:
        self._header = header
        self._row = 1
        self.line = header.line + 1

    def numbered(
        self, rows: pa.RecordBatch | None, broken: list[pyarrow.csv.InvalidRow]
    ) -> Iterator[Table | BrokenRow]:
        """Takes the broken rows that lie among these rows out of `broken`. None stands for the end of the file."""
        count = 0 if rows is None else len(rows)
        taken = 0
        while taken < len(broken) and (rows is None or broken[taken].number - self._row - taken <= count):
            taken += 1
        mine, broken[:taken] = broken[:taken], []

        is_whole = np.ones(count + taken, bool)
        is_whole[[row.number - self._row for row in mine]] = False
        spans = np.ones(count + taken, np.int64)
        spans[~is_whole] += np.array([row.text.count("\n") for row in mine], np.int64)
        if rows is not None:
            spans[is_whole] += _line_breaks(rows)
        lines = self.line + spans.cumsum() - spans
        self._row, self.line = self._row + len(spans), self.line + int(spans.sum())

        if rows is not None and (filled := _is_data(rows)).any():
            yield Table(rows if filled.all() else rows.filter(filled), lines[is_whole][filled])
        for row, line in zip(mine, lines[~is_whole].tolist(), strict=True):
            if row.text.strip(f" \t{self._header.delimiter}"):
                yield BrokenRow(row.text.encode(), line, _miscounted(row))


def _miscounted(row: pyarrow.csv.InvalidRow) -> Reject:
    reason = f"the row has {row.actual_columns} cells, but the header has {row.expected_columns}"
    if breaks := row.text.count("\n"):
        reason += f"; a quote left open makes it run over {breaks + 1} lines"
    return Reject("unreadable", reason)


def _line_breaks(rows: pa.RecordBatch) -> NDArray[np.int64]:
    breaks = np.zeros(len(rows), np.int64)
    for column in rows.columns:
        if b"\n" in bytes(column.buffers()[2] or b""):
            breaks += pc.count_substring(column, "\n").to_numpy()
    return breaks


def _is_data(rows: pa.RecordBatch) -> NDArray[np.bool_]:
    """False for empty rows, and for the header where files were joined end to end."""
    filled = np.zeros(len(rows), bool)
    for column in rows.columns:
        filled |= pc.binary_length(column).to_numpy() > 0
        if filled.all():
            break
    last = pa.scalar(rows.column_names[-1].encode(), pa.binary())
    names = [loose_name(name) for name in rows.column_names]
    for row in pc.indices_nonzero(pc.equal(rows.column(len(names) - 1), last)).to_pylist() if last.as_py() else ():
        filled[row] &= [loose_name(column[row].as_py().decode(errors="replace")) for column in rows.columns] != names
    return filled

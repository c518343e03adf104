"""Reads a W3C extended log, whose `#Fields` lines name the columns of the lines that follow."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import BinaryIO

import pyarrow as pa

from trailcast.ingest.verdicts import Reject
from trailcast.streams.files.tables import TableChunk
from trailcast.streams.files.text import BOM, W3C_FIELDS, Unreadable, read_lines

_CELL = re.compile(rb'"((?:[^"]|"")*+)"|(\S+)')


def read_w3c_log(text: BinaryIO) -> Iterator[TableChunk | Unreadable]:
    """IIS writes the directives again when it restarts, perhaps with other fields."""
    names: list[str] = []
    for lines in read_lines(text):
        numbered = zip(lines.numbers, (line.removeprefix(BOM) for line in lines.values), strict=True)
        for are_directives, run in groupby(numbered, lambda each: each[1].startswith(b"#")):
            if not are_directives:
                yield from _rows(list(run), names)
            for fields in (W3C_FIELDS.match(line) for _, line in run):
                names = fields[1].decode(errors="replace").split() if fields else names


def _rows(lines: list[tuple[int, bytes]], names: list[str]) -> Iterator[TableChunk | Unreadable]:
    rows, numbers, broken = [], [], []
    for number, line in lines:
        if len(cells := _cells(line)) == len(names):
            rows.append(cells)
            numbers.append(number)
        else:
            reason = f"#Fields names {len(names)} fields, but the line has {len(cells)}"
            broken.append((number, line, Reject("unreadable", reason)))
    if broken:
        yield Unreadable(*zip(*broken, strict=True))
    if rows:
        yield TableChunk(pa.record_batch([pa.array(column) for column in zip(*rows, strict=True)], names), numbers)


def _cells(line: bytes) -> list[bytes]:
    if b"\t" in line:
        return line.strip().split(b"\t")
    return [quoted or bare for quoted, bare in _CELL.findall(line)] if b' "' in line else line.split()

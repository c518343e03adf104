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
_DATE = re.compile(rb"#Date:\s*(\S+)")


def read_w3c_log(text: BinaryIO) -> Iterator[TableChunk | Unreadable]:
    """IIS writes the directives again when it restarts, perhaps with other fields."""
    names: list[str] = []
    date = b""
    for lines in read_lines(text):
        numbered = zip(lines.numbers, (line.removeprefix(BOM) for line in lines.values), strict=True)
        for are_directives, group in groupby(numbered, lambda each: each[1].startswith(b"#")):
            run = list(group)
            if not are_directives:
                yield from _rows(run, names, date)
                continue
            for _, line in run:
                if fields := W3C_FIELDS.match(line):
                    names = fields[1].decode(errors="replace").split()
                elif day := _DATE.match(line):
                    date = day[1]


def _rows(lines: list[tuple[int, bytes]], names: list[str], date: bytes) -> Iterator[TableChunk | Unreadable]:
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
        table = pa.record_batch([pa.array(column) for column in zip(*rows, strict=True)], names)
        if date and "date" not in names:  # a daily log may give its date only once
            table = table.append_column("date", pa.repeat(date, len(table)))
        yield TableChunk(table, numbers)


def _cells(line: bytes) -> list[bytes]:
    if b"\t" in line:
        return line.strip().split(b"\t")
    return [quoted or bare for quoted, bare in _CELL.findall(line)] if b' "' in line else line.split()

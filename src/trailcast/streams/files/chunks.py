"""Splits a file of any supported layout into chunks of lines or rows, whatever those stand for."""

import lzma
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa

from trailcast.errors import TrailcastError
from trailcast.ingest.formats.format import LineFormat
from trailcast.streams.files import avro, tables, text
from trailcast.streams.files.tables import TableChunk
from trailcast.streams.files.text import Lines, Unreadable
from trailcast.streams.files.w3c_logs import read_w3c_log

Chunk: TypeAlias = Lines | TableChunk | Unreadable


@dataclass(frozen=True)
class FileChunks:
    path: Path
    encoding: str
    fields_in: Callable[[Sequence[str]], set[str]]
    """Gives the wanted fields among some column names. The line that has the most is a table's header."""
    check_columns: Callable[[Sequence[str]], None]
    """Raises if a table lacks a column that is needed."""
    logs: Sequence[LineFormat] = ()
    """The formats of lines that are records by themselves."""
    has_header: bool = True

    def __iter__(self) -> Iterator[Chunk]:
        try:
            yield from self._chunks()
        except (OSError, EOFError, UnicodeError, lzma.LZMAError, pa.ArrowException) as error:
            problem = getattr(error, "strerror", None) or str(error).partition("\n")[0]
            raise TrailcastError(f"cannot read {self.path}: {problem}") from None

    def _chunks(self) -> Iterator[Chunk]:
        if self.path.suffix.lower() in (".parquet", ".pq"):
            yield from self._parquet()
            return
        with text.open_text(self.path, "utf-8" if ".avro" in self.path.suffixes else self.encoding) as file:
            head = file.peek()
            if head.startswith(b"PAR1"):
                yield from self._parquet()
                return
            if head.startswith(avro.MAGIC):
                yield from avro.read_avro(file, self.path)
                return
            self._check_is_text(head)
            match text.layout_of(head, self.path, self.logs):
                case "lines":
                    yield from text.read_lines(file)
                case "document":
                    yield from text.read_json_document(file, self.path)
                case "w3c":
                    yield from read_w3c_log(file)
                case "table":
                    header = self._header_in(head)
                    self.check_columns(header.names)
                    yield from tables.CsvReader(header).read(file)

    def _header_in(self, head: bytes) -> tables.Header:
        if self.has_header:
            return tables.find_header(head, lambda names: len(self.fields_in(names)))
        return tables.find_positions(head)

    def _parquet(self) -> Iterator[TableChunk]:
        for table in tables.read_parquet(self.path):
            if table.numbers[0] == 1:
                self.check_columns(table.rows.column_names)
            yield table

    def _check_is_text(self, head: bytes) -> None:
        if head.startswith(b"PK\x03\x04"):
            raise TrailcastError(f"{self.path} is a ZIP archive or a workbook; unpack it, or save it as CSV")
        if head.startswith(b"\x1f\x8b") or head[:64].count(0) > 16:
            raise TrailcastError(
                f'{self.path} is not {self.encoding} text; set input.encoding (such as "utf-16"), '
                "or end a compressed file's name in .gz, .bz2, .xz, .zst or .lz4"
            )

"""JSON records, as columns of the few fields that a format reads. A column is made only if it is asked for."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trailcast.ingest.codecs import json_tokens as tokens
from trailcast.ingest.codecs.columns import NOT_UTF8, WRONG_TYPE, Values
from trailcast.ingest.codecs.json_scanner import END, START, Found, Scanner
from trailcast.ingest.formats.format import Format, KeyPath
from trailcast.kernels.compiling import compiled
from trailcast.kernels.text import NewText, Text, append, end_row, span_of, text_of


class JsonParser:
    """Parses records of one format. It refuses any that lack the key `required`, or have one of the keys `absent`."""

    def __init__(self, format: Format, required: str | None = None, absent: Sequence[str] = ()) -> None:
        self.format = format
        marker: KeyPath = (required,) if required else ()
        paths = [place.path for places in format.fields.values() for place in places]
        self._scanner = Scanner([*paths, marker, *((key,) for key in absent)])
        self._required = self._scanner.nodes[marker]
        self._absent = [self._scanner.nodes[key,] for key in absent]

    def parse(self, values: pa.BinaryArray) -> tuple["JsonRecords", list[int]]:
        """Return the records that were accepted, and the index of each one that was refused."""
        payloads = text_of(values)
        found = self._scanner.scan(payloads)
        is_taken = found.is_sound & (found.spans[self._required, :, END] > 0)
        for node in self._absent:
            if found.sizes[node]:
                is_taken &= found.spans[node, :, END] == 0
        records = JsonRecords(payloads, found, self._scanner.nodes, is_taken.nonzero()[0])
        return records, (~is_taken).nonzero()[0].tolist()


class JsonRecords:
    """A `FieldSource` over scanned JSON. `rows` holds the index in the batch of each accepted record."""

    def __init__(self, payloads: Text, found: Found, nodes: dict[KeyPath, int], rows: NDArray[np.int64]) -> None:
        self._payloads, self._found, self.rows = payloads, found, rows
        sizes = found.sizes.tolist()
        self._filled = {path: node for path, node in nodes.items() if sizes[node]}
        self._columns: dict[KeyPath, Values] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, row: int) -> bytes:
        """Return a row's original bytes."""
        return self._payloads.data[span_of(self._payloads, self.rows[row])].tobytes()

    def holds(self, path: KeyPath) -> bool:
        return path in self._filled

    def values(self, path: KeyPath) -> Values:
        if path not in self._columns:
            self._columns[path] = self._read(self._filled[path])
        return self._columns[path]

    def _read(self, node: int) -> Values:
        """Strings and whole numbers are copied out as text. A column with anything else is parsed value by value."""
        if (text := self._copy(node, pa.string())) is not None:
            with suppress(pa.ArrowInvalid):
                text.validate(full=True)
                return text
        return [value and _parsed(value) for value in self._copy(node, pa.binary()).to_pylist()]

    def _copy(self, node: int, kind: pa.DataType) -> Any:
        column = NewText.with_room_for(len(self.rows), self._found.sizes[node])
        is_copied = _copy(self._payloads, self.rows, self._found.spans[node], kind == pa.string(), column)
        return column.finish(kind, len(self.rows)) if is_copied else None


def _parsed(value: bytes) -> Any:
    try:
        return msgspec.json.decode(value.decode())
    except UnicodeError:
        return NOT_UTF8
    except (msgspec.MsgspecError, RecursionError):  # such as a number too large to hold
        return WRONG_TYPE


@compiled
def _copy(payloads: Text, rows: NDArray[np.int64], spans: NDArray[np.int32], as_text: bool, to: NewText) -> bool:
    """Copy a node's values into a column. With `as_text`, strings are unescaped, and the result is False if any
    value is neither a string nor a whole number."""
    end = 0
    for index, row in enumerate(rows):
        if spans[row, END]:
            start = payloads.offsets[row] + spans[row, START]
            token = payloads.data[start : payloads.offsets[row] + spans[row, END]]
            if as_text and token[0] == tokens.QUOTE:
                end = tokens.unescape(payloads.data, start, to.data, end)
            elif as_text and not tokens.is_whole_number(token):
                return False
            else:
                end = append(to, end, token)
        end_row(to, index, end, spans[row, END] > 0)
    return True

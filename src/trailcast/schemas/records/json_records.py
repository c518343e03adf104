"""JSON records, as columns of the few fields that a format reads. A column is made only if it is asked for."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trailcast.compiled import compiled
from trailcast.schemas.formats.format import Format, Path
from trailcast.schemas.records import json_tokens as tokens
from trailcast.schemas.records.columns import NOT_UTF8, WRONG_TYPE, Values
from trailcast.schemas.records.json_scanner import END, START, Found, Payloads, Scanner
from trailcast.schemas.records.json_tokens import Bytes


class JsonParser:
    """Takes records of one format. It refuses any that lack the key `required`, or have one of the keys `absent`."""

    def __init__(self, format: Format, required: str | None = None, absent: Sequence[str] = ()) -> None:
        self.format = format
        marker: Path = (required,) if required else ()
        paths = [place.path for places in format.fields.values() for place in places]
        self._scanner = Scanner([*paths, marker, *((key,) for key in absent)])
        self._required = self._scanner.nodes[marker]
        self._absent = [self._scanner.nodes[key,] for key in absent]

    def parse(self, values: pa.BinaryArray) -> tuple["JsonRecords", list[int]]:
        """The records that it took, and the index of each one that it refused."""
        payloads = Payloads.of(values)
        found = self._scanner.scan(payloads)
        is_taken = found.is_sound & (found.spans[self._required, :, END] > 0)
        for node in self._absent:
            if found.sizes[node]:
                is_taken &= found.spans[node, :, END] == 0
        records = JsonRecords(payloads, found, self._scanner.nodes, is_taken.nonzero()[0])
        return records, (~is_taken).nonzero()[0].tolist()


class _Column(NamedTuple):
    """In Arrow's layout."""

    validity: Bytes
    bounds: NDArray[np.int32]
    data: Bytes


class JsonRecords:
    def __init__(self, payloads: Payloads, found: Found, nodes: dict[Path, int], rows: NDArray[np.int64]) -> None:
        self._payloads, self._found, self.rows = payloads, found, rows
        sizes = found.sizes.tolist()
        self._filled = {path: node for path, node in nodes.items() if sizes[node]}
        self._columns: dict[Path, Values] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, row: int) -> bytes:
        """The record as it came."""
        text, bounds = self._payloads
        return text[bounds[self.rows[row]] : bounds[self.rows[row] + 1]].tobytes()

    def holds(self, path: Path) -> bool:
        return path in self._filled

    def values(self, path: Path) -> Values:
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
        count, size = len(self.rows), self._found.sizes[node]
        column = _Column(np.zeros(count // 8 + 1, np.uint8), np.zeros(count + 1, np.int32), np.empty(size, np.uint8))
        if _copy(self._payloads, self.rows, self._found.spans[node], kind == pa.string(), column):
            return pa.Array.from_buffers(kind, count, list(map(pa.py_buffer, column)))
        return None


def _parsed(value: bytes) -> Any:
    try:
        return msgspec.json.decode(value.decode())
    except UnicodeError:
        return NOT_UTF8
    except (msgspec.MsgspecError, RecursionError):  # such as a number too large to hold
        return WRONG_TYPE


@compiled
def _copy(payloads: Payloads, rows: NDArray[np.int64], spans: NDArray[np.int32], as_text: bool, to: _Column) -> bool:
    """False if text is wanted, and a value has none."""
    end = 0
    for index, row in enumerate(rows):
        if spans[row, END]:
            token = payloads.text[payloads.bounds[row] + spans[row, START] : payloads.bounds[row] + spans[row, END]]
            if as_text and token[0] == tokens.QUOTE:
                end = tokens.unescape(token, to.data, end)
            elif as_text and not tokens.is_whole_number(token):
                return False
            else:
                for byte in token:
                    to.data[np.uint64(end)] = byte
                    end += 1
            to.validity[index >> 3] |= 1 << (index & 7)
        to.bounds[index + 1] = end
    return True

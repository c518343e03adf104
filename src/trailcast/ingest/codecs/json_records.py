"""JSON records, as columns of the few fields that a format reads. A column is made only if it is asked for."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trailcast.ingest.codecs import json_tokens as tokens
from trailcast.ingest.codecs.columns import NOT_UTF8, WRONG_TYPE, Values
from trailcast.ingest.codecs.json_scanner import END, START, Found, Scanner
from trailcast.ingest.codecs.lenient_json import loads
from trailcast.ingest.formats.format import Format, KeyPath
from trailcast.ingest.verdicts import Mask
from trailcast.kernels.compiling import compiled
from trailcast.kernels.text import NewText, Text, append, end_row, span_of, text_of


class JsonParser:
    """Parses records as one format. It also looks for the `other_paths`, by which formats are told apart."""

    def __init__(self, format: Format, other_paths: Iterable[KeyPath] = ()) -> None:
        self._scanner = Scanner([*format.paths, *other_paths])

    def parse(self, values: pa.BinaryArray) -> "JsonRecords":
        payloads = text_of(values)
        found = self._scanner.scan(payloads)
        sizes = found.sizes.tolist()
        filled = {path: node for path, node in self._scanner.nodes.items() if sizes[node]}
        return JsonRecords(payloads, found, filled, np.arange(len(values)))


class JsonRecords:
    """A `FieldSource` over scanned JSON. `rows` holds the index in the batch of each of its records."""

    def __init__(self, payloads: Text, found: Found, filled: dict[KeyPath, int], rows: NDArray[np.int64]) -> None:
        self._payloads, self.found, self._filled, self.rows = payloads, found, filled, rows
        self._columns: dict[KeyPath, Values] = {}

    def only(self, chosen: Mask) -> "JsonRecords":
        """Keep some of the batch's records. Values may be read only from those that are sound."""
        return JsonRecords(self._payloads, self.found, self._filled, chosen.nonzero()[0])

    def having(self, path: KeyPath) -> Mask:
        """Flag the batch's records that have something at a path. Call this only if `holds(path)`."""
        return self.found.spans[self._filled[path], :, END] > 0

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
        column = NewText.with_room_for(len(self.rows), self.found.sizes[node])
        is_copied = _copy(self._payloads, self.rows, self.found.spans[node], kind == pa.string(), column)
        return column.finish(kind, len(self.rows)) if is_copied else None


def _parsed(value: bytes) -> Any:
    try:
        # A bad byte in a list or an object may lie in a part that nobody reads.
        return loads(value.decode() if value.startswith(b'"') else value)
    except UnicodeError:
        return NOT_UTF8
    except (ValueError, RecursionError):  # such as a number too long to hold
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

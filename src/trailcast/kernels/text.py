"""Arrow's columns of text or bytes, as the arrays that compiled code reads and fills."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trailcast.kernels.arrays import Bytes
from trailcast.kernels.byte_vectors import copy_bytes
from trailcast.kernels.compiling import inner


class Text(NamedTuple):
    """A read-only view of a column's buffers, in which a missing value reads as empty."""

    offsets: NDArray[np.int32]
    data: Bytes


class NewText(NamedTuple):
    """A column that is being written, row by row."""

    validity: Bytes
    offsets: NDArray[np.int32]
    data: Bytes

    @classmethod
    def with_room_for(cls, rows: int, size: int) -> "NewText":
        return cls(np.zeros(rows // 8 + 1, np.uint8), np.zeros(rows + 1, np.int32), np.empty(size, np.uint8))

    def finish(self, kind: pa.DataType, rows: int) -> pa.Array:
        return pa.Array.from_buffers(kind, rows, list(map(pa.py_buffer, self)))


def text_of(column: pa.Array) -> Text:
    """View a column of strings or of bytes without copying it."""
    if column.null_count == len(column):
        text = Text(np.zeros(len(column) + 1, np.int32), np.zeros(0, np.uint8))
    else:
        column = column.fill_null("") if column.null_count else column
        _, offsets, data = column.buffers()
        text = Text(
            np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset), np.frombuffer(data or b"", np.uint8)
        )
    # Always read-only, or Numba would compile each function twice: for writable buffers and for read-only ones.
    text.offsets.flags.writeable = text.data.flags.writeable = False
    return text


@inner
def span_of(text: Text, row: int) -> slice:
    return slice(text.offsets[row], text.offsets[row + 1])


@inner
def append(column: NewText, end: int, value: Bytes) -> int:
    """Add bytes to the row being written, and return the new end of the column's data."""
    copy_bytes(column.data, end, value)
    return end + len(value)


@inner
def end_row(column: NewText, row: int, end: int, is_valid: bool) -> None:
    column.offsets[row + 1] = end
    column.validity[row >> 3] |= is_valid << (row & 7)

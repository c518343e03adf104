"""Tools for columns of text."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trailcast.ingest.codecs.columns import NOT_UTF8, WRONG_TYPE
from trailcast.ingest.verdicts import Mask, Reject, Verdicts

TEXT = pa.string()
NO_TEXT = pa.scalar(None, TEXT)
CACHE_SIZE = 1 << 15
"""How many distinct values a rule's cache holds. A larger one reruns the rule less often, and takes more memory."""

T = TypeVar("T")


class Distinct(Generic[T]):
    """Runs a rule once for each distinct value of a column, and spreads the results back over the rows."""

    def __init__(self, column: pa.Array, rule: Callable[[Any], T]) -> None:
        encoded = column.dictionary_encode("encode")
        self._codes = encoded.indices
        self.results = list(map(rule, encoded.dictionary.to_pylist()))

    def text(self, part: Callable[[T], Any] | None = None) -> pa.Array:
        return pa.array(self._parts(part), TEXT).take(self._codes)

    def numbers(self, dtype: Any, part: Callable[[T], Any] | None = None) -> NDArray[Any]:
        spread: NDArray[Any] = np.array(self._parts(part), dtype)[self._codes.to_numpy()]
        return spread

    def where(self, test: Callable[[T], Any] | None = None) -> Mask:
        return self.numbers(bool, test)

    def reject_in(self, verdicts: Verdicts) -> None:
        """Reject the rows for which the rule gave a `Reject`."""
        if any(isinstance(result, Reject) for result in self.results):
            codes = self._codes.to_numpy()
            for row in self.where(lambda result: isinstance(result, Reject)).nonzero()[0].tolist():
                verdicts.reject(row, self.results[codes[row]])

    def _parts(self, part: Callable[[T], Any] | None) -> Sequence[Any]:
        return self.results if part is None else list(map(part, self.results))


def as_mask(flags: pa.Array) -> Mask:
    mask: Mask = flags.to_numpy(zero_copy_only=False)
    return mask


def is_missing(column: pa.Array | None, rows: int) -> Mask:
    if column is None or not column.null_count:
        return np.full(rows, column is None)
    return as_mask(column.is_null())


def first_filled(*columns: pa.Array | None) -> pa.Array | None:
    """Take each row's first value that is not null, like SQL's COALESCE. Return None if no row has one."""
    result = None
    for column in columns:
        if column is not None and column.null_count < len(column):
            result = column if result is None else pc.coalesce(result, column)
            if not result.null_count:
                break
    return result


def only(where: Mask, column: pa.Array | None) -> pa.Array | None:
    """Set the rows outside the mask to null. Return None if the mask selects no row."""
    if column is None or not where.any():
        return None
    return column if where.all() else pc.if_else(pa.array(where), column, NO_TEXT)


def composed(column: pa.Array | None) -> pa.Array | None:
    """Normalise text to NFC, so that an accent matches even where macOS writes it as a character of its own."""
    if column is None or bytes(column.buffers()[2] or b"").isascii():
        return column
    return Distinct(column, lambda text: text and normalize("NFC", text)).text()


def faults(column: pa.Array, field: str, limit: int) -> dict[int, Reject]:
    """Return a `Reject` for each row that is longer than `limit` bytes, or holds a control character other than tab."""
    _, offset_bytes, data = column.buffers()
    offsets = np.frombuffer(offset_bytes, np.int32, len(column) + 1, column.offset * 4)
    text = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
    found = {}
    if len(text) and text.min() < ord(" "):
        controls = np.flatnonzero((text < ord(" ")) & (text != ord("\t"))) + offsets[0]
        for row in np.unique(offsets.searchsorted(controls, "right") - 1).tolist():
            found[row] = _not_text(field, column[row].as_py())
    if len(text) > limit:
        for row in np.flatnonzero(offsets[1:] - offsets[:-1] > limit).tolist():
            found.setdefault(row, Reject("too_long", f"{field} is longer than {limit} bytes"))
    return found


def _not_text(field: str, value: str) -> Reject:
    if value == WRONG_TYPE:
        return Reject("wrong_type", f"{field} is neither text nor a number")
    if value == NOT_UTF8:
        return Reject("unreadable", f"{field} is not valid UTF-8; for a file in another encoding, set input.encoding")
    return Reject("unreadable", f"{field} holds a line break or another control character")

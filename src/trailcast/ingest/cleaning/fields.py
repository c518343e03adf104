"""The raw columns of one batch, checked as the rules ask for them."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trailcast.ingest.cleaning.blanks import Blanks
from trailcast.ingest.cleaning.text import Distinct, composed, faults, first_filled, only
from trailcast.ingest.codecs.columns import FieldSource, raw_column
from trailcast.ingest.formats.format import Format, Place
from trailcast.ingest.verdicts import MAX_ID_BYTES, MAX_NAME_BYTES, Mask, Verdicts

EMPTY = Blanks([])
NULLS = Blanks(["NULL", "\\N"])
"""How warehouses write an empty cell. An event or a screen may have any other name."""
NO_VALUE_WORDS = ("null", "undefined", "NaN", "n/a", "#N/A", "<NA>", "-", "\\N", "(not set)", "[object Object]")
NO_VALUE = Blanks(NO_VALUE_WORDS)
_NO_OR_YES = dict.fromkeys(("false", "no", "0", "denied"), False) | dict.fromkeys(("true", "yes", "1", "granted"), True)


class Fields:
    """Reads a batch's columns by the name of the field, from the places that its format gives."""

    def __init__(self, records: FieldSource, format: Format) -> None:
        self.format = format
        self.rows = len(records)
        self.verdicts = Verdicts(self.rows)
        self._records = records
        self._found: dict[str, list[Place]] = {}
        for name, places in format.fields.items():
            for place in places:
                if records.holds(place.path):
                    self._found.setdefault(name, []).append(place)

    def __contains__(self, name: str) -> bool:
        return name in self._found

    def columns(self, name: str) -> Iterator[pa.Array]:
        """Yield a raw column for each of a field's places that holds anything. Each is built only when it is
        reached."""
        for place in self._found.get(name, ()):
            yield raw_column(self._records.values(place.path), place, name)

    def text(
        self, name: str, blanks: Blanks = EMPTY, limit: int = MAX_ID_BYTES, strict: bool | Mask = True
    ) -> pa.Array | None:
        """Return each row's value from the first of a field's places that has one, or None if all rows are blank.

        A faulty value rejects its row if `strict`, which may differ by row, and is otherwise taken as blank.
        """
        if name not in self._found:
            return None
        result = None
        for column in self.columns(name):
            column = blanks.tidy(column)
            if found := faults(column, name.removeprefix("context:"), limit):
                sound = np.ones(self.rows, bool)
                sound[list(found)] = False
                column = only(sound, column)
                for row, reject in found.items():
                    if np.broadcast_to(strict, self.rows)[row] and (result is None or not result[row].is_valid):
                        self.verdicts.reject(row, reject)
            result = first_filled(result, column)
            if result is not None and not result.null_count:
                break
        return result

    def optional(self, name: str, strict: bool = True) -> pa.Array | None:
        """Read a field that an event need not have. A faulty value is blank unless it and its format are strict."""
        return composed(self.text(name, NO_VALUE, MAX_NAME_BYTES, strict and not self.format.free_form))

    def whole_numbers(self, name: str) -> NDArray[np.int64]:
        """Read a field of 64-bit integers. Anything else is 0."""
        if (text := self.text(name, strict=False)) is None:
            return np.zeros(self.rows, np.int64)
        return Distinct(text, _whole_number).numbers(np.int64)

    def says(self, name: str, answer: bool) -> Mask:
        """Return a mask of the rows in which any place of a yes-or-no field gives this answer."""
        said = np.zeros(self.rows, bool)
        for column in self.columns(name):
            if column.null_count < self.rows:
                said |= Distinct(column, lambda word: _NO_OR_YES.get(str(word).strip().lower()) is answer).where()
        return said


def _whole_number(text: str | None) -> int:
    match = re.fullmatch(r"(-?\d{1,19})(\.0)?", text or "", re.ASCII)
    return int(match[1]) if match and abs(int(match[1])) < 2**63 else 0

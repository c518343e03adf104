"""Trims text, and turns the words that stand for no value into nulls."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trailcast.ingest.cleaning.text import NO_TEXT
from trailcast.ingest.verdicts import Mask
from trailcast.kernels.arrays import Bytes
from trailcast.kernels.compiling import compiled, inner
from trailcast.kernels.text import Text, span_of, text_of

_FIRST_VISIBLE, _LAST_VISIBLE = b"!~"


class Blanks:
    """A set of words that mean "no value", matched as given and in lower, upper and title case.

    The matching is compiled, because Arrow's `is_in` would hash all the words again for each column.
    """

    def __init__(self, words: Iterable[str]) -> None:
        spellings = {spelling for word in words for spelling in (word, word.lower(), word.upper(), word.title())}
        ordered = sorted(spelling.encode() for spelling in spellings if spelling)
        self._words = text_of(pa.array(ordered, pa.binary()))
        self._by_initial = np.searchsorted([word[0] for word in ordered], np.arange(257))

    def tidy(self, column: pa.Array) -> pa.Array:
        is_blank = np.empty(len(column), bool)
        if _find_blanks(text_of(column), self._words, self._by_initial, is_blank):
            column = pc.call_function("utf8_trim_whitespace", [column])
            _find_blanks(text_of(column), self._words, self._by_initial, is_blank)
        return pc.if_else(is_blank, NO_TEXT, column) if np.count_nonzero(is_blank) > column.null_count else column


@compiled
def _find_blanks(column: Text, words: Text, by_initial: NDArray[np.intp], is_blank: Mask) -> bool:
    """Mark the empty values and the words in `is_blank`. Return whether any value may need trimming."""
    may_need_trimming = False
    for row in range(len(is_blank)):
        value = column.data[span_of(column, row)]
        is_blank[row] = len(value) == 0
        if len(value):
            may_need_trimming |= min(value[0], value[-1]) < _FIRST_VISIBLE or max(value[0], value[-1]) > _LAST_VISIBLE
            for word in range(by_initial[value[0]], by_initial[value[0] + 1]):
                is_blank[row] |= _are_equal(value, words.data[span_of(words, word)])
    return may_need_trimming


@inner
def _are_equal(first: Bytes, second: Bytes) -> bool:
    if len(first) != len(second):
        return False
    index = 0
    while index < len(first) and first[index] == second[index]:
        index += 1
    return index == len(first)

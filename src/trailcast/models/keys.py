"""Stable 64-bit keys for names, so that workers agree on ids without asking each other.

Stored state holds these keys: changing a function here changes the state's format.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trailcast.compiled import compiled, inner
from trailcast.models.arrays import Bytes, Key, Keys

_GOLDEN = np.int64(-0x61C8864680B583EB)
_SCRAMBLE = np.int64(-0x2917014799A6026D)
_FNV_PRIME = np.int64(0x100000001B3)
_LOW_HALF = 0xFFFFFFFF


class Text(NamedTuple):
    """A column of text, in Arrow's layout. A missing value is empty."""

    offsets: NDArray[np.int32]
    data: Bytes


def text_of(column: pa.Array) -> Text:
    """View a column of strings without copying it."""
    if column.null_count == len(column):
        text = Text(np.zeros(len(column) + 1, np.int32), np.zeros(0, np.uint8))
    else:
        column = column.fill_null("") if column.null_count else column
        _, offsets, data = column.buffers()
        text = Text(
            np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset), np.frombuffer(data or b"", np.uint8)
        )
    # Numba would compile once for writable buffers and once for read-only ones.
    text.offsets.flags.writeable = text.data.flags.writeable = False
    return text


def keys_of(column: pa.Array) -> Keys:
    """The key of each string; 0 for a missing one."""
    keys = np.zeros(len(column), np.int64)
    if column.null_count < len(column):
        _hash_all(text_of(column), keys)
    return keys


def key_of(name: str) -> int:
    """The key of one name.

    >>> key_of("search") == key_of("search") != key_of("product")
    True
    """
    return int(keys_of(pa.array([name], pa.string()))[0])


@inner
def combine(first: Key, second: Key) -> Key:
    """The key of an ordered pair of keys or small numbers. It is never 0."""
    mixed = ((first ^ ((first >> 32) & _LOW_HALF)) * _GOLDEN) ^ second
    mixed = (mixed ^ ((mixed >> 32) & _LOW_HALF)) * _SCRAMBLE
    return (mixed ^ ((mixed >> 32) & _LOW_HALF)) | 1


@compiled
def _hash_all(text: Text, keys: Keys) -> None:
    for row in range(len(keys)):
        name = text.data[text.offsets[row] : text.offsets[row + 1]]
        digest = _GOLDEN
        for byte in name:
            digest = (digest ^ np.int64(byte)) * _FNV_PRIME
        keys[row] = combine(digest, len(name)) if len(name) else 0

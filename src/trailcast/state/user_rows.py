"""The values of the `users` table. Each names the layout that it was written in, so the one in memory may change.

A value is a header, a bitmap of the row's 8-byte words that are not 0, and those words. A shard's model table holds
every layout that its rows may name. A row in another layout than the present one is read field by field, by name.
"""

import hashlib
import struct
from collections.abc import Mapping
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from trailcast.errors import TrailcastError
from trailcast.kernels.arrays import Arrays, Ints, Records, copy_matching, words_of
from trailcast.kernels.compiling import compiled
from trailcast.state import blobs
from trailcast.state.rows import Row, StoredState
from trailcast.state.sections import upgraded_section

LAYOUT_PREFIX = b"layout/"
HEADER = struct.Struct("<qqq")
"""The visitor's last time and owner, which a scan needs, and the layout's id."""
_HEADER_WORDS = HEADER.size // 8
_LAYOUT_ID = slice(16, 24)
_AT_ONCE = 512  # so that their bytes stay in the processor's cache


def last_time_and_owner(stored: bytes) -> tuple[int, int]:
    return HEADER.unpack_from(stored)[:2]


class UserLayout:
    """Packs and unpacks visitors' rows of one dtype, whose sections each have a version."""

    def __init__(self, dtype: np.dtype[Any], versions: Mapping[str, int]) -> None:
        self.dtype, self.versions = dtype, dict(versions)
        self._words = dtype.itemsize // 8
        self.bitmap_words = -(-self._words // 64)
        digest = hashlib.sha256(f"{dtype.descr} {sorted(versions.items())}".encode()).digest()
        self.id = int.from_bytes(digest[:7])
        self._earlier: dict[int, UserLayout] = {}

    def rows_to_store(self) -> list[Row]:
        """Return the rows that describe this layout in the model table, so that a later release can read its users."""
        versions = {name: np.array(version) for name, version in self.versions.items()}
        return blobs.to_rows(_name_of(self.id), versions | {"(row)": np.zeros(0, self.dtype)}, ())

    def is_stored_in(self, store: StoredState) -> bool:
        return any(store.items("model", _name_of(self.id) + b"/"))

    def pack(self, rows: Records, slots: Ints) -> list[bytes]:
        room = min(len(slots), _AT_ONCE) * (_HEADER_WORDS + self.bitmap_words + self._words)
        packed, stored = np.empty(room, np.int64), []
        for first in range(0, len(slots), _AT_ONCE):
            part = slots[first : first + _AT_ONCE]
            ends = np.zeros(len(part) + 1, np.int64)
            _pack(rows["visit"], words_of(rows), part, self.id, packed, ends)
            data = packed[: ends[-1]].tobytes()
            stored += [data[start:end] for start, end in pairwise((8 * ends).tolist())]
        return stored

    def unpack(self, stored: list[bytes], rows: Records, slots: Ints, store: StoredState) -> None:
        """Fill blank rows. The `store` is the one that the values came from."""
        done = 0
        for id_bytes, run in groupby(stored, lambda value: value[_LAYOUT_ID]):
            values, layout_id = list(run), int.from_bytes(id_bytes, "little")
            packed, own_slots = np.frombuffer(b"".join(values), np.int64), slots[done : (done := done + len(values))]
            if layout_id == self.id:
                _unpack(packed, words_of(rows), own_slots)
            else:
                rows[own_slots] = self._converted(packed, len(values), self._stored_layout(layout_id, store))

    def unpacked(self, stored: list[bytes], store: StoredState) -> Records:
        rows = np.zeros(len(stored), self.dtype)
        self.unpack(stored, rows, np.arange(len(rows)), store)
        return rows

    def is_layout_of(self, stored: bytes) -> bool:
        return int.from_bytes(stored[_LAYOUT_ID], "little") == self.id

    def _stored_layout(self, layout_id: int, store: StoredState) -> "UserLayout":
        if layout_id not in self._earlier:
            if (arrays := blobs.from_rows(name := _name_of(layout_id), dict(store.items("model", name)))) is None:
                raise TrailcastError(f"a stored user has the layout {layout_id:x}, which the model table lacks")
            dtype = arrays.pop("(row)").dtype
            self._earlier[layout_id] = UserLayout(dtype, {section: int(version) for section, version in arrays.items()})
        return self._earlier[layout_id]

    def _converted(self, packed: Ints, count: int, earlier: "UserLayout") -> Records:
        old, new = np.zeros(count, earlier.dtype), np.zeros(count, self.dtype)
        _unpack(packed, words_of(old), np.arange(count))
        for section in self.versions.keys() & earlier.versions.keys():
            fields: Arrays = {name: old[section][name] for name in old[section].dtype.names or ()}
            fields = upgraded_section("user", section, fields, earlier.versions[section], self.versions[section])
            for name in fields.keys() & set(new[section].dtype.names or ()):
                copy_matching(fields[name], new[section][name])
        return new


def _name_of(layout_id: int) -> bytes:
    return LAYOUT_PREFIX + b"%014x" % layout_id


@compiled
def _pack(visits: Records, words: Ints, slots: Ints, layout_id: int, packed: Ints, ends: Ints) -> None:
    width = words.shape[1]
    for index, slot in enumerate(slots):
        header, bitmap = ends[index], ends[index] + _HEADER_WORDS
        packed[header], packed[header + 1], packed[header + 2] = visits[slot].last_time, visits[slot].owner, layout_id
        end = bitmap + (width + 63) // 64
        for block in range((width + 63) // 64):
            bits = 0
            for column in range(64 * block, min(64 * block + 64, width)):
                word = words[slot, np.uint64(column)]
                packed[np.uint64(end)] = word  # and overwritten if it is 0, which spares a branch
                bits |= int(word != 0) << (column & 63)
                end += word != 0
            packed[bitmap + block] = bits
        ends[index + 1] = end


@compiled
def _unpack(packed: Ints, words: Ints, slots: Ints) -> None:
    start, width = 0, words.shape[1]
    for slot in slots:
        bitmap = start + _HEADER_WORDS
        start = bitmap + (width + 63) // 64
        for column in range(width):
            present = (packed[bitmap + (column >> 6)] >> (column & 63)) & 1
            words[slot, column] = packed[start - 1 + present] * present
            start += present

"""The text behind each key and, for an action, its topic, its popularity and who has taken it."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trailcast.kernels.arrays import Bytes, Flags, Floats, Ints, Key, Keys, Record, Records
from trailcast.kernels.compiling import compiled, inner
from trailcast.kernels.hash_table import HashTable, claim, find
from trailcast.kernels.maths import decay
from trailcast.kernels.text import Text, text_of

NAME = np.dtype(
    [
        ("key", "i8"),
        ("topic", "i8"),
        ("visitor_bitmap", "i8"),  # a bit for each visitor who took the action; visitors may share one
        ("mentions", "i8"),
        ("start", "i8"),
        ("size", "i8"),
        ("clock", "f8"),
        ("lasting", "f4"),
        ("recent", "f4"),
    ],
    align=True,
)
LASTING_STEPS = 250_000
RECENT_STEPS = 1_000
"""The steps, over the whole site, after which a visit counts 1/e towards each kind of popularity."""
_KEPT = 2**60
"""A count of mentions so high that pruning takes every other name first."""


class Names(NamedTuple):
    slots: Records
    used: Ints
    text: Bytes
    text_used: Ints
    site: Records
    """One entry whose popularity is that of all actions together, and whose clock counts their steps."""


class Mentions(NamedTuple):
    """A delta to the name table, by column, as it is stored and sent."""

    key: Keys
    topic: Keys
    visitor_bitmap: Keys
    mentions: Ints
    steps: Ints
    weight: Floats


@inner
def entry_of(names: Names, key: Key) -> Record:
    """A key's entry, or an empty one."""
    return names.slots[find(names.slots, key)]


@inner
def visitors_of(entry: Record) -> int:
    """Return a lower bound on the action's distinct visitors: the number of bits set in its bitmap."""
    bits = entry.visitor_bitmap
    bits = (bits & 0x5555555555555555) + ((bits >> 1) & 0x5555555555555555)
    bits = (bits & 0x3333333333333333) + ((bits >> 2) & 0x3333333333333333)
    bits = (bits + (bits >> 4)) & 0x0F0F0F0F0F0F0F0F
    return int((bits * 0x0101010101010101) >> 56)


@inner
def visit(names: Names, action: Key, topic: Key, visitor_bitmap: Key, weight: float) -> None:
    """Count steps to an action. Call `pass_steps` on the site's entry first, to advance its clock by them."""
    entry, site = entry_of(names, action), names.site[0]
    site.lasting += weight
    site.recent += weight
    if entry.key != 0:
        pass_steps(entry, site.clock - entry.clock)
        entry.lasting += weight
        entry.recent += weight
        entry.topic = topic
        entry.visitor_bitmap |= visitor_bitmap


@inner
def pass_steps(entry: Record, steps: float) -> None:
    """Advance an entry's clock, and fade its popularity to match."""
    entry.lasting *= decay(steps / LASTING_STEPS)
    entry.recent *= decay(steps / RECENT_STEPS)
    entry.clock += steps


@compiled
def _intern(names: Names, keys: Keys, text: Text) -> None:
    for row in range(len(keys)):
        if keys[row] != 0:
            entry = names.slots[claim(names.slots, names.used, keys[row])]
            entry.mentions += 1
            if entry.size == 0:
                entry.start, entry.size = names.text_used[0], text.offsets[row + 1] - text.offsets[row]
                names.text_used[0] += entry.size
                for offset in range(entry.size):
                    names.text[entry.start + offset] = text.data[text.offsets[row] + offset]


@compiled
def _absorb(names: Names, delta: Mentions, steps: float) -> None:
    pass_steps(names.site[0], steps)
    for row in range(len(delta.key)):
        entry_of(names, delta.key[row]).mentions += delta.mentions[row] - 1
        if delta.topic[row] != 0:
            visit(names, delta.key[row], delta.topic[row], delta.visitor_bitmap[row], delta.weight[row])


@compiled
def _look_up(names: Names, keys: Keys, slots: Ints) -> None:
    for row in range(len(keys)):
        slots[row] = find(names.slots, keys[row])


@compiled
def _gather_text(names: Names, slots: Ints, text: Bytes) -> None:
    end = 0
    for slot in slots:
        entry = names.slots[slot]
        for byte in names.text[entry.start : entry.start + entry.size]:
            text[end] = byte
            end += 1


class NameTable:
    """The names in memory, within a budget."""

    def __init__(self, max_bytes: int) -> None:
        self.table = HashTable(NAME, max_bytes * 2 // 3)
        self._max_text = max_bytes // 3
        self._text = np.zeros(0, np.uint8)
        self._text_used = np.zeros(1, np.int64)
        self._site = np.zeros(1, NAME)

    @property
    def arrays(self) -> Names:
        return Names(self.table.slots, self.table.used, self._text, self._text_used, self._site)

    @property
    def nbytes(self) -> int:
        return self.table.slots.nbytes + self._text.nbytes

    def intern(self, keys: Keys, column: pa.Array, room: int = 0, *, keep: bool = False) -> None:
        """Remember the text of these keys; with `keep`, in preference to all others.

        A fixed `room` makes the moment of pruning independent of how many events follow in the batch.
        """
        while not self.table.reserve(max(room, len(keys))) or self._text_used[0] > self._max_text:
            self._prune()
        text = text_of(column)
        needed = self._text_used[0] + text.offsets[-1] - text.offsets[0]
        if needed > len(self._text):
            self._text = np.pad(self._text[: self._text_used[0]], (0, needed * 5 // 4 - self._text_used[0]))
        _intern(self.arrays, keys, text)
        if keep:
            self.table.slots["mentions"][self._slots_of(keys)] = _KEPT

    def absorb(self, delta: Mentions, column: pa.Array, *, new: bool) -> None:
        """Add what was learned elsewhere. New traffic makes what is here fade; a snapshot does not."""
        self.intern(delta.key, column)
        _absorb(self.arrays, delta, float(delta.weight.sum()) if new else 0.0)

    def decode(self, keys: Keys) -> pa.StringArray:
        """The text of each key; empty for one that is unknown or was pruned."""
        slots = self._slots_of(keys)
        offsets = np.zeros(len(keys) + 1, np.int32)
        np.cumsum(self.table.slots["size"][slots], out=offsets[1:])
        text = np.empty(offsets[-1], np.uint8)
        _gather_text(self.arrays, slots, text)
        return pa.StringArray.from_buffers(len(keys), pa.py_buffer(offsets), pa.py_buffer(text))

    def are_actions(self, keys: Keys) -> Flags:
        """Flag the keys that have been a step, as opposed to only naming a topic or a category."""
        return np.asarray(self.table.slots["topic"][self._slots_of(keys)] != 0)

    def are_private(self, keys: Keys, min_visitors: int) -> Flags:
        """Flag the actions from URLs that too few visitors have taken for them to be shown to others."""
        visitors = np.bitwise_count(self.table.slots["visitor_bitmap"][self._slots_of(keys)].view(np.uint64))
        return np.logical_and(visitors > 0, visitors < min_visitors)

    def busiest(self, limit: int, min_visitors: int) -> tuple[Keys, Floats]:
        """Return the keys and the faded traffic of the busiest actions, leaving out private ones."""
        slots = self.table.slots
        public = np.flatnonzero(np.bitwise_count(slots["visitor_bitmap"].view(np.uint64)) >= min_visitors)
        traffic = slots["lasting"][public] * np.exp((slots["clock"][public] - self._site["clock"]) / LASTING_STEPS)
        order = np.lexsort((slots["key"][public], -traffic))[:limit]
        return slots["key"][public[order]], traffic[order].astype(np.float32)

    def _slots_of(self, keys: Keys) -> Ints:
        slots = np.empty(len(keys), np.int64)
        _look_up(self.arrays, np.array(keys, np.int64), slots)
        return slots

    def _prune(self) -> None:
        slots = self.table.slots
        self.table.remove_rarest(slots["mentions"])
        slots["mentions"] -= slots["mentions"] // 8  # so that names that were once common can be pruned
        occupied = np.flatnonzero(slots["key"])
        text = text_of(self.decode(slots["key"][occupied]))
        slots["start"][occupied] = text.offsets[:-1]
        self._text, self._text_used[0] = text.data.copy(), len(text.data)

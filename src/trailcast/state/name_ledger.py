"""The names that a shard has met, and its own contribution to what is known of them, as its journal holds it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trailcast.kernels.arrays import Ints, Keys, Records
from trailcast.kernels.compiling import compiled
from trailcast.kernels.hash_table import HashTable, claim
from trailcast.kernels.text import text_of
from trailcast.models.names import LASTING_STEPS, Mentions, NameTable
from trailcast.models.trail import Steps
from trailcast.state.journal import MAX_BATCH_BYTES, PAGES, PageMerger

_MENTION = np.dtype(
    [("key", "i8"), ("topic", "i8"), ("visitor_bitmap", "i8"), ("mentions", "i8"), ("steps", "i8"), ("weight", "f4")],
    align=True,
)
_BUDGET_SHARE = 1 / 10
_BYTES_BESIDES_TEXT = _MENTION.itemsize


def columns(entries: pa.RecordBatch) -> Mentions:
    return Mentions._make(entries[name].to_numpy() for name in Mentions._fields)


class NameTally:
    """Sums mentions by name."""

    def __init__(self) -> None:
        self._sums = HashTable(_MENTION)

    def add_mentions(self, keys: Keys) -> None:
        self._sums.reserve(len(keys))
        _add_mentions(self._sums.slots, self._sums.used, keys)

    def add_steps(self, steps: Steps) -> None:
        self._sums.reserve(len(steps.after))
        _add_steps(self._sums.slots, self._sums.used, steps)

    def take(self, names: NameTable) -> pa.RecordBatch:
        """Return the sums so far with their text, and reset the tally. Names whose text was pruned are left out."""
        sums = self._sums.records()
        self._sums.clear()
        text = names.decode(sums["key"])
        entries = pa.RecordBatch.from_arrays(
            [*(sums[name] for name in Mentions._fields), text], schema=NameLedger.schema
        )
        is_known = np.diff(text_of(text).offsets) > 0
        return entries if is_known.all() else entries.filter(is_known)


class NameLedger:
    name = b"names"
    schema = pa.schema(
        {
            "key": "int64",
            "topic": "int64",
            "visitor_bitmap": "int64",
            "mentions": "int64",
            "steps": "int64",
            "weight": "float32",
            "text": "string",
        }
    )
    """The stored columns, in their order. A change needs a new format."""

    def page_of(self, entries: pa.RecordBatch) -> NDArray[np.uint8]:
        return (columns(entries).key >> 8).astype(np.uint8)

    def merger(self, delta: pa.RecordBatch, budget: int, shards: int) -> PageMerger:
        kept = np.exp(-columns(delta).weight.sum() * shards / LASTING_STEPS)
        limit = min(budget * _BUDGET_SHARE / PAGES, MAX_BATCH_BYTES)

        def merge(old: pa.RecordBatch, new: pa.RecordBatch) -> pa.RecordBatch:
            entries = pa.concat_batches([new[::-1], old])  # newest first, since the latest topic holds
            both = columns(entries)
            keys, firsts, name_of = np.unique(both.key, return_index=True, return_inverse=True)
            topics, visitor_bitmap = np.zeros((2, len(keys)), np.int64)
            with_topic = np.flatnonzero(both.topic)[::-1]
            topics[name_of[with_topic]] = both.topic[with_topic]
            np.bitwise_or.at(visitor_bitmap, name_of, both.visitor_bitmap)
            mentions, steps = (np.bincount(name_of, sums).astype(np.int64) for sums in (both.mentions, both.steps))
            weights = np.bincount(name_of, both.weight * np.where(np.arange(len(entries)) < len(new), 1, kept))
            merged = [
                keys,
                topics,
                visitor_bitmap,
                mentions,
                steps,
                weights.astype(np.float32),
                entries["text"].take(firsts),
            ]
            return _pruned(pa.RecordBatch.from_arrays(merged, schema=self.schema), limit)

        return merge


def _pruned(entries: pa.RecordBatch, limit: float) -> pa.RecordBatch:
    if entries.nbytes <= limit:
        return entries
    order = np.lexsort((-columns(entries).weight, -columns(entries).mentions))
    sizes = pc.binary_length(entries["text"]).to_numpy()[order] + _BYTES_BESIDES_TEXT
    return entries.take(order[sizes.cumsum() <= limit])


@compiled
def _add_mentions(sums: Records, used: Ints, keys: Keys) -> None:
    for key in keys:
        if key != 0:
            sums[claim(sums, used, key)].mentions += 1


@compiled
def _add_steps(sums: Records, used: Ints, steps: Steps) -> None:
    for event in range(len(steps.after)):
        if steps.moved[event]:
            action = sums[claim(sums, used, steps.after[event].history[0])]
            action.topic = steps.after[event].topic
            action.visitor_bitmap |= steps.visitor_bit[event]
            action.steps += 1
            action.weight += steps.weight[event]


NAMES = NameLedger()

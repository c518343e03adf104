from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from trailcast.kernels.compiling import compiled
from trailcast.kernels.hash_table import HashTable, claim, find, prefetch
from trailcast.kernels.keys import key_of, keys_of

ENTRY = np.dtype([("key", "i8"), ("count", "i8")])


@compiled
def count(slots, used, keys):
    for key in keys:
        prefetch(slots, key)
        slots[claim(slots, used, key)].count += 1


@compiled
def count_of(slots, key):
    return slots[find(slots, key)].count


def keys_for(numbers):
    return keys_of(pa.array([f"page-{number}" for number in numbers]))


@pytest.mark.parametrize("seed", range(5))
def test_a_table_behaves_like_a_dict_through_growth_and_removal(seed):
    random, table, truth = np.random.default_rng(seed), HashTable(ENTRY), Counter()
    for _ in range(20):
        keys = keys_for(random.integers(3000, size=400))
        assert table.reserve(len(keys))
        count(table.slots, table.used, keys)
        truth.update(keys.tolist())
        doomed = random.integers(1, 6)
        table.remove(table.slots["count"] == doomed)
        truth = Counter({key: n for key, n in truth.items() if n != doomed})
        assert len(table) == len(truth)
        assert all(count_of(table.slots, key) == truth[key] for key in keys_for(range(3000)).tolist())


def test_a_full_table_drops_its_rarest_and_stays_within_its_limit():
    table, common = HashTable(ENTRY, max_bytes=2**16), keys_for(range(100))
    for start in range(100, 50_000, 200):
        while not table.reserve(300):
            table.remove_rarest(table.slots["count"])
        count(table.slots, table.used, np.concatenate([common, keys_for(range(start, start + 200))]))
    assert table.slots.nbytes <= 2**16
    assert len(table) > 1000
    assert {count_of(table.slots, key) for key in common} == {250}


def test_keys_do_not_collide_and_missing_text_is_zero():
    assert len(np.unique(keys_for(range(300_000)))) == 300_000
    assert keys_of(pa.array(["x", "a", None])[1:]).tolist() == [key_of("a"), 0]

from collections import defaultdict

import numpy as np
import pytest

from trailcast.kernels.compiling import compiled
from trailcast.kernels.keys import key_of
from trailcast.models.markov.counts import (
    BEST,
    FADE,
    QUICK,
    SLOW,
    CountChanges,
    CountTable,
    apply_noted,
    note,
    row_key,
    row_of,
    weight_of,
)

ACTIONS = np.array([key_of(f"page-{number}") for number in range(40)])


@compiled
def count(counts, row, actions):
    for action in actions:
        note(counts, row, action, 1, np.float32(1))
        apply_noted(counts)


@compiled
def read(counts, row, actions, weights):
    for index, action in enumerate(actions):
        weights[index] = weight_of(counts, row_of(counts, row), action)


def weights_in(table, row):
    weights = np.zeros(len(ACTIONS))
    read(table.with_room_for(0), row, ACTIONS, weights)
    return weights


@pytest.mark.parametrize("kind", [SLOW, QUICK])
@pytest.mark.parametrize("seed", range(3))
def test_a_row_fades_and_ranks_as_a_plain_sum_does(kind, seed):
    taken = ACTIONS[np.random.default_rng(seed).zipf(1.3, 5000) % len(ACTIONS)]
    table, row, truth = CountTable(2**25), row_key(kind, key_of("home")), defaultdict(float)
    count(table.with_room_for(len(taken)), row, taken)
    for age, action in enumerate(taken[::-1]):
        truth[action] += np.exp(-age * float(FADE[kind]))

    (stored,) = table.rows.records()
    assert stored["total"] == pytest.approx(sum(truth.values()), rel=1e-3)
    assert weights_in(table, row) == pytest.approx([truth[action] for action in ACTIONS], rel=0.01, abs=0.05)
    assert stored["weights"] == pytest.approx(sorted(truth.values())[::-1][:BEST], rel=0.01, abs=0.05)
    assert stored["actions"][0] == max(truth, key=truth.get)


def test_changes_in_bulk_favour_none_by_their_order():
    table, row = CountTable(2**25), row_key(SLOW, key_of("home"))
    weights = np.full(len(ACTIONS), 3000, np.float32)
    table.absorb(CountChanges(np.full(len(ACTIONS), row), ACTIONS, weights.astype(np.int64), weights), new=True)
    assert weights_in(table, row) == pytest.approx(weights)

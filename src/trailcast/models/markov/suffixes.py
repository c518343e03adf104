"""What the paper's three predictors share: a tree of the session's suffixes, with one tree for each category.

A node is a row of the counts. Its parent is the same suffix without its oldest action. The start of the session
counts as an action, so "searched at once" is a child of "searched".
"""

from typing import NamedTuple

import numpy as np

from trailcast.kernels.arrays import Arrays, Floats, Keys, Record
from trailcast.kernels.compiling import inner
from trailcast.kernels.lanes import Lanes
from trailcast.models.component import TopK
from trailcast.models.markov.counts import Counts, first_order_row, longer_suffix_row, note, weight_of
from trailcast.models.markov.predictor import ALL_SESSIONS, SharedCounts, context_row
from trailcast.models.retrieval.shortlist import CANDIDATES, Shortlist, load
from trailcast.models.trail import Steps

MAX_DEPTH = 5
_SESSION_START = 0


class Tree(NamedTuple):
    """The context whose trees are used, and scratch arrays for one prediction."""

    context: int
    path: Keys
    """The rows of a session's suffixes, shortest first."""
    candidates: Shortlist
    weights: Floats


class TreePredictor:
    """The base of the paper's predictors, which keep all their state in the counts. Each category has its own tree."""

    max_changes = 2 * (MAX_DEPTH - 1)  # a count for each node but the first, and CTW's log β for each but the last

    def __init__(self, context: int = ALL_SESSIONS) -> None:
        path, candidates = np.zeros(MAX_DEPTH, np.int64), Shortlist.empty()
        self.tree = Tree(context, path, candidates, np.zeros((1, CANDIDATES), np.float32))

    def checkpoint(self) -> Arrays:
        return {}

    def restore(self, stored: Arrays) -> None:
        """There is nothing outside the counts to restore."""


@inner
def learns(steps: Steps, event: int) -> bool:
    return bool(steps.moved[event] and steps.before[event].length > 0)


@inner
def predicts(trail: Record, top_k: TopK) -> bool:
    """Return whether to predict from this trail. A `top_k` with no columns asks for training only."""
    return bool(trail.length > 0 and top_k.actions.shape[1] > 0)


@inner
def find_path(tree: Tree, shared: SharedCounts, trail: Record) -> int:
    """Fill the tree's path for a session, and return its depth. A session with no category uses the global tree."""
    is_global = tree.context == ALL_SESSIONS or trail.contexts[tree.context] == 0
    tree.path[0] = first_order_row(trail.history[0]) if is_global else context_row(shared, trail, tree.context)
    depth: int = min(trail.length + 1, MAX_DEPTH)
    for age in range(1, depth):
        tree.path[age] = longer_suffix_row(tree.path[age - 1], trail, age, _SESSION_START)
    return depth


@inner
def note_path(tree: Tree, counts: Counts, depth: int, steps: Steps, event: int) -> None:
    """Count a step at every node of the path but the first, which `observe` counts."""
    for level in range(1, depth):
        note(counts, tree.path[level], steps.after[event].history[0], 1, steps.weight[event])


@inner
def candidate_weights(tree: Tree, counts: Counts, row: Record, chosen: int) -> Lanes:
    """A row's weight for each of the first `chosen` candidates."""
    tree.weights[:] = 0
    for lane in range(chosen if row.listed > 0 else 0):
        tree.weights[0, lane] = weight_of(counts, row, tree.candidates.actions[lane])
    return load(tree.weights, 0)


@inner
def listed_chances(tree: Tree, row: Record) -> Lanes:
    """Make a row's best successors the candidates, and return their probabilities.

    One visit is reserved for the unseen.
    """
    for lane in range(CANDIDATES):
        tree.candidates.actions[lane] = row.actions[lane] if lane < row.listed else 0
        tree.weights[0, lane] = row.weights[lane] if lane < row.listed else 0
    return load(tree.weights, 0) / (row.total + 1)

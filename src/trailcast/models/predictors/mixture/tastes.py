"""Learned vectors that let all of a visitor's recent actions speak for a candidate, where counts are too thin.

An action has one vector as a sign of taste and another as a thing to like. A candidate's score gains the product
of its own with the sum of the visitor's. Actions share a fixed number of vectors, by hash.
"""

import numpy as np

from trailcast.compiled import inner
from trailcast.models.arrays import Floats, Key, Keys, Record
from trailcast.models.lanes import WIDTH, Lanes, fill, load, maximum, minimum, store
from trailcast.models.table import aligned_zeros

_BUCKETS = 8192
_ACTIONS_HEARD = 12
_STALING = 0.8
_LEARNING_RATE = 0.015
_KEPT = 0.9998
_SPREAD = 0.1
_SEED = 0


def new_tastes() -> Floats:
    vectors = aligned_zeros((2 * _BUCKETS, WIDTH), np.float32)
    vectors[:_BUCKETS] = np.random.default_rng(_SEED).normal(0, _SPREAD, (_BUCKETS, WIDTH))
    return vectors


@inner
def taste_of(vectors: Floats, trail: Record) -> Lanes:
    taste, freshness = fill(0), 1.0
    for age in range(min(trail.length, _ACTIONS_HEARD)):
        taste += load(vectors, _as_sign(trail.history[age])) * freshness
        freshness *= _STALING
    return taste


@inner
def appeal_of(vectors: Floats, action: Key) -> Lanes:
    return load(vectors, _BUCKETS + _as_sign(action))


@inner
def train_tastes(vectors: Floats, trail: Record, candidates: Keys, errors: Floats) -> None:
    """One step of gradient descent, given the gradient at each candidate's score."""
    taste, gradient, freshness = taste_of(vectors, trail), fill(0), 1.0
    for lane in range(WIDTH):
        appeal, step = appeal_of(vectors, candidates[lane]), errors[lane] * _LEARNING_RATE
        gradient += appeal * step
        store(vectors, _BUCKETS + _as_sign(candidates[lane]), _bounded(appeal * _KEPT - taste * step))
    for age in range(min(trail.length, _ACTIONS_HEARD)):
        row = _as_sign(trail.history[age])
        store(vectors, row, _bounded(load(vectors, row) - gradient * freshness))
        freshness *= _STALING


@inner
def _bounded(vector: Lanes) -> Lanes:
    """Each side's gradient grows with the other, so without a bound the two could run away together."""
    return minimum(maximum(vector, -1), 1)


@inner
def _as_sign(action: Key) -> int:
    return int((action >> 8) & (_BUCKETS - 1))

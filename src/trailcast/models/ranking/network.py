"""A softmax over the candidates, scored by one hidden layer and a direct path, and trained by AdaGrad.

There are as many hidden units as lanes, so one vector holds a candidate's whole hidden layer.
"""

from typing import NamedTuple

import numpy as np

from trailcast.kernels.arrays import Floats, Record
from trailcast.kernels.compiling import inner
from trailcast.kernels.hash_table import aligned_zeros
from trailcast.kernels.lanes import (
    WIDTH,
    Lanes,
    exceeds,
    fill,
    largest,
    load,
    lowest_bit,
    matches,
    maximum,
    nonzero,
    sqrt,
    store,
    total,
)
from trailcast.kernels.maths import exp
from trailcast.models.ranking.embeddings import candidate_embedding, new_embeddings, session_vector_of, train_embeddings
from trailcast.models.ranking.features import LOG_SCALE, Feature, Features, lane_numbers
from trailcast.models.retrieval.shortlist import OTHER

# The rows of the weights: from each feature to the units, from each fact of the situation to the units, from the
# features straight to the score, and from the units to the score.
_FEATURES, _SITUATION, _DIRECT, _OUTPUT = 0, WIDTH, 2 * WIDTH, 2 * WIDTH + 1

_LEARNING_RATE = 0.16
_AVERAGING = 1 / 1000
_MEMORY = 1 - 1e-5
"""AdaGrad's sums fade, so that learning slows down but never stops."""
_LEAK = 0.1
"""A unit's slope below zero, which lets one that has gone quiet come back."""
_SEED = 0


class Network(NamedTuple):
    weights: Floats
    averages: Floats
    """The weights' running mean, which is free of the last few steps' noise, and makes the real predictions."""
    squares: Floats
    """The sum of each weight's squared gradients."""
    embeddings: Floats
    hidden: Floats
    """Scratch: the units for each candidate."""
    gradients: Floats
    scores: Floats


def new_network() -> Network:
    """An untrained network, which predicts as the interpolated Markov model does."""
    weights, averages, squares = aligned_zeros((3, _OUTPUT + 1, WIDTH), np.float32)
    weights[:_DIRECT] = np.random.default_rng(_SEED).normal(0, 0.2, (_DIRECT, WIDTH))
    weights[_DIRECT, Feature.MARKOV] = 1 / LOG_SCALE
    averages[:], squares[:] = weights, 1
    scratch = (aligned_zeros((rows, WIDTH), np.float32) for rows in (WIDTH, WIDTH, 1))
    return Network(weights, averages, squares, new_embeddings(), *scratch)


@inner
def forward(network: Network, weights: Floats, features: Features, chosen: int, trail: Record) -> Lanes:
    """The probability of each candidate, and of any other action."""
    table, session_vector = features.by_candidate, session_vector_of(network.embeddings, trail)
    bias = _weighted_sum(features.situation[0], weights[_SITUATION:_DIRECT])
    _multiply(table.T, weights, network.hidden, chosen, _rows_in_use(table))
    store(network.hidden, OTHER, _weighted_sum(table.T[OTHER], weights))
    for place in range(chosen + 1):
        lane = place if place < chosen else OTHER
        units = load(network.hidden, lane) + bias
        units = maximum(units, units * _LEAK)
        store(network.hidden, lane, units)
        network.scores[0, lane] = total(
            units * load(weights, _OUTPUT)
            + session_vector * candidate_embedding(network.embeddings, features.candidates[lane])
        )
    unused = matches(features.candidates, 0) - load(table, Feature.IS_OTHER)
    score = _weighted_sum(weights[_DIRECT], table) + load(features.shift_correction, 0) + load(network.scores, 0)
    score -= unused * 1000
    odds = exp(score - largest(score)) * (1 - unused)
    return odds / total(odds)


@inner
def train(network: Network, features: Features, trail: Record, chances: Lanes, taken: int, weight: float) -> None:
    """Take one step down the log-loss of the last `forward`, given the lane of the action that was taken."""
    lanes, hidden, errors = lane_numbers(features), network.hidden, network.scores[0]
    error = (chances - exceeds(lanes, taken - 1) + exceeds(lanes, taken)) * weight
    store(network.scores, 0, error)
    train_embeddings(network.embeddings, trail, features.candidates, errors)
    output_gradient, bias_gradient = _weighted_sum(errors, hidden), fill(0)
    for lane in range(WIDTH):  # each unit's output gives way to its error
        unit_errors = maximum(exceeds(load(hidden, lane), 0), _LEAK) * load(network.weights, _OUTPUT) * errors[lane]
        store(hidden, lane, unit_errors)
        bias_gradient += unit_errors
    _multiply(features.by_candidate, hidden, network.gradients, WIDTH, nonzero(error))
    for row in range(WIDTH):
        _descend(network, _FEATURES + row, load(network.gradients, row))
        _descend(network, _SITUATION + row, bias_gradient * features.situation[0, row])
        errors[row] = total(error * load(features.by_candidate, row))
    _descend(network, _DIRECT, load(network.scores, 0))
    _descend(network, _OUTPUT, output_gradient)


@inner
def _weighted_sum(weights: Floats, rows: Floats) -> Lanes:
    result = fill(0)
    for row in range(WIDTH):
        result += load(rows, row) * weights[row]
    return result


@inner
def _rows_in_use(rows: Floats) -> int:
    """A bit for each. Many features say nothing of any candidate, as when the site has no topics."""
    bits = 0
    for row in range(WIDTH):
        bits |= (nonzero(load(rows, row)) != 0) << row
    return bits


@inner
def _multiply(left: Floats, right: Floats, product: Floats, rows: int, terms: int) -> None:
    """The first rows of a product of square matrices, four at a time, so that `right` is read less often.

    `terms` has a bit for each column of `left` whose term may be other than 0.
    """
    for row in range(0, rows, 4):
        first = second = third = fourth = fill(0)
        remaining = terms
        while remaining:
            term, remaining = lowest_bit(remaining), remaining & (remaining - 1)
            values = load(right, term)
            first += values * left[row, term]
            second += values * left[row + 1, term]
            third += values * left[row + 2, term]
            fourth += values * left[row + 3, term]
        store(product, row, first)
        store(product, row + 1, second)
        store(product, row + 2, third)
        store(product, row + 3, fourth)


@inner
def _descend(network: Network, row: int, gradient: Lanes) -> None:
    squares = load(network.squares, row) * _MEMORY + gradient * gradient + (1 - _MEMORY)
    store(network.squares, row, squares)
    weights = load(network.weights, row) - gradient * _LEARNING_RATE / sqrt(squares)
    store(network.weights, row, weights)
    averages = load(network.averages, row)
    store(network.averages, row, averages + (weights - averages) * _AVERAGING)

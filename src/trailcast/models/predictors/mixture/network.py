"""A softmax over the candidates, scored by one hidden layer and a direct path, and trained by AdaGrad."""

from typing import NamedTuple

import numpy as np

from trailcast.compiled import inner
from trailcast.models.arrays import Floats
from trailcast.models.lanes import WIDTH, Lanes, exceeds, fill, largest, load, matches, maximum, sqrt, store, total
from trailcast.models.maths import exp
from trailcast.models.predictors.mixture.evidence import LOG_SCALE, Evidence, Feature, lane_numbers
from trailcast.models.table import aligned_zeros

_UNITS = 32
# The rows of the weights: each unit's on the features, each unit's on the situation, the direct path, and the output.
_FEATURES, _SITUATION, _DIRECT, _OUTPUT = 0, _UNITS, 2 * _UNITS, 2 * _UNITS + 1

_LEARNING_RATE = 0.16
_AVERAGING = 1 / 500
# AdaGrad's sums fade, so that learning slows down but never stops.
_MEMORY = 1 - 1e-5
_LEAK = 0.1
"""A unit's slope below zero, which lets one that has gone quiet come back."""
_SEED = 0


class Network(NamedTuple):
    weights: Floats
    averages: Floats
    """The weights' running mean, which is free of the last few steps' noise, and makes the real predictions."""
    squares: Floats
    """The sum of each weight's squared gradients."""
    hidden: Floats
    """Scratch: each unit's output for each candidate."""
    by_candidate: Floats
    """Scratch: the features, transposed."""
    errors: Floats
    """Scratch: the gradient at one layer."""


def new_network() -> Network:
    """An untrained network, which predicts as the interpolated Markov model does."""
    weights, averages, squares = aligned_zeros((3, _OUTPUT + 1, WIDTH), np.float32)
    weights[:_DIRECT] = np.random.default_rng(_SEED).normal(0, 0.2, (_DIRECT, WIDTH))
    weights[_DIRECT, Feature.MARKOV] = 1 / LOG_SCALE
    averages[:], squares[:] = weights, 1
    return Network(
        weights, averages, squares, *(aligned_zeros((rows, WIDTH), np.float32) for rows in (_UNITS, WIDTH, _UNITS + 2))
    )


@inner
def forward(network: Network, weights: Floats, evidence: Evidence) -> Lanes:
    """The probability of each candidate, and of any other action."""
    features = evidence.features
    score = _weighted_sum(weights[_DIRECT], features) + load(evidence.upheaval, 0)
    _weighted_sums(weights, features, network.hidden)
    for unit in range(_UNITS):
        bias = total(load(weights, _SITUATION + unit) * load(evidence.situation, 0))
        output = load(network.hidden, unit) + bias
        output = maximum(output, output * _LEAK)
        store(network.hidden, unit, output)
        score += output * weights[_OUTPUT, unit]
    unused = matches(evidence.candidates, 0) - load(features, Feature.IS_OTHER)
    score -= unused * 1000
    odds = exp(score - largest(score)) * (1 - unused)
    return odds / total(odds)


@inner
def train(network: Network, evidence: Evidence, chances: Lanes, taken: int, weight: float) -> None:
    """Take one step down the log-loss of the last `forward`, given the lane of the action that was taken."""
    lanes, errors = lane_numbers(evidence), network.errors
    error = (chances - exceeds(lanes, taken - 1) + exceeds(lanes, taken)) * weight
    for feature in range(WIDTH):
        for lane in range(WIDTH):
            network.by_candidate[lane, feature] = evidence.features[feature, lane]
    for unit in range(_UNITS):
        output = load(network.hidden, unit)
        errors[_UNITS + 1, unit] = total(error * output)
        store(errors, unit, error * maximum(exceeds(output, 0), _LEAK) * network.weights[_OUTPUT, unit])
    store(errors, _UNITS, error)
    gradients = network.hidden  # the outputs are no longer needed
    _weighted_sums(errors, network.by_candidate, gradients)
    for unit in range(_UNITS):
        _descend(network, _FEATURES + unit, load(gradients, unit))
        _descend(network, _SITUATION + unit, load(evidence.situation, 0) * total(load(errors, unit)))
    _descend(network, _DIRECT, _weighted_sum(errors[_UNITS], network.by_candidate))
    _descend(network, _OUTPUT, load(errors, _UNITS + 1))


@inner
def _weighted_sum(weights: Floats, rows: Floats) -> Lanes:
    result = fill(0)
    for row in range(WIDTH):
        result += load(rows, row) * weights[row]
    return result


@inner
def _weighted_sums(weights: Floats, rows: Floats, sums: Floats) -> None:
    """`_weighted_sum` for each unit, four at a time, so that each row is read a quarter as often."""
    for unit in range(0, _UNITS, 4):
        first = second = third = fourth = fill(0)
        for row in range(WIDTH):
            values = load(rows, row)
            first += values * weights[unit, row]
            second += values * weights[unit + 1, row]
            third += values * weights[unit + 2, row]
            fourth += values * weights[unit + 3, row]
        for offset, result in enumerate((first, second, third, fourth)):
            store(sums, unit + offset, result)


@inner
def _descend(network: Network, row: int, gradient: Lanes) -> None:
    squares = load(network.squares, row) * _MEMORY + gradient * gradient + (1 - _MEMORY)
    store(network.squares, row, squares)
    weights = load(network.weights, row) - gradient * _LEARNING_RATE / sqrt(squares)
    averages = load(network.averages, row)
    store(network.weights, row, weights)
    store(network.averages, row, averages + (weights - averages) * _AVERAGING)

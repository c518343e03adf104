"""A softmax over the candidates, scored by one hidden layer, a direct path and the embeddings, and trained by AdaGrad.

The features have a lane for each candidate, and the hidden layer a lane for each unit.

The idea is to start as the interpolated Markov model and learn online how to correct it. AdaGrad is from Duchi, Hazan
and Singer (2011). Predictions use a moving average of the weights, a form of Polyak averaging.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from trailcast.kernels.arrays import Arrays, Floats, Ints, Record, by_name, copy_matching
from trailcast.kernels.compiling import inner
from trailcast.kernels.hash_table import aligned_zeros
from trailcast.kernels.lanes import (
    Lanes,
    any_nonzero,
    exceeds,
    largest,
    maximum,
    operations_for,
    store,
    total,
    total_of_both,
)
from trailcast.kernels.maths import adagrad, exp
from trailcast.models.ranking.embeddings import candidate_embedding, embed_session, new_embeddings, train_embeddings
from trailcast.models.ranking.features import (
    FEATURES,
    LOG_SCALE,
    PADDED_FEATURES,
    SITUATIONS,
    Feature,
    Features,
    Situation,
)
from trailcast.models.retrieval.shortlist import CANDIDATES, OTHER, fill, load, matches, only_lane

HIDDEN_UNITS = 32
"""More units can tell more situations apart, but learn more slowly and take proportionally more time."""
LEARNING_RATE = 0.16
"""A higher rate learns a new site sooner, and is noisier once it has."""
LEAK = 0.1
"""The leaky ReLU's slope below zero, which lets an inactive unit recover."""

_FEWEST_AVERAGED, _MOST_AVERAGED = 500, 3000
"""The steps that the weights' moving average spans: at first, and in the end.

A longer span removes more noise, and follows a change later. A shorter one would let one visitor sway a young network.
"""
_MEMORY = 1 - 1e-5
"""The decay of AdaGrad's sums of squares, which keeps the step size from shrinking to nothing."""
_SEED = 0

_fill_units, _load_units, _ = operations_for(HIDDEN_UNITS)
_, _load_direct, _ = operations_for(FEATURES)


class Weights(NamedTuple):
    features: Floats
    """From each feature to the hidden units."""
    situation: Floats
    """From each fact of the situation to the hidden units."""
    direct: Floats
    """One row: from the features straight to the score."""
    output: Floats
    """One row: from the hidden units to the score."""

    @classmethod
    def zeros(cls) -> "Weights":
        shapes = ((FEATURES, HIDDEN_UNITS), (SITUATIONS, HIDDEN_UNITS), (1, FEATURES), (1, HIDDEN_UNITS))
        return cls._make(aligned_zeros(shape, np.float32) for shape in shapes)

    def named(self) -> Arrays:
        """Views in which each feature's weights go by its name."""
        return {
            "features": by_name(self.features, Feature.__members__),
            "situation": by_name(self.situation, Situation.__members__),
            "direct": by_name(self.direct[0], Feature.__members__),
            "output": self.output[0],
        }


class _Scratch(NamedTuple):
    hidden: Floats
    """The units, for each candidate."""
    scores: Floats
    gradients: Floats
    direct_gradient: Floats
    terms: Ints


class Network(NamedTuple):
    weights: Weights
    averages: Weights
    """The weights' running mean, which is free of the last few steps' noise, and makes the real predictions."""
    squares: Weights
    """The sum of each weight's squared gradients."""
    embeddings: Floats
    scratch: _Scratch

    def named(self) -> Arrays:
        copies = {"weights": self.weights, "averages": self.averages, "squares": self.squares}
        arrays = {f"{copy}.{name}": array for copy, each in copies.items() for name, array in each.named().items()}
        return arrays | {"embeddings": self.embeddings}

    def restore(self, stored: Arrays) -> None:
        """Load stored weights. A feature that they lack starts at zero, so that predictions are unchanged."""
        for name, array in self.named().items():
            if array.dtype.names and not name.startswith("squares"):
                for feature in set(array.dtype.names).difference(stored[name].dtype.names or ()):
                    array[feature] = 0
            copy_matching(stored[name], array)


def new_network() -> Network:
    """An untrained network, which predicts as the interpolated Markov model does."""
    weights, averages, squares, random = Weights.zeros(), Weights.zeros(), Weights.zeros(), np.random.default_rng(_SEED)
    for layer in (weights.features, weights.situation):
        layer[:] = random.normal(0, 0.2, layer.shape)
    weights.direct[0, Feature.MARKOV] = 1 / LOG_SCALE
    for layer, average, square in zip(weights, averages, squares, strict=True):
        average[:], square[:] = layer, 1
    shapes = ((CANDIDATES, HIDDEN_UNITS), (1, CANDIDATES), (PADDED_FEATURES, HIDDEN_UNITS), (1, FEATURES))
    hidden, scores, gradients, direct_gradient = (aligned_zeros(shape, np.float32) for shape in shapes)
    scratch = _Scratch(hidden, scores, gradients, direct_gradient, np.zeros(max(FEATURES, CANDIDATES), np.int64))
    return Network(weights, averages, squares, new_embeddings(), scratch)


@inner
def forward(network: Network, weights: Weights, features: Features, chosen: int, trail: Record) -> Lanes:
    """The probability of each of the `chosen` candidates, and of any other action."""
    table, scratch, session = features.by_candidate, network.scratch, embed_session(network.embeddings, trail)
    bias = _weighted_units(features.situation[0], weights.situation, SITUATIONS)
    used = scratch.terms[: _list_used_features(table, scratch.terms)]
    _multiply(table.T, weights.features, scratch.hidden, chosen, used)
    store(scratch.hidden, OTHER, _weighted_units(table.T[OTHER], weights.features, FEATURES))
    for place in range(chosen + 1):
        lane = place if place < chosen else OTHER
        units = _load_units(scratch.hidden, lane) + bias
        units = maximum(units, units * LEAK)
        store(scratch.hidden, lane, units)
        affinity = session * candidate_embedding(network.embeddings, features.candidates[lane])
        scratch.scores[0, lane] = total_of_both(units * _load_units(weights.output, 0), affinity)
    score = fill(0)
    for feature in used:
        score += load(table, feature) * weights.direct[0, feature]
    unused = matches(features.candidates, 0) - load(table, Feature.IS_OTHER)
    score = score + load(features.shift_correction, 0) + load(scratch.scores, 0)
    score -= unused * 1000
    odds = exp(score - largest(score)) * (1 - unused)
    return odds / total(odds)


@inner
def train(
    network: Network, features: Features, trail: Record, chances: Lanes, taken: int, weight: float, age: int
) -> None:
    """Take one step down the log-loss of the last `forward`, given the lane of the action that was taken.

    `age` is how many steps the network has seen.
    """
    scratch, error = network.scratch, (chances - only_lane(taken)) * weight
    store(scratch.scores, 0, error)
    train_embeddings(network.embeddings, trail, features.candidates, scratch.scores[0])
    output_gradient = _weighted_units(scratch.scores[0], scratch.hidden, CANDIDATES)
    bias_gradient, wrong = _propagate_to_units(network.weights, scratch)
    _multiply(features.by_candidate, scratch.hidden, scratch.gradients, FEATURES, scratch.terms[:wrong])

    weights, squares, averages = network.weights, network.squares, network.averages
    rate = 1 / min(_FEWEST_AVERAGED + age / 10, _MOST_AVERAGED)
    for row in range(FEATURES):
        _descend_units(
            weights.features, squares.features, averages.features, row, _load_units(scratch.gradients, row), rate
        )
        scratch.direct_gradient[0, row] = total(error * load(features.by_candidate, row))
    for row in range(SITUATIONS):
        gradient = bias_gradient * features.situation[0, row]
        _descend_units(weights.situation, squares.situation, averages.situation, row, gradient, rate)
    _descend_units(weights.output, squares.output, averages.output, 0, output_gradient, rate)
    _descend_direct(weights.direct, squares.direct, averages.direct, 0, _load_direct(scratch.direct_gradient, 0), rate)


@inner
def _propagate_to_units(weights: Weights, scratch: _Scratch) -> tuple[Lanes, int]:
    """Replace each unit's output by its error, and list in `scratch.terms` the candidates that have an error.

    Returns the errors summed over the candidates, and the length of the list.
    """
    summed, wrong = _fill_units(0), 0
    for lane in range(CANDIDATES):
        slopes = maximum(exceeds(_load_units(scratch.hidden, lane), 0), LEAK)
        errors = slopes * _load_units(weights.output, 0) * scratch.scores[0, lane]
        store(scratch.hidden, lane, errors)
        summed += errors
        scratch.terms[wrong] = lane
        wrong += scratch.scores[0, lane] != 0
    return summed, wrong


@inner
def _weighted_units(factors: Floats, rows: Floats, count: int) -> Lanes:
    result = _fill_units(0)
    for row in range(count):
        result += _load_units(rows, row) * factors[row]
    return result


@inner
def _list_used_features(table: Floats, used: Ints) -> int:
    """List in `used` the features that are not all zeros, and return their number. The product can skip the rest."""
    count = 0
    for row in range(FEATURES):
        used[np.uint64(count)] = row
        count += any_nonzero(load(table, row))
    return count


@inner
def _multiply(left: Floats, right: Floats, product: Floats, rows: int, terms: Ints) -> None:
    """The first rows of a matrix product, four at a time, so that `right` is read less often.

    `terms` lists the columns of `left` whose term may be other than 0.
    """
    for row in range(0, rows, 4):
        first = second = third = fourth = _fill_units(0)
        for term in terms:
            values, column = _load_units(right, term), np.uint64(term)
            first += values * left[row, column]
            second += values * left[row + 1, column]
            third += values * left[row + 2, column]
            fourth += values * left[row + 3, column]
        store(product, row, first)
        store(product, row + 1, second)
        store(product, row + 2, third)
        store(product, row + 3, fourth)


def _descent_for(
    load_row: Callable[[Floats, int], Lanes],
) -> Callable[[Floats, Floats, Floats, int, Lanes, float], None]:
    """Build the AdaGrad update for one row of weights, at the width that `load_row` reads."""

    @inner
    def descend(
        weights: Floats, squares: Floats, averages: Floats, row: int, gradient: Lanes, averaging: float
    ) -> None:
        moved, summed = adagrad(load_row(weights, row), load_row(squares, row), gradient, LEARNING_RATE, _MEMORY)
        store(weights, row, moved)
        store(squares, row, summed)
        store(averages, row, load_row(averages, row) + (moved - load_row(averages, row)) * averaging)

    return descend


_descend_units, _descend_direct = _descent_for(_load_units), _descent_for(_load_direct)

"""The small network that turns a step's features into its term of a log-likelihood ratio.

It learns from splices, by making the running sum of its terms tell them from histories that went on unchanged.
"""

import math
from typing import NamedTuple

import numpy as np

from trailcast.kernels.arrays import Floats, Ints
from trailcast.kernels.compiling import compiled, inner
from trailcast.kernels.hash_table import aligned_zeros
from trailcast.kernels.lanes import Lanes, exceeds, maximum, store, total
from trailcast.kernels.maths import exp
from trailcast.models.drift.features import FEATURES, LANES, OFFSETS, DriftFeature
from trailcast.models.drift.history import SEGMENTS, fill, load

# A network has a row of weights for each hidden unit, whose last is the unit's output weight, and a linear row.
_HIDDEN = 8
"""More hidden units can combine the features in more ways, and take longer at every scored step."""
_LINEAR, _OUTPUT = _HIDDEN, FEATURES
WEIGHT_NAMES = (*DriftFeature.__members__, "OUTPUT")
"""The names under which each unit's weights are stored, in order."""

_BATCH = 32
"""The examples in one update. More give a steadier gradient, and make each update slower."""
_EPOCHS, _MOST_UPDATES = 32, 400
"""These bound a refit's training. More fit the splices better, and take longer."""
_RATE = 0.01
"""The first learning rate of a refit. A higher one adapts in fewer updates, and undoes more of the last fit."""
_DECAY = 0.3
"""The weight decay while no splice stands out. More resists fitting noise, and weakens faint true signals."""
_UNJUDGED_STEPS = 11
"""The loss skips this many of a segment's first steps. Fewer reward early detection, on noisier evidence."""
# The prior odds that an unspliced history holds a real change, so that the loss does not punish finding one.
# Higher odds tolerate more real changes in the sample, and also forgive more false alerts.
_HIDDEN_CHANGES, _MORE_IF_CLEAR = 0.02, 0.5
_CERTAIN = 1e20
"""The prior odds that a splice holds a change."""
_SCALES = np.linspace(0.1, 1, 19)


class Examples(NamedTuple):
    """Segments in pairs, of which the second is a splice."""

    features: Floats
    """By segment, feature and step."""
    lengths: Ints


def first_network(seed: int) -> Floats:
    """Return an untrained network, which counts a topic that the old steps lack as a sign of change."""
    network = np.random.default_rng(seed).normal(0, 0.2, (_HIDDEN + 1, FEATURES + 1)).astype(np.float32)
    network[_LINEAR] = network[:, _OUTPUT] = 0
    network[_LINEAR, [DriftFeature.CONSTANT, DriftFeature.OLD_UNSEEN]] = -0.25, 0.7
    return network


@inner
def terms_of(network: Floats, features: Floats) -> Lanes:
    terms = _activation(network, _LINEAR, features)
    for unit in range(_HIDDEN):
        terms += maximum(_activation(network, unit, features), 0.0) * network[unit, _OUTPUT]
    return terms


def train(network: Floats, examples: Examples, clarity: float, random: np.random.Generator) -> Floats:
    """Improve the network by AdamW.

    `clarity` is the share of splices that have stood out so far. The lower it is, the more the weights are held
    back; the higher, the more an unspliced history that looks changed is believed to be.
    """
    network, count = network.copy(), len(examples.lengths)
    gradient, moments = np.zeros_like(network), np.zeros((2, *network.shape), np.float32)
    work = aligned_zeros((network.size + _HIDDEN + 1, SEGMENTS), np.float32)
    decay = np.where(np.isin(np.arange(FEATURES + 1), OFFSETS), 0, _DECAY * (1 - clarity)).astype(np.float32)
    odds, updates = _prior_odds(count, clarity), min(_EPOCHS * count // _BATCH, _MOST_UPDATES)
    for update, batch in enumerate(random.integers(count, size=(updates, _BATCH))):
        _differentiate(network, *examples, odds, batch, work[: _HIDDEN + 1], work[_HIDDEN + 1 :], gradient)
        _adamw(network, gradient, moments, decay, update + 1, _RATE * (1 - update / updates))
    return network


def calibrate(network: Floats, unseen: Examples, clarity: float) -> float:
    """Return the factor that makes the network's ratios likeliest on examples of other visitors than it learned from.

    This is temperature scaling (Guo and others, 2017). A network that has seen few visitors is too sure of itself.
    """
    ratios = np.zeros(len(unseen.lengths), np.float32)
    _sum_terms(network, *unseen, ratios)
    scaled, odds = _SCALES[:, None] * ratios, _prior_odds(len(ratios), clarity)
    likelihoods = np.logaddexp(0, scaled + np.log(odds)) - np.logaddexp(0, scaled)
    return float(_SCALES[likelihoods.sum(axis=1).argmax()])


def _prior_odds(count: int, clarity: float) -> Floats:
    return np.resize(np.array([_HIDDEN_CHANGES + _MORE_IF_CLEAR * clarity**2, _CERTAIN], np.float32), count)


@compiled
def _adamw(network: Floats, gradient: Floats, moments: Floats, decay: Floats, updates: int, rate: float) -> None:
    correction = 1 / (1 - 0.99**updates)
    for unit in range(len(network)):
        weights, slopes, mean, square = network[unit], gradient[unit], moments[0, unit], moments[1, unit]
        for each in range(len(weights)):
            mean[each] += 0.1 * (slopes[each] - mean[each])
            square[each] += 0.01 * (slopes[each] ** 2 - square[each])
            direction = mean[each] / (math.sqrt(square[each] * correction) + 1e-6)
            weights[each] -= rate * (direction + decay[each] * weights[each])


@compiled
def _sum_terms(network: Floats, examples: Floats, lengths: Ints, ratios: Floats) -> None:
    for example in range(len(ratios)):
        ratios[example] = total(terms_of(network, examples[example]) * exceeds(lengths[example], load(LANES, 0)))


@inner
def _activation(network: Floats, unit: int, features: Floats) -> Lanes:
    activation = fill(0.0)
    for feature in range(FEATURES):
        activation += load(features, feature) * network[unit, feature]
    return activation


@compiled
def _differentiate(
    network: Floats,
    examples: Floats,
    lengths: Ints,
    odds: Floats,
    batch: Ints,
    units: Floats,
    sums: Floats,
    gradient: Floats,
) -> None:
    """The gradient of a batch's logistic loss, given each example's prior odds of a change.

    `sums` gathers it lane by lane, and is left all zeros.
    """
    for example in batch:
        features = examples[example]
        terms = _activation(network, _LINEAR, features)
        for unit in range(_HIDDEN):
            store(units, unit, maximum(_activation(network, unit, features), 0.0))
            terms += load(units, unit) * network[unit, _OUTPUT]
        errors = _errors(terms, lengths[example], odds[example], units)
        for unit in range(_HIDDEN + 1):
            first, blame = unit * (FEATURES + 1), errors
            if unit != _LINEAR:
                store(sums, first + _OUTPUT, load(sums, first + _OUTPUT) + errors * load(units, unit))
                blame = errors * exceeds(load(units, unit), 0.0) * network[unit, _OUTPUT]
            for feature in range(FEATURES):
                store(sums, first + feature, load(sums, first + feature) + blame * load(features, feature))
    for weight in range(len(sums)):
        gradient[weight // (FEATURES + 1), weight % (FEATURES + 1)] = total(load(sums, weight))
        store(sums, weight, fill(0.0))


@inner
def _errors(terms: Lanes, length: int, odds: float, units: Floats) -> Lanes:
    """The loss's slope in each step's term, which is part of the running sum at that step and every later one."""
    store(units, _LINEAR, terms)
    running = units[_LINEAR]
    for step in range(1, SEGMENTS):
        running[step] += running[step - 1]
    judged = exceeds(length, load(LANES, 0)) * exceeds(load(LANES, 0) + 1.0, _UNJUDGED_STEPS)
    against = exp(0.0 - maximum(load(units, _LINEAR), -30.0))
    changed = odds / (against + odds)
    store(units, _LINEAR, (1.0 / (against + 1.0) - changed) * judged)
    for step in range(SEGMENTS - 2, -1, -1):
        running[step] += running[step + 1]
    return load(units, _LINEAR)

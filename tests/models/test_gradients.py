"""Both hand-written networks, against finite differences of their losses as NumPy computes them."""

import numpy as np
import pytest

from trailcast.kernels.compiling import compiled
from trailcast.kernels.hash_table import aligned_zeros
from trailcast.models.drift import network as drift_network
from trailcast.models.drift.features import FEATURES as DRIFT_FEATURES
from trailcast.models.drift.history import SEGMENTS
from trailcast.models.ranking.features import FEATURES, Feature, Features
from trailcast.models.ranking.network import LEAK, LEARNING_RATE, Weights, forward, new_network, train
from trailcast.models.retrieval.shortlist import OTHER
from trailcast.models.trail import TRAIL


def slopes(loss, weights, step=1e-6):
    found = np.zeros(weights.shape)
    for place in np.ndindex(weights.shape):
        weights[place] += step
        above = loss()
        weights[place] -= 2 * step
        found[place] = (above - loss()) / (2 * step)
        weights[place] += step
    return found


@compiled
def train_once(network, features, chosen, trails, taken):
    train(network, features, trails[0], forward(network, network.weights, features, chosen, trails[0]), taken, 1.0, 0)


@pytest.mark.parametrize(("chosen", "taken"), [(5, 2), (OTHER, OTHER)])
def test_the_rankers_step_follows_its_gradient(chosen, taken):
    random, network, features = np.random.default_rng(chosen), new_network(), Features.empty()
    features.candidates[:chosen] = np.arange(1, chosen + 1) << 8
    lanes = [*range(chosen), OTHER]
    features.by_candidate[:FEATURES, lanes] = random.normal(0, 0.5, (FEATURES, len(lanes)))
    features.by_candidate[Feature.IS_OTHER] = np.arange(OTHER + 1) == OTHER
    features.situation[:] = random.normal(0, 0.5, features.situation.shape)
    for layer in network.weights:
        layer[:] = random.normal(0, 0.2, layer.shape)
    before = Weights._make(layer.astype(float) for layer in network.weights)
    table = features.by_candidate[:FEATURES, lanes].T.astype(float)

    def loss():
        units = table @ before.features + features.situation @ before.situation
        scores = np.maximum(units, LEAK * units) @ before.output[0] + table @ before.direct[0]
        return np.logaddexp.reduce(scores) - scores[lanes.index(taken)]

    train_once(network, features, chosen, np.zeros(1, TRAIL), taken)
    for old, new, squares in zip(before, network.weights, network.squares, strict=True):
        followed, expected = (old - new) * np.sqrt(squares) / LEARNING_RATE, slopes(loss, old)
        assert followed == pytest.approx(expected, abs=0.02 * np.abs(expected).max())


def test_the_drift_networks_gradient():
    random = np.random.default_rng(0)
    network = random.normal(0, 0.2, drift_network.first_network(0).shape).astype(np.float32)
    examples = aligned_zeros((4, DRIFT_FEATURES, SEGMENTS), np.float32)
    examples[:] = random.normal(0, 0.5, examples.shape)
    lengths, odds = np.array([SEGMENTS, 14, 20, 12]), np.array([1e20, 0.02, 0.3, 1e20], np.float32)
    work, gradient = aligned_zeros((network.size + len(network), SEGMENTS), np.float32), np.zeros_like(network)
    units, sums = work[: len(network)], work[len(network) :]
    drift_network._differentiate(network, examples, lengths, odds, np.arange(4), units, sums, gradient)
    exact = network.astype(float)

    def loss():
        activations = exact[:, :-1] @ examples
        terms = activations[:, -1] + exact[:-1, -1] @ np.maximum(activations[:, :-1], 0)
        running, steps = terms.cumsum(axis=1), np.arange(SEGMENTS)
        judged = (steps < lengths[:, None]) & (steps >= drift_network._UNJUDGED_STEPS)
        return ((np.logaddexp(0, running) - np.logaddexp(0, running + np.log(odds[:, None]))) * judged).sum()

    expected = slopes(loss, exact)
    assert gradient == pytest.approx(expected, abs=0.02 * np.abs(expected).max())

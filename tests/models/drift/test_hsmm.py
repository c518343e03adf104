import itertools

import numpy as np
import pytest

from trailcast.models.drift import hsmm
from trailcast.models.drift.hsmm import DURATIONS, END, HSMM, STATES, SYMBOLS


def random_model(random):
    counts = np.zeros(1, HSMM)
    for part in HSMM.names:
        counts[part] = random.exponential(10, counts[part].shape)
    return hsmm.from_counts(counts)


def enumerated(model, symbols):
    """The sum over every path of states. The last stay may run on past the end."""
    total = 0.0
    for path in itertools.product(range(STATES), repeat=len(symbols)):
        stays = [(state, len(list(run))) for state, run in itertools.groupby(path)]
        chance = float(model["initial"][path[0]]) * model["emission"][path, symbols].prod(dtype=float)
        for (state, length), (following, _) in itertools.pairwise(stays):
            chance *= model["duration"][state, length - 1 : length].sum() * model["transition"][state, following]
        total += chance * model["duration"][path[-1], stays[-1][1] - 1 :].sum()
    return total


def sampled(model, random, length):
    def draw(chances, size=None):
        return np.searchsorted(np.cumsum(chances), random.random(size) * 0.999999)

    symbols, state = [], draw(model["initial"])
    while len(symbols) < length:
        symbols += list(draw(model["emission"][state], 1 + draw(model["duration"][state])))
        state = draw(model["transition"][state])
    return symbols[:length]


@pytest.mark.parametrize("length", [1, 2, 5, DURATIONS + 2])
def test_the_likelihood_equals_brute_force_enumeration(length):
    random = np.random.default_rng(length)
    model, symbols = random_model(random), random.integers(SYMBOLS, size=length)
    padded = np.array([[*symbols, END, END]], np.int8)
    assert hsmm.log_likelihoods(model, padded).sum() == pytest.approx(np.log(enumerated(model[0], symbols)), abs=1e-4)


def test_each_round_of_em_raises_the_likelihood():
    random = np.random.default_rng(0)
    source, model = random_model(random), random_model(random)
    sequences = np.array([sampled(source[0], random, 30) for _ in range(100)], np.int8)
    likelihoods = []
    for _ in range(8):
        likelihoods.append(hsmm.log_likelihoods(model, sequences).sum(dtype=float))
        model = hsmm.fit(model, sequences, 1)
    assert np.all(np.diff(likelihoods) > 0)


def test_em_recovers_planted_parameters():
    random = np.random.default_rng(1)
    planted = np.zeros(1, HSMM)
    planted["initial"] = 0.6, 0.3, 0.1
    planted["transition"] = [[0, 0.8, 0.2], [0.3, 0, 0.7], [0.5, 0.5, 0]]
    planted["duration"] = [[0.7, 0.3, 0, 0, 0, 0], [0, 0.1, 0.8, 0.1, 0, 0], [0.1, 0, 0, 0.1, 0.3, 0.5]]
    planted["emission"][0, :, :4] = [[0.7, 0.1, 0.1, 0.1], [0.1, 0.7, 0.1, 0.1], [0.05, 0.05, 0.5, 0.4]]
    sequences = np.array([sampled(planted[0], random, 40) for _ in range(800)], np.int8)

    fitted = hsmm.fit(random_model(random), sequences, 150)[0]

    order = np.argsort(fitted["emission"].argmax(axis=1))
    for part in HSMM.names:
        found = fitted[part][order][:, order] if part == "transition" else fitted[part][order]
        np.testing.assert_allclose(found, planted[0][part], atol=0.06, err_msg=part)

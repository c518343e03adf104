import numba
import numpy as np
import pytest

from trailcast.models.intent.bayesian_regression import MEAN, copy_by_name, prior_of, update
from trailcast.models.intent.numeric_features import WIDTH


@numba.njit
def train(posterior, features, labels):
    for index, label in enumerate(labels):
        chance = 1 / (1 + np.exp(-(posterior[MEAN] * features[index]).sum()))
        update(posterior, features[index : index + 1].copy(), chance, label, 1.0)


def newton(features, labels, variance):
    """The exact mode of the posterior, and the covariance of Laplace's approximation there."""
    weights = np.zeros(WIDTH)
    for _ in range(10):
        chances = 1 / (1 + np.exp(-features @ weights))
        covariance = np.linalg.inv(features.T * chances * (1 - chances) @ features + np.eye(WIDTH) / variance)
        weights += covariance @ (features.T @ (labels - chances) - weights / variance)
    return weights, covariance


def test_one_pass_comes_close_to_the_batch_solution_on_correlated_features():
    random = np.random.default_rng(0)
    features = (random.normal(size=(4000, 1)) + random.normal(0, 0.5, (4000, WIDTH))).astype(np.float32)
    labels = random.random(4000) < 1 / (1 + np.exp(-features @ random.normal(0, 0.2, WIDTH)))
    train(posterior := prior_of(np.full(WIDTH, 0.05)), features, labels)
    weights, covariance = newton(features, labels, 0.05)
    assert posterior[MEAN] == pytest.approx(weights, abs=0.02)
    assert np.diag(posterior) == pytest.approx(np.diag(covariance), rel=0.1)


def test_weights_follow_their_names():
    stored, posterior = np.array([[1, 2], [2, 3], [7, 8], [9, 9]]), prior_of(np.full(WIDTH, 0.5))
    copy_by_name(stored, ["a", "b"], posterior, ["b", "new", "a"])
    assert posterior[[0, 1, 2, MEAN], :3].tolist() == [[3, 0, 2], [0, 0.5, 0], [2, 0, 1], [8, 0, 7]]

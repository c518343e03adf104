"""Two stacked logistic regressions for each outcome (Wolpert, 1992).

The first has hashed features (Weinberger and others, 2009) and is trained by AdaGrad: it learns what each page means.
The second corrects its log-odds by the numeric features, and learns how far to trust them.
"""

from typing import NamedTuple

import numpy as np

from trailcast.kernels.arrays import Floats, Ints, Keys, Record, Records
from trailcast.kernels.compiling import inner
from trailcast.kernels.lanes import floor, maximum, minimum, store
from trailcast.kernels.maths import adagrad
from trailcast.models.intent import bayesian_regression
from trailcast.models.intent.bayesian_regression import MEAN, log_odds_of, prior_of
from trailcast.models.intent.hashed_features import BUCKETS, FEATURES, hash_features
from trailcast.models.intent.numeric_features import BIAS, HASHED, WIDTH, describe, load
from trailcast.models.intent.pending_labels import EXAMPLE

_LEARNING_RATE = 0.04
"""A higher rate learns a rare action sooner, and makes the chances of common ones noisier."""
_BANDS_LEARNING_RATE = 0.12
"""Higher, since a number's band must learn its effect alone, while several features share that of an action."""
_MEMORY = 1 - 1e-4
"""The share of AdaGrad's squared gradients that survives an update. More settles the weights, which adapt later."""
# The log-odds of the end, and of a goal, before anything is learned. Lower ones suit a site with long sessions and rare
# goals, and take any other site longer to unlearn.
_PRIOR_LOG_ODDS = (-1.5, -3.0)
_PRIOR_VARIANCE, _BIAS_VARIANCE, _HASHED_VARIANCE = 0.03, 1.0, 0.2
"""Of the second regression's weights. A larger one learns a strong effect sooner, and more noise with it."""
_EXAMPLES_PER_STRIDE, _LONGEST_STRIDE = 50_000, 16
"""The second regression has few weights and dear updates, so it skips more and more examples as it settles."""
_NUMBER_UNITS = 16
"""An example keeps each numeric feature in one byte, as a multiple of 1 over this."""
_WEIGHT, _SQUARES = range(2)


class Regressions(NamedTuple):
    weights: Floats
    """By bucket and outcome: the weight, and the sum of its squared gradients."""
    posteriors: Floats
    examples: Ints
    """How many each outcome has learned from."""
    number_keys: Keys
    """The keys of the names in `input.numbers`."""

    @classmethod
    def untrained(cls, outcomes: int, number_keys: Keys) -> "Regressions":
        weights, variances = np.zeros((BUCKETS, outcomes, 2), np.float32), np.full(WIDTH, _PRIOR_VARIANCE, np.float32)
        weights[..., _SQUARES], variances[[BIAS, HASHED]] = 1, (_BIAS_VARIANCE, _HASHED_VARIANCE)
        posteriors = np.array([prior_of(variances)] * outcomes)
        return cls(weights, posteriors, np.zeros(outcomes, np.int64), number_keys)


class Scratch(NamedTuple):
    """Room for one example, and for one row of numeric features."""

    examples: Records
    features: Floats

    @classmethod
    def empty(cls) -> "Scratch":
        return cls(np.zeros(1, EXAMPLE), np.zeros((1, WIDTH), np.float32))


@inner
def predict(
    model: Regressions, trail: Record, profile: Record, behaviour: int, price: float, scratch: Scratch, chances: Floats
) -> None:
    """Write each outcome's chance, and leave the example in `scratch`. `price` is the site's usual one."""
    example, features = scratch.examples[0], scratch.features
    hash_features(trail, behaviour, profile, model.number_keys, example.buckets)
    describe(profile, price, features)
    store(features, 0, minimum(maximum(floor(load(features, 0) * _NUMBER_UNITS + 0.5), -127), 127))
    for index in range(WIDTH):
        example.numbers[index] = np.int8(features[0, index])
    numbers = load(features, 0) * (1 / _NUMBER_UNITS)
    for outcome in range(len(chances)):
        hashed, posterior = _hashed_log_odds(model, example, outcome), model.posteriors[outcome]
        chances[outcome] = _chance(outcome, hashed * (1 + posterior[MEAN, HASHED]) + log_odds_of(posterior, numbers))


@inner
def learn(model: Regressions, example: Record, outcome: int, label: bool, weight: float, features: Floats) -> None:
    """Train both of an outcome's regressions on an example. `features` is a row in which to work."""
    hashed, posterior = _hashed_log_odds(model, example, outcome), model.posteriors[outcome]
    _learn_hashed(model, example, outcome, weight * (_chance(outcome, hashed) - label))
    model.examples[outcome] += 1
    if model.examples[outcome] % min(1 + model.examples[outcome] // _EXAMPLES_PER_STRIDE, _LONGEST_STRIDE) == 0:
        for index in range(WIDTH):
            features[0, index] = example.numbers[index] / _NUMBER_UNITS
        features[0, HASHED] = hashed
        chance = _chance(outcome, hashed + log_odds_of(posterior, load(features, 0)))
        bayesian_regression.update(posterior, features, chance, label, weight)
        # Scaling up the first regression would scale up its noise, and what it recalls of this very session.
        bayesian_regression.cap_at_zero(posterior, HASHED)


@inner
def _learn_hashed(model: Regressions, example: Record, outcome: int, error: float) -> None:
    gradient, memory = np.float32(error), np.float32(_MEMORY)
    for feature in range(FEATURES + len(model.number_keys)):
        cell = model.weights[example.buckets[feature], outcome]
        rate = np.float32(_LEARNING_RATE if feature < FEATURES else _BANDS_LEARNING_RATE)
        cell[_WEIGHT], cell[_SQUARES] = adagrad(cell[_WEIGHT], cell[_SQUARES], gradient, rate, memory)  # type: ignore[arg-type]


@inner
def _hashed_log_odds(model: Regressions, example: Record, outcome: int) -> float:
    log_odds = np.float32(0)
    for bucket in example.buckets[: FEATURES + len(model.number_keys)]:
        log_odds += model.weights[bucket, outcome, _WEIGHT]
    return float(log_odds)


@inner
def _chance(outcome: int, log_odds_over_prior: float) -> float:
    return float(1 / (1 + np.exp(-np.float32(_PRIOR_LOG_ODDS[min(outcome, 1)] + log_odds_over_prior))))

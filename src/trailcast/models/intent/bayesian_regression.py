"""Online Bayesian logistic regression, by Laplace's approximation (Spiegelhalter and Lauritzen, 1990).

It keeps the weights' whole covariance, as an extended Kalman filter does. So it learns from a few thousand examples
what gradient descent needs many more for, although the features are strongly correlated.
"""

from collections.abc import Sequence

import numpy as np

from trailcast.kernels.arrays import Floats
from trailcast.kernels.compiling import inner
from trailcast.kernels.lanes import Lanes, store, total
from trailcast.models.intent.numeric_features import WIDTH, fill, load

MEAN, _PRIOR_VARIANCE = WIDTH, WIDTH + 1
"""A posterior's rows are the covariance, and then these two."""
_DRIFT = 1e-6
"""The share of its prior variance that a weight regains at each update. More follows a changing site sooner."""


def prior_of(variances: Floats) -> Floats:
    """The posterior before any example, in which the weights are independent and centred on 0."""
    return np.vstack([np.diag(variances), np.zeros(WIDTH), variances]).astype(np.float32)


def copy_by_name(stored: Floats, stored_names: Sequence[str], posterior: Floats, names: Sequence[str]) -> None:
    """Copy what is known of the features that both have. Any other keeps its prior."""
    places = [place for place, name in enumerate(names) if name in stored_names]
    stored_places = [stored_names.index(names[place]) for place in places]
    posterior[np.ix_([*places, MEAN], places)] = stored[np.ix_([*stored_places, stored.shape[1]], stored_places)]


@inner
def log_odds_of(posterior: Floats, features: Lanes) -> float:
    return float(total(load(posterior, MEAN) * features))


@inner
def update(posterior: Floats, rows: Floats, chance: float, label: bool, weight: float) -> None:
    """Learn from an example whose features are the one row of `rows`, which it overwrites."""
    direction = fill(0)
    for index in range(WIDTH):
        direction += load(posterior, index) * rows[0, index]
    curvature = weight * chance * (1 - chance)
    gain = 1 / (1 + curvature * max(total(direction * load(rows, 0)), 0))
    store(posterior, MEAN, load(posterior, MEAN) + direction * (gain * weight * (label - chance)))

    # Subtracting one vector's product with itself keeps the covariance exactly symmetric, despite rounding.
    shrinkage = direction * np.sqrt(curvature * gain)
    store(rows, 0, shrinkage)
    for index in range(WIDTH):
        store(posterior, index, load(posterior, index) - shrinkage * rows[0, index])
        if posterior[index, index] < posterior[_PRIOR_VARIANCE, index]:
            posterior[index, index] += np.float32(_DRIFT) * posterior[_PRIOR_VARIANCE, index]


@inner
def cap_at_zero(posterior: Floats, index: int) -> None:
    """If a weight is above 0, move to the likeliest weights in which it is 0."""
    if posterior[MEAN, index] > 0:
        step = posterior[MEAN, index] / posterior[index, index]
        store(posterior, MEAN, load(posterior, MEAN) - load(posterior, index) * step)

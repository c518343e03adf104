"""Detects sudden drift: for each of the latest steps, it keeps the log-likelihood ratio that a new segment began there.

Summing the ratios over every possible start, as in the Shiryaev-Roberts procedure, gives the odds of a change.
"""

import math

import numpy as np

from trailcast.kernels.arrays import Floats, Record
from trailcast.kernels.compiling import inner
from trailcast.kernels.lanes import exceeds, largest, store, total
from trailcast.kernels.maths import exp
from trailcast.models.drift import history
from trailcast.models.drift.features import LANES
from trailcast.models.drift.history import load
from trailcast.models.drift.network import terms_of

HORIZON = 20
"""The age of change, in events, that the prior favours. A shorter one alerts sooner, and on more brief excursions."""
_SHORTEST_HORIZON = 12
"""The fewest steps that the horizon may come to. Fewer alert sooner where steps are rare, on less evidence."""

# For each horizon in steps, the log prior of each age. It is lower for young changes, which are often brief excursions,
# and for old ones, which would probably have been found already. A steeper rise spends fewer false alerts on
# excursions, and so finds more faint changes at the horizon, but it reports the clear ones later.
_BEYOND = LANES - np.arange(HORIZON + 1)[:, None]
_AGE_PRIORS = np.where(_BEYOND < 0, _BEYOND + 1, -3.5 - 0.1 * _BEYOND).astype(np.float32)
_IMPOSSIBLE = 1000.0
"""Taken off the log-odds of a change that would leave too few old steps, so that it never counts."""


@inner
def horizon_for(step_share: float) -> int:
    """Return the horizon in steps, on a site where this share of events are steps."""
    return min(max(int(HORIZON * step_share + 0.5), _SHORTEST_HORIZON), HORIZON)


@inner
def weigh(user: Record, networks: Floats, scales: Floats, features: Floats, min_steps: int, horizon: int) -> float:
    """Add a step to every segment. Returns the log-odds of a change."""
    history.push(user.segments, 0)
    ratios = load(user.segments, 0)
    for member in range(len(networks)):
        ratios += terms_of(networks[member], features) * scales[member]
    store(user.segments, 0, ratios)
    odds = ratios + load(_AGE_PRIORS, horizon) - exceeds(load(LANES, 0), user.length - min_steps) * _IMPOSSIBLE
    best = largest(odds)
    return best + math.log(total(exp(odds - best)))  # type: ignore[no-any-return]


def likeliest_age(user: Record, min_steps: int) -> int:
    """Return how many steps the likeliest new segment has. The prior is left out, as it says only when to alert."""
    return int(user["segments"][: user["length"] - min_steps].argmax()) + 1

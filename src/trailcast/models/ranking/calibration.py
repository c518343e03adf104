"""Calibrates the first choice's probability by histogram binning: each bin subtracts its recent overconfidence.

Training on log-loss calibrates the whole list on average. But users act on the first choice, whose probability it can
leave a few points off.
"""

import numpy as np

from trailcast.kernels.arrays import Floats
from trailcast.kernels.compiling import inner
from trailcast.kernels.lanes import Lanes, exceeds, largest, total

_BINS = 20
_CLAIMS, _SURPLUS = range(2)
_MEMORY = 1 - 1 / 4000
"""The share of a bin's record that survives each outcome. Closer to 1 is steadier, and adapts later."""
_PSEUDO_COUNT = 300
"""Each bin is assumed to hold this many well-calibrated predictions. More make its correction smaller and steadier."""


def new_record() -> Floats:
    return np.zeros((_BINS + 1, 2), np.float32)


@inner
def note_outcome(record: Floats, claimed: float, was_right: bool) -> None:
    place = int(claimed * _BINS)
    record[place, _CLAIMS] = record[place, _CLAIMS] * _MEMORY + 1
    record[place, _SURPLUS] = record[place, _SURPLUS] * _MEMORY + claimed - was_right


@inner
def calibrated(record: Floats, chances: Lanes, is_action: Lanes) -> Lanes:
    """Correct the first choice's probability and rescale the others, without changing their order."""
    first = largest(chances * is_action)
    is_rest = 1 - is_action + is_action * exceeds(first, chances)
    second, rest = largest(chances * is_action * is_rest), total(chances * is_rest) + 1e-6
    place = int(first * _BINS)
    corrected = first - record[place, _SURPLUS] / (record[place, _CLAIMS] + _PSEUDO_COUNT)
    # The odds of the first choice against the rest may change, but not so far that it falls behind the second.
    boost = max(min(corrected, 0.9999) / (1.0001 - min(corrected, 1)) * rest, second * 1.001) / (first + 1e-9)
    chances *= is_rest + (1 - is_rest) * boost
    return chances / total(chances)

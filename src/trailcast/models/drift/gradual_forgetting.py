"""The gradual forgetting baseline (Koychev and Schwab, 2000): a quickly fading profile against a slowly fading one."""

import math

import numpy as np

from trailcast.kernels.arrays import Record
from trailcast.kernels.compiling import inner
from trailcast.models.drift.history import REACH, held
from trailcast.models.drift.steps import tag

_AGES = np.arange(REACH)
_QUICK = 0.9**_AGES
_SLOW = 0.98**_AGES * (_AGES >= 8)


@inner
def gradual_forgetting(user: Record) -> float:
    """The cosine distance between the two profiles, from 0 to 1."""
    product = quick_square = slow_square = 0.0
    for age in range(held(user)):
        quick = slow = 0.0
        for other in range(held(user)):
            same = tag(user.steps[other]) == tag(user.steps[age])
            quick += same * _QUICK[other]
            slow += same * _SLOW[other]
        product += _QUICK[age] * slow
        quick_square += _QUICK[age] * quick
        slow_square += _SLOW[age] * slow
    return 1 - product / math.sqrt(quick_square * slow_square)

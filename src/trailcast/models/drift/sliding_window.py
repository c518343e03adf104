"""The sliding window baseline (Crabtree and Soltysiak, 1998): the latest steps against all before them."""

import math

from trailcast.kernels.arrays import Record
from trailcast.kernels.compiling import inner
from trailcast.models.drift.history import held
from trailcast.models.drift.steps import tag

WINDOW = 15


@inner
def sliding_window(user: Record) -> float:
    """The squared Hellinger distance between the topics in the window and the earlier ones, from 0 to 1."""
    overlap = 0.0
    for age in range(WINDOW):
        inside = earlier = 0
        for other in range(held(user)):
            same = tag(user.steps[other]) == tag(user.steps[age])
            inside += same & (other < WINDOW)
            earlier += same & (other >= WINDOW)
        overlap += math.sqrt(earlier / inside)
    return 1 - overlap / math.sqrt(WINDOW * (held(user) - WINDOW))

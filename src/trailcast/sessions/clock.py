"""A shard's clock: the median time of its last nine visitors, which a few wrong clocks move neither way."""

import numpy as np

from trailcast.kernels.arrays import Key, Record, Records
from trailcast.kernels.compiling import inner

_VISITORS = 9
_CLOCK = np.dtype([("time", "i8"), ("newcomers", "i8"), ("visitors", "i8", _VISITORS), ("times", "i8", _VISITORS)])


def new_clocks(shards: int) -> Records:
    """A clock's time is 0 until five visitors have come."""
    return np.zeros(shards, _CLOCK)


@inner
def wind(clock: Record, visitor: Key, time: int) -> None:
    place = clock.newcomers % _VISITORS
    for index in range(_VISITORS):
        place = index if clock.visitors[index] == visitor else place
    clock.newcomers += clock.visitors[place] != visitor
    clock.visitors[place], clock.times[place] = visitor, time
    median = 0
    for index in range(_VISITORS):
        earlier = 0
        for other in range(_VISITORS):
            earlier += clock.times[other] < clock.times[index]
        median = max(median, clock.times[index] * (earlier <= _VISITORS // 2))
    clock.time = median

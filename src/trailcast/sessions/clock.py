"""A shard's clock: the median time of its last nine visitors, which a few wrong clocks move neither way."""

import numpy as np

from trailcast.kernels.arrays import Ints, Key, Record, Records
from trailcast.kernels.compiling import inner

CLOCK_READINGS = 9
"""More would withstand more wrong clocks, and follow the true time later."""
_CLOCK = np.dtype(
    [("time", "i8"), ("newcomers", "i8"), ("visitors", "i8", CLOCK_READINGS), ("times", "i8", CLOCK_READINGS)]
)


def new_clocks(shards: int) -> Records:
    """A clock's time is 0 until five visitors have come."""
    return np.zeros(shards, _CLOCK)


@inner
def advance(clock: Record, visitor: Key, time: int) -> None:
    place = clock.newcomers % CLOCK_READINGS
    for index in range(CLOCK_READINGS):
        place = index if clock.visitors[index] == visitor else place
    clock.newcomers += clock.visitors[place] != visitor
    clock.visitors[place], clock.times[place] = visitor, time
    clock.time = median_low(clock.times)


@inner
def median_low(times: Ints) -> int:
    """By counting, which for so few is quicker than sorting, and allocates nothing.

    >>> median_low(np.array([7, 1, 10**15, 4])).item()
    4
    """
    median = 0
    for index in range(len(times)):
        earlier = 0
        for other in range(len(times)):
            earlier += times[other] < times[index]
        median = max(median, times[index] * (earlier <= (len(times) - 1) // 2))
    return median

"""A shard's clock: the median event time of its last nine visitors, so that a few wrong clocks cannot move it."""

import numpy as np

from trailcast.kernels.arrays import Ints, Key, Record, Records
from trailcast.kernels.compiling import inner

CLOCK_READINGS = 9
"""More readings would withstand more wrong clocks, and lag further behind the true time."""
_CLOCK = np.dtype(
    [("time", "i8"), ("newcomers", "i8"), ("visitors", "i8", CLOCK_READINGS), ("times", "i8", CLOCK_READINGS)]
)


def new_clocks(shards: int) -> Records:
    """Return a clock for each shard. Each reads 0 until five visitors have come, which the median needs."""
    return np.zeros(shards, _CLOCK)


@inner
def advance(clock: Record, visitor: Key, time: int) -> None:
    """Record a visitor's time. Each visitor holds one reading, so that a busy one cannot outvote the rest."""
    place = clock.newcomers % CLOCK_READINGS
    for index in range(CLOCK_READINGS):
        place = index if clock.visitors[index] == visitor else place
    clock.newcomers += clock.visitors[place] != visitor
    clock.visitors[place], clock.times[place] = visitor, time
    clock.time = median_low(clock.times)


@inner
def median_low(times: Ints) -> int:
    """Return the low median. For so few values, counting is quicker than sorting, and it allocates nothing.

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

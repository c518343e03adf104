"""Random draws for many visitors at once."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Random: TypeAlias = np.random.Generator


class Choices:
    """Draws from many categorical distributions, one for each row of `weights`, by inverse transform sampling.

    Row r's cumulative probabilities are shifted into the range from r to r + 1, so that all rows form one sorted array.
    A binary search for r plus a uniform number then draws from row r, and one call serves any mix of rows.

    >>> Choices([[0, 1, 0], [0, 0, 5]]).draw(np.random.default_rng(0), np.array([1, 0, 1])).tolist()
    [2, 1, 2]
    """

    def __init__(self, weights: Any) -> None:
        running = np.cumsum(weights, axis=1, dtype=np.float64)
        self._width = running.shape[1]
        self._bounds = (running / running[:, -1:] + np.arange(len(running))[:, None]).ravel()

    def draw(self, random: Random, rows: Array) -> Array:
        """Draw a column's index from each of these rows' distributions."""
        places = np.searchsorted(self._bounds, rows + random.random(len(rows), np.float32), side="right")
        return np.asarray(places - rows * self._width)


def happens(random: Random, chance: Any, count: int) -> Array:
    """Draw `count` booleans, each true with this chance."""
    return np.asarray(random.random(count) < chance)

import numpy as np

from trailcast.kernels.compiling import compiled
from trailcast.kernels.lanes import (
    WIDTH,
    exceeds,
    first_equal,
    largest,
    load,
    lowest_bit,
    matches,
    maximum,
    nonzero,
    sqrt,
    store,
    total,
)
from trailcast.kernels.maths import exp, log


@compiled
def exercise(values, keys, out):
    a, b = load(values, 0), load(values, 1)
    mixed = 2 * a - b / 4.0
    mixed += sqrt(a) * exceeds(a, b) + maximum(b, 3) * matches(keys, 7)
    store(out, 0, mixed)
    store(out, 1, log(a))
    store(out, 2, exp(0.0 - b))
    sevens = nonzero(matches(keys, 7))
    return total(a), first_equal(a, largest(a)), first_equal(a, -1), sevens, lowest_bit(sevens)


def test_lanes_agree_with_numpy():
    random = np.random.default_rng(0)
    for _ in range(50):
        values = np.stack([10 ** random.uniform(-6, 3, WIDTH), random.uniform(-5, 20, WIDTH)]).astype(np.float32)
        keys, out = random.integers(5, 9, WIDTH), np.zeros((3, WIDTH), np.float32)
        summed, best, absent, sevens, first_seven = exercise(values, keys, out)
        a, b = values
        mixed = 2 * a - b / 4 + np.sqrt(a) * (a > b) + np.maximum(b, 3) * (keys == 7)
        np.testing.assert_allclose(out[0], mixed, rtol=1e-4, atol=1e-5)
        np.testing.assert_allclose(out[1], np.log(a), atol=0.006)
        np.testing.assert_allclose(out[2], np.exp(-b), rtol=0.006)
        np.testing.assert_allclose(summed, a.sum(), rtol=1e-5)
        assert (best, absent) == (a.argmax(), WIDTH)
        assert (sevens, first_seven) == ((keys == 7) @ 2 ** np.arange(WIDTH), (keys == 7).argmax())

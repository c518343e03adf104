import numpy as np
import pytest
from numba import njit

from trailcast.kernels import lanes
from trailcast.kernels.lanes import equals, exceeds, first_equal, largest, maximum, sqrt, store, total
from trailcast.kernels.maths import exp, log

_, load_five, _ = lanes.operations_for(5)


@pytest.mark.parametrize("width", [5, 32, 48, 100])
def test_lanes_of_any_width_agree_with_numpy(width):
    fill, load, matches = lanes.operations_for(width)

    @njit
    def exercise(values, record, out):
        a, b, keys = load(values, 0), load(values, 1), record[0].keys
        mixed = 2 * a - b / 4.0 + equals(maximum(b, 3), fill(3))
        mixed += sqrt(a) * exceeds(a, b) + maximum(b, 3) * matches(keys, 7)
        store(out, 0, mixed)
        store(out, 1, log(a))
        store(out, 2, exp(0.0 - b))
        store(out, 3, lanes.sums_before(a))
        totals = total(a), lanes.total_of_both(a, a), lanes.total_of_both(a, load_five(values, 0))
        found = first_equal(a, largest(a)), first_equal(a, -1), lanes.occurrences(keys, 7)
        return totals, found, lanes.any_nonzero(matches(keys, 7)), lanes.any_nonzero(matches(keys, 0))

    random = np.random.default_rng(0)
    for _ in range(50):
        values = np.stack([10 ** random.uniform(-6, 3, width), random.uniform(-5, 20, width)]).astype(np.float32)
        keys, out = random.integers(5, 9, width), np.zeros((4, width), np.float32)
        totals, found, *nonzero = exercise(values, np.array([(keys,)], [("keys", "i8", width)]), out)
        a, b = values
        mixed = 2 * a - b / 4 + (b <= 3) + np.sqrt(a) * (a > b) + np.maximum(b, 3) * (keys == 7)
        np.testing.assert_allclose(out[0], mixed, rtol=1e-4, atol=1e-5)
        np.testing.assert_allclose(out[1], np.log(a), atol=0.006)
        np.testing.assert_allclose(out[2], np.exp(-b), rtol=0.006)
        np.testing.assert_allclose(out[3], [0, *a.cumsum()[:-1]], rtol=1e-5)
        np.testing.assert_allclose(totals, [a.sum(), 2 * a.sum(), a.sum() + a[:5].sum()], rtol=1e-5)
        assert found == (a.argmax(), width, np.count_nonzero(keys == 7))
        assert nonzero == [7 in keys, False]

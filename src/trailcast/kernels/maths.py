"""Cheap logarithms and exponentials, and the AdaGrad step.

`log` and `exp` work on lanes, after Schraudolph (1999). They are good to about half a percent over the whole range,
which is far inside the models' noise. `decay` is for factors near 1 that are applied thousands of times over, where
that error would compound.
"""

import math
from typing import Any

import numpy as np

from trailcast.kernels.compiling import inner
from trailcast.kernels.lanes import Lanes, bits_as_number, floor, maximum, number_as_bits

# Read as an integer, a float is its own logarithm to base 2, scaled and shifted, and joined by straight lines
# between the powers of two. A parabola bends those lines onto the curve.
_MANTISSA = float(2**23)
_EXPONENT_BIAS = 127.0
_BEND = 0.344
_LN2 = math.log(2)


@inner
def log(values: Lanes) -> Lanes:
    straight = bits_as_number(values) * (1 / _MANTISSA) - _EXPONENT_BIAS
    return (straight + _bulge(straight)) * _LN2


@inner
def exp(values: Lanes) -> Lanes:
    power = maximum(values * (1 / _LN2), -60.0)
    return number_as_bits((power - _bulge(power) + _EXPONENT_BIAS) * _MANTISSA)


@inner
def _bulge(power: Lanes) -> Lanes:
    fraction = power - floor(power)
    return fraction * (1.0 - fraction) * _BEND


@inner
def decay(rate: float) -> float:
    """Approximate exp(-rate) as 1 over a Taylor series, which is accurate for small rates and stays positive."""
    one = np.float32(1)
    x = np.float32(rate)
    return float(one / (one + x * (one + x * (np.float32(1 / 2) + x * (np.float32(1 / 6) + x * np.float32(1 / 24))))))


@inner
def adagrad(weight: Any, squares: Any, gradient: Any, rate: float, memory: float) -> tuple[Any, Any]:
    """The new weight and sum of squared gradients, by Duchi, Hazan and Singer (2011), for a number or for lanes.

    The sum starts at 1, and fades back towards 1 by `memory`, so that learning slows down but never stops.

    >>> adagrad(weight=1.0, squares=9.0, gradient=4.0, rate=0.5, memory=1.0)
    (0.6, 25.0)
    """
    squares = squares * memory + gradient * gradient + (1 - memory)
    return weight - gradient * rate / math.sqrt(squares), squares

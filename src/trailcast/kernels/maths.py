"""Logarithms and exponentials of lanes, good to about half a percent, which is far inside the models' noise."""

import math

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

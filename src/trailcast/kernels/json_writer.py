"""Writes the parts of JSON into a buffer, for compiled code. Each function returns where the next part starts."""

from typing import NamedTuple

import numpy as np

from trailcast.kernels.arrays import Bytes
from trailcast.kernels.compiling import inner

DECIMALS = 10_000
LONGEST_ESCAPE = 6
"""The most bytes that one byte of text can become."""


class Span(NamedTuple):
    data: Bytes
    start: int
    size: int


def literal(text: str) -> Bytes:
    return np.frombuffer(text.encode(), np.uint8)


_ESCAPE, _HEX = map(literal, ("\\u00", "0123456789abcdef"))
_QUOTE, _BACKSLASH, _POINT, _MINUS, _ZERO, _SPACE = b'"\\.-0 '


@inner
def write_byte(out: Bytes, at: int, byte: int) -> int:
    out[np.uint64(at)] = byte  # unsigned, to spare Numba's test for a negative index
    return at + 1


@inner
def write_literal(out: Bytes, at: int, text: Bytes) -> int:
    for byte in text:
        at = write_byte(out, at, byte)
    return at


@inner
def write_text(out: Bytes, at: int, text: Span) -> int:
    for byte in text.data[text.start : text.start + text.size]:
        if byte < _SPACE:
            at = write_byte(out, write_byte(out, write_literal(out, at, _ESCAPE), _HEX[byte >> 4]), _HEX[byte & 15])
            continue
        if (byte == _QUOTE) | (byte == _BACKSLASH):
            at = write_byte(out, at, _BACKSLASH)
        at = write_byte(out, at, byte)
    return at


@inner
def write_integer(out: Bytes, at: int, number: int) -> int:
    at = write_byte(out, at, _MINUS) if number < 0 else at
    digits, bound = 1, 10
    while abs(number) >= bound and digits < 18:
        digits, bound = digits + 1, bound * 10
    return _write_digits(out, at, abs(number), digits)


@inner
def _write_digits(out: Bytes, at: int, number: int, digits: int) -> int:
    rest, ten = np.uint64(number), np.uint64(10)
    for place in range(digits - 1, -1, -1):
        write_byte(out, at + place, _ZERO + np.int64(rest % ten))  # type: ignore[arg-type]
        rest //= ten
    return at + digits


@inner
def write_decimal(out: Bytes, at: int, value: float) -> int:
    """Write four decimals, truncated instead of rounded so that probabilities never add up to more than 1."""
    at = write_byte(out, at, _MINUS) if value < 0 else at
    scaled = int(min(abs(value), 1e9) * DECIMALS)
    at = write_byte(out, write_integer(out, at, scaled // DECIMALS), _POINT)
    return _write_digits(out, at, scaled % DECIMALS, 4)

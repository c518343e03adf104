"""JSON's tokens, for compiled code: where each ends, and what a string's escapes stand for.

They accept what `lenient_json` accepts, since it explains the records that they refuse.
"""

import numpy as np
from numpy.typing import NDArray

from trailcast.kernels.arrays import Bytes
from trailcast.kernels.byte_vectors import STRIDE, copy_bytes, count_plain
from trailcast.kernels.compiling import inner

MALFORMED = 2**30
"""The position that signals an error. It lies past the end of any record, so reading on from it fails too."""
QUOTE, _BACKSLASH, _SPACE, _MINUS, _PLUS, _POINT, _ZERO, _E, _U = b'"\\ -+.0eu'
_TRUE, _FALSE, _NULL, _NAN, _INFINITY = (
    np.frombuffer(word, np.uint8) for word in (b"true", b"false", b"null", b"NaN", b"Infinity")
)
_LOWER_CASE = 0x20
_HIGH_SURROGATE, _LOW_SURROGATE, _SURROGATE_BITS = 0xD800, 0xDC00, 10
_REPLACEMENT = 0xFFFD


def _by_byte(characters: bytes, meanings: bytes, otherwise: int) -> NDArray[np.int64]:
    table = np.full(256, otherwise, np.int64)
    table[list(characters)] = list(meanings)
    return table


_ESCAPED = _by_byte(b'"\\/bfnrt', b'"\\/\b\f\n\r\t', -1)
_HEX = _by_byte(b"0123456789abcdefABCDEF", bytes([*range(16), *range(10, 16)]), -1)
_IS_SPACE = _by_byte(b" \t\n\r", b"\1" * 4, 0)
_IS_PLAIN = _by_byte(bytes([*range(_SPACE), QUOTE, _BACKSLASH]), bytes(_SPACE + 2), 1)


@inner
def byte_at(text: Bytes, at: int) -> int:
    """Return the byte at a position. Past the end it is 0, which no token may hold, so callers need no bounds check."""
    return int(np.int64(text[np.uint64(at)])) if at < len(text) else 0


@inner
def skip_space(text: Bytes, at: int) -> int:
    while byte_at(text, at) <= _SPACE and _IS_SPACE[byte_at(text, at)]:
        at += 1
    return at


@inner
def end_of_plain(text: Bytes, at: int) -> int:
    """Return the position of the next quote, backslash or control character within a string."""
    while at + STRIDE <= len(text):
        count = count_plain(text, at)
        at += count
        if count < STRIDE:
            return at
    while _IS_PLAIN[byte_at(text, at)]:
        at += 1
    return at


@inner
def end_of_string(text: Bytes, at: int) -> int:
    if byte_at(text, at) != QUOTE:
        return MALFORMED
    at += 1
    while True:
        at = end_of_plain(text, at)
        if byte_at(text, at) == QUOTE or at >= len(text):
            return at + 1 if at < len(text) else MALFORMED
        at = _escape(text, at)[1]


@inner
def end_of_scalar(text: Bytes, at: int) -> int:
    first = byte_at(text, at)
    if first == QUOTE:
        return end_of_string(text, at)
    if byte_at(text, at + (first == _MINUS)) == _INFINITY[0]:
        word, at = _INFINITY, at + (first == _MINUS)
    elif first < _NAN[0]:
        return _end_of_number(text, at)
    else:
        word = _TRUE if first == _TRUE[0] else _FALSE if first == _FALSE[0] else _NAN if first == _NAN[0] else _NULL
    for letter in word:
        at = at + 1 if byte_at(text, at) == letter else MALFORMED
    return at


@inner
def is_null(text: Bytes, at: int) -> bool:
    """Whether a scalar is null, or a number that is not finite."""
    first = byte_at(text, at + (byte_at(text, at) == _MINUS))
    return bool((first == _NULL[0]) | (first == _NAN[0]) | (first == _INFINITY[0]))


@inner
def is_whole_number(token: Bytes) -> bool:
    """Whether a well-formed token is an integer as Python would spell it, which -0 is not."""
    sign = int(token[0] == _MINUS)
    return _end_of_digits(token, sign) == len(token) and not (sign and token[1] == _ZERO)


@inner
def unescape(text: Bytes, at: int, out: Bytes, end: int) -> int:
    """Unescape the well-formed string that starts at `at` into `out[end:]`, and return the new end.

    The result is never longer than the string's token.
    """
    at += 1
    while True:
        stop = end_of_plain(text, at)
        copy_bytes(out, end, text[at:stop])
        end += stop - at
        if byte_at(text, stop) == QUOTE:
            return end
        code_point, at = _escape(text, stop)
        end = _write_utf8(code_point, out, end)


@inner
def _end_of_number(text: Bytes, at: int) -> int:
    at += byte_at(text, at) == _MINUS
    at = at + 1 if byte_at(text, at) == _ZERO else _end_of_digits(text, at)
    if byte_at(text, at) == _POINT:
        at = _end_of_digits(text, at + 1)
    if byte_at(text, at) | _LOWER_CASE == _E:
        sign = byte_at(text, at + 1)
        at = _end_of_digits(text, at + 1 + ((sign == _MINUS) | (sign == _PLUS)))
    return at


@inner
def _end_of_digits(text: Bytes, start: int) -> int:
    at = start
    while _ZERO <= byte_at(text, at) <= _ZERO + 9:
        at += 1
    return at if at > start else MALFORMED


@inner
def _escape(text: Bytes, at: int) -> tuple[int, int]:
    """The code point of the escape or control character that starts here, and its end."""
    if byte_at(text, at) != _BACKSLASH:
        return byte_at(text, at), at + 1
    letter = byte_at(text, at + 1)
    if _ESCAPED[letter] >= 0:
        return int(_ESCAPED[letter]), at + 2
    first, second = _code_unit(text, at), _code_unit(text, at + 6)
    high, low = first - _HIGH_SURROGATE, second - _LOW_SURROGATE
    if high >> _SURROGATE_BITS == 0 and low >> _SURROGATE_BITS == 0:
        return 0x10000 + (high << _SURROGATE_BITS) + low, at + 12
    is_surrogate = high >> (_SURROGATE_BITS + 1) == 0
    return _REPLACEMENT if is_surrogate else first, MALFORMED if first < 0 else at + 6


@inner
def _code_unit(text: Bytes, at: int) -> int:
    """Return the value of a Unicode escape's four hex digits, or a negative number if no such escape starts here."""
    unit = 0 if byte_at(text, at) == _BACKSLASH and byte_at(text, at + 1) == _U else -1
    for digit in range(at + 2, at + 6):
        unit = unit << 4 | int(_HEX[byte_at(text, digit)])
    return unit


@inner
def _write_utf8(code_point: int, out: Bytes, at: int) -> int:
    following = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000)
    out[at] = (0xFF80 >> following) & 0xFF | code_point >> 6 * following if following else code_point
    for place in range(following):
        out[at + following - place] = 0x80 | (code_point >> 6 * place) & 0x3F
    return at + following + 1

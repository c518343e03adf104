"""Writes predictions as JSON. Building a dict for each would cost more than making the prediction."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trailcast.kernels.arrays import Bytes, Floats, Ints, Key, Keys
from trailcast.kernels.compiling import compiled, inner
from trailcast.kernels.text import Text, text_of
from trailcast.models.names import Names, entry_of
from trailcast.schemas.events import Events
from trailcast.schemas.outputs import VERSION


class PredictionArrays(NamedTuple):
    """A batch of predictions as arrays, with actions and categories given by their keys."""

    row: Ints
    """The index of each prediction's event in its batch."""
    session: Keys
    session_start: Ints
    context: Keys
    next: Keys
    probabilities: Floats
    intent: Floats
    """`end_probability`, then the chance of each goal."""
    drift: Floats


class _Echoes(NamedTuple):
    user_id: Text
    anonymous_id: Text
    visitor: Text
    session_id: Text
    event_id: Text
    action: Text
    timestamp: Ints
    goals: Text


class _Span(NamedTuple):
    data: Bytes
    start: int
    size: int


def _literal(text: str) -> Bytes:
    return np.frombuffer(text.encode(), np.uint8)


_USER, _ANONYMOUS, _SESSION = map(_literal, ('{"user_id":"', '","anonymous_id":"', '","session_id":"'))
_EVENT, _TIME, _ACTION, _CONTEXT = map(_literal, ('","event_id":"', '","timestamp":', ',"action":"', '","context":"'))
_NEXT, _OPTION, _PROBABILITY = map(_literal, ('","next":[', '{"action":"', '","probability":'))
_END, _GOALS, _DRIFT = map(_literal, ('],"end_probability":', ',"goals":{', '},"drift_score":'))
_GLOBAL, _NULL, _CLOSE = map(_literal, ("global", "null", f',"version":{VERSION}}}'))
_ESCAPE, _HEX = map(_literal, ("\\u00", "0123456789abcdef"))
_QUOTE, _BACKSLASH, _COMMA, _COLON, _POINT, _MINUS, _BRACE, _ZERO, _SPACE = b'"\\,:.-}0 '

_DECIMALS = 10_000
_LONGEST_ESCAPE = 6
_MARKUP = 400  # more than a record's fixed text and numbers, and more than one option's or goal's
_USUAL_BYTES = 260
_USUAL_OPTION_BYTES = 64


def render(events: Events, users: pa.Array, scores: PredictionArrays, names: Names, goals: Text) -> pa.BinaryArray:
    """One JSON record for each prediction. `users` holds the id that keys each event's outputs."""
    texts = (text_of(events[name]) for name in ("anonymous_id", "visitor", "session_id", "event_id", "action"))
    echoes = _Echoes(text_of(users), *texts, events["timestamp"].to_numpy(), goals)  # type: ignore[arg-type, call-arg]
    count, top = scores.next.shape
    offsets = np.zeros(count + 1, np.int32)
    out = np.empty((count + 20) * (_USUAL_BYTES + top * _USUAL_OPTION_BYTES), np.uint8)
    done = 0
    while (done := _render(echoes, scores, names, done, out, offsets)) < count:
        out = np.concatenate([out, np.empty_like(out)])
    return pa.Array.from_buffers(pa.binary(), count, [None, pa.py_buffer(offsets), pa.py_buffer(out)])


@compiled
def _render(echoes: _Echoes, scores: PredictionArrays, names: Names, first: int, out: Bytes, offsets: Ints) -> int:
    """Returns how many are written, which is fewer than all if `out` is too small."""
    for index in range(first, len(scores.row)):
        at = int(offsets[index])
        if at + _most_bytes(echoes, scores, names, index) > len(out):
            return index
        at = _write_event(out, at, echoes, scores.row[index], scores.session_start[index])
        at = _write(out, at, _CONTEXT)
        context = _name(names, scores.context[index])
        at = _write_text(out, at, context) if context.size else _write(out, at, _GLOBAL)
        at = _write_next(out, at, names, scores.next[index], scores.probabilities[index])
        at = _write_intent(out, at, echoes.goals, scores.intent[index])
        at = _write(out, at, _DRIFT)
        at = (
            _write_decimal(out, at, scores.drift[index]) if np.isfinite(scores.drift[index]) else _write(out, at, _NULL)
        )
        offsets[index + 1] = _write(out, at, _CLOSE)
    return len(scores.row)


@inner
def _most_bytes(echoes: _Echoes, scores: PredictionArrays, names: Names, index: int) -> int:
    size = len(echoes.goals.data) + _name(names, scores.context[index]).size
    for text in (
        echoes.user_id,
        echoes.anonymous_id,
        echoes.visitor,
        echoes.session_id,
        echoes.event_id,
        echoes.action,
    ):
        size += _cell(text, scores.row[index]).size
    for action in scores.next[index]:
        size += _name(names, action).size
    return _LONGEST_ESCAPE * size + _MARKUP * (len(scores.next[index]) + len(scores.intent[index]))


@inner
def _write_event(out: Bytes, at: int, echoes: _Echoes, row: int, session_start: int) -> int:
    at = _write_text(out, _write(out, at, _USER), _cell(echoes.user_id, row))
    if _cell(echoes.anonymous_id, row).size:
        at = _write_text(out, _write(out, at, _ANONYMOUS), _cell(echoes.anonymous_id, row))
    at = _write(out, at, _SESSION)
    if _cell(echoes.session_id, row).size:
        at = _write_text(out, at, _cell(echoes.session_id, row))
    else:
        at = _write_text(out, at, _cell(echoes.visitor, row))
        at = _write_integer(out, _write_byte(out, at, _MINUS), session_start)
    at = _write_text(out, _write(out, at, _EVENT), _cell(echoes.event_id, row))
    at = _write_integer(out, _write(out, at, _TIME), echoes.timestamp[row])
    return _write_text(out, _write(out, at, _ACTION), _cell(echoes.action, row))


@inner
def _write_next(out: Bytes, at: int, names: Names, actions: Keys, probabilities: Floats) -> int:
    at = _write(out, at, _NEXT)
    for place, action in enumerate(actions):
        if action == 0:
            break
        at = _write_byte(out, at, _COMMA) if place else at
        at = _write_text(out, _write(out, at, _OPTION), _name(names, action))
        at = _write_decimal(out, _write(out, at, _PROBABILITY), probabilities[place])
        at = _write_byte(out, at, _BRACE)
    return at


@inner
def _write_intent(out: Bytes, at: int, goals: Text, chances: Floats) -> int:
    at = _write(out, _write_chance(out, _write(out, at, _END), chances[0]), _GOALS)
    for goal in range(len(chances) - 1):
        at = _write_byte(out, at, _COMMA) if goal else at
        at = _write_text(out, _write_byte(out, at, _QUOTE), _cell(goals, goal))
        at = _write_chance(out, _write_byte(out, _write_byte(out, at, _QUOTE), _COLON), chances[1 + goal])
    return at


@inner
def _cell(text: Text, row: int) -> _Span:
    return _Span(text.data, int(text.offsets[row]), int(text.offsets[row + 1] - text.offsets[row]))


@inner
def _name(names: Names, key: Key) -> _Span:
    entry = entry_of(names, key)
    return _Span(names.text, entry.start, entry.size)


@inner
def _write_byte(out: Bytes, at: int, byte: int) -> int:
    out[np.uint64(at)] = byte  # unsigned, to spare Numba's test for a negative index
    return at + 1


@inner
def _write(out: Bytes, at: int, literal: Bytes) -> int:
    for byte in literal:
        at = _write_byte(out, at, byte)
    return at


@inner
def _write_text(out: Bytes, at: int, text: _Span) -> int:
    for byte in text.data[text.start : text.start + text.size]:
        if byte < _SPACE:
            at = _write_byte(out, _write_byte(out, _write(out, at, _ESCAPE), _HEX[byte >> 4]), _HEX[byte & 15])
            continue
        if (byte == _QUOTE) | (byte == _BACKSLASH):
            at = _write_byte(out, at, _BACKSLASH)
        at = _write_byte(out, at, byte)
    return at


@inner
def _write_integer(out: Bytes, at: int, number: int) -> int:
    at = _write_byte(out, at, _MINUS) if number < 0 else at
    digits, bound = 1, 10
    while abs(number) >= bound and digits < 18:
        digits, bound = digits + 1, bound * 10
    return _write_digits(out, at, abs(number), digits)


@inner
def _write_digits(out: Bytes, at: int, number: int, digits: int) -> int:
    rest, ten = np.uint64(number), np.uint64(10)
    for place in range(digits - 1, -1, -1):
        _write_byte(out, at + place, _ZERO + np.int64(rest % ten))  # type: ignore[arg-type]
        rest //= ten
    return at + digits


@inner
def _write_decimal(out: Bytes, at: int, value: float) -> int:
    """Four decimals, cut and not rounded, so that probabilities never add up to more than 1."""
    at = _write_byte(out, at, _MINUS) if value < 0 else at
    scaled = int(min(abs(value), 1e9) * _DECIMALS)
    at = _write_byte(out, _write_integer(out, at, scaled // _DECIMALS), _POINT)
    return _write_digits(out, at, scaled % _DECIMALS, 4)


@inner
def _write_chance(out: Bytes, at: int, chance: float) -> int:
    """Never quite 0 or 1: nothing that was learned is certain."""
    return _write_decimal(out, at, min(max(chance, 1.5 / _DECIMALS), 1 - 0.5 / _DECIMALS))

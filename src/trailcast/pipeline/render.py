"""Writes predictions as JSON. Building a dict for each would cost more than making the prediction."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trailcast.kernels.arrays import Bytes, Flags, Floats, Ints, Key, Keys
from trailcast.kernels.compiling import compiled, inner
from trailcast.kernels.json_writer import (
    DECIMALS,
    LONGEST_ESCAPE,
    Span,
    literal,
    write_byte,
    write_decimal,
    write_integer,
    write_literal,
    write_text,
)
from trailcast.kernels.text import Text, text_of
from trailcast.models.texts import Texts, text_behind
from trailcast.schemas.events import Events
from trailcast.schemas.outputs import VERSION


class PredictionArrays(NamedTuple):
    """A batch of predictions as arrays, with actions and categories given by their keys."""

    row: Ints
    """The index of each prediction's event in its batch."""
    session: Keys
    session_start: Ints
    action: Keys
    navigation: Flags
    """False for an event that is no step, such as the second half of a page view."""
    item: Keys
    cart_items: Ints
    context: Keys
    next: Keys
    probabilities: Floats
    next_items: Keys
    item_urls: Keys
    item_probabilities: Floats
    intent: Floats
    """`end_probability`, then the chance of each goal."""
    scores: Floats
    """A column for each score that a component gives, such as `drift_score`."""


class Vocabulary(NamedTuple):
    learned: Texts
    catalogue: Texts


class _Echoes(NamedTuple):
    user_id: Text
    anonymous_id: Text
    visitor: Text
    session_id: Text
    event_id: Text
    action: Text
    item: Text
    timestamp: Ints
    goals: Text
    score_names: Text


_USER, _ANONYMOUS, _SESSION = map(literal, ('{"user_id":"', '","anonymous_id":"', '","session_id":"'))
_EVENT, _TIME, _ACTION, _CONTEXT = map(literal, ('","event_id":"', '","timestamp":', ',"action":"', ',"context":"'))
_ITEM, _NEXT_ITEMS, _ITEM_OPTION, _URL = map(literal, ('","item":', '],"next_items":[', '{"item":"', '","url":'))
_NEXT, _OPTION, _PROBABILITY = map(literal, ('","next":[', '{"action":"', ',"probability":'))
_CART, _END, _GOALS = map(literal, (',"cart_items":', '],"end_probability":', ',"goals":{'))
_GLOBAL, _NULL, _CLOSE = map(literal, ("global", "null", f',"version":{VERSION}}}'))
_QUOTE, _COMMA, _COLON, _MINUS, _BRACE = b'",:-}'

_MARKUP = 400  # more than a record's fixed text and numbers, and more than one option's or goal's
_USUAL_BYTES = 305
_USUAL_OPTION_BYTES = 64


def render(
    events: Events, users: pa.Array, arrays: PredictionArrays, names: Vocabulary, goals: Text, score_names: Text
) -> pa.BinaryArray:
    """One JSON record for each prediction. `users` holds the id that keys each event's outputs."""
    texts = (text_of(events[name]) for name in ("anonymous_id", "visitor", "session_id", "event_id", "action", "item"))
    echoes = _Echoes(text_of(users), *texts, events["timestamp"].to_numpy(), goals, score_names)  # type: ignore[arg-type, call-arg]
    count, top = arrays.next.shape
    offsets = np.zeros(count + 1, np.int32)
    out = np.empty(
        (count + 20) * (_USUAL_BYTES + top * _USUAL_OPTION_BYTES * (3 if arrays.next_items.any() else 1)), np.uint8
    )
    done = 0
    while (done := _render(echoes, arrays, names, done, out, offsets)) < count:
        out = np.concatenate([out, np.empty_like(out)])
    assert offsets[-1] <= len(out)
    return pa.Array.from_buffers(pa.binary(), count, [None, pa.py_buffer(offsets), pa.py_buffer(out)])


@compiled
def _render(echoes: _Echoes, arrays: PredictionArrays, names: Vocabulary, first: int, out: Bytes, offsets: Ints) -> int:
    """Write the records from `first` on, and return the index reached, which is short of the end if `out` is full."""
    for index in range(first, len(arrays.row)):
        at = int(offsets[index])
        if at + _most_bytes(echoes, arrays, names, index) > len(out):
            return index
        at = _write_event(out, at, echoes, arrays.row[index], arrays.session_start[index])
        at = _write_item(out, at, _name(names, arrays.item[index]), _cell(echoes.item, arrays.row[index]))
        at = write_integer(out, write_literal(out, at, _CART), arrays.cart_items[index])
        at = write_literal(out, at, _CONTEXT)
        context = _name(names, arrays.context[index])
        at = write_text(out, at, context) if context.size else write_literal(out, at, _GLOBAL)
        at = _write_next(out, at, names, arrays.next[index], arrays.probabilities[index])
        at = _write_items(out, at, names, arrays, index)
        at = _write_intent(out, at, echoes.goals, arrays.intent[index])
        at = _write_scores(out, at, echoes.score_names, arrays.scores[index])
        offsets[index + 1] = write_literal(out, at, _CLOSE)
    return len(arrays.row)


@inner
def _most_bytes(echoes: _Echoes, arrays: PredictionArrays, names: Vocabulary, index: int) -> int:
    size = len(echoes.goals.data) + len(echoes.score_names.data) + _name(names, arrays.context[index]).size
    for text in (
        echoes.user_id,
        echoes.anonymous_id,
        echoes.visitor,
        echoes.session_id,
        echoes.event_id,
        echoes.action,
        echoes.item,
    ):
        size += _cell(text, arrays.row[index]).size
    size += _name(names, arrays.item[index]).size
    for keys in (arrays.next[index], arrays.next_items[index], arrays.item_urls[index]):
        for key in keys:
            size += _name(names, key).size if key else 0
    return LONGEST_ESCAPE * size + _MARKUP * (
        len(arrays.next[index]) + len(arrays.intent[index]) + len(arrays.scores[index])
    )


@inner
def _write_event(out: Bytes, at: int, echoes: _Echoes, row: int, session_start: int) -> int:
    at = write_text(out, write_literal(out, at, _USER), _cell(echoes.user_id, row))
    if _cell(echoes.anonymous_id, row).size:
        at = write_text(out, write_literal(out, at, _ANONYMOUS), _cell(echoes.anonymous_id, row))
    at = write_literal(out, at, _SESSION)
    if _cell(echoes.session_id, row).size:
        at = write_text(out, at, _cell(echoes.session_id, row))
    else:
        at = write_text(out, at, _cell(echoes.visitor, row))
        at = write_integer(out, write_byte(out, at, _MINUS), session_start)
    at = write_text(out, write_literal(out, at, _EVENT), _cell(echoes.event_id, row))
    at = write_integer(out, write_literal(out, at, _TIME), echoes.timestamp[row])
    return write_text(out, write_literal(out, at, _ACTION), _cell(echoes.action, row))


@inner
def _write_item(out: Bytes, at: int, known: Span, as_read: Span) -> int:
    at = write_literal(out, at, _ITEM)
    return _write_or_null(out, at, known) if known.size else _write_or_null(out, at, as_read)


@inner
def _write_next(out: Bytes, at: int, names: Vocabulary, actions: Keys, probabilities: Floats) -> int:
    at = write_literal(out, at, _NEXT)
    for place, action in enumerate(actions):
        if action == 0:
            break
        at = write_byte(out, at, _COMMA) if place else at
        at = write_text(out, write_literal(out, at, _OPTION), _name(names, action))
        at = write_decimal(out, write_literal(out, write_byte(out, at, _QUOTE), _PROBABILITY), probabilities[place])
        at = write_byte(out, at, _BRACE)
    return at


@inner
def _write_items(out: Bytes, at: int, names: Vocabulary, arrays: PredictionArrays, index: int) -> int:
    at = write_literal(out, at, _NEXT_ITEMS)
    for place, item in enumerate(arrays.next_items[index]):
        if item == 0:
            break
        at = write_byte(out, at, _COMMA) if place else at
        at = write_text(out, write_literal(out, at, _ITEM_OPTION), _name(names, item))
        at = _write_or_null(out, write_literal(out, at, _URL), _name(names, arrays.item_urls[index, place]))
        at = write_decimal(out, write_literal(out, at, _PROBABILITY), arrays.item_probabilities[index, place])
        at = write_byte(out, at, _BRACE)
    return at


@inner
def _write_or_null(out: Bytes, at: int, text: Span) -> int:
    if text.size == 0:
        return write_literal(out, at, _NULL)
    return write_byte(out, write_text(out, write_byte(out, at, _QUOTE), text), _QUOTE)


@inner
def _write_intent(out: Bytes, at: int, goals: Text, chances: Floats) -> int:
    at = write_literal(out, _write_chance(out, write_literal(out, at, _END), chances[0]), _GOALS)
    for goal in range(len(chances) - 1):
        at = write_byte(out, at, _COMMA) if goal else at
        at = write_text(out, write_byte(out, at, _QUOTE), _cell(goals, goal))
        at = _write_chance(out, write_byte(out, write_byte(out, at, _QUOTE), _COLON), chances[1 + goal])
    return write_byte(out, at, _BRACE)


@inner
def _write_scores(out: Bytes, at: int, names: Text, scores: Floats) -> int:
    for index, score in enumerate(scores):
        at = write_text(out, write_byte(out, write_byte(out, at, _COMMA), _QUOTE), _cell(names, index))
        at = write_byte(out, write_byte(out, at, _QUOTE), _COLON)
        at = write_decimal(out, at, score) if np.isfinite(score) else write_literal(out, at, _NULL)
    return at


@inner
def _cell(text: Text, row: int) -> Span:
    return Span(text.data, int(text.offsets[row]), int(text.offsets[row + 1] - text.offsets[row]))


@inner
def _name(names: Vocabulary, key: Key) -> Span:
    text = text_behind(names.learned, key)
    return text if text.size else text_behind(names.catalogue, key)


@inner
def _write_chance(out: Bytes, at: int, chance: float) -> int:
    """Write a probability, kept just inside 0 and 1 because a learned estimate is never certain."""
    return write_decimal(out, at, min(max(chance, 1.5 / DECIMALS), 1 - 0.5 / DECIMALS))

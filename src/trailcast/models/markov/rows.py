"""The rows of counts that the mixture keeps, besides the first-order ones that every predictor has."""

from trailcast.kernels.arrays import Key, Record
from trailcast.kernels.compiling import inner
from trailcast.kernels.keys import combine
from trailcast.kernels.lanes import occurrences
from trailcast.models.markov.counts import (
    QUICK,
    SLOW,
    Counts,
    first_order_row,
    longer_suffix_row,
    note,
    row_key,
    row_of,
)

MAX_ORDER = 5
NEAR_STEPS = 3
MAX_CHANGES = (MAX_ORDER - 1) + NEAR_STEPS + 4
"""The most that `note_step` notes: the longer orders, the near rows, and the popular, lately, into and topic rows."""
_LATELY_VISITS = 4
"""A visitor who has repeated an action more often is left out of its `lately_row`, so as not to mimic a site change."""
_SESSION_START, _LATELY, _NEAR, _INTO, _TOPIC, _POPULAR = range(2, 14, 2)  # even, so unlike any name's key
# A longer history gets a row only once the shorter one has been seen this often. Most never recur.
_SEEN_BEFORE_EXTENDING = 1.5


@inner
def longer_row(shorter: Key, trail: Record, order: int) -> Key:
    """The row of this order, from that of the order below."""
    return longer_suffix_row(shorter, trail, order - 1, _SESSION_START)


@inner
def deepest_order(trail: Record) -> int:
    return min(int(trail.length) + 1, MAX_ORDER)


@inner
def lately_row(action: Key) -> Key:
    """What followed the action in its last few dozen visits."""
    return row_key(QUICK, combine(action, _LATELY))


@inner
def near_row(action: Key) -> Key:
    """What came a few steps after the action, though not straight after it."""
    return row_key(SLOW, combine(action, _NEAR))


@inner
def into_row(action: Key) -> Key:
    """What came just before the action."""
    return row_key(SLOW, combine(action, _INTO))


@inner
def topic_row(topic: Key) -> Key:
    """What followed any action of the topic."""
    return row_key(SLOW, combine(topic, _TOPIC))


@inner
def popular_row() -> Key:
    """Every action, whatever came before."""
    return row_key(SLOW, combine(_POPULAR, _POPULAR))


@inner
def note_step(counts: Counts, before: Record, after: Record, weight: float) -> None:
    action, last = after.history[0], before.history[0]
    note(counts, popular_row(), action, 1, weight)
    if before.length == 0:
        return
    row = first_order_row(last)
    for order in range(2, deepest_order(before) + 1):
        if row_of(counts, row).total < _SEEN_BEFORE_EXTENDING:
            break
        row = longer_row(row, before, order)
        note(counts, row, action, 1, weight)
    if occurrences(before.history, last) <= _LATELY_VISITS:
        note(counts, lately_row(last), action, 1, weight)
    note(counts, into_row(action), last, 1, weight)
    if before.topic != last:
        note(counts, topic_row(before.topic), action, 1, weight)
    for age in range(1, min(before.length, NEAR_STEPS + 1)):
        note(counts, near_row(before.history[age]), action, 1, weight)

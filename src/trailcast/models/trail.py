"""A visitor's trail: the recent actions and session state from which their next action is predicted.

A second trail holds their items. The predictor treats those as it does actions, so its code has one word for both.
"""

from typing import NamedTuple

import numpy as np

from trailcast.kernels.arrays import Flags, Floats, Ints, Key, Keys, Record, Records
from trailcast.kernels.compiling import inner

HISTORY = 32
"""How many actions a trail keeps. More let the features look further back, and enlarge every visitor's state."""
FOUND_CONTEXTS = ("community", "cluster", "random")
"""The contexts that need no field in the events, in the order of a trail's `contexts`."""
COMMUNITY, CLUSTER, RANDOM, FIRST_EXPLICIT = range(len(FOUND_CONTEXTS) + 1)
MAX_CONTEXTS = 10
MAX_CLUSTERS = 4
_SEEN_WORDS = 8

TRAIL = np.dtype(
    [
        # The latest actions, newest first. The first `length` are this session's; the rest, earlier sessions'.
        ("history", "i8", HISTORY),
        # One byte of each of those actions' topics: enough to tell which are alike.
        ("topics", "u1", HISTORY),
        ("topic", "i8"),
        # The latest site that an event has named.
        ("site", "i8"),
        # The session's category in each context, or 0.
        ("contexts", "i8", MAX_CONTEXTS),
        # The session's log-likelihood in each cluster of sessions.
        ("fits", "f4", MAX_CLUSTERS),
        # A Bloom filter of the session's actions that have left the history.
        ("seen", "i8", _SEEN_WORDS),
        ("length", "i4"),
        # In a trail of items, the steps taken since the last item.
        ("steps_since", "i4"),
        # Seconds between the last two steps; -1 after the first.
        ("pause", "f4"),
        ("behaviour", "i4"),
        # A bit for each behaviour that the session has shown.
        ("behaviours", "i4"),
    ],
    align=True,
)


class Steps(NamedTuple):
    """Each event's trail before and after it. A predictor learns from the one, and predicts from the other."""

    before: Records
    after: Records
    moved: Flags
    """True if the event is a new step, `after.history[0]`, to learn from."""
    weight: Floats
    """The step's training weight.

    It is 1, but falls in a very long session so that a bot cannot dominate the counts.
    """
    visitor_bit: Keys
    """One bit that stands for the visitor; all bits if the action cannot be private."""

    hour: Ints
    """The hour that the stream has reached; 0 if that is not known yet."""
    page: Keys
    """The URL of the product `after.history[0]`, if the event is a view of it there."""
    page_visitor_bit: Keys

    @classmethod
    def of(cls, before: Records, after: Records, moved: Flags | bool) -> "Steps":
        """Steps of full weight that are not private, with no times and no pages."""
        count = len(after)
        numbers = np.full(count, moved), np.ones(count, np.float32), np.full(count, -1)
        return cls(before, after, *numbers, *np.zeros((3, count), np.int64))

    def part(self, events: slice) -> "Steps":
        return Steps._make(column[events] for column in self)


@inner
def begin_session(trail: Record) -> None:
    trail.length = trail.steps_since = trail.behaviours = 0
    trail.pause = -1
    for context in range(MAX_CONTEXTS):
        trail.contexts[context] = 0
    for word in range(_SEEN_WORDS):
        trail.seen[word] = 0


@inner
def extend(trail: Record, action: Key, topic: Key) -> None:
    """Take one step."""
    if trail.length >= HISTORY:
        word, bits = _bloom(trail.history[HISTORY - 1])
        trail.seen[word] |= bits
    for age in range(HISTORY - 1, 0, -1):
        trail.history[age] = trail.history[age - 1]
        trail.topics[age] = trail.topics[age - 1]
    trail.history[0], trail.topics[0], trail.topic = action, topic_tag(topic), topic
    trail.length += 1


@inner
def retract(trail: Record) -> None:
    """Take back the last step."""
    for age in range(HISTORY - 1):
        trail.history[age] = trail.history[age + 1]
        trail.topics[age] = trail.topics[age + 1]
    trail.history[HISTORY - 1] = 0
    trail.topic = trail.history[0]
    trail.length -= 1


def inherit_history(trail: Record, other: Record) -> None:
    """Put the history of the same person's last device behind this one's latest session."""
    kept = min(int(trail["length"]), HISTORY)
    for field in ("history", "topics") if other["history"][0] else ():
        trail[field][kept:] = other[field][: HISTORY - kept]


@inner
def visitor_bit(visitor: Key) -> Key:
    return 1 << ((visitor >> 8) & 63)


@inner
def show_behaviour(trail: Record, behaviour: int) -> None:
    trail.behaviours |= 1 << min(behaviour, 30)


@inner
def seen_long_ago(trail: Record, action: Key) -> bool:
    word, bits = _bloom(action)
    return bool(trail.seen[word] & bits == bits)


@inner
def topic_tag(topic: Key) -> int:
    return int((topic >> 8) & 0xFF)


@inner
def _bloom(action: Key) -> tuple[int, int]:
    return (action >> 8) % _SEEN_WORDS, (1 << ((action >> 16) & 63)) | (1 << ((action >> 24) & 63))

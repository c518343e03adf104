"""What is remembered of one visitor: their latest steps, and the lasting interests that older steps have left."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trailcast.kernels.arrays import Key, Record
from trailcast.kernels.compiling import inner
from trailcast.kernels.lanes import operations_for
from trailcast.models.drift import steps, tally
from trailcast.models.drift.hsmm import DURATIONS, STATES

SEGMENTS = 32
"""How many of the latest steps are tested as the start of a change. More find older changes, and take longer."""
fill, load, _ = operations_for(SEGMENTS)
REACH = 2 * SEGMENTS
"""How many steps are remembered one by one. Older ones survive only in the lasting interests."""
# How many of the latest steps form the current path, and keep their topics' full keys. More let an alert describe an
# older change, and enlarge every visitor's state.
PATH = 16
LASTING = 12
"""How many lasting interests are kept. More describe a broad reader better, and enlarge every visitor's state."""
PURCHASES = 6
"""How many topics of purchases are kept. More recall older purchases, and enlarge every visitor's state."""
_LASTING_KEEP = 0.999
"""The share of a lasting interest that survives a step. More is steadier, and keeps a dropped interest longer."""
_SETTLED_SCORE = -8.0
"""The score while a restarted profile is too short to be scored. It is the lowest candidate threshold."""

HISTORY = np.dtype(
    [
        # Steps since the visitor was new, or since their profile last settled.
        ("length", np.int32),
        # The attention that the steps before the latest `PATH` drew: in all, and by topic.
        ("lasting_total", np.float32),
        ("lasting_topics", np.int64, LASTING),
        ("lasting_weights", np.float32, LASTING),
        # Newest first.
        ("steps", np.uint32, REACH),
        ("background", np.uint8, 6),
        # A random number, which gives the visitor a place in the sample that refits learn from.
        ("lot", np.uint16),
    ]
)
USER = np.dtype(
    [
        *HISTORY.descr,
        # The keys of the latest steps' topics.
        ("path", np.int64, PATH),
        ("score", np.float32),
        # The highest threshold that the present rise of the score has crossed.
        ("crest", np.float32),
        ("quiet_until", np.int64),
        # 0, or 1 more than the steps since an alert whose change has not yet settled.
        ("alerted", np.int32),
        # The average log-likelihood's distance from its reference; the stable and drifted HSMM's forward variables.
        ("deviation", np.float32),
        ("forward", np.float32, (2, STATES, DURATIONS)),
        # The log-odds of a gradual change.
        ("gradual_odds", np.float32),
        # The log-likelihood ratio for a new segment of each length.
        ("segments", np.float32, SEGMENTS),
        # For the scored steps: the latest one's time, the milliseconds before each, and the path's items.
        ("time", np.int64),
        ("gaps", np.uint32, SEGMENTS),
        ("viewed", np.int64, PATH),
        # The tags of the topics bought in, and a bit for each step of the path whose item is in the cart.
        ("purchases", np.uint32, PURCHASES),
        ("in_cart", np.uint16),
        # What the interests are made of; see `content`.
        ("kind", np.uint8),
        # 0, or 1 more than the class of the next step's pause, if an event that is no step has fixed that.
        ("pause", np.uint8),
        # The steps until a change that could not be put into words is looked at again.
        ("postponed", np.uint8),
    ],
    align=True,
)


@inner
def remember(user: Record, step: steps.Step, topic: Key) -> None:
    if user.length >= PATH:
        weight = steps.attention(user.steps[PATH - 1])
        tally.fade(user.lasting_weights, _LASTING_KEEP)
        tally.add(user.lasting_topics, user.lasting_weights, user.path[PATH - 1], weight)
        user.lasting_total = user.lasting_total * _LASTING_KEEP + weight
    push(user.steps, step)
    push(user.path, topic)
    user.length = min(user.length + 1, 2**30)


@inner
def correct(user: Record, topic: Key) -> None:
    """Give the latest step another topic."""
    user.path[0], user.steps[0] = topic, steps.with_topic(np.int64(user.steps[0]), topic)


@inner
def held(user: Record) -> int:
    """How many steps are remembered one by one."""
    return min(int(user.length), REACH)


@inner
def attention_on(user: Record, tag: int, first: int, last: int) -> float:
    """The attention that a topic drew in a range of ages."""
    halves = np.int32(0)
    for age in range(first, last):
        step = user.steps[np.uint64(age)]
        halves = np.int32(halves + steps.halves(step) * (np.int32(steps.tag(step)) == np.int32(tag)))
    return 0.5 * float(halves)


@inner
def distant_weight(user: Record, slot: int) -> float:
    """The part of a lasting interest that comes from steps which are out of reach."""
    within_reach = attention_on(user, steps.tag_of(user.lasting_topics[slot]), PATH, REACH)
    return max(user.lasting_weights[slot] - within_reach, 0.0)


@inner
def distant_total(user: Record) -> float:
    halves = 0
    for age in range(PATH, REACH):
        halves += steps.halves(user.steps[age])
    return max(user.lasting_total - 0.5 * halves, 0.0)


@inner
def settle(user: Record) -> None:
    """Forget all but the latest path, so that the profile starts again from the new interests."""
    user.length, user.score = PATH, _SETTLED_SCORE
    user.lasting_total = user.deviation = 0
    for age in range(PATH, REACH):
        user.steps[age] = 0
    for slot in range(LASTING):
        user.lasting_topics[slot] = user.lasting_weights[slot] = 0


@inner
def push(values: NDArray[Any], newest: Any) -> None:
    last = len(values) - 1
    for moved in range(last):
        values[np.uint64(last - moved)] = values[np.uint64(last - moved - 1)]
    values[0] = newest

"""What is remembered of one visitor: their latest steps, and the lasting interests that older steps have left."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trailcast.compiled import inner
from trailcast.models.arrays import Key, Record
from trailcast.models.drift import steps, tally
from trailcast.models.lanes import WIDTH

REACH = 64
PATH = 16
LASTING = 12
STATES, DURATIONS = 3, 4
_LASTING_KEEP = 0.998

USER = np.dtype(
    [
        # Steps since the visitor was new, or since their profile last settled.
        ("length", np.int32),
        ("score", np.float32),
        ("background", np.uint8, 6),
        # 0, or 1 more than the steps since an alert whose change has not yet settled.
        ("alerted", np.int16),
        ("quiet_until", np.int64),
        # The highest threshold that the present rise of the score has crossed.
        ("crest", np.float32),
        # The latest steps and the keys of their topics, newest first.
        ("steps", np.uint32, REACH),
        ("path", np.int64, PATH),
        # The attention that the steps before `path` drew: by topic, and in all.
        ("lasting_topics", np.int64, LASTING),
        ("lasting_weights", np.float32, LASTING),
        ("lasting_total", np.float32),
        # The log-likelihood ratio for a new segment of each length.
        ("segments", np.float32, WIDTH),
        # For the stable and the drifted HSMM: the forward variables, and the average log-likelihood.
        ("forward", np.float32, (2, STATES, DURATIONS)),
        ("likelihood", np.float32, 2),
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
def held(user: Record) -> int:
    """How many steps are remembered one by one."""
    return min(int(user.length), REACH)


@inner
def settle(user: Record) -> None:
    """Forget all but the latest path, so that the profile starts again from the new interests."""
    user.length = PATH
    user.lasting_total = 0
    for age in range(PATH, REACH):
        user.steps[age] = 0
    for slot in range(LASTING):
        user.lasting_topics[slot] = user.lasting_weights[slot] = 0
    for lane in range(WIDTH):
        user.segments[lane] = 0


@inner
def push(values: NDArray[Any], newest: Any) -> None:
    last = len(values) - 1
    for moved in range(last):
        values[np.uint64(last - moved)] = values[np.uint64(last - moved - 1)]
    values[0] = newest

"""A step of a visitor's path, packed into 32 bits: its topic, the pause before it, and the attention it drew."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trailcast.kernels.arrays import Key
from trailcast.kernels.compiling import inner

Step: TypeAlias = Any

PAUSES = 8
NEW_SESSION = 0
"""The class of pause before a session's first step. The others rise with the seconds since the step before."""
_PAUSE_LIMITS = (2.0, 5.0, 12.0, 30.0, 75.0, 200.0)
"""The seconds between classes of pause. Closer limits tell paces apart better, and cover a narrower range."""
_PAUSE_BITS = 0xE0
_DELIBERATE_BIT = 0x10
_ATTENTION_BITS = 0x0F


@inner
def pack(topic: Key, pause: int, attention: float) -> Step:
    return attend(tag_of(topic) << 8 | pause << 5 | (_DELIBERATE_BIT if attention > 1 else 0), attention)


@inner
def attend(step: Step, attention: float) -> Step:
    """The step with more attention, which is counted in halves up to 7.5."""
    return step & ~_ATTENTION_BITS | min(halves(step) + int(2 * attention + 0.5), _ATTENTION_BITS)


@inner
def time_on_page(pause: int) -> float:
    """The attention that a step earns by the pause after it: a half from 30 seconds on, and 1 from 75."""
    return 0.5 * min(max(pause - 4, 0), 2)


def with_pauses_of(paths: NDArray[np.uint32], others: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Give rows of steps, oldest first, the pauses of other rows, and the time on page that those pauses earn."""
    earned = np.array([2 * time_on_page(each) for each in range(PAUSES)], np.int64)
    paced = paths.astype(np.int64) & ~_PAUSE_BITS | others & _PAUSE_BITS
    gain, own = earned[pause(others[:, 1:])] - earned[pause(paths[:, 1:])], halves(paced[:, :-1])
    paced[:, :-1] += np.clip(own + gain, 1, _ATTENTION_BITS) - own
    return paced.astype(np.uint32)


@inner
def with_topic(step: Step, topic: Key) -> Step:
    return tag_of(topic) << 8 | step & 0xFF


@inner
def pause_class(seconds: float) -> int:
    pause = int(seconds >= 0)
    for limit in _PAUSE_LIMITS:
        pause += seconds >= limit
    return pause


@inner
def tag_of(topic: Key) -> Any:
    """24 bits of a topic's key: enough to tell one visitor's topics apart, and exact as a float32."""
    return (topic >> 40) & 0xFFFFFF


@inner
def tag(step: Step) -> Any:
    return step >> 8


@inner
def stand_in(step: Step) -> Key:
    """Return a key with the step's tag, for replaying a step whose topic's full key is no longer kept."""
    return tag(step) << 40 | 1


@inner
def pause(step: Step) -> Any:
    return (step & _PAUSE_BITS) >> 5


@inner
def deliberate(step: Step) -> Any:
    """1 if the step was itself more than a click, such as a purchase; else 0."""
    return (step & _DELIBERATE_BIT) >> 4


@inner
def attention(step: Step) -> Any:
    return halves(step) * np.float32(0.5)


@inner
def halves(step: Step) -> Any:
    return step & _ATTENTION_BITS

"""What intent keeps of a visitor: tallies of the open session and of all sessions, and their latest items."""

from typing import NamedTuple

import numpy as np

from trailcast.config.input import BUY, CART, MAX_NUMBERS
from trailcast.kernels.arrays import Key, Record
from trailcast.kernels.compiling import inner

RECENT = 64
"""How many events keep their item and topic. More recognise an item for longer, and enlarge every visitor's row."""
ADDED, BOUGHT, MARKS = 1, 2, 3
"""The lowest bits of a recent item say what was done with it."""
_LONG_PAUSE = 300

_TALLY = np.dtype([(name, "f4") for name in ("events", "seconds", "additions", "purchases")])
PROFILE = np.dtype(
    [
        ("session_key", "i8"),
        ("time", "i8"),
        ("purchase_time", "i8"),
        ("total", _TALLY),  # of all sessions, the open one included
        ("sessions", "f4"),
        ("long_pauses", "f4"),
        # The open session.
        ("session", _TALLY),
        ("pause", "f4"),  # the seconds before its latest event
        ("log_pauses", "f4"),
        ("revisits", "f4"),  # its earlier events about an item that was not new to the visitor
        ("price", "f4"),  # of the latest item, or 0
        ("cart_price", "f4"),  # the mean of those that are known, or 0
        ("cart_size", "i2"),
        ("cart_added", "i2"),  # how many of those the open session put there
        ("has_numbers", "i4"),  # a bit for each of `numbers`
        ("numbers", "f4", MAX_NUMBERS),  # the latest value of each of `input.numbers`
        # Tags of the latest events' items and topics, newest first.
        ("items", "u2", RECENT),
        ("topics", "u2", RECENT),
    ],
    align=True,
)


class Event(NamedTuple):
    session: Key
    time: int
    item: Key
    """The action stands in where the event has no item."""
    topic: Key
    behaviour: int
    value: float


@inner
def observe(profile: Record, event: Event) -> None:
    """Add an event that is in order, and that is not the second half of a page view."""
    if profile.session_key != event.session:
        _begin_session(profile, event.session)
    else:
        _note_pause(profile, max(event.time - profile.time, 0) / 1000)
        profile.revisits += earlier_views(profile, RECENT) > 0
    profile.time, profile.price = event.time, 0
    profile.session.events += 1
    profile.total.events += 1
    for age in range(RECENT - 1, 0, -1):
        profile.items[age] = profile.items[age - 1]
    for age in range(RECENT - 1, 0, -1):
        profile.topics[age] = profile.topics[age - 1]
    identify(profile, event)
    count_behaviour(profile, event)


@inner
def identify(profile: Record, event: Event) -> None:
    """Say what the latest event was about. The second half of a page view may know that better than the first."""
    profile.items[0] = _tag(event.item) | ADDED * (event.behaviour == CART) | BOUGHT * (event.behaviour == BUY)
    if event.topic != 0:
        profile.topics[0] = _tag(event.topic)
    if event.value > 0 and event.behaviour != BUY:  # an order's value is its total
        profile.price = event.value


@inner
def count_behaviour(profile: Record, event: Event) -> None:
    if event.behaviour == CART:
        profile.session.additions += 1
        profile.total.additions += 1
    elif event.behaviour == BUY:
        profile.session.purchases += 1
        profile.total.purchases += 1
        profile.purchase_time = event.time


@inner
def note_number(profile: Record, index: int, number: float) -> None:
    """A number holds until the session ends or an event gives another, since a server's events seldom repeat it."""
    if np.isfinite(number):
        profile.numbers[index] = number
        profile.has_numbers |= 1 << index


@inner
def earlier_views(profile: Record, events: int) -> int:
    """How many of the latest `events`, besides the very latest, were about the same item as that."""
    item, views = np.uint16(profile.items[0] | MARKS), np.uint16(0)
    for age in range(RECENT):
        views = np.uint16(views + ((np.uint16(profile.items[age] | MARKS) == item) & (age < events)))
    return max(int(views) - 1, 0)


def inherit_past(profile: Record, other: Record, session_gap: int) -> None:
    """Take the other device's past if it is the longer. Nothing is added up, so moving back counts nothing twice."""
    if other["total"]["events"] <= profile["total"]["events"]:
        return
    is_open = other["time"] - profile["time"] <= session_gap
    kept = min(int(profile["session"]["events"]), RECENT) * is_open
    for field in ("items", "topics"):
        profile[field][kept:] = other[field][: RECENT - kept]
    for field in ("total", "sessions", "long_pauses"):
        profile[field] = other[field]
    profile["purchase_time"] = max(profile["purchase_time"], other["purchase_time"])


@inner
def _begin_session(profile: Record, key: Key) -> None:
    profile.session_key = key
    profile.sessions += 1
    session = profile.session
    session.events = session.seconds = session.additions = session.purchases = 0
    profile.pause = profile.log_pauses = profile.revisits = profile.has_numbers = 0


@inner
def _note_pause(profile: Record, seconds: float) -> None:
    profile.pause = seconds
    profile.log_pauses += np.log(np.float32(1 + seconds))
    profile.long_pauses += seconds > _LONG_PAUSE
    profile.session.seconds += seconds
    profile.total.seconds += seconds


@inner
def _tag(key: Key) -> int:
    """Sixteen bits of a key, with room for the marks. It is never 0, which is an empty place."""
    return int((key >> 16) & 0xFFFF & ~MARKS or MARKS + 1)

"""What an alert says beside its topics: when the change began, which items show it, and what has been bought."""

import numpy as np
from numpy.typing import NDArray

from trailcast.config.input import BUY, CART
from trailcast.kernels.arrays import Key, Record
from trailcast.kernels.compiling import inner
from trailcast.models.clicks import Clicks
from trailcast.models.drift import steps
from trailcast.models.drift.history import PATH, PURCHASES, SEGMENTS, push

_LONGEST_GAP = 2**32 - 1
"""About 50 days, in milliseconds. A longer silence between two steps counts as this."""


@inner
def note_step(user: Record, clicks: Clicks, row: int, is_scored: bool) -> None:
    """Note the step that was just remembered. No change begins before scoring does, so a short visit stores no more."""
    user.in_cart = user.in_cart << 1 | (clicks.behaviour[row] == CART)
    if is_scored:
        push(user.gaps, min(max(clicks.time[row] - user.time, 0), _LONGEST_GAP) if user.time else 0)
        push(user.viewed, clicks.item[row])
        user.time = clicks.time[row]


@inner
def note_purchase(user: Record, clicks: Clicks, row: int, topic: Key) -> None:
    """If the event is a purchase, note its topic and those of the recent steps whose items it bought.

    An order that names nothing buys what was put in the cart.
    """
    is_purchase = clicks.behaviour[row] == BUY
    if not is_purchase and not clicks.removes[row]:
        return
    lists_none = clicks.product_ids.shape[1] == 0 or clicks.product_ids[row, 0] == 0
    takes_all = is_purchase and topic == 0 and clicks.item[row] == 0 and lists_none
    for age in range(min(user.length, PATH)):
        if user.in_cart >> age & 1 if takes_all else _names(clicks, row, user.viewed[age]):
            user.in_cart &= ~(1 << age)
            if is_purchase:
                add_purchase(user.purchases, steps.tag(user.steps[age]))
    if is_purchase and topic != 0:
        add_purchase(user.purchases, steps.tag_of(topic))


@inner
def add_purchase(purchases: NDArray[np.uint32], tag: int) -> None:
    for place in range(PURCHASES):
        if purchases[place] == tag:
            return
    push(purchases, tag)


@inner
def _names(clicks: Clicks, row: int, item: Key) -> bool:
    is_named = item == clicks.item[row]
    for other in clicks.product_ids[row]:
        is_named |= item == other
    return bool(is_named and item != 0)


def time_of(user: Record, age: int) -> int:
    """Return the time of the first of the last `age` steps, or of the oldest step whose time is known."""
    gaps = user["gaps"][: min(age, SEGMENTS) - 1]
    return int(user["time"]) - int(gaps.sum(dtype=np.int64))


def items_by_topic(user: Record, age: int) -> list[tuple[int, int]]:
    """Return the topic and the item of each of the last `age` steps that had an item, newest first."""
    pairs = zip(user["path"][:age].tolist(), user["viewed"][:age].tolist(), strict=True)
    return [(topic, item) for topic, item in pairs if item]


def has_bought(user: Record, topic: int) -> bool:
    return steps.tag_of(topic) in user["purchases"].tolist()

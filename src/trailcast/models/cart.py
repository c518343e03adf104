"""Follows what each visitor puts in the cart, takes out of it and buys, across sessions."""

from typing import NamedTuple

import numpy as np

from trailcast.config.input import BUY, CART
from trailcast.kernels.arrays import Flags, Key, Keys, Record, Records
from trailcast.kernels.compiling import compiled, inner
from trailcast.models.clicks import Clicks
from trailcast.models.component import Batch, CartContents, Carts, Component
from trailcast.models.item_keys import is_product

MAX_CART = 16
"""The entries that a cart has room for. More follow a larger cart, and enlarge every visitor's row."""
_LIFETIME = 30 * 86_400_000
"""How long an entry lasts, in milliseconds. Few shops keep a cart for longer."""

_HELD, _BOUGHT, _REMOVED = range(3)
# An entry stays after its item has left the cart, for as long as there is room. It then tells what its session bought,
# and keeps an older copy of the cart from bringing the item back.
_ENTRY = np.dtype(
    [
        ("item", "i8"),  # 0 if the addition named none
        ("time", "i8"),  # of the entry's last change
        ("session", "i4"),  # this and the next are tags
        ("sku", "i4"),
        ("status", "i4"),
        ("price", "f4"),  # or 0
    ],
    align=True,
)


class _Change(NamedTuple):
    """What one event says of the cart."""

    item: Key
    product_ids: Keys
    time: int
    session: int
    is_late: bool
    value: float


class Cart(Component):
    """Gives each event the state of its visitor's cart, as `batch.carts` and `batch.cart_contents`.

    >>> from trailcast.api import Trailcast
    >>> steps = [("cart", "hat"), ("cart", "scarf"), ("buy", "hat")]
    >>> events = [{"user_id": "ann", "action": kind, "behaviour": kind, "item": item} for kind, item in steps]
    >>> with Trailcast() as site:
    ...     [prediction["cart_items"] for prediction in site.learn(events).predictions]
    [1, 2, 1]
    """

    name = "cart"
    user_state = np.dtype(
        [("time", "i8"), ("session", "i4"), ("length", "i2"), ("has_news", "?"), ("entries", _ENTRY, MAX_CART)],
        align=True,
    )

    def step(self, batch: Batch, users: Records) -> None:
        clicks = batch.clicks
        may_change = clicks.removes | (clicks.behaviour == CART) | (clicks.behaviour == BUY)
        most = np.count_nonzero(may_change | users["has_news"][clicks.user])
        sizes, changed = np.empty(len(may_change), np.int64), np.empty(most, np.int64)
        carts = Carts(sizes, changed, np.zeros((most, MAX_CART), np.int64), np.zeros(most, np.bool_))
        batch.cart_contents = CartContents(sizes, np.empty_like(sizes), np.empty(len(sizes), np.float32))
        changes = _follow_all(users, clicks, may_change, carts, batch.cart_contents)
        batch.carts = Carts(sizes, changed[:changes], carts.items[:changes], carts.is_abandoned[:changes])

    def inherit(self, user: Record, other: Record, is_richer: bool) -> None:
        """Take the other device's cart, and keep of this one's only the entries of its open session.

        Where both have such an entry, the later change holds, so that nothing bought comes back. The visitor's
        next event then reports the change.
        """
        own, theirs = (cart["entries"][: cart["length"]] for cart in (user, other))
        is_open = other["time"] - user["time"] <= self.site.session_gap
        kept, merged = own[(own["session"] == user["session"]) & is_open], list(theirs.copy())
        for entry in kept:
            copies = [index for index, each in enumerate(merged) if _are_copies(each, entry)]
            if copies and (copy := merged.pop(copies[0]))["time"] >= entry["time"]:
                user["has_news"] |= entry["status"] != copy["status"]
                entry["time"], entry["status"] = copy["time"], copy["status"]
        entries = np.array([*merged, *kept], _ENTRY)
        fitting = np.sort(np.argsort(entries["status"] == _HELD, kind="stable")[-MAX_CART:])
        user["entries"], user["length"] = 0, len(fitting)
        user["entries"][: len(fitting)] = entries[fitting]


def _are_copies(one: Record, other: Record) -> bool:
    return bool(one["item"] == other["item"] and (one["item"] != 0 or one["session"] == other["session"]))


@compiled
def _follow_all(users: Records, clicks: Clicks, may_change: Flags, carts: Carts, contents: CartContents) -> int:
    """Fill `carts` and `contents`, and return how many events changed one."""
    changes = 0
    for event, user in enumerate(clicks.user):
        cart = users[user]
        if clicks.teaches[event]:
            cart.time, cart.session = clicks.time[event], _tag(clicks.session[event])
            _expire(cart)
        if (may_change[event] and _follow(cart, clicks, event)) or cart.has_news:
            carts.changed[changes], carts.is_abandoned[changes] = event, _list_session(cart, carts.items[changes])
            changes, cart.has_news = changes + 1, False
        contents.size[event], contents.added[event], contents.mean_price[event] = _contents(cart)
    return changes


@inner
def _contents(cart: Record) -> tuple[int, int, float]:
    size, added, priced, worth = 0, 0, 0, 0.0
    for entry in cart.entries[: cart.length]:
        if entry.status == _HELD:
            size, added = size + 1, added + (entry.session == cart.session)
            priced, worth = priced + (entry.price > 0), worth + entry.price
    return size, added, worth / max(priced, 1)


@inner
def _follow(cart: Record, clicks: Clicks, event: int) -> bool:
    """Apply an addition, a removal or a purchase, and return whether it changed the cart."""
    session, is_late = _tag(clicks.session[event]), not clicks.teaches[event]
    item, value = clicks.item[event], clicks.value[event]
    change = _Change(item, clicks.product_ids[event], clicks.time[event], session, is_late, value)
    if clicks.removes[event]:
        return _remove(cart, change)
    if clicks.behaviour[event] == BUY:
        return _buy(cart, change)
    is_current = not is_late or (change.time >= clicks.started[event] and not _is_overtaken(cart, change))
    if is_current:
        _add(cart, change)
    return bool(is_current)


@inner
def _add(cart: Record, change: _Change) -> None:
    place = cart.length
    for index in range(cart.length):
        place = index if change.item != 0 and cart.entries[index].item == change.item else place
    if place == MAX_CART:
        place = _least_needed(cart)
    if place < cart.length:
        entry = cart.entries[place]
        if change.item != 0 and entry.item == change.item and entry.session == change.session:
            entry.time, entry.status = change.time, _HELD
            return
        _delete(cart, place)
    entry = cart.entries[cart.length]
    entry.item, entry.time, entry.session, entry.status = change.item, change.time, change.session, _HELD
    entry.sku = _tag(change.product_ids[0]) if len(change.product_ids) else 0
    entry.price = change.value if change.value > 0 else 0
    cart.length += 1


@inner
def _remove(cart: Record, change: _Change) -> bool:
    """Take out what the event names. Failing that, take out the latest addition that named no product."""
    has_changed, unnamed = False, -1
    for index in range(cart.length):
        entry = cart.entries[index]
        if _was_held(entry, change) and _is_named(entry, change):
            has_changed = _take_out(entry, change, _REMOVED)
        elif _was_held(entry, change) and not is_product(entry.item):
            unnamed = index
    if not has_changed and unnamed >= 0:
        has_changed = _take_out(cart.entries[unnamed], change, _REMOVED)
    return has_changed


@inner
def _buy(cart: Record, change: _Change) -> bool:
    """Take out what the order names, or everything if it names nothing. What has no product id cannot be ruled out."""
    names_none, has_changed = len(change.product_ids) == 0 or change.product_ids[0] == 0, False
    for entry in cart.entries[: cart.length]:
        if _was_held(entry, change) and (names_none or _is_named(entry, change) or not is_product(entry.item)):
            has_changed = _take_out(entry, change, _BOUGHT)
    return has_changed


@inner
def _take_out(entry: Record, change: _Change, status: int) -> bool:
    entry.time, entry.status = max(entry.time, change.time), status  # another device's clock may be ahead
    return True


@inner
def _was_held(entry: Record, change: _Change) -> bool:
    """An event that arrives late must leave alone what was added after it happened."""
    return bool(entry.status == _HELD and not (change.is_late and entry.time > change.time))


@inner
def _is_named(entry: Record, change: _Change) -> bool:
    is_named = entry.item != 0 and entry.item == change.item
    for product in change.product_ids:
        is_named |= product != 0 and (product == entry.item or _tag(product) == entry.sku)
    return bool(is_named)


@inner
def _is_overtaken(cart: Record, change: _Change) -> bool:
    """Whether a late addition has been followed by a purchase, or by another change to its item."""
    is_overtaken = False
    for entry in cart.entries[: cart.length]:
        is_overtaken |= entry.time >= change.time and (entry.status == _BOUGHT or _is_named(entry, change))
    return is_overtaken


@inner
def _list_session(cart: Record, items: Keys) -> bool:
    """List the items that the open session has added and not removed. Returns whether the cart still holds any."""
    listed, holds_any = 0, False
    for entry in cart.entries[: cart.length]:
        if entry.session == cart.session and entry.status != _REMOVED:
            items[listed] = entry.item
            listed += entry.item != 0
            holds_any |= entry.status == _HELD
    return holds_any


@inner
def _least_needed(cart: Record) -> int:
    """The oldest entry whose item has left the cart, other than by a purchase in this session; or else the oldest."""
    place, least = 0, 3
    for index in range(cart.length):
        entry = cart.entries[index]
        need = 2 if entry.status == _HELD else int(entry.status == _BOUGHT and entry.session == cart.session)
        if need < least:
            place, least = index, need
    return place


@inner
def _expire(cart: Record) -> None:
    for index in range(cart.length - 1, -1, -1):
        if cart.time - cart.entries[index].time > _LIFETIME:
            _delete(cart, index)


@inner
def _delete(cart: Record, place: int) -> None:
    cart.length -= 1
    for index in range(place, cart.length):
        cart.entries[index] = cart.entries[index + 1]
    last = cart.entries[cart.length]
    last.item = last.time = last.session = last.sku = last.status = last.price = 0


@inner
def _tag(key: Key) -> int:
    """Half of a key, which is enough to tell apart the few that one cart holds."""
    return int(key >> 32)

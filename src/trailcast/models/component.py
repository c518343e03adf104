"""The protocol of a model component. To add a model, subclass `Component` and list it in `pipeline/components.py`.

Another way to predict the next action is not a component: it is a `Predictor`, listed in `models/next_action.py`.

A component does no I/O and reads no clock. The pipeline feeds it, stores what it has learned and shares its refits.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from trailcast.kernels.arrays import Arrays, Flags, Floats, Ints, Keys, Record, Records, copy_matching
from trailcast.models.clicks import Clicks
from trailcast.models.site import Site
from trailcast.models.trail import Steps

Job: TypeAlias = Callable[[], Arrays]
"""A seeded fit that carries its own data, and can be pickled to run in another process."""
InterestWeights: TypeAlias = list[tuple[int, float]]
"""The keys of some topics, with their weights."""


class Alert(NamedTuple):
    """A visitor's interests have changed."""

    row: int
    score: float
    before: InterestWeights
    after: InterestWeights
    since: int
    """The time of the change's first step."""
    items: list[tuple[int, int]]
    """The topic and the item of each step since, newest first."""
    bought: set[int]
    """Those of the topics in `after` that the visitor has bought in."""

    @property
    def shows_a_change(self) -> bool:
        return bool(self.before and self.after) and self.before[0][0] != self.after[0][0]


class TopK(NamedTuple):
    """For each event, the likeliest next actions or items, best first. Zeros fill a list that is short."""

    actions: Keys
    probabilities: Floats
    first_order: Keys
    """A plain first-order model's first choice, of what may be offered: the baseline for live accuracy."""
    urls: Keys
    """Each item's URL, or 0. It has no columns in a list of actions."""

    @classmethod
    def empty(cls, events: int, top: int, has_urls: bool = False) -> "TopK":
        lists = np.zeros((events, top), np.int64), np.zeros((events, top), np.float32)
        return cls(*lists, np.zeros(events, np.int64), np.zeros((events, top * has_urls), np.int64))


class Carts(NamedTuple):
    """The visitors' carts, as each event leaves them. `items` and `is_abandoned` go with `changed`."""

    size: Ints
    """For each event, how many items the cart holds."""
    changed: Ints
    """The indexes of the events that changed the cart, in ascending order."""
    items: Keys
    """The items that the session has added and not removed, bought or not, in the order added. Zeros fill the row."""
    is_abandoned: Flags
    """Whether something that the session added is still neither bought nor removed."""


class CartContents(NamedTuple):
    """What the visitor's cart holds after each event."""

    size: Ints
    added: Ints
    """How many of its items this session put there."""
    mean_price: Floats
    """Of the items whose price is known, or 0."""


@dataclass
class Batch:
    """Some events in order, and what the components have said of them so far."""

    clicks: Clicks
    steps: Steps
    record_changes: Callable[[Records], None] | None = None
    """Takes each change to the site's counts, so that it is stored and reaches the other workers."""
    top_k: TopK = field(init=False)
    item_steps: Steps | None = None
    """The steps from item to item. It is None while the site has no items."""
    top_items: TopK = field(init=False)
    carts: Carts = field(init=False)
    cart_contents: CartContents = field(init=False)
    intent: Floats = field(init=False)
    """For each event, the chance that its session ends, then that it reaches each goal."""
    scores: dict[str, Floats] = field(default_factory=dict)
    """Each becomes a field of the predictions, under its name. NaN is written as null."""
    alerts: list[Alert] = field(default_factory=list)


class Component:
    """Every method has a default that does nothing, so a component defines only those that it needs.

    >>> class Depth(Component):
    ...     name, user_state = "depth", np.dtype([("events", "i8")])
    ...
    ...     def step(self, batch, users):
    ...         batch.scores["depth"] = depths = np.zeros(len(batch.clicks.user), np.float32)
    ...         for event, user in enumerate(batch.clicks.user):
    ...             depths[event] = users["events"][user] = users["events"][user] + 1
    """

    name: ClassVar[str]
    """Names its section of the stored state."""
    version: ClassVar[int] = 1
    """Raise it when stored arrays change their meaning, and add a step to `state/migrations`.

    Adding, removing, moving or resizing an array or a field needs neither.
    """
    user_state: ClassVar[np.dtype[Any] | None] = None
    """What it keeps for each visitor. It starts as zeros, and is stored, expired and erased with the visitor."""

    def __init__(self, site: Site) -> None:
        self.site = site

    def step(self, batch: Batch, users: Records) -> None:
        """Learn from each event in turn, and answer it. `users[batch.clicks.user]` is its visitors' `user_state`.

        An answer may depend on earlier events only, and not on where the batches are cut.
        """

    def checkpoint(self) -> Arrays:
        """Return what has been learned online, as views, so that the default `restore` can write into them."""
        return {}

    def restore(self, stored: Arrays) -> None:
        for name, array in self.checkpoint().items():
            if name in stored:
                copy_matching(stored[name], array)

    def refit(self) -> Job | None:
        """A slow fit, if one is due. One worker runs it, and every worker is given the result to `adopt`."""
        return None

    def adopt(self, fitted: Arrays) -> None:
        """Use the result of a refit."""

    def inherit(self, user: Record, other: Record, is_richer: bool) -> None:
        """Update a `user_state` from that of the device which the same person used before this one.

        `is_richer` says whether the other has been through more events. What belongs to the open session must stay.
        """

    def forget(self, user: Record) -> None:
        """Drop any copy of this visitor's `user_state`. It is called only on a component that has one."""

    def forget_visitors(self, shard: int, visitors: Keys) -> None:
        """Drop all that was kept of these visitors' events, given their keys as in `Clicks.visitor`."""

    def add_shard(self, shard: int, shards: int, users: Iterable[Records]) -> None:
        """Take on one of `shards` shards. `users` yields the stored `user_state` of some of its visitors."""

    def checkpoint_shard(self, shard: int) -> Arrays:
        """Return a copy of what it keeps of a shard's events. That is stored with the shard, and follows it.

        Whatever may be about a person belongs here and not in `checkpoint`, of which other shards hold copies.
        """
        return {}

    def restore_shard(self, shard: int, stored: Arrays) -> None:
        """Take back what `checkpoint_shard` returned, just after `add_shard`, unless `version` has changed."""

    def drop_shard(self, shard: int) -> None:
        """Drop all that came from a shard's visitors, since another worker may now change or erase them."""

    def warm_up(self) -> None:
        """Run the compiled code that a step does not, so that none is compiled while a worker has shards.

        It is called on an instance that is then thrown away.
        """

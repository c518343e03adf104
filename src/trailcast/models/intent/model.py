"""Intent beyond the next click: will the session end here, and will it reach each goal before it does?"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from trailcast.config.input import BUY
from trailcast.kernels.arrays import Arrays, Floats, Ints, Keys, Record, Records
from trailcast.kernels.compiling import compiled, inner
from trailcast.kernels.hash_table import home, prefetch
from trailcast.kernels.keys import key_of
from trailcast.models.clicks import Clicks
from trailcast.models.component import Batch, CartContents, Component
from trailcast.models.intent import numeric_features, pending_labels, profile
from trailcast.models.intent.bayesian_regression import copy_by_name
from trailcast.models.intent.pending_labels import PendingLabels
from trailcast.models.intent.regressions import Regressions, Scratch, learn, predict
from trailcast.models.site import Site

_PRICES_AVERAGED = 10_000
"""About how many of the latest prices make the usual one."""
_USUAL, _SEEN = range(2)
_POSTERIOR, _EXAMPLES = "posterior of ", "examples of "


class _Model(NamedTuple):
    regressions: Regressions
    prices: Floats
    """The geometric mean of the latest prices, and how many there have been."""
    goal_actions: Keys
    goal_behaviours: Ints
    gap: int


class Intent(Component):
    """Gives each event the chance that its session ends there, and that it goes on to reach each goal.

    Here a visitor comes each hour, since a session is learned from only after it has fallen silent.

    >>> from trailcast.api import Trailcast
    >>> paths = [["cart", "buy"], ["help"]] * 100
    >>> visits = [(user, page, 1_700_000_000 + 3600 * user) for user, path in enumerate(paths) for page in path]
    >>> with Trailcast() as site:
    ...     _ = site.learn({"user_id": user, "action": page, "timestamp": time} for user, page, time in visits)
    ...     cart, support = site.predict(["cart"]), site.predict(["help"])
    >>> cart["goals"]["buy"] > 0.5 > support["goals"]["buy"], cart["end_probability"] < 0.5 < support["end_probability"]
    (True, True)
    """

    name, version = "intent", 2
    user_state = profile.PROFILE

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        settings = site.settings
        goals, behaviours, numbers = settings.model.goals, settings.input.all_behaviours, settings.input.numbers
        self._outcomes = ["end", *(f"goal {goal}" for goal in goals)]
        self._features = [*numeric_features.NAMES, *(f"number {name}" for name in numbers)]
        self._unused: Arrays = {}
        self._pending = PendingLabels.empty(1)
        self._model = _Model(
            Regressions.untrained(len(self._outcomes), np.array(list(map(key_of, numbers)), np.int64)),
            np.array([1, 0], np.float32),
            np.array(list(map(key_of, goals)), np.int64),
            np.array([behaviours.index(goal) if goal in behaviours else -1 for goal in goals], np.int64),
            site.session_gap,
        )

    def step(self, batch: Batch, users: Records) -> None:
        batch.intent = np.empty((len(batch.clicks.user), len(self._outcomes)), np.float32)
        clicks, trails, carts = batch.clicks, batch.steps.after, batch.cart_contents
        _step(self._model, self._pending, users, clicks, trails, carts, Scratch.empty(), batch.intent)

    def chances(self, trails: Records, profiles: Records) -> Floats:
        """For each visitor, the chance of leaving here, then of reaching each goal. Nothing is learned."""
        chances = np.empty((len(trails), len(self._outcomes)), np.float32)
        _predict_all(self._model, trails, profiles, Scratch.empty(), chances)
        return chances

    def checkpoint(self) -> Arrays:
        regressions = self._model.regressions
        learned = {"features": np.array(self._features), "prices": self._model.prices}
        for index, name in enumerate(self._outcomes):
            learned |= {name: regressions.weights[:, index], _POSTERIOR + name: regressions.posteriors[index]}
            learned[_EXAMPLES + name] = regressions.examples[index : index + 1]
        return self._unused | learned

    def restore(self, stored: Arrays) -> None:
        """Load each goal's weights by name.

        A new goal starts afresh; one no longer configured is kept in case it returns.
        """
        regressions, features = self._model.regressions, stored["features"].tolist() if "features" in stored else []
        untrained = Regressions.untrained(1, regressions.number_keys).posteriors[0]
        known = dict(stored)
        for name in (name for name in stored if name.startswith(_POSTERIOR)):
            known[name] = untrained.copy()
            copy_by_name(stored[name], features, known[name], self._features)
        for index, name in enumerate(self._outcomes):
            regressions.weights[:, index] = known.pop(name, (0, 1))
            regressions.posteriors[index] = known.pop(_POSTERIOR + name, untrained)
            regressions.examples[index : index + 1] = known.pop(_EXAMPLES + name, 0)
        self._model.prices[:] = known.pop("prices", (1, 0))
        self._unused = known

    def inherit(self, user: Record, other: Record, is_richer: bool) -> None:
        profile.inherit_past(user, other, self.site.session_gap)

    def add_shard(self, shard: int, shards: int, users: Iterable[Records]) -> None:
        if len(self._pending.ends) != shards:
            self._pending = PendingLabels.empty(shards)

    def checkpoint_shard(self, shard: int) -> Arrays:
        return self._pending.checkpoint(shard) | {"columns": np.array(self._outcomes + self._features)}

    def restore_shard(self, shard: int, stored: Arrays) -> None:
        """Examples that were made for other goals or features cannot be learned from, and are left out."""
        if stored["columns"].tolist() == self._outcomes + self._features:
            self._pending.restore(shard, stored)

    def forget_visitors(self, shard: int, visitors: Keys) -> None:
        self._pending.forget(shard, visitors)

    def drop_shard(self, shard: int) -> None:
        self._pending.clear(shard)


@compiled
def _step(
    model: _Model,
    queues: PendingLabels,
    profiles: Records,
    clicks: Clicks,
    trails: Records,
    carts: CartContents,
    scratch: Scratch,
    chances: Floats,
) -> None:
    for event, user in enumerate(clicks.user):
        pending = pending_labels.of_shard(queues, clicks.shard[event])
        prefetch(pending.sessions, clicks.session[event])
        _learn_from_due_examples(model, pending, clicks.clock[event], scratch)
        _follow_visitor(profiles[user], clicks, carts, event)
        if clicks.teaches[event] and clicks.value[event] > 0 and clicks.behaviour[event] != BUY:
            _note_price(model.prices, clicks.value[event])
        behaviour, price = clicks.behaviour[event], model.prices[_USUAL]
        predict(model.regressions, trails[event], profiles[user], behaviour, price, scratch, chances[event])
        _follow_session(model, pending, clicks, event, scratch.examples[0])


@compiled
def _predict_all(model: _Model, trails: Records, profiles: Records, scratch: Scratch, chances: Floats) -> None:
    for index in range(len(trails)):
        trail, price = trails[index], model.prices[_USUAL]
        predict(model.regressions, trail, profiles[index], trail.behaviour, price, scratch, chances[index])


@inner
def _learn_from_due_examples(model: _Model, pending: PendingLabels, clock: int, scratch: Scratch) -> None:
    while pending_labels.is_first_due(pending, clock, model.gap):
        example = pending_labels.first(pending)
        reached = pending.sessions[example.session].reached
        if example.has_taught_leaving and clock > reached[0] + model.gap:
            for goal in range(1, 1 + len(model.goal_actions)):
                # A session's events share its goals, so each further one says less that is new.
                weight = 1 / example.event
                learn(model.regressions, example, goal, reached[goal] > example.moment, weight, scratch.features)
            pending_labels.drop_first(pending)
            continue
        if not example.has_taught_leaving and clock > example.moment + model.gap:
            learn(model.regressions, example, 0, reached[0] == example.moment, 1.0, scratch.features)
            example.has_taught_leaving = True
        pending_labels.postpone_first(pending, clock + model.gap)


@inner
def _follow_visitor(visitor: Record, clicks: Clicks, carts: CartContents, event: int) -> None:
    is_second_half = clicks.completes_view[event] and visitor.session_key == clicks.session[event]
    item, topic = clicks.item[event] or clicks.action[event], clicks.topic[event]
    topic = 0 if is_second_half and not clicks.has_topic[event] else topic
    seen = profile.Event(
        clicks.session[event], clicks.time[event], item, topic, clicks.behaviour[event], clicks.value[event]
    )
    if not clicks.teaches[event]:
        if seen.time >= clicks.started[event]:
            profile.count_behaviour(visitor, seen)
    elif is_second_half:
        profile.identify(visitor, seen)
    else:
        profile.observe(visitor, seen)
    for index in range(clicks.own_numbers.shape[1] * clicks.teaches[event]):
        profile.note_number(visitor, index, clicks.own_numbers[event, index])
    visitor.cart_size, visitor.cart_added = carts.size[event], carts.added[event]
    visitor.cart_price = carts.mean_price[event]


@inner
def _note_price(prices: Floats, price: float) -> None:
    prices[_SEEN] = min(prices[_SEEN] + 1, _PRICES_AVERAGED)
    prices[_USUAL] *= (price / np.float64(prices[_USUAL])) ** (1 / prices[_SEEN])


@inner
def _follow_session(model: _Model, pending: PendingLabels, clicks: Clicks, event: int, example: Record) -> None:
    """Note what the event shows of its session's earlier examples, and queue its own."""
    key, time, slot = clicks.session[event], clicks.time[event], home(pending.sessions, clicks.session[event])
    session, has_room = pending.sessions[slot], pending_labels.has_room(pending, pending.sessions[slot])
    is_next = clicks.teaches[event] and not clicks.completes_view[event]
    if session.examples == 0 and is_next and has_room:
        session.key, session.visitor = key, clicks.visitor[event]
    if session.key != key:
        return
    if is_next:
        pending_labels.count_event(session, time)
        _note_goals(model, session, clicks, event, session.reached[0])
        if has_room:
            lead = min(max(session.reached[0] - clicks.clock[event], 0), model.gap)  # the clock lags behind the events
            pending_labels.add_example(pending, slot, example, clicks.clock[event] + lead + model.gap)
    elif clicks.teaches[event]:
        pending_labels.amend_example(pending, slot, example)
    else:  # a server's order often arrives after the thank-you page, and counts for the events before its own time
        _note_goals(model, session, clicks, event, time)


@inner
def _note_goals(model: _Model, session: Record, clicks: Clicks, event: int, moment: int) -> None:
    for goal in range(len(model.goal_actions)):
        is_action = clicks.navigation[event] and clicks.action[event] == model.goal_actions[goal]
        if is_action or clicks.behaviour[event] == model.goal_behaviours[goal]:
            session.reached[1 + goal] = max(session.reached[1 + goal], moment)

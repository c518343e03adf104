"""The component that predicts the next item, by running the mixture on each visitor's trail of items.

A run of events about one item is one step, so what is predicted is the next *other* item.
"""

import numpy as np
import pyarrow as pa

from trailcast.kernels.arrays import Key, Record, Records
from trailcast.kernels.compiling import compiled, inner
from trailcast.models.clicks import Clicks
from trailcast.models.component import Batch, TopK
from trailcast.models.item_keys import is_url
from trailcast.models.names import ITEMS
from trailcast.models.next_step import NextStepModel
from trailcast.models.ranking.mixture import Mixture
from trailcast.models.site import Site
from trailcast.models.trail import (
    MAX_CONTEXTS,
    RANDOM,
    TRAIL,
    Steps,
    begin_session,
    extend,
    inherit_history,
    retract,
    visitor_bit,
)
from trailcast.schemas.catalogue import CATALOGUE_SCHEMA


class NextItemModel(NextStepModel):
    """Its weights are its own, and its counts and names are in the same tables as the actions'.

    >>> from trailcast.api import Trailcast
    >>> views = [{"user_id": user, "action": "view", "item": item} for user in range(9) for item in ("hat", "scarf")]
    >>> with Trailcast() as site:
    ...     site.learn(views).predictions[-2]["next_items"][0]["item"]
    'scarf'
    """

    name, level = "next_item", ITEMS
    user_state = np.dtype([("trail", TRAIL), ("session", "i8"), ("time", "i8")], align=True)

    def __init__(self, site: Site) -> None:
        super().__init__(site, Mixture())

    @property
    def has_items(self) -> bool:
        return self.site.names.has_items or len(self.site.catalogue) > 0

    def step(self, batch: Batch, users: Records) -> None:
        count, top, catalogue = len(batch.clicks.user), self.site.settings.model.top, self.site.catalogue
        if not self.has_items and not batch.clicks.item.any():
            batch.top_items = TopK.empty(count, top, has_urls=True)
            return
        before, after = np.empty((2, count), TRAIL)
        steps = batch.item_steps = Steps.of(before, after, False)._replace(
            weight=batch.steps.weight, hour=batch.steps.hour
        )
        _follow_all(users, batch.clicks, batch.steps.after, steps)
        parts, start = list[TopK](), 0
        while start < count or not parts:
            part = steps.part(slice(start, start + catalogue.steps_until_restock))
            parts.append(self.predict(part, top, batch.record_changes))
            catalogue.pass_steps(len(part.after))
            start += len(part.after)
        batch.top_items = TopK._make(map(np.concatenate, zip(*parts, strict=True)))

    def inherit(self, user: Record, other: Record, is_richer: bool) -> None:
        inherit_history(user["trail"], other["trail"])

    def warm_up(self) -> None:
        self.site.catalogue.update(pa.RecordBatch.from_pylist([{"item": "a", "available": True}], CATALOGUE_SCHEMA))


@compiled
def _follow_all(users: Records, clicks: Clicks, action_trails: Records, steps: Steps) -> None:
    for event, user in enumerate(clicks.user):
        if clicks.teaches[event]:
            _follow(users[user], clicks, action_trails[event], steps, event)
        else:  # a late event is answered as if its item were the latest, but changes nothing
            steps.before[event] = steps.after[event] = users[user].trail
            if is_another(steps.after[event], clicks.item[event]):
                extend(steps.after[event], clicks.item[event], clicks.item[event])


@inner
def _follow(user: Record, clicks: Clicks, actions: Record, steps: Steps, event: int) -> None:
    trail, item, page = user.trail, clicks.item[event], clicks.page[event]
    if user.session != clicks.session[event]:
        user.session = clicks.session[event]
        begin_session(trail)
    if trail.length > 0 and trail.history[0] == clicks.mistaken_item[event]:
        retract(trail)
    trail.site = actions.site
    steps.before[event] = trail
    topic = clicks.topic[event] if clicks.has_topic[event] else item
    if is_another(trail, item):
        trail.pause = (clicks.time[event] - user.time) / 1000 if trail.length > 0 else -1
        trail.behaviour, trail.steps_since, user.time = 0, 0, clicks.time[event]
        extend(trail, item, topic)
        steps.moved[event], steps.visitor_bit[event] = True, visitor_bit(clicks.visitor[event]) if is_url(item) else -1
    elif clicks.shows_interest[event]:
        trail.steps_since += clicks.navigation[event]
        trail.topic = topic if clicks.has_topic[event] else trail.topic  # as on a list of one topic's items
    if item != 0:
        trail.behaviour = max(trail.behaviour, clicks.behaviour[event])
    take_contexts(trail, actions)
    steps.after[event], steps.page[event] = trail, page
    steps.page_visitor_bit[event] = -1 if clicks.is_page_public[event] else visitor_bit(clicks.visitor[event])


@inner
def is_another(trail: Record, item: Key) -> bool:
    return bool(item != 0 and (trail.length == 0 or item != trail.history[0]))


@inner
def take_contexts(trail: Record, actions: Record) -> None:
    """Put a trail of items in the site and the contexts of the same visitor's trail of actions."""
    trail.site = actions.site
    for context in range(MAX_CONTEXTS):
        trail.contexts[context] = actions.contexts[context] if context != RANDOM else 0

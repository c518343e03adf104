"""Decides what a site's interests are made of: its topics, or else its items, or else its actions.

Page types and event names say how someone moves, not what they care for, so they count only where nothing else is
known. One stray topic must not switch a whole site over, so the choice goes by shares of recent events.
"""

import numpy as np

from trailcast.kernels.arrays import Ints, Key, Record
from trailcast.kernels.compiling import inner
from trailcast.models.clicks import Clicks

UNKNOWN, ACTIONS, ITEMS, TOPICS = range(4)
"""The kinds of interest. A profile of the first kind is empty, or comes from release 0.1.0, which mixed them."""

# The counts are of recent events. The second half of a page view is left out of `whole_events`.
_COUNTS = ("events", "with_content", "with_topic", "whole_events", "steps")
CONTENT = np.dtype([(name, np.int64) for name in ("kind", *_COUNTS)])

_CONTENT_SHARE = 0.02
"""The share of events that must have a topic or an item. Less leaves more sites with too few steps for a score."""
_TOPIC_SHARE = 0.2
"""The share of those that must have a topic. Less prefers topics to items even where most items lack one."""
_HYSTERESIS = 0.25
"""A kind is given up only below this part of its share, because each change of kind starts the profiles afresh."""
_FIRST_STEPS = 100
"""The pseudo-count of the share of steps. More steadies it at the start, and finds the true share later."""
_MEMORY = 200_000
"""The counts are halved at this many events. More are steadier, and notice later that a site has gained topics."""


@inner
def observe(site: Record, clicks: Clicks, row: int) -> None:
    """Count an event, and bring the site's kind of interest up to date."""
    site.events += 1
    site.whole_events += not clicks.completes_view[row]
    site.with_content += clicks.has_topic[row] or clicks.item[row] != 0
    site.with_topic += clicks.has_topic[row]
    site.kind = kind_of(site.events, site.with_content, site.with_topic, site.kind)
    if site.events >= _MEMORY:
        site.events, site.with_content, site.with_topic = site.events // 2, site.with_content // 2, site.with_topic // 2
        site.whole_events, site.steps = site.whole_events // 2, site.steps // 2


@inner
def kind_of(events: int, with_content: int, with_topic: int, last_kind: int) -> int:
    if with_content < events * _CONTENT_SHARE * (_HYSTERESIS if last_kind > ACTIONS else 1):
        return ACTIONS
    return ITEMS if with_topic < with_content * _TOPIC_SHARE * (_HYSTERESIS if last_kind == TOPICS else 1) else TOPICS


@inner
def step_share(site: Record) -> float:
    """Return the share of events that are steps. It starts from 1."""
    return float((site.steps + _FIRST_STEPS) / (site.whole_events + _FIRST_STEPS))


@inner
def keep_to_kind(user: Record, words: Ints, kind: int) -> None:
    """Start a profile afresh if the site's interests are now of another kind. `words` is the same record."""
    if user.kind != kind and (user.kind != UNKNOWN or user.length == 0):
        lot = user.lot  # by which `forget` finds the history's copies
        for word in range(len(words)):
            words[word] = 0
        user.kind, user.lot = kind, lot


@inner
def interest_of(kind: int, clicks: Clicks, row: int) -> Key:
    """Return what an event shows interest in, or 0 if it shows none."""
    if not clicks.shows_interest[row] or (kind == TOPICS and not clicks.has_topic[row]):
        return 0
    return clicks.item[row] if kind == ITEMS else clicks.topic[row]

"""Learns the topics, behaviours and pauses that come with steps, to fill them in for a query that gives only a path.

For each action, rows of counts say which topics and behaviours it comes with. Most actions only ever have one topic and
are plain clicks: those get no rows. The rest is sampled, whatever the action.
"""

from collections.abc import Iterable

import numpy as np

from trailcast.config.input import MAX_NUMBERS
from trailcast.kernels.arrays import Arrays, Flags, Key, Keys, Record, Records, copy_matching
from trailcast.kernels.compiling import compiled, inner
from trailcast.kernels.keys import combine
from trailcast.models.clicks import Clicks
from trailcast.models.component import Batch, Component
from trailcast.models.markov.counts import SLOW, Counts, note, row_key, row_of
from trailcast.models.names import LASTING, Names, entry_of
from trailcast.models.site import Site
from trailcast.models.trail import FIRST_EXPLICIT, MAX_CONTEXTS

SAMPLE_SIZE = 64
"""The visitors that a path's answer is averaged over. More would make it steadier, and slower."""
CIRCUMSTANCE_CHANGES = 4
"""The most changes that `note_circumstances` queues: in each of two rows, the earlier visits and this one."""
_SAMPLED = np.dtype(
    [
        ("visitor", "i8"),
        ("pause", "f4"),
        ("hour", "i4"),
        ("explicit", "i8", MAX_CONTEXTS - FIRST_EXPLICIT),
        ("numbers", "f4", MAX_NUMBERS),
    ],
    align=True,
)
_RESERVOIR = np.dtype([("offered", "i8"), ("size", "i8"), ("steps", _SAMPLED, SAMPLE_SIZE)], align=True)
_HOUR = 3_600_000
_REMEMBERED_STEPS = 1_000_000

_TOPICS, _BEHAVIOURS = 20, 22  # even, so unlike any name's key
_SAME_AS_BEFORE, _UNLISTED = -2, -4
"""Stand-ins for the previous step's topic, and for a drawn value that is too rare for its row to list."""
_CLICK = 1
"""In a row of behaviours, each is counted under its index plus this, since no cell may be 0."""
_MOST_EARLIER_VISITS = 8.0


class Circumstances(Component):
    """A reservoir sample of the pauses, hours, explicit contexts and numbers of each shard's steps."""

    name = "circumstances"

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._reservoirs = np.zeros(1, _RESERVOIR)

    def step(self, batch: Batch, users: Records) -> None:
        _sample_steps(self._reservoirs, batch.clicks, batch.steps.after, batch.steps.moved)

    @property
    def sampled(self) -> Records:
        """Exactly `SAMPLE_SIZE` sampled steps, from each shard in turn, and repeated if fewer have been seen."""
        steps = self._reservoirs["steps"].T[np.arange(SAMPLE_SIZE)[:, None] < self._reservoirs["size"]]
        if not len(steps):
            steps = np.zeros(1, _SAMPLED)
            steps["numbers"] = np.nan
        return np.resize(steps, SAMPLE_SIZE)

    def add_shard(self, shard: int, shards: int, users: Iterable[Records]) -> None:
        if len(self._reservoirs) != shards:
            self._reservoirs = np.zeros(shards, _RESERVOIR)

    def checkpoint_shard(self, shard: int) -> Arrays:
        return {"reservoir": self._reservoirs[shard : shard + 1].copy()}

    def restore_shard(self, shard: int, stored: Arrays) -> None:
        copy_matching(stored["reservoir"], self._reservoirs[shard : shard + 1])

    def forget_visitors(self, shard: int, visitors: Keys) -> None:
        reservoir = self._reservoirs[shard]
        steps = reservoir["steps"][: reservoir["size"]]
        kept = steps[~np.isin(steps["visitor"], visitors)]
        reservoir["steps"], reservoir["size"] = 0, len(kept)
        reservoir["steps"][: len(kept)] = kept
        reservoir["offered"] *= len(kept) > 0

    def drop_shard(self, shard: int) -> None:
        self._reservoirs[shard] = 0


@inner
def note_circumstances(counts: Counts, names: Names, before: Record, after: Record, weight: float) -> None:
    """Count a step's topic and behaviour, before its visit is added to the action's entry."""
    action = after.history[0]
    entry = entry_of(names, action)
    earlier, usual_topic = min(entry.visits[LASTING], _MOST_EARLIER_VISITS), entry.topic or after.topic
    topic = _SAME_AS_BEFORE if before.length > 0 and after.topic == before.topic else after.topic
    if _varies(counts, _row(action, _TOPICS), after.topic != usual_topic, usual_topic, earlier):
        note(counts, _row(action, _TOPICS), topic, 1, weight)
    if _varies(counts, _row(action, _BEHAVIOURS), after.behaviour != 0, _CLICK, earlier):
        note(counts, _row(action, _BEHAVIOURS), _CLICK + after.behaviour, 1, weight)


@inner
def draw_topic(counts: Counts, action: Key, usual: Key, trail: Record, quantile: float) -> Key:
    """The topic of a step from this trail to the action, at a quantile of those that visitors have had."""
    row = row_of(counts, _row(action, _TOPICS))
    if row.total == 0:
        return usual
    has_topic = trail.length > 0 and trail.topic != trail.history[0]
    topic = _draw(row, quantile, 0 if has_topic else _SAME_AS_BEFORE)
    return trail.topic if topic == _SAME_AS_BEFORE else topic


@inner
def draw_behaviour(counts: Counts, action: Key, quantile: float) -> int:
    row = row_of(counts, _row(action, _BEHAVIOURS))
    drawn = _draw(row, quantile, 0)
    return int(0 if drawn == _UNLISTED else drawn - _CLICK)


@inner
def _row(action: Key, kind: int) -> Key:
    return row_key(SLOW, combine(action, kind))


@inner
def _varies(counts: Counts, row: Key, is_unusual: bool, usual: Key, earlier_visits: float) -> bool:
    """Return whether the action has this row, and start it at the first unusual step.

    Earlier visits were not counted, so a new row is credited with them as usual ones.
    """
    if row_of(counts, row).total > 0:
        return True
    if is_unusual and earlier_visits > 0:
        note(counts, row, usual, 0, earlier_visits)
    return is_unusual


@inner
def _draw(row: Record, quantile: float, excluded: Key) -> Key:
    total = row.total
    for place in range(row.listed):
        total -= row.weights[place] * (row.actions[place] == excluded)
    left = quantile * total
    for place in range(row.listed):
        if row.actions[place] != excluded:
            left -= row.weights[place]
            if left < 0:
                return row.actions[place]
    return _UNLISTED


@compiled
def _sample_steps(reservoirs: Records, clicks: Clicks, trails: Records, moved: Flags) -> None:
    for event in range(len(trails)):
        trail, reservoir = trails[event], reservoirs[clicks.shard[event]]
        if moved[event] and trail.length > 1:  # a first step has no pause
            lot = (combine(reservoir.offered, SAMPLE_SIZE) >> 8) % min(reservoir.offered + 1, _REMEMBERED_STEPS)
            place = reservoir.size if reservoir.size < SAMPLE_SIZE else lot
            reservoir.offered, reservoir.size = reservoir.offered + 1, min(reservoir.size + 1, SAMPLE_SIZE)
            if place < SAMPLE_SIZE:
                _copy_step(reservoir.steps[place], trail, clicks, event)


@inner
def _copy_step(sampled: Record, trail: Record, clicks: Clicks, event: int) -> None:
    sampled.visitor, sampled.pause, sampled.hour = clicks.visitor[event], trail.pause, clicks.time[event] // _HOUR % 24
    for context in range(FIRST_EXPLICIT, MAX_CONTEXTS):
        sampled.explicit[context - FIRST_EXPLICIT] = trail.contexts[context]
    for index in range(MAX_NUMBERS):
        sampled.numbers[index] = clicks.own_numbers[event, index] if index < clicks.own_numbers.shape[1] else np.nan

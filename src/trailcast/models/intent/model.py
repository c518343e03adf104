"""Intent beyond the next click: will the session end here, and will it reach each goal before it does?

Each is a logistic regression on hashed facts about the session. A session gives its answers only by falling silent,
so a sample of the questions waits in a queue until then. Learning "it went on" any sooner would bias the chances.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trailcast.kernels.arrays import Arrays, Floats, Ints, Keys, Record, Records
from trailcast.kernels.compiling import compiled, inner
from trailcast.kernels.keys import combine, key_of
from trailcast.kernels.lanes import matches, total
from trailcast.models.clicks import Clicks
from trailcast.models.trail import COMMUNITY, FIRST_EXPLICIT, MAX_CONTEXTS, Steps

_FACTS = 12
_BUCKETS = 2**16
_MAX_OUTCOMES = 8  # the end, and the goals
_LEARNING_RATE = 0.06
_MEMORY = 1 - 1e-4
_PRIOR_LOG_ODDS = (-1.5, -3.0)  # of the end, and of a goal

_QUESTION = np.dtype(
    [("due", "i8"), ("watch", "i4"), ("event", "i4"), ("facts", "u2", _FACTS), ("waits", "i4")], align=True
)
# For each outcome, the number of the session's last event that showed it. Every event shows that it had not ended.
_WATCH = np.dtype([("session", "i8"), ("time", "i8"), ("questions", "i4"), ("shown", "i4", _MAX_OUTCOMES)], align=True)
_QUEUE_SIZE = 2**15
_MAX_QUESTIONS = 200
"""From one session, so that an endless one cannot fill the queue."""
_MAX_WAITS = 48


class Sessions(NamedTuple):
    """For each event: its session, its shard, and that shard's clock."""

    key: Keys
    shard: Ints
    clock: Ints


class PendingLabels(NamedTuple):
    """The questions that wait for their sessions to end. Each shard has a row of its own, as each has its own clock."""

    questions: Records
    ends: Ints
    """How many have left the queue, and how many have joined it."""
    watches: Records

    @classmethod
    def empty(cls, shards: int) -> "PendingLabels":
        shape = (shards, _QUEUE_SIZE)
        return cls(np.zeros(shape, _QUESTION), np.zeros((shards, 2), np.int64), np.zeros(shape, _WATCH))


class _Regressions(NamedTuple):
    weights: Floats
    """By bucket and outcome: the weight, and the sum of its squared gradients."""
    goal_actions: Keys
    goal_behaviours: Ints
    gap: int


class Intent:
    def __init__(self, goals: Sequence[str], behaviours: Sequence[str], session_gap_ms: int) -> None:
        self._outcomes = ["end", *(f"goal {goal}" for goal in goals)]
        self._idle: Arrays = {}
        self._regressions = _Regressions(
            np.zeros((_BUCKETS, len(self._outcomes), 2), np.float32),
            np.array([key_of(goal) for goal in goals], np.int64),
            np.array([behaviours.index(goal) if goal in behaviours else -1 for goal in goals], np.int64),
            session_gap_ms,
        )

    def step(self, pending: PendingLabels, clicks: Clicks, steps: Steps, sessions: Sessions) -> Floats:
        """For each event: the chance that it is its session's last, then that a later one reaches each goal."""
        chances = np.empty((len(sessions.key), len(self._outcomes)), np.float32)
        _step(self._regressions, pending, clicks, steps, sessions, np.zeros(_FACTS, np.uint16), chances)
        return chances

    def chances(self, trails: Records) -> Floats:
        """The same chances for each of some trails. Nothing is learned."""
        chances = np.empty((len(trails), len(self._outcomes)), np.float32)
        _predict_all(self._regressions, trails, np.zeros(_FACTS, np.uint16), chances)
        return chances

    def learned(self) -> Arrays:
        return self._idle | {name: self._regressions.weights[:, index] for index, name in enumerate(self._outcomes)}

    def restore(self, learned: Arrays) -> None:
        """A goal that is new starts afresh, and one that is not asked for now is kept for later."""
        self._idle = {name: weights for name, weights in learned.items() if name not in self._outcomes}
        for outcome, name in enumerate(self._outcomes):
            self._regressions.weights[:, outcome] = learned.get(name, 0)


@compiled
def _step(
    model: _Regressions,
    queues: PendingLabels,
    clicks: Clicks,
    steps: Steps,
    sessions: Sessions,
    facts: Records,
    chances: Floats,
) -> None:
    for event, session in enumerate(sessions.key):
        shard, clock = sessions.shard[event], sessions.clock[event]
        pending = PendingLabels(queues.questions[shard], queues.ends[shard], queues.watches[shard])
        _answer_due(model, pending, clock)
        _predict(model, steps.after[event], clicks.behaviour[event], facts, chances[event])
        index = (session >> 8) % _QUEUE_SIZE
        watch = pending.watches[index]
        if clicks.teaches[event] and (watch.session == session or watch.questions == 0):
            action = steps.after[event].history[0] if steps.moved[event] else 0
            _watch(model, watch, session, action, clicks.behaviour[event])
            watch.time = clicks.time[event]
            if watch.questions < _MAX_QUESTIONS and pending.ends[1] - pending.ends[0] < _QUEUE_SIZE:
                _ask(pending, index, facts, clock + model.gap)


@compiled
def _predict_all(model: _Regressions, trails: Records, facts: Records, chances: Floats) -> None:
    for index in range(len(trails)):
        _predict(model, trails[index], trails[index].behaviour, facts, chances[index])


@inner
def _predict(model: _Regressions, trail: Record, behaviour: int, facts: Records, chances: Floats) -> None:
    _list_facts(trail, behaviour, facts)
    for outcome in range(len(chances)):
        chances[outcome] = _chance(model, facts, outcome)


@inner
def _list_facts(trail: Record, behaviour: int, facts: Records) -> None:
    action = trail.history[0] if trail.length > 0 else 0
    previous = trail.history[1] if trail.length > 1 else 0
    stage = trail.length if trail.length < 4 else np.int64(2 * np.log2(np.float32(trail.length)))
    pause = np.int64(np.log2(trail.pause + np.float32(2)))
    repeats = min(np.int64(total(matches(trail.history, action))), 4)
    explicit = 0
    for context in range(FIRST_EXPLICIT, MAX_CONTEXTS):
        explicit ^= trail.contexts[context]
    pairs = (
        (0, 0),
        (action, 0),
        (action, previous),
        (action, min(trail.length, 3)),
        (stage, 0),
        (trail.topic, np.int64(behaviour)),
        (np.int64(trail.behaviours), np.int64(behaviour)),
        (trail.contexts[COMMUNITY], min(trail.length, 3)),
        (explicit, 0),
        (pause, 0),
        (repeats, np.int64(action == previous)),
        (previous, 0),
    )
    for fact in range(_FACTS):
        facts[fact] = (combine(combine(pairs[fact][0], fact), pairs[fact][1]) >> 8) % _BUCKETS


@inner
def _chance(model: _Regressions, facts: Records, outcome: int) -> float:
    log_odds = np.float32(_PRIOR_LOG_ODDS[min(outcome, 1)])
    for fact in facts:
        log_odds += model.weights[fact, outcome, 0]
    return float(1 / (1 + np.exp(-log_odds)))


@inner
def _watch(model: _Regressions, watch: Record, session: int, action: int, behaviour: int) -> None:
    if watch.questions == 0:
        watch.session = session
        for outcome in range(_MAX_OUTCOMES):
            watch.shown[outcome] = 0
    watch.shown[0] += 1
    for goal in range(len(model.goal_actions)):
        if action == model.goal_actions[goal] or behaviour == model.goal_behaviours[goal]:
            watch.shown[1 + goal] = watch.shown[0]


@inner
def _ask(pending: PendingLabels, watch: int, facts: Records, due: int) -> None:
    question = pending.questions[pending.ends[1] % _QUEUE_SIZE]
    question.due, question.watch, question.event, question.waits = due, watch, pending.watches[watch].shown[0], 0
    for fact in range(_FACTS):
        question.facts[fact] = facts[fact]
    pending.watches[watch].questions += 1
    pending.ends[1] += 1


@inner
def _answer_due(model: _Regressions, pending: PendingLabels, clock: int) -> None:
    questions, ends = pending.questions, pending.ends
    while ends[0] < ends[1]:
        question = questions[ends[0] % _QUEUE_SIZE]
        # A question far from due was asked when the clock was wrong, and must not hold up the others.
        if clock <= question.due <= clock + 2 * model.gap:
            break
        ends[0] += 1
        watch = pending.watches[question.watch]
        is_over = clock > watch.time + model.gap
        if is_over:
            _learn(model, question, watch)
        if is_over or question.waits == _MAX_WAITS:
            watch.questions -= 1
        else:
            question.due, question.waits = clock + model.gap, question.waits + 1
            questions[ends[1] % _QUEUE_SIZE] = question
            ends[1] += 1


@inner
def _learn(model: _Regressions, question: Record, watch: Record) -> None:
    for outcome in range(model.weights.shape[1]):
        shown_later = watch.shown[outcome] > question.event
        error = np.float32(_chance(model, question.facts, outcome) - (shown_later if outcome else not shown_later))
        if outcome > 0:  # a session's events share its goals, so each further one says less that is new
            error *= np.float32(1 / question.event)
        for fact in question.facts:
            squares = model.weights[fact, outcome, 1] * np.float32(_MEMORY) + error * error
            model.weights[fact, outcome, 1] = squares
            model.weights[fact, outcome, 0] -= np.float32(_LEARNING_RATE) * error / np.sqrt(squares + np.float32(1))

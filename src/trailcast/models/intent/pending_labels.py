"""Training examples that wait for their labels, which a session gives only by falling silent.

Learning "it went on" as soon as that is known would bias the chances, since "it ended" can never be known so soon. So
every example teaches leaving after one session gap. It teaches the goals after another, by when most sessions have
ended, or else once its own has.
"""

from typing import NamedTuple

import numpy as np

from trailcast.config.model import MAX_GOALS
from trailcast.kernels.arrays import Arrays, Flags, Ints, Keys, Record, Records, words_of
from trailcast.kernels.compiling import compiled, inner
from trailcast.models.intent.hashed_features import MAX_FEATURES
from trailcast.models.intent.numeric_features import WIDTH

MAX_OUTCOMES = 1 + MAX_GOALS


# Its fields leave no padding, which copying would fill with stray bytes.
EXAMPLE = np.dtype(
    [
        ("due", "i8"),
        ("moment", "i8"),
        ("event", "i8"),  # its number in its session, from 1
        ("session", "i4"),  # the slot
        ("waits", "u1"),
        ("has_taught_leaving", "?"),
        ("numbers", "i1", WIDTH),  # in fixed point
        ("buckets", "u2", MAX_FEATURES),
    ],
    align=True,
)
# An event's *moment* is its time, moved on where needed to be later than that of the event before. `reached` holds the
# last moment of each goal. Its first element is that of the latest event, which shows that the session went on.
_OPEN_SESSION = np.dtype(
    [
        ("key", "i8"),
        ("visitor", "i8"),
        ("events", "i4"),
        ("examples", "i2"),
        ("latest", "u2"),  # the index of its latest example
        ("reached", "i8", MAX_OUTCOMES),
    ],
    align=True,
)
_NO_EXAMPLE, _NO_SESSION = np.zeros(1, EXAMPLE), np.zeros(1, _OPEN_SESSION)
_QUEUE_SIZE = 2**15
"""The examples that can wait in a shard. A busier shard learns from a sample; a longer queue takes more memory."""
_MAX_EXAMPLES = 200
"""The most that one session may have waiting. More learn from long sessions, and let endless ones fill the queue."""
_MAX_WAITS = 48
"""The session gaps after which an example is given up. More learn from longer sessions, and hold the queue longer."""


class PendingLabels(NamedTuple):
    """A ring of examples, and a hash table of their sessions. Each shard has its own, as each has its own clock.

    Whatever leaves either is zeroed, so that nothing outlives its visitor's erasure.
    """

    examples: Records
    ends: Ints
    """How many have left the ring, and how many have joined it."""
    sessions: Records

    @classmethod
    def empty(cls, shards: int) -> "PendingLabels":
        shape = (shards, _QUEUE_SIZE)
        return cls(np.zeros(shape, EXAMPLE), np.zeros((shards, 2), np.int64), np.zeros(shape, _OPEN_SESSION))

    def checkpoint(self, shard: int) -> Arrays:
        """Copy only the places that are in use."""
        examples, ends, sessions = of_shard(self, shard)
        waiting, slots = examples.take(np.arange(*ends) % _QUEUE_SIZE), np.flatnonzero(sessions["examples"])
        return {"examples": waiting, "ends": ends.copy(), "sessions": sessions.take(slots), "slots": slots}

    def restore(self, shard: int, stored: Arrays) -> None:
        examples, ends, sessions = of_shard(self, shard)
        if (stored["examples"].dtype, stored["sessions"].dtype) == (EXAMPLE, _OPEN_SESSION):
            ends[:] = stored["ends"]
            examples[np.arange(*ends) % _QUEUE_SIZE] = stored["examples"]
            sessions[stored["slots"]] = stored["sessions"]

    def forget(self, shard: int, visitors: Keys) -> None:
        pending = of_shard(self, shard)
        slots, is_removed = np.flatnonzero(pending.sessions["examples"]), np.zeros(_QUEUE_SIZE, np.bool_)
        is_removed[slots] = np.isin(pending.sessions["visitor"][slots], visitors)
        if is_removed.any():
            _remove(pending, is_removed)
        pending.ends[:] *= pending.ends[0] < pending.ends[1]

    def clear(self, shard: int) -> None:
        examples, ends, sessions = of_shard(self, shard)
        words_of(examples)[:] = words_of(sessions)[:] = ends[:] = 0


@inner
def of_shard(pending: PendingLabels, shard: int) -> PendingLabels:
    return PendingLabels(pending.examples[shard], pending.ends[shard], pending.sessions[shard])


@inner
def has_room(pending: PendingLabels, session: Record) -> bool:
    return bool(session.examples < _MAX_EXAMPLES and pending.ends[1] - pending.ends[0] < _QUEUE_SIZE)


@inner
def count_event(session: Record, time: int) -> None:
    session.events += 1
    session.reached[0] = max(time, session.reached[0] + 1)


@inner
def add_example(pending: PendingLabels, slot: int, example: Record, due: int) -> None:
    """Queue the example for the session's latest event. The caller has made sure that it `has_room`."""
    session = pending.sessions[slot]
    session.examples, session.latest = session.examples + 1, pending.ends[1] % _QUEUE_SIZE
    example.due, example.session, example.waits = due, slot, 0
    example.event, example.moment = session.events, session.reached[0]
    pending.examples[session.latest] = example
    pending.ends[1] += 1


@inner
def amend_example(pending: PendingLabels, slot: int, example: Record) -> None:
    """Replace the features of the session's latest event, if that has an example."""
    session = pending.sessions[slot]
    old = pending.examples[session.latest]
    if old.session == slot and old.event == session.events and not old.has_taught_leaving:
        example.due, example.session, example.waits = old.due, slot, old.waits
        example.event, example.moment = old.event, old.moment
        pending.examples[session.latest] = example


@inner
def is_first_due(pending: PendingLabels, clock: int, gap: int) -> bool:
    """An example far from due was added when the clock was wrong, and must not hold up the others."""
    return bool(pending.ends[0] < pending.ends[1] and not clock <= first(pending).due <= clock + 3 * gap)


@inner
def postpone_first(pending: PendingLabels, due: int) -> None:
    example = first(pending)
    if example.waits == _MAX_WAITS:
        drop_first(pending)
    else:
        example.due, example.waits = due, example.waits + 1
        _move_first_to_back(pending)


@inner
def first(pending: PendingLabels) -> Record:
    return pending.examples[pending.ends[0] % _QUEUE_SIZE]


@inner
def drop_first(pending: PendingLabels) -> None:
    slot = first(pending).session
    pending.sessions[slot].examples -= 1
    if pending.sessions[slot].examples == 0:
        pending.sessions[slot] = _NO_SESSION[0]
    pending.examples[pending.ends[0] % _QUEUE_SIZE] = _NO_EXAMPLE[0]
    pending.ends[0] += 1


@inner
def _move_first_to_back(pending: PendingLabels) -> None:
    front, back = pending.ends[0] % _QUEUE_SIZE, pending.ends[1] % _QUEUE_SIZE
    if front != back:  # as they are not in a full ring
        pending.examples[back] = pending.examples[front]
        pending.examples[front] = _NO_EXAMPLE[0]
    session = pending.sessions[pending.examples[back].session]
    session.latest = back if session.latest == front else session.latest
    pending.ends[0] += 1
    pending.ends[1] += 1


@compiled
def _remove(pending: PendingLabels, is_removed: Flags) -> None:
    """Turn the ring once, and drop the examples of the sessions that are flagged."""
    for _ in range(pending.ends[1] - pending.ends[0]):
        if is_removed[first(pending).session]:
            drop_first(pending)
        else:
            _move_first_to_back(pending)

"""Places each event in its visitor's session: drops duplicates, sees what is late, and aligns the contexts."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trailcast.kernels.arrays import Flags, Floats, Ints, Key, Keys, Record, Records
from trailcast.kernels.compiling import compiled, inner
from trailcast.kernels.keys import combine
from trailcast.kernels.lanes import WIDTH, largest, matches
from trailcast.models.contexts.alignment import Aligners, align_contexts
from trailcast.models.intent.model import Sessions
from trailcast.models.markov.counts import CHANGE, first_order_row
from trailcast.models.trail import TRAIL, Steps, begin_session, extend, show_behaviour
from trailcast.sessions.clock import wind
from trailcast.sessions.visitor import PARKED_SESSIONS, STRAGGLER_STEPS
from trailcast.state.erasure import marker_of

_HOUR = 3_600_000
_LONE_LEAP, _IMPLAUSIBLE_LEAP = 24 * _HOUR, 30 * 24 * _HOUR
STRAGGLER_MS = 60_000
FULL_WEIGHT_STEPS = 64
"""Until the visitor next falls silent, later steps teach less and less: together, as much as this many again."""
_LATE_FINGERPRINTS = 8

DISPOSITIONS = 4
IN_ORDER, LATE, DUPLICATE, FORGOTTEN = range(DISPOSITIONS)
DROPS = {"duplicate": DUPLICATE, "forgotten": FORGOTTEN}
_KEPT, _REPAIRS = range(2)
_NAMED, _STARTED, _LAST_TIME, _LAST_ACTION = range(4)


class Arrivals(NamedTuple):
    """A batch of events, with keys in place of text."""

    shard: Ints
    slot: Ints
    visitor: Keys
    user: Keys
    named: Keys
    event_id: Keys
    time: Ints
    stated_time: Ints
    action: Keys
    topic: Keys
    behaviour: NDArray[np.uint8]
    navigation: Flags
    from_url: Flags
    explicit: Keys
    """A row for each explicit context."""


class Rules(NamedTuple):
    gap: int
    lifetime: int
    now: int
    forgotten: Records
    """A table of the ids that were erased from each shard, and when."""
    clocks: Records


class Placed(NamedTuple):
    """The events that were kept."""

    row: Ints
    time: Ints
    """The event's time, put right if it was absurd."""
    sessions: Sessions
    started: Ints
    pause: Floats
    position: Ints
    teaches: Flags
    steps: Steps
    repairs: Records
    """Changes to the first-order counts that put a straggler in its place."""
    dispositions: Ints
    """What became of each event, kept or not."""
    tallies: Ints


def place(visitors: Records, arrivals: Arrivals, aligners: Aligners, rules: Rules) -> Placed:
    size = len(arrivals.slot)
    trails = np.empty((2, size), TRAIL)
    steps = Steps(trails[0], trails[1], np.zeros(size, np.bool_), np.zeros(size, np.float32), np.empty(size, np.int64))
    row, time, started, position, dispositions, *of_sessions = np.empty((8, size), np.int64)
    pause, teaches = np.empty(size, np.float32), np.empty(size, np.bool_)
    repairs, tallies = np.empty(3 * size, CHANGE), np.zeros(2, np.int64)
    placed = Placed(
        row, time, Sessions(*of_sessions), started, pause, position, teaches, steps, repairs, dispositions, tallies
    )
    _place_all(visitors, visitors.view(np.int64).reshape(len(visitors), -1), arrivals, aligners, rules, placed)
    placed = placed._replace(repairs=repairs[: tallies[_REPAIRS]])
    return placed if tallies[_KEPT] == size else _first(placed, tallies[_KEPT])


def _first(placed: Placed, count: int) -> Placed:
    names = ("row", "time", "started", "pause", "position", "teaches")
    return placed._replace(
        sessions=Sessions._make(column[:count] for column in placed.sessions),
        steps=placed.steps.part(slice(count)),
        **{name: getattr(placed, name)[:count] for name in names},
    )


@compiled
def _place_all(
    visitors: Records, words: Ints, arrivals: Arrivals, aligners: Aligners, rules: Rules, placed: Placed
) -> None:
    for row, slot in enumerate(arrivals.slot):
        clock, visitor = rules.clocks[arrivals.shard[row]], visitors[slot]
        if _is_forgotten(rules, arrivals, row):
            placed.dispositions[row] = FORGOTTEN
            continue
        if visitor.visit.events > 0 and min(clock.time, rules.now) - visitor.visit.last_time > rules.lifetime:
            _expire(visitor.visit, words[slot])
        fingerprint = _fingerprint(arrivals, row)
        if largest(matches(visitor.visit.fingerprints, fingerprint)) > 0:
            placed.dispositions[row] = DUPLICATE
            continue
        event = placed.tallies[_KEPT]
        placed.tallies[_KEPT] += 1
        placed.row[event] = row
        placed.time[event] = _believed_time(visitor.visit, arrivals.time[row], clock.time, rules.now)
        wind(clock, arrivals.visitor[row], placed.time[event])
        placed.sessions.shard[event], placed.sessions.clock[event] = arrivals.shard[row], clock.time
        is_late = not _place(visitor.visit, visitor.trail, arrivals, aligners, rules, placed, event)
        placed.dispositions[row] = LATE if is_late else IN_ORDER
        _remember(visitor.visit, fingerprint, is_late)


@inner
def _place(
    visit: Record, trail: Record, arrivals: Arrivals, aligners: Aligners, rules: Rules, placed: Placed, event: int
) -> bool:
    """Returns False for a late event, which is answered from the session as it stands and leaves no trace."""
    row, time, steps = placed.row[event], placed.time[event], placed.steps
    in_order = _enter_session(visit, trail, arrivals.named[row], time, placed.sessions.clock[event], rules)
    placed.sessions.key[event] = combine(arrivals.visitor[row], visit.started)
    placed.started[event], placed.position[event], placed.teaches[event] = visit.started, trail.length, in_order
    placed.pause[event] = max(time - visit.last_time, 0) / 1000 if trail.behaviours else -1
    steps.before[event] = trail
    if in_order:
        visit.streak *= time - visit.last_time <= rules.gap
        visit.last_time = time
        show_behaviour(trail, arrivals.behaviour[row])
        if arrivals.navigation[row]:
            visit.streak += 1
            _step(visit, trail, arrivals, row, time)
            align_contexts(aligners, trail, placed.sessions.key[event], arrivals.explicit[:, row])
            steps.moved[event], steps.weight[event] = True, min(FULL_WEIGHT_STEPS / visit.streak, 1) ** 2
            steps.visitor_bit[event] = 1 << ((arrivals.visitor[row] >> 8) & 63) if arrivals.from_url[row] else -1
    is_straggler = not in_order and _fit_straggler(visit, trail, arrivals, placed, event)
    steps.after[event] = trail
    return in_order or is_straggler


@inner
def _step(visit: Record, trail: Record, arrivals: Arrivals, row: int, time: int) -> None:
    trail.pause = (time - visit.step_times[0]) / 1000 if trail.length > 0 else -1
    trail.behaviour = arrivals.behaviour[row]
    for age in range(STRAGGLER_STEPS - 1, 0, -1):
        visit.step_times[age] = visit.step_times[age - 1]
    visit.step_times[0] = time
    extend(trail, arrivals.action[row], arrivals.topic[row])


@inner
def _remember(visit: Record, fingerprint: Key, is_late: bool) -> None:
    """Late events have places of their own, lest a long repeat push out the very events that it goes on to repeat."""
    if is_late:
        visit.fingerprints[WIDTH - 1 - visit.late_events % _LATE_FINGERPRINTS] = fingerprint
        visit.late_events += 1
    else:
        visit.fingerprints[visit.events % (WIDTH - _LATE_FINGERPRINTS)] = fingerprint
        visit.events += 1


@inner
def _enter_session(visit: Record, trail: Record, named: Key, time: int, clock: int, rules: Rules) -> bool:
    """Go on with the session, begin one or resume one. False if the event is older than the visitor's last."""
    is_older = time < visit.last_time
    if visit.events > 0 and not is_older and _continues(visit.named, visit.last_time, named, time, rules.gap):
        visit.named = visit.named or named
        return True
    place = 0
    while place < PARKED_SESSIONS - 1 and not _may_resume(visit.parked[place], named, time, rules.gap):
        place += 1
    resumes = _may_resume(visit.parked[place], named, time, rules.gap)
    if is_older and not _last_time_was_wrong(visit, trail, time, resumes, clock, rules):
        return False
    started, last_action = visit.parked[place, _STARTED], visit.parked[place, _LAST_ACTION]
    _park(visit, trail, place)
    begin_session(trail)
    visit.named, visit.started = named, started if resumes else time
    if resumes:
        extend(trail, last_action, last_action)
        visit.step_times[0] = time
    return True


@inner
def _last_time_was_wrong(visit: Record, trail: Record, time: int, resumes: bool, clock: int, rules: Rules) -> bool:
    """Whether the visitor's last event stands alone and far ahead, so that an older one is not late after all."""
    if trail.length > 1 or visit.last_time <= max(clock, time) + rules.gap:
        return False
    was_future = visit.last_time > rules.now + _HOUR >= time
    return bool(was_future or (clock > 0 and (resumes or visit.last_time > clock + _LONE_LEAP)))


@inner
def _continues(session: Key, last_time: int, named: Key, time: int, gap: int) -> bool:
    return bool(named == session if named != 0 and session != 0 else 0 <= time - last_time <= gap)


@inner
def _may_resume(parked: Ints, named: Key, time: int, gap: int) -> bool:
    is_same = named == parked[_NAMED] and _continues(parked[_NAMED], parked[_LAST_TIME], named, time, gap)
    return bool(is_same and parked[_LAST_ACTION] != 0)


@inner
def _park(visit: Record, trail: Record, vacant: int) -> None:
    for place in range(vacant, 0, -1):
        for field in range(_LAST_ACTION + 1):
            visit.parked[place, field] = visit.parked[place - 1, field]
    parked = visit.parked[0]
    parked[_NAMED], parked[_STARTED], parked[_LAST_TIME] = visit.named, visit.started, visit.last_time
    parked[_LAST_ACTION] = trail.history[0] if trail.length > 0 else 0


@inner
def _fit_straggler(visit: Record, trail: Record, arrivals: Arrivals, placed: Placed, event: int) -> bool:
    """Put a slightly late step between the two where it belongs, in the history and in the exact counts."""
    row, time, history = placed.row[event], placed.time[event], trail.history
    if visit.last_time - time > STRAGGLER_MS or (arrivals.named[row] != 0 and arrivals.named[row] != visit.named):
        return False
    if not arrivals.navigation[row]:
        return True
    later = 0
    while later < min(trail.length, STRAGGLER_STEPS) and visit.step_times[later] > time:
        later += 1
    if later == STRAGGLER_STEPS:
        return False
    action = arrivals.action[row]
    if later > 0:
        _repair(placed, action, history[later - 1], 1)
    if later < trail.length:
        _repair(placed, history[later], action, 1)
    if 0 < later < trail.length:
        _repair(placed, history[later], history[later - 1], -1)
    topic, pause, behaviour = trail.topic, trail.pause, trail.behaviour
    _step(visit, trail, arrivals, row, time)
    for age in range(later):
        history[age], history[age + 1] = history[age + 1], history[age]
        trail.topics[age], trail.topics[age + 1] = trail.topics[age + 1], trail.topics[age]
        visit.step_times[age], visit.step_times[age + 1] = visit.step_times[age + 1], visit.step_times[age]
        trail.topic, trail.pause, trail.behaviour = topic, pause, behaviour
    return True


@inner
def _repair(placed: Placed, source: Key, target: Key, count: int) -> None:
    change = placed.repairs[placed.tallies[_REPAIRS]]
    change.row, change.action, change.count, change.weight = first_order_row(source), target, count, 0
    placed.tallies[_REPAIRS] += 1


@inner
def _believed_time(visit: Record, time: int, clock: int, now: int) -> int:
    """A time that is in the future, and a month ahead of the stream too, is taken as the visitor's last."""
    known = visit.last_time if visit.events > 0 else clock
    if time > now + _HOUR and known > 0 and time > max(known, clock) + _IMPLAUSIBLE_LEAP:
        return int(known)
    return time


@inner
def _fingerprint(arrivals: Arrivals, row: int) -> Key:
    event = combine(arrivals.event_id[row], arrivals.action[row])
    return combine(combine(event, arrivals.stated_time[row]), np.int64(arrivals.behaviour[row]))


@inner
def _is_forgotten(rules: Rules, arrivals: Arrivals, row: int) -> bool:
    user = marker_of(rules.forgotten, arrivals.user[row], arrivals.shard[row])
    device = marker_of(rules.forgotten, arrivals.visitor[row], arrivals.shard[row])
    time = arrivals.time[row]
    return bool((user.key != 0 and time <= user.time) or (device.key != 0 and time <= device.time))


@inner
def _expire(visit: Record, words: Ints) -> None:
    owner = visit.owner
    for index in range(len(words)):
        words[index] = 0
    visit.owner = owner

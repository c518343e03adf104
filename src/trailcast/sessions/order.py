"""Handles misleading timestamps: clocks that are far ahead, and stragglers, which arrive just after a later step."""

from trailcast.kernels.arrays import Key, Record
from trailcast.kernels.compiling import inner
from trailcast.models.markov.counts import first_order_row
from trailcast.sessions.batches import HOUR, REPAIRS, Arrivals, Placed, SessionRules
from trailcast.sessions.visitor import STRAGGLER_STEPS, take_step

STRAGGLER_MS = 60_000
"""An event further than this behind its visitor's last is late: it is answered, but not learned from."""
MAX_REPAIRS = 3
"""The most count changes for one straggler: add the transitions into and out of it, and remove the one across it."""
_LONE_LEAP, _IMPLAUSIBLE_LEAP = 24 * HOUR, 30 * 24 * HOUR


@inner
def believed_time(visit: Record, time: int, clock: int, now: int) -> int:
    """Return the event's time, or the last known time if it is both in the future and a month ahead of the stream."""
    known = visit.last_time if visit.events > 0 else clock
    if time > now + HOUR and known > 0 and time > max(known, clock) + _IMPLAUSIBLE_LEAP:
        return int(known)
    return time


@inner
def precedes_step(visit: Record, age: int, time: int, sequence: int) -> bool:
    step_time = visit.step_times[age]
    return bool(time < step_time or (time == step_time and sequence < visit.step_sequences[age]))


@inner
def last_time_was_wrong(
    visit: Record, trail: Record, time: int, resumes: bool, clock: int, rules: SessionRules
) -> bool:
    """Return whether the visitor's last event was a lone outlier far ahead, so that an older one is not late."""
    if trail.length > 1 or visit.last_time <= max(clock, time) + rules.gap:
        return False
    was_future = visit.last_time > rules.now + HOUR >= time
    return bool(was_future or (clock > 0 and (resumes or visit.last_time > clock + _LONE_LEAP)))


@inner
def fit_straggler(visit: Record, trail: Record, arrivals: Arrivals, placed: Placed, event: int) -> bool:
    """Insert a slightly late step where it belongs, in the history and the exact counts. Returns False if too late."""
    row, time, history = placed.row[event], placed.time[event], trail.history
    if visit.last_time - time > STRAGGLER_MS or (arrivals.named[row] != 0 and arrivals.named[row] != visit.named):
        return False
    if not arrivals.navigation[row]:
        return True
    later = 0
    while later < min(trail.length, STRAGGLER_STEPS) and precedes_step(visit, later, time, arrivals.sequence[row]):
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
    topic, pause, behaviour, sequences = trail.topic, trail.pause, trail.behaviour, visit.step_sequences
    take_step(visit, trail, arrivals, row, time)
    for age in range(later):
        history[age], history[age + 1] = history[age + 1], history[age]
        trail.topics[age], trail.topics[age + 1] = trail.topics[age + 1], trail.topics[age]
        visit.step_times[age], visit.step_times[age + 1] = visit.step_times[age + 1], visit.step_times[age]
        sequences[age], sequences[age + 1] = sequences[age + 1], sequences[age]
        trail.topic, trail.pause, trail.behaviour = topic, pause, behaviour
    return True


@inner
def _repair(placed: Placed, source: Key, target: Key, count: int) -> None:
    change = placed.repairs[placed.tallies[REPAIRS]]
    change.row, change.action, change.count, change.weight = first_order_row(source), target, count, 0
    placed.tallies[REPAIRS] += 1

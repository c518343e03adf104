"""Decides where a session starts and ends: by its id if it has one, and otherwise by silence.

A visitor's last few sessions are parked, so that one can be resumed when sessions interleave, as in two tabs.
"""

from trailcast.kernels.arrays import Ints, Key, Record
from trailcast.kernels.compiling import inner
from trailcast.models.trail import begin_session, extend
from trailcast.sessions.batches import SessionRules
from trailcast.sessions.order import last_time_was_wrong, precedes_step
from trailcast.sessions.visitor import PARKED_SESSIONS

_NAMED, _STARTED, _LAST_TIME, _LAST_ACTION = range(4)


@inner
def enter_session(
    visit: Record, trail: Record, named: Key, time: int, sequence: int, clock: int, rules: SessionRules
) -> bool:
    """Continue, begin or resume a session. Returns False, and changes nothing, if the event is out of order."""
    is_older = time < visit.last_time or (time == visit.last_time and precedes_step(visit, 0, time, sequence))
    if visit.events > 0 and not is_older and _continues(visit.named, visit.last_time, named, time, rules.gap):
        visit.named = visit.named or named
        return True
    place = 0
    while place < PARKED_SESSIONS - 1 and not _may_resume(visit.parked[place], named, time, rules.gap):
        place += 1
    resumes = _may_resume(visit.parked[place], named, time, rules.gap)
    if is_older and not last_time_was_wrong(visit, trail, time, resumes, clock, rules):
        return False
    started, last_action = visit.parked[place, _STARTED], visit.parked[place, _LAST_ACTION]
    _park(visit, trail, place)
    begin_session(trail)
    visit.named, visit.started = named, started if resumes else time
    if resumes:
        extend(trail, last_action, last_action)
        visit.step_times[0], visit.step_sequences[0] = time, 0
    return True


@inner
def _continues(session: Key, last_time: int, named: Key, time: int, gap: int) -> bool:
    return bool(named == session if named != 0 and session != 0 else 0 <= time - last_time <= gap)


@inner
def _may_resume(parked: Ints, named: Key, time: int, gap: int) -> bool:
    is_same = named == parked[_NAMED] and _continues(parked[_NAMED], parked[_LAST_TIME], named, time, gap)
    return bool(is_same and parked[_LAST_ACTION] != 0)


@inner
def _park(visit: Record, trail: Record, vacant: int) -> None:
    """Put the current session first among the parked ones, overwriting the one at `vacant`."""
    for place in range(vacant, 0, -1):
        for field in range(_LAST_ACTION + 1):
            visit.parked[place, field] = visit.parked[place - 1, field]
    parked = visit.parked[0]
    parked[_NAMED], parked[_STARTED], parked[_LAST_TIME] = visit.named, visit.started, visit.last_time
    parked[_LAST_ACTION] = trail.history[0] if trail.length > 0 else 0

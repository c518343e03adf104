"""Drops an event that repeats one of its visitor's latest. Each is known by a fingerprint, kept in a small ring."""

import numpy as np

from trailcast.kernels.arrays import Key, Record
from trailcast.kernels.compiling import inner
from trailcast.kernels.keys import combine
from trailcast.kernels.lanes import occurrences
from trailcast.sessions.batches import Arrivals
from trailcast.sessions.visitor import FINGERPRINTS

_LATE_FINGERPRINTS = 8


@inner
def fingerprint_of(arrivals: Arrivals, row: int) -> Key:
    """Hash the event's id, action, time and behaviour. The id alone is not enough, since some trackers reuse one."""
    event = combine(arrivals.event_id[row], arrivals.action[row])
    return combine(combine(event, arrivals.stated_time[row]), np.int64(arrivals.behaviour[row]))


@inner
def is_duplicate(visit: Record, fingerprint: Key) -> bool:
    return bool(occurrences(visit.fingerprints, fingerprint) > 0)


@inner
def remember(visit: Record, fingerprint: Key, is_late: bool) -> None:
    """Add a fingerprint to the ring. Late events have their own part, so a long resend cannot evict the originals."""
    if is_late:
        visit.fingerprints[FINGERPRINTS - 1 - visit.late_events % _LATE_FINGERPRINTS] = fingerprint
        visit.late_events += 1
    else:
        visit.fingerprints[visit.events % (FINGERPRINTS - _LATE_FINGERPRINTS)] = fingerprint
        visit.events += 1

"""What is kept of a visitor in order to place their next event."""

import numpy as np

from trailcast.kernels.arrays import Record
from trailcast.kernels.compiling import inner
from trailcast.models.trail import extend
from trailcast.sessions.batches import Arrivals

STRAGGLER_STEPS = 4
"""How many steps keep their times. More let a straggler be inserted further back, and enlarge every visitor's row."""
PARKED_SESSIONS = 2
"""How many earlier sessions can be resumed. More follow more interleaved tabs, and enlarge every visitor's row."""
FINGERPRINTS = 32
"""More would catch a duplicate that comes after more events, and make every visitor's row larger."""

VISIT = np.dtype(
    [
        ("last_time", "i8"),
        ("owner", "i8"),  # the known user, once there is one
        ("guest", "i8"),  # the same, if the device belongs to another
        ("named", "i8"),  # the session's id, if it was given one
        ("started", "i8"),
        ("step_times", "i8", STRAGGLER_STEPS),  # of the latest steps, newest first
        ("step_sequences", "i8", STRAGGLER_STEPS),
        ("origin", "i8"),  # the scheme and host of the latest URL that had them
        ("events", "i8"),
        ("inherited_events", "i8"),  # those that the profile had been through on other devices
        ("late_events", "i4"),
        ("streak", "i4"),  # steps since the last long silence, whatever their sessions
        ("fingerprints", "i8", FINGERPRINTS),  # of the latest events, to know a duplicate by
        ("parked", "i8", (PARKED_SESSIONS, 4)),  # sessions that may yet go on: named, started, last time, last action
        # The page that is open, and what has been reported of it: see `page_views`.
        ("page", "i8"),
        ("page_type", "i8"),
        ("page_action", "i8"),
        ("page_item", "i8"),
        ("page_product", "i8"),
        ("page_time", "i8"),
        ("quick_view", "i8"),
        ("quick_view_time", "i8"),
        ("page_reports", "i4"),
        ("expects_product", "i4"),
    ],
    align=True,
)


@inner
def take_step(visit: Record, trail: Record, arrivals: Arrivals, row: int, time: int) -> None:
    trail.pause = (time - visit.step_times[0]) / 1000 if trail.length > 0 else -1
    trail.behaviour = arrivals.behaviour[row]
    for age in range(STRAGGLER_STEPS - 1, 0, -1):
        visit.step_times[age], visit.step_sequences[age] = visit.step_times[age - 1], visit.step_sequences[age - 1]
    visit.step_times[0], visit.step_sequences[0] = time, arrivals.sequence[row]
    extend(trail, arrivals.action[row], arrivals.topic[row])

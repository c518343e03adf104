"""The alert threshold, which calibrates itself to a rate of false alerts without being told which are false.

It counts the alerts that every candidate level would have raised. Some of those are true changes, which cross
the levels in the same proportions as the latest refit's splices did. The highest levels, which little else
reaches, show how many there can be at most. The rest are taken as false. The method is trailcast's own.
"""

import numpy as np

from trailcast.kernels.arrays import Floats, Record, Records
from trailcast.kernels.compiling import inner

_LOWEST, _SPACING = -8.0, 0.125
"""The candidate thresholds. Closer ones meet the rate of alerts more exactly, and take longer to count."""
LEVELS = np.arange(_LOWEST, 24, _SPACING, dtype=np.float32)
# How far the score must fall before the same level can be crossed anew. More keeps a wavering score from alerting
# twice, and can merge two real changes into one alert.
RELEASE = 4.0

_FIRST_THRESHOLD = 3.0
"""The starting threshold, at one false alert in 400 events. Lower finds more early changes, and more false ones."""
# While most scored visitors are too new for a change to reach the horizon, scores are low whatever happens. The
# threshold then falls no more than this below its start, or it would flood them with alerts as they mature.
_ROOM_BELOW = 2.0
_MATURE_STEPS = 40
_FIRST_ALERTS = 2
"""The pseudo-count of the starting threshold, in alerts. More steadies it, and corrects a bad start later."""
_REMEMBERED_ALERTS = 1000
"""The counts are halved once they allow this many false alerts. More steady the threshold, and make it adapt later."""
_RECALIBRATE_EVERY = 128
"""The scored events between two moves of the threshold. Fewer follow the counts sooner, and cost more time."""
# A level helps to bound the true changes only if this share of splices reach it. A lower share admits higher levels,
# which give a tighter bound from fewer crossings, and so a noisier one.
_FEWEST_SPLICES = 0.2
# These cap the alerts that may be taken as true changes, in multiples of the false ones allowed. The cap rises with the
# share of splices that score above `_CLEAR`. Where few do, true changes are hard to tell from noise too.
# A higher cap misses fewer changes where they are common, and lets more false alerts pass for true ones.
_ALWAYS_TRUSTED, _TRUSTED_IF_CLEAR, _CLEAR = 0.7, 10.0, 8.0
# Gradual changes never reach the high levels, so they cannot be counted, and a crossing that leaves the top topic as it
# was raises no alert. The two get a flat allowance, as a share of the false alerts allowed. More finds more gradual
# changes, and overshoots the rate on a site that has none.
_FAINT_CHANGES = 0.5

_CALIBRATION = np.dtype(
    [
        ("threshold", np.float64),
        ("floor", np.float64),
        ("events_per_alert", np.float64),
        # How many false alerts the scored events so far allow, how many those of mature visitors do, and how many
        # alerts each level would have raised.
        ("allowed", np.float64),
        ("allowed_by_mature", np.float64),
        ("crossings", np.float64, len(LEVELS)),
        ("events", np.int64),
        # Which refit makes the scores, and the share of its splices that reach each level.
        ("edition", np.int64),
        ("caught", np.float64, len(LEVELS)),
    ]
)


def first_calibration(events_per_alert: int) -> Records:
    """Return a starting calibration that treats the score as a log-likelihood ratio. A few alerts outweigh it."""
    calibration = np.zeros(1, _CALIBRATION)
    calibration["threshold"] = threshold = _FIRST_THRESHOLD + np.log(events_per_alert / 400)
    calibration["floor"] = threshold - _ROOM_BELOW
    calibration["events_per_alert"] = events_per_alert
    calibration["allowed"] = _FIRST_ALERTS
    calibration["crossings"] = _FIRST_ALERTS * np.exp(np.minimum(threshold - LEVELS, 1))
    return calibration


def adopt(calibration: Records, edition: int, caught: Floats) -> None:
    """Trust the counts less, because a refit has changed the score."""
    if calibration["edition"][0] == edition:
        return
    calibration["edition"], calibration["caught"] = edition, caught
    keep = max(0.5, min(_FIRST_ALERTS / calibration["allowed"][0], 1))
    calibration["allowed"] *= keep
    calibration["allowed_by_mature"] *= keep
    calibration["crossings"] *= keep


@inner
def observe(calibration: Record, user: Record, counts: bool) -> None:
    """Count the levels that a score has crossed. If its event `counts` towards the rate, now and then recalibrate.

    Here one event in 20 scores 6. That is more than the rate allows, so the threshold moves just above them.

    >>> from trailcast.models.drift.history import USER
    >>> calibration = first_calibration(events_per_alert=400).view(np.recarray)[0]
    >>> user = np.zeros(1, USER).view(np.recarray)[0]
    >>> for event in range(256):
    ...     user.score = 6 if event % 20 == 0 else -5
    ...     observe(calibration, user, counts=True)
    >>> float(calibration.threshold)
    6.125
    """
    if user.score > user.crest:
        for level in range(_levels_up_to(user.crest), _levels_up_to(user.score)):
            calibration.crossings[level] += 1
    user.crest = min(max(user.crest, user.score), user.score + RELEASE)
    if not counts:
        return
    calibration.allowed += 1 / calibration.events_per_alert
    calibration.allowed_by_mature += (user.length >= _MATURE_STEPS) / calibration.events_per_alert
    calibration.events += 1
    if calibration.events % _RECALIBRATE_EVERY == 0:
        _recalibrate(calibration)


@inner
def clarity(caught: Floats) -> float:
    """Return the share of splices that score above `_CLEAR`, which chance almost never does."""
    return caught[_levels_up_to(_CLEAR)]  # type: ignore[no-any-return]


@inner
def _levels_up_to(score: float) -> int:
    return int(min(max((score - _LOWEST) / _SPACING + 1, 0.0), len(LEVELS)))


@inner
def _recalibrate(calibration: Record) -> None:
    crossings, caught = calibration.crossings, calibration.caught
    changes = _true_changes(crossings, caught)
    most_true = calibration.allowed * (_ALWAYS_TRUSTED + _TRUSTED_IF_CLEAR * clarity(caught))
    faint = _FAINT_CHANGES * calibration.allowed
    level = len(LEVELS) - 1
    while (
        level > 0 and crossings[level - 1] - min(changes * caught[level - 1] + faint, most_true) <= calibration.allowed
    ):
        level -= 1
    # If even the lowest level is crossed too seldom, the scores say nothing of where to put the threshold.
    if level > 0:
        is_young = calibration.allowed_by_mature < 0.5 * calibration.allowed
        calibration.threshold = max(LEVELS[level], calibration.floor if is_young else _LOWEST)
    if calibration.allowed > _REMEMBERED_ALERTS:
        calibration.allowed *= 0.5
        calibration.allowed_by_mature *= 0.5
        for level in range(len(LEVELS)):
            crossings[level] *= 0.5


@inner
def _true_changes(crossings: Floats, caught: Floats) -> float:
    """Return an upper bound on the number of true changes, from the levels at or above the most often crossed."""
    changes = most = 0.0
    for level in range(len(LEVELS)):
        if caught[level] >= _FEWEST_SPLICES:
            room = crossings[level] / caught[level]
            changes = room if crossings[level] >= most else min(changes, room)
            most = max(most, crossings[level])
    return changes

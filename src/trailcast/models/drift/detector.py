"""The drift detector: follows each visitor's interests, scores every event, and raises one alert for each change."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trailcast.compiled import compiled, inner
from trailcast.models.arrays import Arrays, Floats, Record, Records
from trailcast.models.clicks import Clicks
from trailcast.models.drift import background, history, steps, threshold
from trailcast.models.drift.history import USER
from trailcast.models.drift.interests import Interests, Weights
from trailcast.models.drift.sliding_window import sliding_window
from trailcast.models.refit import Job
from trailcast.schemas.settings.drift import DriftSettings

__all__ = ["USER", "Alert", "Drift", "DriftDetector"]


class Alert(NamedTuple):
    row: int
    score: float
    before: Weights
    after: Weights


class Drift(NamedTuple):
    scores: Floats
    """One for each event; NaN until its visitor has enough history."""
    alerts: list[Alert]


class _Rules(NamedTuple):
    attention: Floats
    min_steps: int
    cooldown: int


class _Learned(NamedTuple):
    sets: Records
    calibration: Records
    caught: Floats


class DriftDetector:
    def __init__(self, settings: DriftSettings, behaviours: Sequence[str]) -> None:
        attention = np.array([settings.weight_of(name) for name in behaviours], np.float32)
        self._rules = _Rules(attention, settings.min_steps, int(settings.cooldown_hours * 3_600_000))
        self._interests = Interests(settings)
        calibration = threshold.first_calibration(settings.events_between_false_alerts)
        self._learned = _Learned(background.empty_sets(), calibration, np.zeros_like(threshold.LEVELS))

    def step(self, clicks: Clicks, users: Records) -> Drift:
        drift = Drift(np.empty(len(clicks.user), np.float32), [])
        row = -1
        while (row := _follow(clicks, row + 1, users, self._rules, self._learned, drift.scores)) < len(clicks.user):
            before, after = self._interests.around_change(users[clicks.user[row]], self._learned.sets, 10)
            drift.alerts.append(Alert(row, float(drift.scores[row]), before, after))
        return drift

    def interests(self, user: Record) -> Weights:
        return self._interests.now(user, self._learned.sets)

    def learned(self) -> Arrays:
        return {name: array.view(np.uint8).copy() for name, array in self._learned._asdict().items()}

    def restore(self, learned: Arrays) -> None:
        for name, array in self._learned._asdict().items():
            array.view(np.uint8)[:] = learned[name]

    def refit_job(self) -> Job | None:
        return None

    def adopt(self, fitted: Arrays) -> None:
        """The sliding window has nothing to fit."""


@compiled
def _follow(clicks: Clicks, start: int, users: Records, rules: _Rules, learned: _Learned, scores: Floats) -> int:
    """Follow the events from `start` on. Stops at one that raises an alert, and returns its row."""
    for row in range(start, len(clicks.user)):
        user = users[clicks.user[row]]
        alert = False
        if clicks.teaches[row]:
            background.note(user, clicks.categories[row], clicks.numbers[row])
            background.learn(learned.sets, user, clicks.topic[row])
            pause = steps.pause_class(clicks.pause[row])
            step = steps.pack(clicks.topic[row], pause, rules.attention[clicks.behaviour[row]])
            history.remember(user, step, clicks.topic[row])
            if user.length >= rules.min_steps:
                user.score = 16 * sliding_window(user)
                threshold.observe(learned.calibration[0], user, learned.caught)
                alert = _alerts(user, learned.calibration[0].threshold)
        scores[row] = user.score if user.length >= rules.min_steps else np.nan
        if alert:
            return row
    return len(clicks.user)


@inner
def _alerts(user: Record, limit: float) -> bool:
    if user.alerted:
        user.alerted += 1
        if user.alerted > history.PATH:
            history.settle(user)
            user.alerted = 0
        return False
    user.alerted = user.score >= limit
    return bool(user.alerted)

"""The drift detector: follows each visitor's interests, scores every event, and raises one alert for each change."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, get_args

import numpy as np

from trailcast.config.drift import DetectorName, DriftSettings
from trailcast.kernels.arrays import Arrays, Floats, Ints, Record, Records
from trailcast.kernels.compiling import compiled, inner
from trailcast.kernels.keys import combine
from trailcast.models.clicks import Clicks
from trailcast.models.component import Job
from trailcast.models.drift import background, history, sample, steps, threshold
from trailcast.models.drift.gradual_forgetting import gradual_forgetting
from trailcast.models.drift.history import PATH, USER
from trailcast.models.drift.interests import Interests, Weights
from trailcast.models.drift.refit import FEWEST_HISTORIES, refit
from trailcast.models.drift.score import Scorer, first_fit, score_step, scorer_from
from trailcast.models.drift.sliding_window import sliding_window
from trailcast.models.drift.two_hsmms import AVERAGED_STEPS

__all__ = ["USER", "Alert", "Drift", "DriftDetector"]

_DEFAULT, _HSMM, _SLIDING_WINDOW, _GRADUAL_FORGETTING = range(len(get_args(DetectorName)))
# The baselines' distances are stretched to about the range of the log-odds, which the threshold is made for.
_STRETCH = 16
_BACKGROUND_EVERY = 4
_FEWEST_NAMED_STEPS = 4
_STORED = ("sets", "calibration", "sampled")
# A refit waits until this share more histories have been sampled, or this many.
_STALE_SHARE, _STALE_COUNT = 0.4, 150_000
# A change is confirmed by a score this far above the threshold, or by one that stays near it for this many steps.
_CONFIRMING, _LONGEST_UNCONFIRMED = 2.0, 48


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
    detector: int
    attention: Floats
    """By behaviour."""
    min_steps: int
    cooldown: int


class _Learned(NamedTuple):
    sets: Records
    calibration: Records
    sample: Ints
    sampled: Ints
    """How many times a history has entered the sample."""


class DriftDetector:
    """One for each process. The visitors' own state is in an array of `USER`, which the caller keeps."""

    def __init__(self, settings: DriftSettings, behaviours: Sequence[str]) -> None:
        self._rules = _Rules(
            get_args(DetectorName).index(settings.detector),
            np.array([settings.weight_of(name) for name in behaviours], np.float32),
            settings.min_steps,
            int(settings.cooldown_hours * 3_600_000),
        )
        self._interests = Interests(settings)
        self._purpose = np.array([self._rules.detector, settings.events_between_false_alerts])
        calibration = threshold.first_calibration(settings.events_between_false_alerts)
        self._learned = _Learned(background.empty_sets(), calibration, sample.empty_sample(), np.zeros(1, np.int64))
        self._fitted = first_fit()
        self._scorer = scorer_from(self._fitted, self._learned.sets)

    def step(self, clicks: Clicks, users: Records) -> Drift:
        drift = Drift(np.empty(len(clicks.user), np.float32), [])
        words, row = users[:, None].view(np.int64), -1
        while True:
            row, age = _follow(clicks, row + 1, users, words, self._rules, self._learned, self._scorer, drift.scores)
            if row == len(clicks.user):
                return drift
            age = min(max(age, _FEWEST_NAMED_STEPS), PATH)
            before, after = self._interests.around_change(users[clicks.user[row]], self._learned.sets, age)
            drift.alerts.append(Alert(row, float(drift.scores[row]), before, after))

    def interests(self, user: Record, age: int = 0) -> Weights:
        """The visitor's interest weights, heaviest first, as they stood `age` steps ago; none if that is forgotten."""
        return self._interests.ago(user, self._learned.sets, age)

    def forget(self, user: Record) -> None:
        """Drop the copies of a visitor's history that refits would learn from."""
        histories = self._learned.sample.view(history.HISTORY).ravel()
        self._learned.sample[histories["lot"] == user["lot"]] = 0

    def add_to_sample(self, users: Records) -> None:
        """Let refits learn from these visitors too."""
        sample.draw(self._learned.sample, users)

    def clear_sample(self) -> None:
        self._learned.sample[:] = 0

    @property
    def sampled_histories(self) -> Records:
        return sample.histories_in(self._learned.sample)

    def learned(self) -> Arrays:
        arrays = {name: getattr(self._learned, name).view(np.uint8).copy() for name in _STORED}
        return arrays | {"purpose": self._purpose}

    def restore(self, learned: Arrays) -> None:
        """A threshold that was calibrated for another score, or another rate of alerts, starts afresh."""
        for name in _STORED:
            if name != "calibration" or np.array_equal(learned["purpose"], self._purpose):
                getattr(self._learned, name).view(np.uint8)[:] = learned[name]

    def refit_job(self) -> Job | None:
        histories = self.sampled_histories
        sampled, edition = int(self._learned.sampled[0]), int(self._learned.calibration["edition"][0])
        is_stale = abs(sampled - edition) >= min(_STALE_SHARE * edition, _STALE_COUNT)
        if len(histories) < FEWEST_HISTORIES or not is_stale or self._rules.detector >= _SLIDING_WINDOW:
            return None
        return partial(refit, self._fitted, histories, self._learned.sets.copy(), sampled)

    def adopt(self, fitted: Arrays) -> None:
        self._fitted = fitted
        self._scorer = scorer_from(fitted, self._learned.sets)
        threshold.adopt(
            self._learned.calibration, fitted["edition"][0], fitted["caught"] * (self._rules.detector == _DEFAULT)
        )


@compiled
def _follow(
    clicks: Clicks,
    start: int,
    users: Records,
    words: Ints,
    rules: _Rules,
    learned: _Learned,
    scorer: Scorer,
    scores: Floats,
) -> tuple[int, int]:
    """Follow the events from `start` on. Stops at one that raises an alert: returns its row and the change's age."""
    calibration = learned.calibration[0]
    for row in range(start, len(clicks.user)):
        user, age = users[clicks.user[row]], 0
        if clicks.teaches[row]:
            background.note(user, clicks.categories[row], clicks.numbers[row])
            if not _adds_attention(user, clicks, row, rules):
                age = _take_step(user, clicks, row, rules, scorer)
                learned.sampled[0] += sample.offer(learned.sample, user, words[clicks.user[row]])
            if user.length > rules.min_steps:
                threshold.observe(calibration, user)
        scores[row] = user.score if user.length > rules.min_steps or user.score != 0 else np.nan
        if age and _begins_change(user, calibration.threshold):
            sample.withdraw(learned.sample, user)
            if user.quiet_until == 0 or clicks.time[row] >= user.quiet_until:
                user.quiet_until = clicks.time[row] + rules.cooldown if rules.cooldown else 0
                return row, age
    return len(clicks.user), 0


@inner
def _adds_attention(user: Record, clicks: Clicks, row: int, rules: _Rules) -> bool:
    """Credit the last step with the time since, and with the event itself if that is only a reaction to it."""
    if user.length == 0:
        return False
    reacts = not clicks.navigation[row] and clicks.topic[row] == user.path[0]
    attention = (
        steps.time_on_page(steps.pause_class(clicks.pause[row])) + reacts * rules.attention[clicks.behaviour[row]]
    )
    user.steps[0] = steps.attend(np.int64(user.steps[0]), attention)
    return bool(reacts)


@inner
def _take_step(user: Record, clicks: Clicks, row: int, rules: _Rules, scorer: Scorer) -> int:
    """Score and remember a step. Returns the age of the likeliest change, or 0 if it is too soon for a score."""
    topic, age = clicks.topic[row], 0
    step = steps.pack(topic, steps.pause_class(clicks.pause[row]), rules.attention[clicks.behaviour[row]])
    if user.length == 0:
        user.lot = combine(clicks.time[row], topic) >> 16
    if user.length % _BACKGROUND_EVERY == 1:
        background.learn(scorer.sets, user, topic)
    if user.length >= rules.min_steps:
        age = score_step(scorer, user, step, rules.min_steps)[0] if rules.detector <= _HSMM else PATH
    history.remember(user, step, topic)
    if age and rules.detector == _HSMM:
        user.score = AVERAGED_STEPS * user.deviation
    elif age and rules.detector != _DEFAULT:
        user.score = _STRETCH * (
            sliding_window(user) if rules.detector == _SLIDING_WINDOW else gradual_forgetting(user)
        )
    return age


@inner
def _begins_change(user: Record, limit: float) -> bool:
    """After an alert the score either falls away, and nothing had changed, or holds, and the profile settles."""
    if not user.alerted:
        user.alerted = user.score >= limit
        return bool(user.alerted)
    user.alerted += 1
    if user.score < limit - threshold.RELEASE:
        user.alerted = 0
    elif user.alerted > (PATH if user.score > limit + _CONFIRMING else _LONGEST_UNCONFIRMED):
        history.settle(user)
        user.alerted = 0
    return False

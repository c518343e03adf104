"""The drift detector: follows each visitor's interests, scores every event, and raises one alert for each change.

The interest weights and the two HSMMs follow Xu (2014). The default `score` and the `threshold` are trailcast's own.
"""

from collections.abc import Iterable
from functools import partial
from itertools import compress
from typing import NamedTuple, get_args

import numpy as np

from trailcast.config.drift import DetectorName
from trailcast.kernels.arrays import Arrays, Floats, Ints, Key, Record, Records, words_of
from trailcast.kernels.compiling import compiled, inner
from trailcast.kernels.keys import combine
from trailcast.models.clicks import Clicks
from trailcast.models.component import Alert, Batch, Component, InterestWeights, Job
from trailcast.models.drift import background, content, evidence, handover, history, sample, steps, threshold
from trailcast.models.drift.gradual_forgetting import gradual_forgetting
from trailcast.models.drift.history import PATH, USER
from trailcast.models.drift.interests import Interests
from trailcast.models.drift.refit import FEWEST_HISTORIES, refit, rehearse_refit
from trailcast.models.drift.sample import HistorySample
from trailcast.models.drift.score import Scorer, age_of_change, first_fit, from_stored_form, score_step, scorer_from
from trailcast.models.drift.segments import horizon_for
from trailcast.models.drift.sliding_window import sliding_window
from trailcast.models.drift.two_hsmms import AVERAGED_STEPS
from trailcast.models.site import Site

SCORE = "drift_score"

_DEFAULT, _HSMM, _SLIDING_WINDOW, _GRADUAL_FORGETTING = range(len(get_args(DetectorName)))
# The baselines' distances are stretched to about the range of the log-odds, which the threshold is made for.
# More gives them finer thresholds, and lets a smaller fall in distance end an alert.
_STRETCH = 16
_BACKGROUND_EVERY = 4
"""The background sets learn from one step in this many. Learning from more would fill them sooner, and cost time."""
_FEWEST_NAMED_STEPS = 4
"""An alert names the new interests from at least this many steps. More are steadier, and may include old ones."""
_POSTPONED_STEPS = 4
"""A change that leaves the top topic as it was is looked at again after this many steps. Fewer cost more time."""
_STORED = ("sets", "calibration", "sampled", "content")
# A refit is due once the count of sampled histories has grown by this share, or by this number. Less keeps the
# models fresher, but costs more refits, each of which unsettles the threshold.
_STALE_SHARE, _STALE_COUNT = 0.4, 150_000
# After an alert, a change is confirmed by a score this far above the threshold once `PATH` steps have passed, or by one
# that stays near the threshold for this many steps. Higher values discard fewer profiles for a mere excursion, and
# leave a changed visitor longer with their old one.
_CONFIRMING, _LONGEST_UNCONFIRMED = 2.0, 48


class _Rules(NamedTuple):
    detector: int
    attention: Floats
    """The attention that each behaviour earns, by its index."""
    min_steps: int
    cooldown: int


class _Learned(NamedTuple):
    sets: Records
    calibration: Records
    sample: HistorySample
    sampled: Ints
    """How many times a history has entered the sample."""
    content: Records


class DriftDetector(Component):
    """Gives each event a `drift_score`, which is NaN until its visitor has enough history, and raises the alerts.

    >>> from trailcast.api import Trailcast
    >>> topics = ["tea", "cups"] * 20 + ["tents", "boots"] * 12
    >>> with Trailcast() as site:
    ...     (alert,) = site.learn({"user_id": "ann", "action": topic, "topic": topic} for topic in topics).alerts
    >>> [sorted(interest["topic"] for interest in alert[side][:2]) for side in ("before", "after")]
    [['cups', 'tea'], ['boots', 'tents']]
    """

    name, version, user_state = "drift", 2, USER

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        settings = site.settings.drift
        self._rules = _Rules(
            get_args(DetectorName).index(settings.detector),
            np.array([settings.weight_of(name) for name in site.settings.input.all_behaviours], np.float32),
            settings.min_steps,
            int(settings.cooldown_hours * 3_600_000),
        )
        self._interests = Interests(settings)
        self._purpose = np.array([self._rules.detector, settings.events_between_false_alerts])
        self.sample = HistorySample.empty()
        calibration = threshold.first_calibration(settings.events_between_false_alerts)
        self._learned = _Learned(
            background.empty_sets(), calibration, self.sample, np.zeros(1, np.int64), np.zeros(1, content.CONTENT)
        )
        self._fitted = first_fit()
        self._scorer = scorer_from(self._fitted, self._learned.sets)

    def step(self, batch: Batch, users: Records) -> None:
        clicks, words, row = batch.clicks, words_of(users), -1
        scores = batch.scores[SCORE] = np.empty(len(clicks.user), np.float32)
        while True:
            row = _follow(clicks, row + 1, users, words, self._rules, self._learned, self._scorer, scores)
            if row == len(clicks.user):
                return
            user, cooldown = users[clicks.user[row]], self._rules.cooldown
            alert = self._describe_change(user, row)
            if alert.shows_a_change:
                user["quiet_until"] = clicks.time[row] + cooldown if cooldown else 0
                batch.alerts.append(alert)
            else:
                user["alerted"], user["postponed"] = 0, _POSTPONED_STEPS

    def interests(self, user: Record, age: int = 0) -> InterestWeights:
        """The visitor's interest weights, heaviest first, as they stood `age` steps ago; none if that is forgotten."""
        return self._only_content(user, self._interests.ago(user, self._learned.sets, age))

    def _describe_change(self, user: Record, row: int) -> Alert:
        age = age_of_change(user, self._rules.min_steps) if self._rules.detector == _DEFAULT else PATH
        sides = self._interests.around_change(user, self._learned.sets, max(age, _FEWEST_NAMED_STEPS))
        before, after = (self._only_content(user, side) for side in sides)
        since = evidence.time_of(user, age)
        bought = {topic for topic, _ in after if evidence.has_bought(user, topic)}
        return Alert(row, float(user["score"]), before, after, since, evidence.items_by_topic(user, age), bought)

    def _only_content(self, user: Record, weights: InterestWeights) -> InterestWeights:
        """Leave out the actions that release 0.1.0 mixed into a profile, if the site has topics or items."""
        if user["kind"] != content.UNKNOWN or self._learned.content["kind"][0] <= content.ACTIONS:
            return weights
        are_actions = self.site.names.are_steps(np.array([topic for topic, _ in weights], np.int64))
        return list(compress(weights, ~are_actions))

    def checkpoint(self) -> Arrays:
        return {name: getattr(self._learned, name) for name in _STORED} | {"purpose": self._purpose}

    def restore(self, stored: Arrays) -> None:
        """A threshold that was calibrated for another score, or another rate of alerts, starts afresh."""
        names = _STORED if np.array_equal(stored["purpose"], self._purpose) else set(_STORED) - {"calibration"}
        super().restore({name: stored[name] for name in names if name in stored})

    def refit(self) -> Job | None:
        histories = self.sample.histories
        sampled, edition = int(self._learned.sampled[0]), int(self._learned.calibration["edition"][0])
        is_stale = abs(sampled - edition) >= min(_STALE_SHARE * edition, _STALE_COUNT)
        if len(histories) < FEWEST_HISTORIES or not is_stale or self._rules.detector >= _SLIDING_WINDOW:
            return None
        return partial(refit, self._fitted, histories, self._learned.sets.copy(), sampled)

    def adopt(self, fitted: Arrays) -> None:
        self._fitted = from_stored_form(fitted)
        self._scorer = scorer_from(self._fitted, self._learned.sets)
        threshold.adopt(
            self._learned.calibration, fitted["edition"][0], fitted["caught"] * (self._rules.detector == _DEFAULT)
        )

    def inherit(self, user: Record, other: Record, is_richer: bool) -> None:
        takes_other = other["length"] > 0 and (is_richer or user["length"] == 0)
        if takes_other and user["lot"] != other["lot"]:
            self.sample.forget(user)  # under its new lot, `forget` could not find these copies
        handover.merge(user, other, takes_other)

    def forget(self, user: Record) -> None:
        self.sample.forget(user)

    def add_shard(self, shard: int, shards: int, users: Iterable[Records]) -> None:
        for some in users:
            self.sample.draw(some, shard)

    def drop_shard(self, shard: int) -> None:
        self.sample.drop_shard(shard)

    def warm_up(self) -> None:
        rehearse_refit()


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
) -> int:
    """Follow the events from `start` on. Stops at one whose score calls for an alert, and returns its row."""
    calibration, site = learned.calibration[0], learned.content[0]
    for row in range(start, len(clicks.user)):
        user, is_step = users[clicks.user[row]], False
        if clicks.teaches[row]:
            content.observe(site, clicks, row)
            content.keep_to_kind(user, words[clicks.user[row]], site.kind)
            background.note(user, clicks.categories[row], clicks.numbers[row])
            topic = content.interest_of(site.kind, clicks, row)
            is_step = _place_event(user, clicks, row, topic, rules)
            if is_step:
                site.steps += 1
                _take_step(user, clicks, row, topic, rules, scorer, horizon_for(content.step_share(site)))
                learned.sampled[0] += sample.offer(learned.sample, user, words[clicks.user[row]], clicks.shard[row])
            evidence.note_purchase(user, clicks, row, topic)
            if user.length > rules.min_steps:
                threshold.observe(calibration, user, not clicks.completes_view[row])
        scores[row] = user.score if user.length > rules.min_steps or user.score != 0 else np.nan
        if is_step and user.length > rules.min_steps and _begins_change(user, calibration.threshold):
            sample.withdraw(learned.sample, user)
            if user.quiet_until == 0 or clicks.time[row] >= user.quiet_until:
                return row
    return len(clicks.user)


@inner
def _place_event(user: Record, clicks: Clicks, row: int, topic: Key, rules: _Rules) -> bool:
    """Return whether the event is a new step. Whether or not it is, add what it says about the last one."""
    pause, is_on_last_step = steps.pause_class(clicks.pause[row]), user.length > 0 and user.pause == 0
    if clicks.completes_view[row]:
        if is_on_last_step and topic != 0:
            history.correct(user, topic)
            user.viewed[0] = clicks.item[row] * (user.time != 0)
        return bool(topic != 0 and not is_on_last_step)
    if is_on_last_step:
        reacts = not clicks.navigation[row] and (topic == user.path[0] or topic == 0)
        attention = steps.time_on_page(pause) + reacts * rules.attention[clicks.behaviour[row]]
        user.steps[0] = steps.attend(np.int64(user.steps[0]), attention)
        if reacts:
            return False
    if user.pause == 0 or pause == steps.NEW_SESSION:
        user.pause = pause + 1
    return bool(topic != 0)


@inner
def _take_step(user: Record, clicks: Clicks, row: int, topic: Key, rules: _Rules, scorer: Scorer, horizon: int) -> None:
    """Score and remember a step."""
    step = steps.pack(topic, max(int(user.pause) - 1, 0), rules.attention[clicks.behaviour[row]])
    is_scored, user.pause = user.length >= rules.min_steps, 0
    if user.length == 0 and user.lot == 0:
        user.lot = combine(clicks.time[row], topic) >> 16
    if user.length % _BACKGROUND_EVERY == 1:
        background.learn(scorer.sets, user, topic)
    if is_scored and rules.detector <= _HSMM:
        score_step(scorer, user, step, rules.min_steps, horizon)
    history.remember(user, step, topic)
    evidence.note_step(user, clicks, row, is_scored)
    if is_scored and rules.detector == _HSMM:
        user.score = AVERAGED_STEPS * user.deviation
    elif is_scored and rules.detector != _DEFAULT:
        user.score = _STRETCH * (
            sliding_window(user) if rules.detector == _SLIDING_WINDOW else gradual_forgetting(user)
        )


@inner
def _begins_change(user: Record, limit: float) -> bool:
    """Return True when the score first crosses the threshold, and follow up an earlier crossing.

    If the score then falls away, the alert was false. If it holds, the profile restarts from the new interests.
    """
    if not user.alerted:
        user.postponed -= user.postponed > 0
        user.alerted = user.score >= limit and user.postponed == 0
        return bool(user.alerted)
    user.alerted += 1
    if user.score < limit - threshold.RELEASE:
        user.alerted = 0
    elif user.alerted > (PATH if user.score > limit + _CONFIRMING else _LONGEST_UNCONFIRMED):
        history.settle(user)
        user.alerted = 0
    return False

"""The live protocol, known as prequential or test-then-train evaluation: each event is predicted, and then learned.

The first four fifths of the sessions warm the models up, and the last fifth is scored.
"""

from dataclasses import dataclass

import numpy as np

from trailcast.config import Settings
from trailcast.evaluation.metrics import Calibration, Samples, calibration, log_loss
from trailcast.evaluation.recording import Forecasts, Log
from trailcast.kernels.arrays import Flags
from trailcast.kernels.keys import key_of

LEAVING = "end_probability"
FLAGGED_SHARE = 0.1
"""Precision and recall are those of acting on this share of the events: the ones with the highest chances."""
# A longer warm-up scores better-trained models, but on fewer sessions.
_WARM_UP = 0.8
_PREFETCH_THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)
_CURVE_POINTS = 20
# The baseline's pseudo-count. A larger one steadies the rates of rare actions, but blurs real differences.
_RATE_SHRINKAGE = 10


@dataclass(frozen=True)
class Prefetch:
    """The result of fetching each listed action whose probability reaches `threshold`, after every step. That
    includes a session's last step, whose fetches are all wasted."""

    threshold: float
    hits: float
    """The share of next clicks that had been fetched."""
    wasted: float
    """Unused fetches for each next click."""


@dataclass(frozen=True)
class NextClick:
    predictor: str
    steps: int
    top1: float
    top5: float
    mrr10: float
    log_loss: float
    calibration: Calibration
    prefetch: list[Prefetch]
    learning_curve: list[tuple[int, float]]
    """Points over the whole log, each with the number of steps seen and the accuracy since the point before."""


@dataclass(frozen=True)
class Chances:
    """The scores of one method's probabilities for an outcome."""

    log_loss: float
    calibration: Calibration
    precision: float
    recall: float


@dataclass(frozen=True)
class Outcome:
    """How well one outcome, leaving or reaching a goal, was predicted by the model and by the baseline."""

    name: str
    events: int
    rate: float
    model: Chances
    rate_per_action: Chances


def scored_events(log: Log) -> Flags:
    return log.session >= int(_WARM_UP * log.sessions)


def score_next_click(predictor: str, log: Log, forecasts: Forecasts) -> NextClick | None:
    """Score a predictor's lists against the steps that followed. Return None if no scored session has two steps.

    In this session of three steps, the first list has the next action in first place, and the second in second place:

    >>> zeros = np.zeros(3, np.int64)
    >>> log = Log(zeros, zeros, np.array([1, 2, 3]), zeros, navigation=zeros == 0, explicit=zeros, names={})
    >>> forecasts = Forecasts(np.array([[2, 3], [1, 3], [1, 2]]), np.array([[0.6, 0.3]] * 3), intent=zeros)
    >>> score = score_next_click("example", log, forecasts)
    >>> score.top1, score.top5, score.mrr10
    (0.5, 1.0, 0.75)
    """
    steps = scored_events(log) & log.navigation
    listed, chances, taken = forecasts.next[steps], forecasts.probabilities[steps], log.next_action[steps]
    goes_on = taken != 0
    if not goes_on.any():
        return None
    right = (listed == taken[:, None]) & goes_on[:, None]
    prefetch = [_prefetch(threshold, chances, right, goes_on) for threshold in _PREFETCH_THRESHOLDS]
    listed, chances, right = listed[goes_on], chances[goes_on], right[goes_on]
    # The probability that a list leaves over is shared evenly among the actions that are not on it.
    unlisted = np.maximum(log.actions - np.count_nonzero(listed, axis=1), 1)
    chance_of_taken = np.where(right.any(axis=1), (chances * right).sum(axis=1), (1 - chances.sum(axis=1)) / unlisted)
    by_rank = right.mean(axis=0)
    return NextClick(
        predictor=predictor,
        steps=len(right),
        top1=float(by_rank[0]),
        top5=float(by_rank[:5].sum()),
        mrr10=float((by_rank / np.arange(1, len(by_rank) + 1)).sum()),
        log_loss=log_loss(chance_of_taken),
        calibration=calibration(chances[:, 0], right[:, 0]),
        prefetch=prefetch,
        learning_curve=_learning_curve(log, forecasts),
    )


def _prefetch(threshold: float, chances: Samples, right: Flags, goes_on: Flags) -> Prefetch:
    fetched, clicks = chances >= threshold, np.count_nonzero(goes_on)
    return Prefetch(threshold, float((fetched & right).sum() / clicks), float((fetched & ~right).sum() / clicks))


def _learning_curve(log: Log, forecasts: Forecasts) -> list[tuple[int, float]]:
    hits = (forecasts.next[:, 0] == log.next_action)[log.next_action != 0]
    parts = np.array_split(hits, min(_CURVE_POINTS, len(hits)))
    seen = np.cumsum([len(part) for part in parts]).tolist()
    return [(steps, float(part.mean())) for steps, part in zip(seen, parts, strict=True)]


def score_intent(log: Log, forecasts: Forecasts, settings: Settings) -> list[Outcome]:
    """Score the predicted chances of leaving, and of each goal that a scored session reaches."""
    goes_on = log.comes_later(np.ones(len(log.action), np.bool_))
    # Sessions that are still active near the end of the log may go on past it, so they are not scored.
    is_recent = log.time > log.time.max() - settings.model.session_gap_minutes * 60_000
    is_cut_short = is_recent | log.comes_later(is_recent)
    scored, behaviours = scored_events(log) & ~is_cut_short, settings.input.all_behaviours
    outcomes = [(LEAVING, ~goes_on)]
    for goal in settings.model.goals:
        behaviour = behaviours.index(goal) if goal in behaviours else len(behaviours)
        reaches = (log.navigation & (log.action == key_of(goal))) | (log.behaviour == behaviour)
        outcomes.append((goal, log.comes_later(reaches)))
    return [
        Outcome(
            name,
            events=int(scored.sum()),
            rate=float(happens[scored].mean()),
            model=_score_chances(forecasts.intent[scored, column], happens[scored]),
            rate_per_action=_score_chances(_rate_per_action(log, happens)[scored], happens[scored]),
        )
        for column, (name, happens) in enumerate(outcomes)
        if happens[scored].any()
    ]


def _rate_per_action(log: Log, happens: Flags) -> Samples:
    """Return the baseline's chance for each event: how often the outcome followed its action in the warm-up, shrunk
    towards the overall rate."""
    known = ~scored_events(log)
    actions = np.unique(log.action, return_inverse=True)[1]
    overall = (happens[known].sum() + 0.5) / (known.sum() + 1)
    rates = (np.bincount(actions, happens & known) + _RATE_SHRINKAGE * overall) / (
        np.bincount(actions, known) + _RATE_SHRINKAGE
    )
    return np.asarray(rates[actions])


def _score_chances(chances: Samples, happened: Flags) -> Chances:
    # Ties are broken at random. The baseline has many, and the log's order would favour early events.
    order = np.lexsort((np.random.default_rng(0).random(len(chances)), -chances))
    flagged = happened[order[: max(int(FLAGGED_SHARE * len(order)), 1)]]
    return Chances(
        log_loss=log_loss(np.where(happened, chances, 1 - chances)),
        calibration=calibration(chances, happened),
        precision=float(flagged.mean()),
        recall=float(flagged.sum() / happened.sum()),
    )

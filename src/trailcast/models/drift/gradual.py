"""Detects gradual drift, by how far a visitor's latest `REACH` steps have moved from their older interests.

A slow change never looks like a new segment, since each step resembles the last few dozen. A logistic regression weighs
the overlaps. It learns from visitors whose distant past is partly swapped for someone else's.
"""

import math
from enum import IntEnum, auto

import numpy as np

from trailcast.kernels.arrays import Floats, Ints, Record, Records
from trailcast.kernels.compiling import compiled, inner
from trailcast.kernels.lanes import sqrt, total
from trailcast.models.drift import history, steps
from trailcast.models.drift.history import LASTING, REACH
from trailcast.models.drift.topic_model import TopicModel, fill_themes, load_themes, row_of

MIN_STEPS = REACH + 32
"""The steps before gradual drift is scored. More give a steadier distant past, and leave out more visitors."""
EVERY = 4
"""Gradual drift is scored once in this many steps. A longer interval is cheaper, and can delay an alert."""


class Overlap(IntEnum):
    """The regression's features. Weights are stored by name."""

    CONSTANT = 0
    WITH_HALF = auto()
    WITH_ALL = auto()
    OF_THEMES = auto()
    MOST_POSSIBLE = auto()
    DEPTH = auto()
    SIGNIFICANCE = auto()


OVERLAPS = len(Overlap)
_RIDGE = 0.02
"""The penalty on the weights. More keeps a fit to few histories stable, and makes its odds less decisive."""
_FEWEST_HISTORIES = 3
"""The long histories that each half needs. Fewer replace the fixed weights sooner, and with noisier ones."""
# The weight of `SIGNIFICANCE` while there are too few long histories to fit it. It is high before the first refit, and
# lower after it, when the score for sudden changes has been trained. More finds more changes, true and false.
_BOLD, _CAUTIOUS = 100, 10
_PRIOR = -1.0
"""The prior log-odds of a gradual change. Higher spends more of the alerts on those, and fewer on sudden ones."""
# A swapped history keeps up to this share of its own overlap, so that the examples include partial changes. More
# teaches fainter changes, which are harder to tell from none.
_MOST_KEPT = 0.6


def first_weights(significance: float = _BOLD) -> Floats:
    weights = np.zeros(OVERLAPS, np.float32)
    weights[[Overlap.CONSTANT, Overlap.WITH_HALF, Overlap.WITH_ALL, Overlap.MOST_POSSIBLE, Overlap.SIGNIFICANCE]] = (
        -4,
        -5,
        -5,
        10,
        significance,
    )
    return weights


@inner
def weigh(user: Record, topics: TopicModel, weights: Floats, overlaps: Floats) -> float:
    """The log-odds of a gradual change."""
    _measure(user, user, topics, overlaps)
    odds = _PRIOR
    for index in range(OVERLAPS):
        odds += weights[index] * overlaps[index]
    return odds


def refit(halves: list[Records], held_out: list[TopicModel], random: np.random.Generator) -> Floats:
    """Fit the weights to the long histories of each half of the sample, as the other half's topic model sees them."""
    long = [half[half["length"] >= MIN_STEPS] for half in halves]
    if min(map(len, long)) < _FEWEST_HISTORIES:
        return first_weights(_CAUTIOUS)
    overlaps = np.concatenate([_examples(*pair, random) for pair in zip(long, held_out, strict=True)])
    overlaps[:, 1] += random.uniform(0, _MOST_KEPT, (len(overlaps), 1)) * (overlaps[:, 0] - overlaps[:, 1])
    return _regress(overlaps.reshape(-1, OVERLAPS).astype(np.float64), np.tile([0, 1], len(overlaps)))


def _examples(histories: Records, topics: TopicModel, random: np.random.Generator) -> Floats:
    """Return each history's overlaps with its own distant past, and with another's."""
    overlaps, count = np.zeros((len(histories), 2, OVERLAPS), np.float32), len(histories)
    _measure_pairs(histories, (np.arange(count) + random.integers(1, count, count)) % count, topics, overlaps)
    return overlaps


def _regress(inputs: Floats, labels: Ints) -> Floats:
    """Logistic regression with a ridge, by Newton's method."""
    weights = np.zeros(inputs.shape[1])
    for _ in range(8):
        chances = (1 + np.tanh(inputs @ weights / 2)) / 2
        curvature = (inputs.T * chances * (1 - chances)) @ inputs + _RIDGE * np.eye(len(weights))
        weights -= np.linalg.solve(curvature, inputs.T @ (chances - labels) + _RIDGE * weights)
    return weights.astype(np.float32)


@compiled
def _measure_pairs(histories: Records, others: Ints, topics: TopicModel, overlaps: Floats) -> None:
    for index in range(len(histories)):
        for swapped in range(2):
            _measure(histories[index], histories[others[index] if swapped else index], topics, overlaps[index, swapped])


@inner
def _measure(now: Record, past: Record, topics: TopicModel, overlaps: Floats) -> None:
    """Bhattacharyya coefficients between one history's steps and another's distant interests."""
    attention, moves, recent_themes = 0.0, 0, fill_themes(0.0)
    for age in range(REACH):
        attention += steps.attention(now.steps[age])
        moves += steps.tag(now.steps[age]) != steps.tag(now.steps[max(age - 1, 0)])
        recent_themes += load_themes(topics.theme_shares, row_of(topics, steps.tag(now.steps[age])))
    with_half = with_all = named = 0.0
    distant_themes = fill_themes(1e-6)
    for slot in range(LASTING):
        tag, weight = steps.tag_of(past.lasting_topics[slot]), history.distant_weight(past, slot)
        in_half = history.attention_on(now, tag, 0, REACH // 2)
        with_half += math.sqrt(weight * 2 * in_half)
        with_all += math.sqrt(weight * (in_half + history.attention_on(now, tag, REACH // 2, REACH)))
        named += weight
        distant_themes += load_themes(topics.theme_shares, row_of(topics, tag)) * weight
    distant = max(history.distant_total(past), named) + 1
    overlaps[Overlap.CONSTANT] = 1
    overlaps[Overlap.WITH_HALF] = with_half / math.sqrt(distant * attention)
    overlaps[Overlap.WITH_ALL] = with_all / math.sqrt(distant * attention)
    overlaps[Overlap.OF_THEMES] = total(sqrt(recent_themes * distant_themes)) / math.sqrt(REACH * total(distant_themes))
    overlaps[Overlap.MOST_POSSIBLE] = math.sqrt(named / distant)
    overlaps[Overlap.DEPTH] = 1 / math.sqrt(distant)
    # The same distance means more for a visitor who chose a topic many times than for one who stayed with a few.
    choices = moves / REACH * distant / (distant + attention)
    overlaps[Overlap.SIGNIFICANCE] = choices * (overlaps[Overlap.MOST_POSSIBLE] - overlaps[Overlap.WITH_ALL])

"""The default drift score: the log-odds that a visitor's interests have changed, suddenly or gradually.

`segments` gives the odds of a sudden change and `gradual` those of a slow one. The score is the log of their sum.
"""

import math
from typing import NamedTuple

import numpy as np

from trailcast.kernels.arrays import Arrays, Floats, Record, Records, copy_matching
from trailcast.kernels.compiling import compiled
from trailcast.kernels.hash_table import aligned_zeros
from trailcast.kernels.lanes import store
from trailcast.models.drift import features, gradual, history, network, segments, steps, threshold, two_hsmms
from trailcast.models.drift.features import DriftFeature
from trailcast.models.drift.history import SEGMENTS, fill
from trailcast.models.drift.sums import Sums, empty_sums
from trailcast.models.drift.topic_model import TopicModel, fit_topics, topics_from

HALVES = 2
"""A refit splits its sample, so that what is learned from each half can be tried on the other."""


class Scorer(NamedTuple):
    """The fitted models, and the scratch arrays that scoring a step needs."""

    topics: TopicModel
    hsmms: Records
    networks: Floats
    """One for each half of the sample."""
    scales: Floats
    """What each network's terms are multiplied by, before they are added up."""
    gradual: Floats
    sets: Records
    """The background's fuzzy sets, which are learned online."""
    sums: Sums
    features: Floats
    overlaps: Floats


def first_fit() -> Arrays:
    return {
        **fit_topics(np.zeros((0, history.REACH), np.uint32)),
        "hsmms": two_hsmms.first_pairs(),
        "networks": np.array([network.first_network(half) for half in range(HALVES)]),
        "scales": np.full(HALVES, 1 / HALVES, np.float32),
        "gradual": gradual.first_weights(),
        "caught": np.zeros_like(threshold.LEVELS),
    }


def stored_form(fitted: Arrays) -> Arrays:
    """The same arrays, with each weight under its feature's name."""
    named = {"networks": network.WEIGHT_NAMES, "gradual": tuple(gradual.Overlap.__members__)}
    return fitted | {key: fitted[key].view([(name, "f4") for name in names]) for key, names in named.items()}


def from_stored_form(stored: Arrays) -> Arrays:
    """Undo `stored_form`, matching weights by name. A feature that the stored fit lacks gets a weight of zero."""
    models = {key: np.zeros_like(first_fit()[key]) for key in ("networks", "gradual")} | {
        "hsmms": two_hsmms.first_pairs()
    }
    for key, array in stored_form(models).items():
        copy_matching(stored[key], array)
    return stored | models


def scorer_from(fitted: Arrays, sets: Records) -> Scorer:
    return Scorer(
        topics_from(fitted),
        fitted["hsmms"].copy(),
        fitted["networks"].copy(),
        fitted["scales"].copy(),
        fitted["gradual"].copy(),
        sets,
        empty_sums(),
        aligned_zeros((features.FEATURES, SEGMENTS), np.float32),
        np.zeros(gradual.OVERLAPS, np.float32),
    )


@compiled
def observe_step(scorer: Scorer, user: Record, step: steps.Step) -> int:
    """Fill in the features of a step that is not yet remembered, and return the HSMMs' observation."""
    return features.gather(user, step, scorer.topics, scorer.sets, scorer.sums, scorer.features)


@compiled
def score_step(scorer: Scorer, user: Record, step: steps.Step, min_steps: int, horizon: int) -> None:
    """Set `user.score` for a step that is not yet remembered."""
    symbol = observe_step(scorer, user, step)
    deviation = two_hsmms.observe(scorer.hsmms[two_hsmms.group_of(user)], user, symbol)
    store(scorer.features, DriftFeature.HSMM_DEVIATION, fill(deviation))
    odds = segments.weigh(user, scorer.networks, scorer.scales, scorer.features, min_steps, horizon)
    if user.length >= gradual.MIN_STEPS:
        if user.length % gradual.EVERY == 0:
            user.gradual_odds = gradual.weigh(user, scorer.topics, scorer.gradual, scorer.overlaps)
        slow = user.gradual_odds
        odds = max(odds, slow) + math.log1p(math.exp(-abs(odds - slow)))
    user.score = odds


def age_of_change(user: Record, min_steps: int) -> int:
    """Return how many of the latest steps belong to the change that the score points to."""
    is_gradual = user["length"] > gradual.MIN_STEPS and user["gradual_odds"] > user["score"] - math.log(2)
    return history.REACH if is_gradual else segments.likeliest_age(user, min_steps)

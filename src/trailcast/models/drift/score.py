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
from trailcast.models.drift import features, gradual, history, segments, steps, threshold, two_hsmms
from trailcast.models.drift.features import DriftFeature
from trailcast.models.drift.history import SEGMENTS, fill
from trailcast.models.drift.sums import Sums, empty_sums
from trailcast.models.drift.topic_model import TopicModel, fit_topics, topics_from


class Scorer(NamedTuple):
    """The fitted models, and the scratch arrays that scoring a step needs."""

    topics: TopicModel
    hsmms: Records
    network: Floats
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
        "network": segments.first_network(),
        "gradual": gradual.first_weights(),
        "caught": np.zeros_like(threshold.LEVELS),
    }


def stored_form(fitted: Arrays) -> Arrays:
    """The same arrays, with each weight under its feature's name."""
    named = {"network": segments.WEIGHT_NAMES, "gradual": tuple(gradual.Overlap.__members__)}
    return fitted | {key: fitted[key].view([(name, "f4") for name in names]) for key, names in named.items()}


def from_stored_form(stored: Arrays) -> Arrays:
    """Undo `stored_form`, matching weights by name. A feature that the stored fit lacks gets a weight of zero."""
    models = {key: np.zeros_like(first_fit()[key]) for key in ("network", "gradual")} | {
        "hsmms": two_hsmms.first_pairs()
    }
    for key, array in stored_form(models).items():
        copy_matching(stored[key], array)
    return stored | models


def scorer_from(fitted: Arrays, sets: Records) -> Scorer:
    return Scorer(
        topics_from(fitted),
        fitted["hsmms"].copy(),
        fitted["network"].copy(),
        fitted["gradual"].copy(),
        sets,
        empty_sums(),
        aligned_zeros((features.FEATURES, SEGMENTS), np.float32),
        np.zeros(gradual.OVERLAPS, np.float32),
    )


@compiled
def score_step(scorer: Scorer, user: Record, step: steps.Step, min_steps: int) -> tuple[int, int]:
    """Score a step that is not yet remembered. Returns the likeliest change's age, and the HSMMs' observation."""
    symbol = features.gather(user, step, scorer.topics, scorer.sets, scorer.sums, scorer.features)
    deviation = two_hsmms.observe(scorer.hsmms[two_hsmms.group_of(user)], user, symbol)
    store(scorer.features, DriftFeature.HSMM_DEVIATION, fill(deviation))
    odds, age = segments.weigh(user, scorer.network, scorer.features, min_steps)
    if user.length >= gradual.MIN_STEPS:
        if user.length % gradual.EVERY == 0:
            user.gradual_odds = gradual.weigh(user, scorer.topics, scorer.gradual, scorer.overlaps)
        slow = user.gradual_odds
        age = history.PATH if slow > odds else age
        odds = max(odds, slow) + math.log1p(math.exp(-abs(odds - slow)))
    user.score = odds
    return age, symbol

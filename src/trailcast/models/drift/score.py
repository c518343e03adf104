"""The default drift score: the log-odds that a visitor's interests have changed, suddenly or gradually."""

import math
from typing import NamedTuple

import numpy as np

from trailcast.kernels.arrays import Arrays, Floats, Record, Records
from trailcast.kernels.compiling import compiled
from trailcast.kernels.hash_table import aligned_zeros
from trailcast.kernels.lanes import WIDTH, fill, store
from trailcast.models.drift import features, gradual, history, segments, steps, threshold, two_hsmms
from trailcast.models.drift.sums import Sums, empty_sums
from trailcast.models.drift.topic_model import TopicModel, fit_topics, topics_from


class Scorer(NamedTuple):
    """The fitted models, and room for their work."""

    topics: TopicModel
    hsmms: Records
    network: Floats
    gradual_odds: Floats
    sets: Records
    """The background's fuzzy sets, which are learned online."""
    sums: Sums
    features: Floats
    overlaps: Floats


def first_fit() -> Arrays:
    return {
        **fit_topics(np.zeros((0, history.REACH), np.uint32)),
        "hsmms": two_hsmms.first_pairs().view(np.float32),
        "network": segments.first_network(),
        "gradual_odds": gradual.first_weights(),
        "caught": np.zeros_like(threshold.LEVELS),
    }


def scorer_from(fitted: Arrays, sets: Records) -> Scorer:
    return Scorer(
        topics_from(fitted),
        fitted["hsmms"].copy().view(two_hsmms.PAIR),
        fitted["network"].copy(),
        fitted["gradual_odds"].copy(),
        sets,
        empty_sums(),
        aligned_zeros((features.FEATURES, WIDTH), np.float32),
        np.zeros(gradual.OVERLAPS, np.float32),
    )


@compiled
def score_step(scorer: Scorer, user: Record, step: steps.Step, min_steps: int) -> tuple[int, int]:
    """Score a step that is not yet remembered. Returns the likeliest change's age, and the HSMMs' observation."""
    symbol = features.gather(user, step, scorer.topics, scorer.sets, scorer.sums, scorer.features)
    deviation = two_hsmms.observe(scorer.hsmms[two_hsmms.group_of(user)], user, symbol)
    store(scorer.features, features.HSMM_DEVIATION, fill(deviation))
    odds, age = segments.weigh(user, scorer.network, scorer.features, min_steps)
    if user.length >= gradual.MIN_STEPS:
        if user.length % gradual.EVERY == 0:
            user.gradual_odds = gradual.weigh(user, scorer.topics, scorer.gradual_odds, scorer.overlaps)
        slow = user.gradual_odds
        age = history.PATH if slow > odds else age
        odds = max(odds, slow) + math.log1p(math.exp(-abs(odds - slow)))
    user.score = odds
    return age, symbol

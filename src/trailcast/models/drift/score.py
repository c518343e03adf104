"""The default drift score: the log-odds that a visitor's interests have changed, suddenly or gradually."""

import math
from typing import NamedTuple

import numpy as np

from trailcast.compiled import compiled
from trailcast.models.arrays import Arrays, Floats, Record, Records
from trailcast.models.drift import clues, erosion, history, segments, steps, threshold, two_hsmms
from trailcast.models.drift.sums import Sums, empty_sums
from trailcast.models.drift.topics import Topics, fit_topics, topics_from
from trailcast.models.lanes import WIDTH, fill, store
from trailcast.models.table import aligned_zeros


class Scorer(NamedTuple):
    """The fitted models, and room for their work."""

    topics: Topics
    hsmms: Records
    network: Floats
    erosion: Floats
    sets: Records
    """The background's fuzzy sets, which are learned online."""
    sums: Sums
    clues: Floats
    overlaps: Floats


def first_fit() -> Arrays:
    return {
        **fit_topics(np.zeros((0, history.REACH), np.uint32)),
        "hsmms": two_hsmms.first_pairs().view(np.float32),
        "network": segments.first_network(),
        "erosion": erosion.first_weights(),
        "caught": np.zeros_like(threshold.LEVELS),
    }


def scorer_from(fitted: Arrays, sets: Records) -> Scorer:
    return Scorer(
        topics_from(fitted),
        fitted["hsmms"].copy().view(two_hsmms.PAIR),
        fitted["network"].copy(),
        fitted["erosion"].copy(),
        sets,
        empty_sums(),
        aligned_zeros((clues.CLUES, WIDTH), np.float32),
        np.zeros(erosion.OVERLAPS, np.float32),
    )


@compiled
def score_step(scorer: Scorer, user: Record, step: steps.Step, min_steps: int) -> tuple[int, int]:
    """Score a step that is not yet remembered. Returns the likeliest change's age, and the HSMMs' observation."""
    symbol = clues.gather(user, step, scorer.topics, scorer.sets, scorer.sums, scorer.clues)
    deviation = two_hsmms.observe(scorer.hsmms[two_hsmms.group_of(user)], user, symbol)
    store(scorer.clues, clues.HSMM_DEVIATION, fill(deviation))
    odds, age = segments.weigh(user, scorer.network, scorer.clues, min_steps)
    if user.length >= erosion.MIN_STEPS:
        if user.length % erosion.EVERY == 0:
            user.erosion = erosion.weigh(user, scorer.topics, scorer.erosion, scorer.overlaps)
        gradual = user.erosion
        age = history.PATH if gradual > odds else age
        odds = max(odds, gradual) + math.log1p(math.exp(-abs(odds - gradual)))
    user.score = odds
    return age, symbol

"""The inputs of the ranking network: the features of each candidate action, and those of the session as a whole."""

from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from trailcast.kernels.arrays import Floats, Ints, Keys
from trailcast.kernels.hash_table import aligned_zeros
from trailcast.kernels.lanes import operations_for
from trailcast.models.markov.rows import MAX_ORDER
from trailcast.models.names import HORIZONS
from trailcast.models.retrieval.random_walk import Walk
from trailcast.models.retrieval.shortlist import CANDIDATES, OTHER, Shortlist
from trailcast.models.retrieval.sources import SOURCES

LOG_SCALE = 0.25
"""Keeps logarithms near the range of the other features, so that one learning rate suits all."""


class Feature(IntEnum):
    """What is known of each candidate. Weights are stored under these names, so features may be added or moved."""

    MARKOV = 0  # the interpolated model of all orders
    ORDER_1 = auto()
    ORDER_2 = auto()
    ORDER_3 = auto()
    ORDER_4 = auto()
    COUNT = auto()  # of first order, as a measure of certainty
    LATELY = auto()  # what followed the last action in its latest visits
    POPULARITY = auto()
    TRENDING = auto()  # recent popularity against lasting
    INTO = auto()  # how often it comes just before the last action
    AFTER_TOPIC = auto()
    NEAR_LAST = auto()  # how often it comes a few steps after the last action
    NEAR_PREVIOUS = auto()
    NEAR_EARLIER = auto()
    IS_OTHER = auto()  # 1 in the lane that stands for all other actions
    IS_LAST = auto()
    IS_PREVIOUS = auto()
    IS_SEEN = auto()  # in this session
    TIMES_SEEN = auto()
    SEEN_LATELY = auto()
    SEEN_IN_PAST = auto()  # in earlier sessions
    FOLLOWED_LAST = auto()  # this very transition, earlier in the session
    FOLLOWED_PAIR = auto()
    PRECEDED_LAST = auto()
    AFTER_PREVIOUS = auto()
    SAME_TOPIC = auto()
    TOPIC_SHARE = auto()
    IN_COMMUNITY = auto()  # each context's own first-order model
    IN_CLUSTER = auto()
    IN_COUNTRY = auto()
    IN_CONTINENT = auto()
    IN_FURTHER_CONTEXTS = auto()  # the device, and those that the settings name
    WALK_FIRST_FROM_LAST = auto()  # the random walk's scores, in their order
    WALK_FIRST = auto()
    WALK_FIRST_EVENLY = auto()
    WALK_SECOND_FROM_LAST = auto()
    WALK_SECOND = auto()
    WALK_SECOND_EVENLY = auto()
    WALK_BLEND = auto()
    WALK_VOTES = auto()
    ALL_TIME = auto()  # popularity over other spans, against lasting
    MEDIUM_TERM = auto()
    IDLE = auto()  # the visits that it would have had since its last, at its usual rate


class Situation(IntEnum):
    """Facts about the session that are the same for every candidate. From `LENGTH` on they enter as logarithms."""

    BIAS = 0
    IS_FIRST = auto()
    IS_SECOND = auto()
    HAS_TOPIC = auto()
    REPEATED = auto()
    WENT_BACK = auto()
    BEHAVIOUR_0 = auto()
    BEHAVIOUR_1 = auto()
    BEHAVIOUR_2 = auto()
    BEHAVIOUR_3 = auto()
    LAST_AFTER_PREVIOUS = auto()  # how well the last action followed from those before it
    LAST_IN_WALK = auto()
    LAST_AFTER_LAST = auto()  # how usual it is to repeat it, and to go back
    PREVIOUS_AFTER_LAST = auto()
    REPEAT_SHARE = auto()  # of the session's steps
    BACK_SHARE = auto()
    LENGTH = auto()
    PAUSE = auto()
    STEPS_SINCE = auto()
    REVISITS = auto()
    RUN = auto()
    ORDER_1_TOTAL = auto()
    ORDER_2_TOTAL = auto()
    ORDER_3_TOTAL = auto()
    ORDER_4_TOTAL = auto()
    ORDER_5_TOTAL = auto()
    ORDER_1_BREADTH = auto()
    ORDER_2_BREADTH = auto()
    ORDER_3_BREADTH = auto()
    ORDER_4_BREADTH = auto()
    ORDER_5_BREADTH = auto()
    NEAR_TOTAL = auto()
    COMMUNITY_TOTAL = auto()
    CLUSTER_TOTAL = auto()
    RANDOM_TOTAL = auto()
    COUNTRY_TOTAL = auto()


FEATURES, SITUATIONS = len(Feature), len(Situation)
PADDED_FEATURES = -(-FEATURES // 4) * 4
"""The network multiplies four rows at a time."""
fill_situation, load_situation, _ = operations_for(SITUATIONS)
assert Situation.ORDER_1_BREADTH - Situation.ORDER_1_TOTAL == MAX_ORDER


class Features(NamedTuple):
    walk: Walk
    shortlist: Shortlist
    candidates: Keys
    """The shortlist's actions."""
    sources: Ints
    """The slot of each row of counts that is read."""
    by_candidate: Floats
    """A row for each feature, a lane for each candidate."""
    situation: Floats
    shift_correction: Floats
    """What to add to each candidate's score because the site has changed."""
    survival: Floats
    """The chance that each candidate is still there, given how long its traffic has stopped."""
    topics: Floats
    """The tag of each candidate's topic."""
    scratch: Floats

    @classmethod
    def empty(cls) -> "Features":
        shortlist, sources = Shortlist.empty(), np.zeros(SOURCES, np.int64)
        table, shift_correction, survival, topics, scratch = (
            aligned_zeros((rows, CANDIDATES), np.float32) for rows in (PADDED_FEATURES, 1, 1, 1, len(HORIZONS) + 1)
        )
        table[Feature.IS_OTHER, OTHER] = 1
        situation = aligned_zeros((1, SITUATIONS), np.float32)
        rest = table, situation, shift_correction, survival, topics, scratch
        return cls(Walk.empty(), shortlist, shortlist.actions, sources, *rest)

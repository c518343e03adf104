"""The ranking features that come from the whole site's counts.

Each Markov model backs off to a simpler one, and enters as the logarithm of the ratio between the two. So a model with
no data, such as that of a tiny context, contributes exactly zero.
"""

import numpy as np

from trailcast.kernels.arrays import Record
from trailcast.kernels.compiling import inner
from trailcast.kernels.hash_table import prefetch
from trailcast.kernels.lanes import Lanes, maximum, minimum, store, total
from trailcast.kernels.maths import exp, log
from trailcast.models.markov import rows
from trailcast.models.markov.counts import Counts, lists_nearly_all, weights_of
from trailcast.models.markov.predictor import SharedCounts
from trailcast.models.names import ALL_TIME, HORIZONS, LASTING, MEDIUM, RECENT, Names, entry_of
from trailcast.models.ranking.features import LOG_SCALE, Feature, Features, Situation
from trailcast.models.retrieval.random_walk import SCORES
from trailcast.models.retrieval.shortlist import OTHER, fill, load, place_of, used_lanes
from trailcast.models.retrieval.sources import Source
from trailcast.models.trail import FIRST_EXPLICIT, MAX_CONTEXTS, RANDOM, topic_tag

_NEAR_LOOKED_UP = 2
"""How many of the latest actions have every candidate looked up in their near row. More are more exact, and slower."""
_CERTAIN_SURPRISE = 10
"""The log-likelihood ratio at which the shift correction starts to apply. At twice this, it applies in full."""
# The visits that a row needs before it counts as much as the model that it backs off to.
_LATELY_PSEUDO_COUNT, _NEIGHBOUR_PSEUDO_COUNT, _NEAR_PSEUDO_COUNT, _CONTEXT_PSEUDO_COUNT = 6.0, 8.0, 16.0, 20.0
_NEIGHBOURS = np.array(
    [(Feature.INTO, Source.INTO), (Feature.AFTER_TOPIC, Source.TOPIC), (Feature.AFTER_PREVIOUS, Source.PREVIOUS)]
)
_TINY = 1e-7
_AGE = len(HORIZONS)  # the row of scratch after those of the visits
_TRENDS = np.array([(Feature.ALL_TIME, ALL_TIME), (Feature.MEDIUM_TERM, MEDIUM), (Feature.TRENDING, RECENT)])
_LONGEST_VISIT = 200
"""More steps than one visit can weigh, so that no bot can make another action seem to have stopped."""
_WALK_SCALE = 500
"""A chance from the walk counts by its logarithm above about one in this many, and hardly at all below."""
_MISSED_VISITS = 60
"""An action that has missed this many of its usual visits is as likely gone as not. Fewer take a lull for the end."""


@inner
def describe_site(shared: SharedCounts, features: Features, chosen: int) -> None:
    counts = shared.counts
    popularity = _describe_actions(shared.names, features, chosen)
    first_order = _describe_orders(counts, features, popularity)
    _describe_neighbours(counts, features, popularity)
    _describe_walk(features, chosen)
    _describe_contexts(counts, features, first_order)
    _describe_shift_correction(counts.rows[features.sources[Source.LATELY]], features, first_order)


@inner
def _describe_actions(names: Names, features: Features, chosen: int) -> Lanes:
    """Fill in the features that do not depend on the session, and return each candidate's popularity."""
    table, scratch, whole = features.by_candidate, features.scratch, names.whole[0]
    for lane in range(chosen):
        prefetch(names.slots, features.candidates[lane])
    for row in range(_AGE + 1):
        store(scratch, row, fill(0))
    for lane in range(chosen):
        entry = entry_of(names, features.candidates[lane])
        for horizon in range(len(HORIZONS)):
            scratch[horizon, lane] = entry.visits[horizon]
        scratch[_AGE, lane], features.topics[0, lane] = whole.clock - entry.clock, topic_tag(entry.topic)
    age, real = load(scratch, _AGE), used_lanes(features.candidates)
    lasting = load(scratch, LASTING) * exp(age * (-1 / HORIZONS[LASTING]))
    popularity = _with_rest(features, (lasting + 0.01) / (whole.visits[LASTING] + 1))
    store(table, Feature.POPULARITY, log(popularity) * LOG_SCALE + 1)
    for feature, horizon in _TRENDS:
        visits = load(scratch, horizon) * exp(age * (-1 / HORIZONS[horizon]))
        trend = (visits + 0.5) / (popularity * whole.visits[horizon] + 0.5)
        store(table, feature, log(trend) * real * (LOG_SCALE if horizon == RECENT else 2 * LOG_SCALE))
    missed = maximum(age - _LONGEST_VISIT, 0) * real * load(scratch, LASTING) / (whole.visits[LASTING] + 1)
    store(table, Feature.IDLE, log(missed + 1) * 0.5)
    store(features.survival, 0, 1 / (1 + exp(log(missed * (1 / _MISSED_VISITS) + _TINY) * 6)))
    return popularity


@inner
def _describe_walk(features: Features, chosen: int) -> None:
    table, walk, first = features.by_candidate, features.walk, Feature.WALK_FIRST_FROM_LAST.value
    for feature in range(first, first + SCORES):
        store(table, feature, fill(0))
    if walk.reached.actions[0] == 0:
        return
    for lane in range(chosen):
        place = place_of(walk.reached, features.candidates[lane])
        for score in range(SCORES):
            table[first + score, lane] = walk.scores[place, score]
    for feature in range(first, first + SCORES):
        scale = 1 if feature == Feature.WALK_VOTES else _WALK_SCALE
        store(table, feature, log(load(table, feature) * scale + 1) * 0.5)


@inner
def _describe_orders(counts: Counts, features: Features, popularity: Lanes) -> Lanes:
    """Interpolated Markov models of rising order. Returns the first-order probabilities."""
    row = counts.rows[features.sources[Source.ORDERS]]
    first_order, weights = _from_all_cells(counts, row, features, popularity, _pseudo_count(row))
    chances = first_order
    store(features.by_candidate, Feature.COUNT, log(weights + 0.5) * LOG_SCALE)
    store(features.by_candidate, Feature.ORDER_1, log(first_order) * LOG_SCALE + 1)
    for order in range(rows.MAX_ORDER):
        row = counts.rows[features.sources[Source.ORDERS + order]]
        features.situation[0, Situation.ORDER_1_TOTAL + order] = row.total
        features.situation[0, Situation.ORDER_1_BREADTH + order] = (row.total - row.weights[0]) / (row.weights[0] + 1)
        if order > 0:
            shorter, chances = chances, _backed_off(row, features, chances, _pseudo_count(row))
            if Feature.ORDER_1 + order <= Feature.ORDER_4:
                store(features.by_candidate, Feature.ORDER_1 + order, _lift(chances, shorter))
    store(features.by_candidate, Feature.MARKOV, log(chances) * LOG_SCALE + 1)
    return first_order


@inner
def _describe_neighbours(counts: Counts, features: Features, popularity: Lanes) -> None:
    """Fill in the features of the models that ignore exact order, or that condition on the topic."""
    table, sources = features.by_candidate, features.sources
    for feature, source in _NEIGHBOURS:
        chances = _backed_off(counts.rows[sources[source]], features, popularity, _NEIGHBOUR_PSEUDO_COUNT)
        store(table, feature, _lift(chances, popularity))
    earlier = fill(0)
    for age in range(rows.NEAR_STEPS + 1):
        row = counts.rows[sources[Source.NEAR + age]]
        if age < _NEAR_LOOKED_UP:
            chances = _from_all_cells(counts, row, features, popularity, _NEAR_PSEUDO_COUNT)[0]
            store(table, Feature.NEAR_LAST + age, _lift(chances, popularity))
        else:
            earlier += _lift(_backed_off(row, features, popularity, _NEAR_PSEUDO_COUNT), popularity)
    store(table, Feature.NEAR_EARLIER, earlier * 0.5)
    features.situation[0, Situation.NEAR_TOTAL] = counts.rows[sources[Source.NEAR + 1]].total


@inner
def _describe_contexts(counts: Counts, features: Features, first_order: Lanes) -> None:
    for feature in range(Feature.IN_COMMUNITY.value, Feature.IN_FURTHER_CONTEXTS.value + 1):
        store(features.by_candidate, feature, fill(0))
    for context in range(MAX_CONTEXTS):
        row = counts.rows[features.sources[Source.CONTEXTS + context]]
        if row.listed:
            feature = min(Feature.IN_COMMUNITY + context - (context > RANDOM), Feature.IN_FURTHER_CONTEXTS.value)
            lift = _lift(_backed_off(row, features, first_order, _CONTEXT_PSEUDO_COUNT), first_order)
            store(features.by_candidate, feature, load(features.by_candidate, feature) + lift)
            if context <= FIRST_EXPLICIT:
                features.situation[0, Situation.COMMUNITY_TOTAL + context] = row.total


@inner
def _describe_shift_correction(row: Record, features: Features, usual: Lanes) -> None:
    """Add recent traffic as a feature and, where it differs significantly from the usual, as a correction to the score.

    The correction is not learned: a network that has only seen a quiet site would have learned to ignore it.
    """
    lately = _backed_off(row, features, usual, _LATELY_PSEUDO_COUNT)
    change = log(lately / usual)
    surprise = (lately * change + (1 - lately) * log((1.001 - lately) / (1.001 - usual))) * row.total
    store(features.by_candidate, Feature.LATELY, change * (2 * LOG_SCALE))
    store(features.shift_correction, 0, change * minimum(maximum(surprise * (1 / _CERTAIN_SURPRISE) - 1, 0), 1))


@inner
def _listed_weights(row: Record, features: Features) -> tuple[Lanes, float]:
    """The weights of the candidates that the row lists, and the weight of all that it lists."""
    store(features.scratch, 0, fill(0))
    listed = np.float32(0)
    for place in range(row.listed):
        features.scratch[0, place_of(features.shortlist, row.actions[place])] = row.weights[place]
        listed += row.weights[place]
    features.scratch[0, OTHER] = 0
    return load(features.scratch, 0), float(listed)


@inner
def _from_all_cells(
    counts: Counts, row: Record, features: Features, simpler: Lanes, pseudo_count: float
) -> tuple[Lanes, Lanes]:
    """The row's probabilities and weights, with the candidates that it does not list looked up one by one."""
    if lists_nearly_all(row):
        weights = _listed_weights(row, features)[0]
    else:
        weights = minimum(weights_of(counts, row, features.candidates, features.scratch), row.total)
    return _with_rest(features, (weights + simpler * pseudo_count) / (row.total + pseudo_count)), weights


@inner
def _backed_off(row: Record, features: Features, simpler: Lanes, pseudo_count: float) -> Lanes:
    """Return the row's smoothed probabilities.

    The simpler model distributes the pseudo-count and the unlisted weight.
    """
    if row.listed == 0:
        return simpler
    weights, listed = _listed_weights(row, features)
    return _with_rest(
        features, (weights + simpler * (pseudo_count + max(row.total - listed, 0))) / (row.total + pseudo_count)
    )


@inner
def _pseudo_count(row: Record) -> float:
    """Smooth a row more if it has had many distinct successors, after Witten and Bell (1991)."""
    return float(1.0 + 2.0 * row.listed)


@inner
def _with_rest(features: Features, chances: Lanes) -> Lanes:
    """Give `OTHER` the probability that the candidates leave, and keep every lane positive for its logarithm."""
    chances *= used_lanes(features.candidates)
    return maximum(chances + load(features.by_candidate, Feature.IS_OTHER) * max(1 - total(chances), 1e-4), _TINY)


@inner
def _lift(chances: Lanes, simpler: Lanes) -> Lanes:
    return log(chances / simpler) * (2 * LOG_SCALE)

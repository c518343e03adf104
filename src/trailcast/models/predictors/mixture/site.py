"""The evidence from the whole site's counts.

Each Markov model backs off to a simpler one, and enters as the logarithm of the ratio between the two. So a model
with no data, such as that of a tiny context, says exactly nothing.
"""

import numpy as np

from trailcast.compiled import inner
from trailcast.models.arrays import Keys, Record
from trailcast.models.counts import Counts, lists_nearly_all, weights_of
from trailcast.models.lanes import WIDTH, Lanes, fill, load, matches, maximum, minimum, store, total
from trailcast.models.maths import exp, log
from trailcast.models.names import LASTING_STEPS, RECENT_STEPS, Names, entry_of
from trailcast.models.predictors.base import Knowledge
from trailcast.models.predictors.mixture import rows
from trailcast.models.predictors.mixture.evidence import LOG_SCALE, Evidence, Feature, Situation
from trailcast.models.predictors.mixture.sources import Source
from trailcast.models.table import expect
from trailcast.models.trail import FIRST_EXPLICIT, MAX_CONTEXTS, RANDOM, topic_tag

_NEAR_LOOKED_UP = 2
"""For the latest actions every candidate is looked up. For earlier ones, the row's list must do."""
_CERTAIN_SURPRISE = 10
"""The log-likelihood ratio from which a change begins to be believed. At twice this, it fully is."""
# The visits that a row needs before it counts as much as the model that it backs off to.
_LATELY_DOUBT, _NEIGHBOUR_DOUBT, _NEAR_DOUBT, _CONTEXT_DOUBT = 6.0, 8.0, 16.0, 20.0
_NEIGHBOURS = np.array(
    [(Feature.INTO, Source.INTO), (Feature.AFTER_TOPIC, Source.TOPIC), (Feature.AFTER_PREVIOUS, Source.PREVIOUS)]
)
_TINY = 1e-7
_LASTING, _RECENT, _AGE = range(3)  # rows of scratch


@inner
def describe_site(knowledge: Knowledge, evidence: Evidence) -> None:
    counts = knowledge.counts
    popularity = _describe_actions(knowledge.names, evidence)
    first_order = _describe_orders(counts, evidence, popularity)
    _describe_neighbours(counts, evidence, popularity)
    _describe_contexts(counts, evidence, first_order)
    _describe_upheaval(counts.rows[evidence.sources[Source.LATELY]], evidence, first_order)


@inner
def _describe_actions(names: Names, evidence: Evidence) -> Lanes:
    """What holds for each candidate wherever it is met. Returns their popularity."""
    scratch, site = evidence.scratch, names.site[0]
    for lane in range(WIDTH):
        expect(names.slots, evidence.candidates[lane])
    for lane in range(WIDTH):
        entry = entry_of(names, evidence.candidates[lane])
        scratch[_LASTING, lane], scratch[_RECENT, lane] = entry.lasting, entry.recent
        scratch[_AGE, lane], evidence.topics[0, lane] = site.clock - entry.clock, topic_tag(entry.topic)
    lasting = load(scratch, _LASTING) * exp(load(scratch, _AGE) * (-1 / LASTING_STEPS))
    popularity = _with_rest(evidence, (lasting + 0.01) / (site.lasting + 1))
    recent = load(scratch, _RECENT) * exp(load(scratch, _AGE) * (-1 / RECENT_STEPS))
    trend = (recent + 0.5) / (popularity * site.recent + 0.5)
    store(evidence.features, Feature.POPULARITY, log(popularity) * LOG_SCALE + 1)
    store(evidence.features, Feature.TRENDING, log(trend) * (1 - load(evidence.features, Feature.IS_OTHER)) * LOG_SCALE)
    return popularity


@inner
def _describe_orders(counts: Counts, evidence: Evidence, popularity: Lanes) -> Lanes:
    """Interpolated Markov models of rising order. Returns the first-order probabilities."""
    row = counts.rows[evidence.sources[Source.ORDERS]]
    first_order, weights = _from_all_cells(counts, row, evidence, popularity, _doubt(row))
    chances = first_order
    store(evidence.features, Feature.COUNT, log(weights + 0.5) * LOG_SCALE)
    store(evidence.features, Feature.ORDER_1, log(first_order) * LOG_SCALE + 1)
    for order in range(rows.MAX_ORDER):
        row = counts.rows[evidence.sources[Source.ORDERS + order]]
        evidence.situation[0, Situation.ORDER_TOTALS + order] = row.total
        evidence.situation[0, Situation.ORDER_BREADTHS + order] = (row.total - row.weights[0]) / (row.weights[0] + 1)
        if order > 0:
            shorter, chances = chances, _backed_off(row, evidence, chances, _doubt(row))
            if Feature.ORDER_1 + order <= Feature.ORDER_4:
                store(evidence.features, Feature.ORDER_1 + order, _lift(chances, shorter))
    store(evidence.features, Feature.MARKOV, log(chances) * LOG_SCALE + 1)
    return first_order


@inner
def _describe_neighbours(counts: Counts, evidence: Evidence, popularity: Lanes) -> None:
    """The models that do not care for exact order, or that look at topics."""
    features, sources = evidence.features, evidence.sources
    for feature, source in _NEIGHBOURS:
        chances = _backed_off(counts.rows[sources[source]], evidence, popularity, _NEIGHBOUR_DOUBT)
        store(features, feature, _lift(chances, popularity))
    earlier = fill(0)
    for age in range(rows.NEAR_STEPS + 1):
        row = counts.rows[sources[Source.NEAR + age]]
        if age < _NEAR_LOOKED_UP:
            chances = _from_all_cells(counts, row, evidence, popularity, _NEAR_DOUBT)[0]
            store(features, Feature.NEAR_LAST + age, _lift(chances, popularity))
        else:
            earlier += _lift(_backed_off(row, evidence, popularity, _NEAR_DOUBT), popularity)
    store(features, Feature.NEAR_EARLIER, earlier * 0.5)
    evidence.situation[0, Situation.NEAR_TOTAL] = counts.rows[sources[Source.NEAR + 1]].total


@inner
def _describe_contexts(counts: Counts, evidence: Evidence, first_order: Lanes) -> None:
    for feature in range(Feature.IN_COMMUNITY.value, WIDTH):
        store(evidence.features, feature, fill(0))
    for context in range(MAX_CONTEXTS):
        row = counts.rows[evidence.sources[Source.CONTEXTS + context]]
        if row.listed:
            feature = min(Feature.IN_COMMUNITY + context - (context > RANDOM), Feature.IN_FURTHER_CONTEXTS.value)
            lift = _lift(_backed_off(row, evidence, first_order, _CONTEXT_DOUBT), first_order)
            store(evidence.features, feature, load(evidence.features, feature) + lift)
            if context <= FIRST_EXPLICIT:
                evidence.situation[0, Situation.CONTEXT_TOTALS + context] = row.total


@inner
def _describe_upheaval(row: Record, evidence: Evidence, usual: Lanes) -> None:
    """Recent traffic as a feature and, where it differs from the usual beyond all chance, as a correction.

    The correction is not learned: a network that has only seen a quiet site would have learned to ignore it.
    """
    lately = _backed_off(row, evidence, usual, _LATELY_DOUBT)
    change = log(lately / usual)
    surprise = (lately * change + (1 - lately) * log((1.001 - lately) / (1.001 - usual))) * row.total
    store(evidence.features, Feature.LATELY, change * (2 * LOG_SCALE))
    store(evidence.upheaval, 0, change * minimum(maximum(surprise * (1 / _CERTAIN_SURPRISE) - 1, 0), 1))


@inner
def _listed_weights(row: Record, candidates: Keys) -> tuple[Lanes, float]:
    """The weights of the candidates that the row lists, and the weight of all that it lists."""
    weights, listed = fill(0), np.float32(0)
    for place in range(row.listed):
        weights += matches(candidates, row.actions[place]) * row.weights[place]
        listed += row.weights[place]
    return weights, float(listed)


@inner
def _from_all_cells(
    counts: Counts, row: Record, evidence: Evidence, simpler: Lanes, doubt: float
) -> tuple[Lanes, Lanes]:
    """The row's probabilities and weights, with the candidates that it does not list looked up one by one."""
    if lists_nearly_all(row):
        weights = _listed_weights(row, evidence.candidates)[0]
    else:
        weights = minimum(weights_of(counts, row, evidence.candidates, evidence.scratch), row.total)
    return _with_rest(evidence, (weights + simpler * doubt) / (row.total + doubt)), weights


@inner
def _backed_off(row: Record, evidence: Evidence, simpler: Lanes, doubt: float) -> Lanes:
    """The row's probabilities. The simpler model shares out `doubt` more visits, and those that are not listed."""
    if row.listed == 0:
        return simpler
    weights, listed = _listed_weights(row, evidence.candidates)
    return _with_rest(evidence, (weights + simpler * (doubt + max(row.total - listed, 0))) / (row.total + doubt))


@inner
def _doubt(row: Record) -> float:
    """After Witten and Bell: the more different successors a row has had, the likelier a new one."""
    return float(1.0 + 2.0 * row.listed)


@inner
def _with_rest(evidence: Evidence, chances: Lanes) -> Lanes:
    """Give `OTHER` the probability that the candidates leave, and every lane one that has a logarithm."""
    chances *= 1 - matches(evidence.candidates, 0)
    return maximum(chances + load(evidence.features, Feature.IS_OTHER) * max(1 - total(chances), 1e-4), _TINY)


@inner
def _lift(chances: Lanes, simpler: Lanes) -> Lanes:
    return log(chances / simpler) * (2 * LOG_SCALE)

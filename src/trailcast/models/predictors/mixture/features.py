"""The evidence for each candidate action, and about the situation as a whole.

Each Markov model backs off to a simpler one, and enters as the logarithm of the ratio between the two. So a model
with no data, such as that of a tiny context, says exactly nothing.
"""

from typing import NamedTuple

import numpy as np

from trailcast.compiled import inner
from trailcast.models.arrays import Floats, Ints, Key, Keys, Record
from trailcast.models.counts import BEST, Counts, first_order_row, weights_of
from trailcast.models.lanes import WIDTH, Lanes, exceeds, fill, load, matches, maximum, minimum, store, total
from trailcast.models.maths import exp, log
from trailcast.models.names import LASTING_STEPS, RECENT_STEPS, Names, entry_of
from trailcast.models.predictors.base import Knowledge, context_row
from trailcast.models.predictors.mixture import rows
from trailcast.models.predictors.shortlist import OTHER, Shortlist, clear, nominate, nominate_best
from trailcast.models.table import aligned_zeros, expect, find
from trailcast.models.trail import FIRST_EXPLICIT, HISTORY, MAX_CONTEXTS, RANDOM, Steps, seen_long_ago, topic_tag

# The rows that a prediction reads.
_ORDERS = 0
_LATELY, _INTO, _TOPIC, _POPULAR, _NEAR = range(rows.MAX_ORDER, rows.MAX_ORDER + 5)
_CONTEXTS = _NEAR + rows.NEAR_STEPS + 1
_SOURCES = _CONTEXTS + MAX_CONTEXTS

# What is known of each candidate.
(
    MARKOV,
    ORDER_1,
    ORDER_2,
    ORDER_3,
    ORDER_4,
    COUNT,
    LATELY,
    POPULARITY,
    TRENDING,
    INTO,
    AFTER_TOPIC,
    NEAR_LAST,
    NEAR_PREVIOUS,
    NEAR_EARLIER,
    IS_OTHER,
    IS_LAST,
    IS_PREVIOUS,
    IS_SEEN,
    TIMES_SEEN,
    SEEN_LATELY,
    SEEN_IN_PAST,
    FOLLOWED_LAST,
    PRECEDED_LAST,
    FOLLOWED_PAIR,
    SAME_TOPIC,
    TOPIC_SHARE,
    IN_COMMUNITY,
    IN_CLUSTER,
    IN_COUNTRY,
    IN_CONTINENT,
    IN_DEVICE,
    IN_FURTHER_CONTEXTS,
) = range(WIDTH)

# What is known of the situation.
BIAS, IS_FIRST, IS_SECOND, HAS_TOPIC, REPEATED, WENT_BACK, BEHAVIOUR = range(7)
_AMOUNTS = BEHAVIOUR + 4  # these enter as logarithms
LENGTH, PAUSE, REVISITS, RUN, ORDER_TOTALS = range(_AMOUNTS, _AMOUNTS + 5)
ORDER_BREADTHS = ORDER_TOTALS + rows.MAX_ORDER
NEAR_TOTAL, CONTEXT_TOTALS = range(ORDER_BREADTHS + rows.MAX_ORDER, ORDER_BREADTHS + rows.MAX_ORDER + 2)

# Scratch rows.
_LASTING, _RECENT, _AGE, _TAG, _LONG_AGO, _LANE = range(6)

LOG_SCALE = 0.25
"""Keeps logarithms near the range of the other features, so that one learning rate suits all."""
_NEAR_LOOKED_UP = 2
"""For the latest actions every candidate is looked up. For earlier ones, the row's list must do."""
_CERTAIN_SURPRISE = 12
"""The log-likelihood ratio from which a change begins to be believed. At twice this, it fully is."""
_TINY = 1e-7


class Evidence(NamedTuple):
    shortlist: Shortlist
    candidates: Keys
    features: Floats
    """A row for each feature, a lane for each candidate."""
    situation: Floats
    upheaval: Floats
    """What to add to each candidate's score because the site has changed."""
    sources: Ints
    """The slot of each row that is read."""
    scratch: Floats


def new_evidence() -> Evidence:
    scratch = aligned_zeros((_LANE + 1, WIDTH), np.float32)
    scratch[_LANE] = np.arange(WIDTH)
    shortlist = Shortlist.empty()
    return Evidence(
        shortlist,
        shortlist.actions,
        aligned_zeros((WIDTH, WIDTH), np.float32),
        *aligned_zeros((2, 1, WIDTH), np.float32),
        np.zeros(_SOURCES, np.int64),
        scratch,
    )


@inner
def lane_numbers(evidence: Evidence) -> Lanes:
    return load(evidence.scratch, _LANE)


@inner
def describe(knowledge: Knowledge, trail: Record, evidence: Evidence) -> None:
    """Choose the candidates, and fill in all the evidence."""
    counts = knowledge.counts
    _find_rows(knowledge, trail, evidence.sources)
    _choose_candidates(counts, trail, evidence)
    store(evidence.features, IS_OTHER, exceeds(lane_numbers(evidence), OTHER - 1))
    store(evidence.situation, 0, fill(0))
    popularity = _describe_actions(knowledge.names, trail, evidence)
    first_order = _describe_orders(counts, evidence, popularity)
    _describe_neighbours(counts, evidence, popularity)
    _describe_contexts(counts, evidence, first_order)
    _describe_upheaval(counts.rows[evidence.sources[_LATELY]], evidence, first_order)
    _describe_session(trail, evidence)
    _describe_situation(trail, evidence)


@inner
def anticipate(knowledge: Knowledge, steps: Steps, event: int, evidence: Evidence) -> None:
    """Start fetching the rows that a coming event will count in and predict from. On a large site they are far."""
    for trails in (steps.before, steps.after):
        _list_rows(knowledge, trails[event], evidence.sources)
        for key in evidence.sources:
            if key != 0:
                expect(knowledge.counts.rows, key)


@inner
def _list_rows(knowledge: Knowledge, trail: Record, sources: Ints) -> None:
    for source in range(_SOURCES):
        sources[source] = 0
    sources[_POPULAR] = rows.popular_row()
    if trail.length > 0:
        last = trail.history[0]
        sources[_ORDERS] = first_order_row(last)
        for order in range(2, rows.deepest_order(trail) + 1):
            sources[_ORDERS + order - 1] = rows.longer_row(sources[_ORDERS + order - 2], trail, order)
        sources[_LATELY], sources[_INTO] = rows.lately_row(last), rows.into_row(last)
        sources[_TOPIC] = rows.topic_row(trail.topic) if trail.topic != last else 0
        for age in range(min(trail.length, rows.NEAR_STEPS + 1)):
            sources[_NEAR + age] = rows.near_row(trail.history[age])
        for context in range(MAX_CONTEXTS):
            if trail.contexts[context] != 0 and context != RANDOM:
                sources[_CONTEXTS + context] = context_row(knowledge, trail, context)


@inner
def _find_rows(knowledge: Knowledge, trail: Record, sources: Ints) -> None:
    _list_rows(knowledge, trail, sources)
    empty = find(knowledge.counts.rows, 0)
    for source in range(_SOURCES):
        sources[source] = find(knowledge.counts.rows, sources[source]) if sources[source] != 0 else empty


@inner
def _choose_candidates(counts: Counts, trail: Record, evidence: Evidence) -> None:
    candidates, sources = evidence.shortlist, evidence.sources
    clear(candidates)
    chosen = 0
    for age in range(3):
        chosen = nominate(candidates, chosen, trail.history[age])
    for source, limit in _FIRST_CHOICE:
        chosen = nominate_best(candidates, chosen, counts.rows[sources[source]], limit)
    for age in range(3, 8):
        chosen = nominate(candidates, chosen, trail.history[age])
    for source, limit in _SECOND_CHOICE:
        chosen = nominate_best(candidates, chosen, counts.rows[sources[source]], limit)


_FIRST_CHOICE = np.array(
    [
        (_ORDERS, 12),
        (_ORDERS + 1, 5),
        (_ORDERS + 2, 2),
        (_LATELY, 2),
        (_NEAR, 3),
        (_NEAR + 1, 5),
        (_INTO, 2),
        (_NEAR + 2, 3),
    ]
)
_SECOND_CHOICE = np.array([(_ORDERS, BEST), (_NEAR + 1, BEST), (_NEAR, BEST), (_TOPIC, BEST), (_POPULAR, BEST)])


@inner
def _describe_actions(names: Names, trail: Record, evidence: Evidence) -> Lanes:
    """What holds for each candidate wherever it is met. Returns their popularity."""
    scratch, site = evidence.scratch, names.site[0]
    for lane in range(WIDTH):
        expect(names.slots, evidence.candidates[lane])
    for lane in range(WIDTH):
        entry = entry_of(names, evidence.candidates[lane])
        scratch[_LASTING, lane], scratch[_RECENT, lane] = entry.lasting, entry.recent
        scratch[_AGE, lane], scratch[_TAG, lane] = site.clock - entry.clock, topic_tag(entry.topic)
    lasting = load(scratch, _LASTING) * exp(load(scratch, _AGE) * (-1 / LASTING_STEPS))
    popularity = _with_rest(evidence, (lasting + 0.01) / (site.lasting + 1))
    recent = load(scratch, _RECENT) * exp(load(scratch, _AGE) * (-1 / RECENT_STEPS))
    trend = (recent + 0.5) / (popularity * site.recent + 0.5)
    store(evidence.features, POPULARITY, log(popularity) * LOG_SCALE + 1)
    store(evidence.features, TRENDING, log(trend) * (1 - load(evidence.features, IS_OTHER)) * LOG_SCALE)
    return popularity


@inner
def _describe_orders(counts: Counts, evidence: Evidence, popularity: Lanes) -> Lanes:
    """Interpolated Markov models of rising order. Returns the first-order probabilities."""
    row = counts.rows[evidence.sources[_ORDERS]]
    weights = _all_weights(counts, row, evidence)
    first_order = chances = _with_rest(evidence, (weights + popularity * _doubt(row)) / (row.total + _doubt(row)))
    store(evidence.features, COUNT, log(weights + 0.5) * LOG_SCALE)
    store(evidence.features, ORDER_1, log(first_order) * LOG_SCALE + 1)
    for order in range(rows.MAX_ORDER):
        row = counts.rows[evidence.sources[_ORDERS + order]]
        evidence.situation[0, ORDER_TOTALS + order] = row.total
        evidence.situation[0, ORDER_BREADTHS + order] = (row.total - row.weights[0]) / (row.weights[0] + 1)
        if order > 0:
            shorter, chances = chances, _backed_off(row, evidence, chances, _doubt(row))
            if order <= ORDER_4 - ORDER_1:
                store(evidence.features, ORDER_1 + order, _lift(chances, shorter))
    store(evidence.features, MARKOV, log(chances) * LOG_SCALE + 1)
    return first_order


@inner
def _describe_neighbours(counts: Counts, evidence: Evidence, popularity: Lanes) -> None:
    """The models that do not care for exact order, or that look at topics."""
    features, sources = evidence.features, evidence.sources
    store(features, INTO, _lift(_backed_off(counts.rows[sources[_INTO]], evidence, popularity, 8), popularity))
    store(features, AFTER_TOPIC, _lift(_backed_off(counts.rows[sources[_TOPIC]], evidence, popularity, 8), popularity))
    store(features, NEAR_EARLIER, fill(0))
    for age in range(rows.NEAR_STEPS + 1):
        row = counts.rows[sources[_NEAR + age]]
        if age < _NEAR_LOOKED_UP:
            chances = _with_rest(evidence, (_all_weights(counts, row, evidence) + popularity * 16) / (row.total + 16))
        else:
            chances = _backed_off(row, evidence, popularity, 16)
        lift = _lift(chances, popularity)
        feature = min(NEAR_LAST + age, NEAR_EARLIER)
        store(features, feature, lift * 0.5 + load(features, NEAR_EARLIER) if feature == NEAR_EARLIER else lift)
    evidence.situation[0, NEAR_TOTAL] = counts.rows[sources[_NEAR + 1]].total


@inner
def _describe_contexts(counts: Counts, evidence: Evidence, first_order: Lanes) -> None:
    for feature in range(IN_COMMUNITY, WIDTH):
        store(evidence.features, feature, fill(0))
    for context in range(MAX_CONTEXTS):
        row = counts.rows[evidence.sources[_CONTEXTS + context]]
        if row.listed:
            feature = min(IN_COMMUNITY + context - (context > RANDOM), IN_FURTHER_CONTEXTS)
            lift = _lift(_backed_off(row, evidence, first_order, 20), first_order)
            store(evidence.features, feature, load(evidence.features, feature) + lift)
            if context <= FIRST_EXPLICIT:
                evidence.situation[0, CONTEXT_TOTALS + context] = row.total


@inner
def _describe_upheaval(row: Record, evidence: Evidence, usual: Lanes) -> None:
    """Recent traffic as a feature and, where it differs from the usual beyond all chance, as a correction.

    The correction is not learned: a network that has only seen a quiet site would have learned to ignore it.
    """
    lately = _backed_off(row, evidence, usual, 4)
    change = log(lately / usual)
    surprise = (lately * change + (1 - lately) * log((1.001 - lately) / (1.001 - usual))) * row.total
    store(evidence.features, LATELY, change * (2 * LOG_SCALE))
    store(evidence.upheaval, 0, change * minimum(maximum(surprise * (1 / _CERTAIN_SURPRISE) - 1, 0), 1))


@inner
def _describe_session(trail: Record, evidence: Evidence) -> None:
    """What the visitor's own history says of each candidate."""
    candidates, features, history = evidence.candidates, evidence.features, trail.history
    tags, real = load(evidence.scratch, _TAG), 1 - matches(candidates, 0)
    times = lately = followed = preceded = followed_pair = topic_share = in_past = fill(0)
    length, freshness = min(trail.length, HISTORY), 1.0
    for age in range(length):
        same = matches(candidates, history[age])
        times += same
        lately += same * freshness
        topic_share += _equal(tags, trail.topics[age]) * freshness
        if age + 1 < length and history[age + 1] == history[0]:
            followed += same * freshness
            followed_pair += same * (age + 2 < length and history[age + 2] == history[1])
        preceded += same * (age > 1 and history[age - 1] == history[0])
        freshness *= 0.85
    evidence.situation[0, REVISITS] = total(maximum(times - 1, 0))
    for age in range(length, HISTORY):
        if history[age] == 0:
            break
        in_past += matches(candidates, history[age])
    if trail.length >= HISTORY:
        for lane in range(WIDTH):
            evidence.scratch[_LONG_AGO, lane] = seen_long_ago(trail, candidates[lane])
        times = maximum(times, load(evidence.scratch, _LONG_AGO) * real)
    store(features, IS_LAST, matches(candidates, history[0]) * (length > 0))
    store(features, IS_PREVIOUS, matches(candidates, history[1]) * (length > 1))
    store(features, IS_SEEN, minimum(times, 1))
    store(features, TIMES_SEEN, log(times + 1) * 0.5)
    store(features, SEEN_LATELY, log(lately + 1))
    store(features, SEEN_IN_PAST, log(in_past + 1))
    store(features, FOLLOWED_LAST, log(followed + 1))
    store(features, PRECEDED_LAST, log(preceded + 1))
    store(features, FOLLOWED_PAIR, log(followed_pair + 1))
    real *= length > 0 and trail.topic != history[0]
    store(features, SAME_TOPIC, _equal(tags, trail.topics[0]) * real)
    store(features, TOPIC_SHARE, log(topic_share + 1) * real * 0.5)


@inner
def _describe_situation(trail: Record, evidence: Evidence) -> None:
    situation, history = evidence.situation[0], trail.history
    situation[BIAS], situation[IS_FIRST], situation[IS_SECOND] = 1, trail.length == 1, trail.length == 2
    situation[HAS_TOPIC] = trail.topic != history[0]
    situation[REPEATED] = trail.length > 1 and history[0] == history[1]
    situation[WENT_BACK] = trail.length > 2 and history[0] == history[2]
    situation[BEHAVIOUR + trail.behaviour % 4] = trail.behaviour != 0
    situation[LENGTH], situation[PAUSE] = trail.length, max(trail.pause, 0)
    for age in range(1, min(trail.length, HISTORY)):
        if history[age] != history[0]:
            break
        situation[RUN] += 1
    values, is_amount = load(evidence.situation, 0), exceeds(lane_numbers(evidence), _AMOUNTS - 1)
    store(evidence.situation, 0, values + (log(maximum(values, 0) + 1) * LOG_SCALE - values) * is_amount)


@inner
def _listed_weights(row: Record, candidates: Keys) -> tuple[Lanes, float]:
    """The weights of the candidates that the row lists, and the weight of all that it lists."""
    weights, listed = fill(0), np.float32(0)
    for place in range(row.listed):
        weights += matches(candidates, row.actions[place]) * row.weights[place]
        listed += row.weights[place]
    return weights, float(listed)


@inner
def _all_weights(counts: Counts, row: Record, evidence: Evidence) -> Lanes:
    """The weight of every candidate. It is dearer than `_listed_weights` when the row has more than it lists."""
    if row.listed < BEST:
        return _listed_weights(row, evidence.candidates)[0]
    return minimum(weights_of(counts, row, evidence.candidates, evidence.scratch), row.total)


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
    return maximum(chances + load(evidence.features, IS_OTHER) * max(1 - total(chances), 1e-4), _TINY)


@inner
def _lift(chances: Lanes, simpler: Lanes) -> Lanes:
    return log(chances / simpler) * (2 * LOG_SCALE)


@inner
def _equal(values: Lanes, value: Key) -> Lanes:
    return exceeds(0.5, (values - value) * (values - value))

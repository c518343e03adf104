"""The ranking features that come from the visitor's own history."""

import numpy as np

from trailcast.kernels.arrays import Record
from trailcast.kernels.compiling import inner
from trailcast.kernels.lanes import Lanes, any_nonzero, equals, maximum, minimum, store, total
from trailcast.kernels.maths import log
from trailcast.models.markov.rows import has_topic
from trailcast.models.ranking.features import LOG_SCALE, Feature, Features, Situation, load_situation
from trailcast.models.retrieval.shortlist import CANDIDATES, fill, load, matches, place_of, used_lanes
from trailcast.models.trail import HISTORY, seen_long_ago, topic_tag

_DECAY = 0.85
"""The weight of a step relative to the next newer one. Closer to 1 looks further back, and blurs what is recent."""
_OF_ONE_CANDIDATE = np.array(
    [
        (Situation.LAST_AFTER_PREVIOUS, Feature.AFTER_PREVIOUS, Feature.IS_LAST),
        (Situation.LAST_IN_WALK, Feature.WALK_FIRST, Feature.IS_LAST),
        (Situation.LAST_AFTER_LAST, Feature.ORDER_1, Feature.IS_LAST),
        (Situation.PREVIOUS_AFTER_LAST, Feature.ORDER_1, Feature.IS_PREVIOUS),
    ]
)
_IS_AMOUNT = np.array([[fact >= Situation.LENGTH for fact in Situation]], np.float32)


@inner
def describe_session(trail: Record, features: Features) -> None:
    """What the visitor's own history says of each candidate."""
    table, real = features.by_candidate, used_lanes(features.candidates)
    _tally_history(trail, features)
    times = load(table, Feature.TIMES_SEEN) * real
    features.situation[0, Situation.REVISITS] = total(maximum(times - 1, 0))
    if trail.length >= HISTORY:
        for lane in range(CANDIDATES):
            features.scratch[0, lane] = seen_long_ago(trail, features.candidates[lane])
        times = maximum(times, load(features.scratch, 0) * real)
    store(table, Feature.IS_LAST, matches(features.candidates, trail.history[0]) * (trail.length > 0))
    store(table, Feature.IS_PREVIOUS, matches(features.candidates, trail.history[1]) * (trail.length > 1))
    store(table, Feature.IS_SEEN, minimum(times, 1))
    store(table, Feature.TIMES_SEEN, log(times + 1) * 0.5)
    for feature in range(Feature.SEEN_LATELY.value, Feature.PRECEDED_LAST + 1):
        if any_nonzero(load(table, feature)):
            store(table, feature, log(load(table, feature) * real + 1))
    _describe_topics(trail, features, real)


@inner
def _tally_history(trail: Record, features: Features) -> None:
    """Count in the rows from `TIMES_SEEN` to `PRECEDED_LAST`. What is no candidate is counted in `OTHER`'s lane."""
    table, history = features.by_candidate, trail.history
    for feature in range(Feature.TIMES_SEEN.value, Feature.PRECEDED_LAST + 1):
        store(table, feature, fill(0))
    length, freshness = min(trail.length, HISTORY), 1.0
    for age in range(length):
        lane = place_of(features.shortlist, history[age])
        follows_last = age + 1 < length and history[age + 1] == history[0]
        table[Feature.TIMES_SEEN, lane] += 1
        table[Feature.SEEN_LATELY, lane] += freshness
        table[Feature.FOLLOWED_LAST, lane] += freshness * follows_last
        table[Feature.FOLLOWED_PAIR, lane] += follows_last and age + 2 < length and history[age + 2] == history[1]
        table[Feature.PRECEDED_LAST, lane] += age > 1 and history[age - 1] == history[0]
        freshness *= _DECAY
    for age in range(length, HISTORY):
        if history[age] == 0:
            break
        table[Feature.SEEN_IN_PAST, place_of(features.shortlist, history[age])] += 1


@inner
def _describe_topics(trail: Record, features: Features, real: Lanes) -> None:
    tags, same, share, freshness = load(features.topics, 0), fill(0), fill(0), 1.0
    if has_topic(trail):
        for age in range(min(trail.length, HISTORY)):
            share += equals(tags, trail.topics[age]) * freshness
            freshness *= _DECAY
        same, share = equals(tags, topic_tag(trail.topic)) * real, log(share + 1) * real * 0.5
    store(features.by_candidate, Feature.SAME_TOPIC, same)
    store(features.by_candidate, Feature.TOPIC_SHARE, share)


@inner
def describe_situation(trail: Record, features: Features) -> None:
    """Fill in the session's own features. Call it last: it also takes logarithms of the amounts that others wrote."""
    situation, history = features.situation[0], trail.history
    situation[Situation.BIAS], situation[Situation.IS_FIRST], situation[Situation.IS_SECOND] = (
        1,
        trail.length == 1,
        trail.length == 2,
    )
    situation[Situation.HAS_TOPIC] = has_topic(trail)
    situation[Situation.REPEATED] = trail.length > 1 and history[0] == history[1]
    situation[Situation.WENT_BACK] = trail.length > 2 and history[0] == history[2]
    situation[Situation.BEHAVIOUR_0 + trail.behaviour % 4] = trail.behaviour != 0
    situation[Situation.LENGTH], situation[Situation.PAUSE] = trail.length, max(trail.pause, 0)
    situation[Situation.STEPS_SINCE] = trail.steps_since
    for age in range(1, min(trail.length, HISTORY)):
        if history[age] != history[0]:
            break
        situation[Situation.RUN] += 1
    _describe_habits(trail, features)
    values = load_situation(features.situation, 0)
    logarithms = log(maximum(values, 0) + 1) * LOG_SCALE
    store(features.situation, 0, values + (logarithms - values) * load_situation(_IS_AMOUNT, 0))


@inner
def _describe_habits(trail: Record, features: Features) -> None:
    """How this visitor moves: whether they repeat, go back, and take the usual steps."""
    situation, table, history = features.situation[0], features.by_candidate, trail.history
    length, repeats, backs = min(trail.length, HISTORY), 0, 0
    for age in range(1, length):
        repeats += history[age] == history[age - 1]
        backs += age > 1 and history[age] == history[age - 2] and history[age] != history[age - 1]
    situation[Situation.REPEAT_SHARE], situation[Situation.BACK_SHARE] = (
        4 * repeats / (length + 2),
        4 * backs / (length + 2),
    )
    for fact, feature, candidate in _OF_ONE_CANDIDATE:
        situation[fact] = total(load(table, feature) * load(table, candidate))

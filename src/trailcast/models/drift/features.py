"""The features from which `segments` judges whether a visitor's interests changed at each of their latest steps.

Lane k supposes that the k steps before this one are the new segment's, and that all earlier ones are old. Most features
say how well the new steps, or the old, would have foretold this one.
"""

from enum import IntEnum, auto

import numpy as np

from trailcast.kernels.arrays import Floats, Record, Records
from trailcast.kernels.compiling import inner
from trailcast.kernels.lanes import Lanes, exceeds, maximum, sqrt, store, total
from trailcast.kernels.maths import log
from trailcast.models.drift import background, history, steps, sums, two_hsmms
from trailcast.models.drift.history import SEGMENTS, fill, load
from trailcast.models.drift.sums import Sums, new_part, old_part
from trailcast.models.drift.topic_model import TopicModel, chance_after, fill_themes, load_themes, row_of

LANES = np.arange(SEGMENTS, dtype=np.float32).reshape(1, SEGMENTS)
"""Each lane's own number."""


class DriftFeature(IntEnum):
    """First those about the new steps, then the same about the old, then the rest. Weights are stored by name."""

    NEW_INTEREST = 0
    NEW_ARRIVALS = auto()
    NEW_HABIT = auto()
    NEW_AKIN = auto()
    NEW_RECENCY = auto()
    NEW_RESTLESS = auto()
    NEW_UNSEEN = auto()
    NEW_STAYING = auto()
    NEW_DISCOVERY = auto()
    OLD_INTEREST = auto()
    OLD_ARRIVALS = auto()
    OLD_HABIT = auto()
    OLD_AKIN = auto()
    OLD_RECENCY = auto()
    OLD_RESTLESS = auto()
    OLD_UNSEEN = auto()
    OLD_STAYING = auto()
    OLD_DISCOVERY = auto()
    CONSTANT = auto()
    HSMM_DEVIATION = auto()
    NEW_LENGTH = auto()
    OLD_LENGTH = auto()
    FIRST_STEP = auto()
    JOIN = auto()
    RETURN = auto()
    NEW_SESSION_SINCE = auto()
    REPEATS = auto()
    POPULARITY = auto()
    SUCCESSION = auto()
    SESSION_START = auto()
    DELIBERATE = auto()
    PEERS = auto()
    LASTING_AKIN = auto()
    DWELL = auto()
    DWELL_ON_UNSEEN = auto()
    ATTENTION_ON_UNSEEN = auto()
    LAST_UNSEEN = auto()
    PACE = auto()
    STICKINESS = auto()
    LAST_STICKINESS = auto()
    REACH = auto()
    LOYALTY = auto()
    OLD_LOYALTY = auto()
    OLD_SHARE_OF_LAST = auto()
    BEFORE_CUT = auto()


FEATURES = len(DriftFeature)
_SIDE = DriftFeature.OLD_INTEREST - DriftFeature.NEW_INTEREST
OFFSETS = (DriftFeature.CONSTANT, DriftFeature.NEW_LENGTH)
"""The features that are the same for every visitor and step."""

# The HSMMs judge a topic by the steps before this many, so that a new interest stays new for a while. A longer
# lag gathers more evidence of a change, and takes longer to accept a topic as familiar.
_HSMM_LAG = 12


@inner
def gather(user: Record, step: steps.Step, topics: TopicModel, sets: Records, tallies: Sums, features: Floats) -> int:
    """Fill in a new step's features, except the HSMMs' deviation, and return the symbol that the HSMMs observe."""
    tag, last = steps.tag(step), steps.tag(user.steps[0])
    row, last_row = row_of(topics, tag), row_of(topics, last)
    popularity, succession = topics.popularity[row], chance_after(topics, last_row, row)
    kinship = load_themes(topics.theme_shares, row) * load_themes(topics.rarity, 0)
    sums.add_up(user, tag, topics, kinship, tallies)
    for side in range(2):
        _foresight(tallies, side, popularity, succession, features)
        _temperament(tallies, side, _stickiness(topics, last_row), tag == last, features)
    _kind_of_topic(topics, row, last_row, tag == last, features)
    _old_interests(tallies, features)
    _place_in_path(user, popularity, succession, features)
    _timing(user, step, tallies, features)
    store(features, DriftFeature.REPEATS, fill(tag == last))
    store(features, DriftFeature.DELIBERATE, fill(steps.deliberate(step)))
    store(features, DriftFeature.PEERS, log(fill(background.appeal(sets, user, tag, popularity))))
    store(features, DriftFeature.LASTING_AKIN, log(fill(_lasting_affinity(user, tag, topics, kinship))))
    share = _before_lag(tallies, sums.ON_TOPIC) / (_before_lag(tallies, sums.ATTENTION) + 1)
    affinity = _before_lag(tallies, sums.AFFINITY) / (_before_lag(tallies, sums.MOVES) + 0.1)
    return two_hsmms.symbol_of(share, affinity, tag == last, steps.pause(step))


@inner
def _before_lag(tallies: Sums, index: int) -> float:
    return tallies.whole[index] - tallies.latest[index, _HSMM_LAG]  # type: ignore[no-any-return]


@inner
def _foresight(tallies: Sums, old: int, popularity: float, succession: float, features: Floats) -> None:
    """Fill in how much likelier than chance this step is, given the new steps or, if `old`, the old ones."""
    first, rarity = old * _SIDE, 1 / popularity
    on_topic, attention = _part(tallies, sums.ON_TOPIC, old), _part(tallies, sums.ATTENTION, old)
    to_topic, moves = _part(tallies, sums.TO_TOPIC, old), _part(tallies, sums.MOVES, old)
    habit, from_last = _part(tallies, sums.LAST_TO_TOPIC, old), _part(tallies, sums.FROM_LAST, old)
    store(features, DriftFeature.NEW_INTEREST + first, log(on_topic * rarity / (attention + 1.0) + 1.0) * 0.5)
    store(features, DriftFeature.NEW_ARRIVALS + first, log(to_topic * rarity / (moves + 1.0) + 1.0) * 0.5)
    store(features, DriftFeature.NEW_HABIT + first, log((habit * (1 / succession) + 2.0) / (from_last + 2.0)) * 0.5)
    store(
        features,
        DriftFeature.NEW_AKIN + first,
        log((_part(tallies, sums.AFFINITY, old) + 1.0) / (moves - to_topic + 1.0)),
    )
    store(features, DriftFeature.NEW_RECENCY + first, log(_part(tallies, sums.LATELY, old) * rarity + 1.0) * 0.5)
    store(
        features, DriftFeature.NEW_RESTLESS + first, (moves + 1.0) / (_part(tallies, sums.STEPS, old) + 2.0) * 2.0 - 1.0
    )
    store(features, DriftFeature.NEW_UNSEEN + first, exceeds(0.25, on_topic))


@inner
def _temperament(tallies: Sums, old: int, stickiness: float, repeats: bool, features: Floats) -> None:
    """Fill in how well one side foretells that this step stays on the last topic or not, and finds a new one or not."""
    first = old * _SIDE
    stays = (_part(tallies, sums.LAST_TO_LAST, old) + 4.0 * stickiness) / (_part(tallies, sums.FROM_LAST, old) + 4.0)
    staying = stays * (1 / stickiness) if repeats else (1.0 - stays) * (1 / (1 - stickiness))
    discovers = (_part(tallies, sums.DISCOVERIES, old) + 1.0) / (_part(tallies, sums.MOVES, old) + 2.0)
    unseen = load(features, DriftFeature.NEW_UNSEEN + first)
    discovery = unseen * discovers + (1.0 - unseen) * (1.0 - discovers)
    store(features, DriftFeature.NEW_STAYING + first, log(staying) * 2.0)
    store(features, DriftFeature.NEW_DISCOVERY + first, fill(0.0) if repeats else log(discovery))


@inner
def _kind_of_topic(topics: TopicModel, row: int, last_row: int, repeats: bool, features: Floats) -> None:
    """Fill in how the site's visitors treat this topic and the last: a front page is left sooner than a forum."""
    store(features, DriftFeature.STICKINESS, _logit(_stickiness(topics, row)) * 0.5)
    store(features, DriftFeature.LAST_STICKINESS, _logit(_stickiness(topics, last_row)) * (repeats - 0.5))
    store(features, DriftFeature.REACH, log(fill(topics.reach[row])) * 0.3 + 0.7)
    store(features, DriftFeature.LOYALTY, _logit(topics.loyalty[row]) * 0.5)


@inner
def _old_interests(tallies: Sums, features: Floats) -> None:
    """Fill in how far the old topics are ones that people keep to, and whether this one came just before the cut."""
    each = 1.0 / (old_part(tallies, sums.STEPS) + 1.0)
    before_cut = old_part(tallies, sums.FADED) / load(sums.FADED_WEIGHTS, 0)
    store(features, DriftFeature.OLD_LOYALTY, old_part(tallies, sums.LOYALTY) * each * 4.0 - 2.0)
    store(features, DriftFeature.OLD_SHARE_OF_LAST, sqrt(old_part(tallies, sums.FROM_LAST) * each))
    store(features, DriftFeature.BEFORE_CUT, sqrt(before_cut) * 0.5)


@inner
def _stickiness(topics: TopicModel, row: int) -> float:
    """Return the chance that a step on a topic is followed by another."""
    return min(max(chance_after(topics, row, row), 0.05), 0.95)


@inner
def _logit(chance: float) -> Lanes:
    return log(fill(chance / (1 - chance)))


@inner
def _part(tallies: Sums, index: int, old: int) -> Lanes:
    return old_part(tallies, index) if old else new_part(tallies, index)


@inner
def _place_in_path(user: Record, popularity: float, succession: float, features: Floats) -> None:
    new_length = load(LANES, 0)
    first, follows = exceeds(0.5, new_length), log(fill(succession / popularity)) * 0.5
    store(features, DriftFeature.CONSTANT, fill(1.0))
    store(features, DriftFeature.NEW_LENGTH, log(new_length + 1.0) * 0.5 - 1.0)
    store(features, DriftFeature.OLD_LENGTH, log(maximum(user.length - new_length, 0.0) + 1.0) * 0.5 - 1.7)
    store(features, DriftFeature.FIRST_STEP, first)
    store(features, DriftFeature.JOIN, first * follows)
    store(
        features,
        DriftFeature.RETURN,
        load(features, DriftFeature.NEW_UNSEEN) * load(features, DriftFeature.OLD_ARRIVALS),
    )
    store(features, DriftFeature.POPULARITY, log(fill(popularity)) * 0.3 + 1.0)
    store(features, DriftFeature.SUCCESSION, follows)


@inner
def _timing(user: Record, step: steps.Step, tallies: Sums, features: Floats) -> None:
    """Fill in the features of the pause, which shows where sessions start and how long the last topic held the user."""
    starts = steps.pause(step) == steps.NEW_SESSION
    usual = tallies.whole[sums.PAUSES] / (tallies.whole[sums.STEPS] - tallies.whole[sums.SESSIONS] + 1e-3)
    dwell = 0.0 if starts else 0.5 * (steps.pause(step) - usual)
    last_unseen = exceeds(0.5, old_part(tallies, sums.FROM_LAST))
    within = new_part(tallies, sums.STEPS) - new_part(tallies, sums.SESSIONS)
    store(features, DriftFeature.SESSION_START, fill(starts))
    store(features, DriftFeature.NEW_SESSION_SINCE, exceeds(new_part(tallies, sums.SESSIONS) + starts, 0.5))
    store(features, DriftFeature.DWELL, fill(dwell))
    store(features, DriftFeature.LAST_UNSEEN, last_unseen)
    store(features, DriftFeature.DWELL_ON_UNSEEN, last_unseen * dwell)
    store(features, DriftFeature.ATTENTION_ON_UNSEEN, last_unseen * log(fill(steps.attention(user.steps[0]))))
    store(features, DriftFeature.PACE, (new_part(tallies, sums.PAUSES) - within * usual) / (within + 4.0) * dwell)


@inner
def _lasting_affinity(user: Record, tag: int, topics: TopicModel, kinship: Lanes) -> float:
    """How much likelier the user's other lasting interests make a topic."""
    theme_shares, weights = fill_themes(0.0), 0.0
    for slot in range(history.LASTING):
        other = steps.tag_of(user.lasting_topics[slot])
        weight = user.lasting_weights[slot] * (other != tag)
        theme_shares += load_themes(topics.theme_shares, row_of(topics, other)) * weight
        weights += weight
    return (total(theme_shares * kinship) + 2) / (weights + 2)  # type: ignore[no-any-return]

"""Examples of change, made without labels: a history whose latest steps are swapped for someone else's.

Each splice is paired with the history's true continuation, which is the example of no change.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trailcast.kernels.arrays import Floats, Ints, Record, Records
from trailcast.kernels.compiling import compiled, inner
from trailcast.kernels.hash_table import aligned_zeros
from trailcast.models.drift import history, hsmm, steps, two_hsmms
from trailcast.models.drift.features import FEATURES
from trailcast.models.drift.history import LASTING, REACH, SEGMENTS, USER
from trailcast.models.drift.score import Scorer, observe_step, score_step
from trailcast.models.drift.segments import horizon_for

# The steps that a host keeps before the cut: at least, and where it has room. More make a clearer example, and leave
# fewer places to cut.
_FEWEST_OLD_STEPS, _USUAL_OLD_STEPS = 12, 20
_SHORTEST, _LONGEST = 16, 20
"""The steps in a splice, where the histories allow. Longer ones stand out more, and reward early detection less."""


class Splices(NamedTuple):
    """Segments in pairs: a host history's own continuation, then a donor's steps in its place."""

    host: Ints
    age: Ints
    """How many of the host's steps lie after the cut."""
    length: Ints
    steps: NDArray[np.uint32]
    """Oldest first."""


class Replayed(NamedTuple):
    """What was observed of each segment."""

    features: Floats
    symbols: NDArray[np.int8]
    group: Ints


def make_splices(histories: Records, pairs: int, random: np.random.Generator, shortest: int = _SHORTEST) -> Splices:
    held = np.minimum(histories["length"], REACH).astype(np.int64)
    host = np.resize(random.permutation(len(histories)), pairs)
    donor = (host + random.integers(1, len(histories), pairs)) % len(histories)
    room = held[host] - _FEWEST_OLD_STEPS
    oldest = np.maximum(held[host] - _USUAL_OLD_STEPS, np.minimum(room, _LONGEST))
    age = random.integers(np.minimum(room, shortest), oldest + 1)
    length = np.minimum(np.minimum(age, held[donor] - 1), _LONGEST)
    ages = np.stack([age, random.integers(length, held[donor])], axis=1)
    columns = np.maximum(ages[:, :, None] - 1 - np.arange(SEGMENTS), 0)
    segments = histories["steps"][np.stack([host, donor], axis=1)[:, :, None], columns]
    # The first spliced step takes the host's pause, or the network would learn to spot the join by it. Half of the
    # splices keep the host's pauses throughout, since not everyone who changes interests changes pace.
    own_pace = (np.arange(SEGMENTS) == 0) | (random.random((pairs, 1)) < 0.5)
    segments[:, 1] = steps.with_pauses_of(segments[:, 1], np.where(own_pace, segments[:, 0], segments[:, 1]))
    return Splices(np.repeat(host, 2), np.repeat(age, 2), np.repeat(length, 2), segments.reshape(-1, SEGMENTS))


def replay(splices: Splices, histories: Records, scorer: Scorer) -> Replayed:
    """Return each step's features, in the lane that supposes a change at its segment's start, and its HSMM symbol."""
    count = len(splices.length)
    features, symbols = aligned_zeros((count, FEATURES, SEGMENTS), np.float32), np.full((count, SEGMENTS), hsmm.END)
    replayed = Replayed(features, symbols.astype(np.int8), np.zeros(count, np.int64))
    _observe(splices, histories, scorer, np.zeros(count, USER), replayed)
    return replayed


def peak_scores(splices: Splices, histories: Records, scorer: Scorer, lead: int) -> Floats:
    """Return each splice's highest score. Up to `lead` of the host's steps are scored first, to warm the score up."""
    spliced = Splices._make(column[1::2].copy() for column in splices)
    leads = np.minimum(np.minimum(histories["length"][spliced.host], REACH) - spliced.age - _FEWEST_OLD_STEPS, lead)
    peaks = np.full(len(leads), -np.inf, np.float32)
    _score(spliced, leads, histories, scorer, np.zeros(len(leads), USER), peaks)
    return peaks


@compiled
def _observe(splices: Splices, histories: Records, scorer: Scorer, users: Records, out: Replayed) -> None:
    for segment in range(len(users)):
        user = users[segment]
        if segment % 2 == 0:
            _rewind(histories[splices.host[segment]], splices.age[segment], user)
            users[segment + 1] = user
        out.group[segment] = two_hsmms.group_of(user)
        for place in range(splices.length[segment]):
            step = np.int64(splices.steps[segment, place])
            out.symbols[segment, place] = observe_step(scorer, user, step)
            history.remember(user, step, steps.stand_in(step))
            own, lane = out.features[segment], np.uint64(place)
            for feature in range(FEATURES):
                own[feature, lane] = scorer.features[feature, lane]


@compiled
def _score(splices: Splices, leads: Ints, histories: Records, scorer: Scorer, users: Records, peaks: Floats) -> None:
    for segment in range(len(users)):
        host, age, user = histories[splices.host[segment]], splices.age[segment], users[segment]
        _rewind(host, age + leads[segment], user)
        old_steps = user.length + 0  # an int64, as in the live call, so that `score_step` is compiled once
        for place in range(-leads[segment], splices.length[segment]):
            step = np.int64(splices.steps[segment, place] if place >= 0 else host.steps[age - 1 - place])
            score_step(scorer, user, step, old_steps, horizon_for(1.0))
            history.remember(user, step, steps.stand_in(step))
            if place >= 0:
                peaks[segment] = max(peaks[segment], user.score)


@inner
def _rewind(source: Record, age: int, user: Record) -> None:
    """Rebuild in the blank `user` a history as it stood `age` steps ago, from the steps that `source` still holds."""
    for field in range(len(user.background)):
        user.background[field] = source.background[field]
    for slot in range(LASTING):
        user.lasting_topics[slot] = source.lasting_topics[slot]
        user.lasting_weights[slot] = history.distant_weight(source, slot)
    user.lasting_total = history.distant_total(source)
    for older in range(history.held(source) - 1, age - 1, -1):
        step = np.int64(source.steps[older])
        history.remember(user, step, steps.stand_in(step))
    user.length = source.length - age

"""Sums over a visitor's latest steps: in lane k over the last k of them, and over their whole history."""

from typing import NamedTuple

import numpy as np

from trailcast.kernels.arrays import Floats, Record
from trailcast.kernels.compiling import inner
from trailcast.kernels.hash_table import aligned_zeros
from trailcast.kernels.lanes import Lanes, equals, exceeds, maximum, store, sums_before, total
from trailcast.models.drift import history, steps, tally
from trailcast.models.drift.history import SEGMENTS, fill, load
from trailcast.models.drift.topic_model import TopicModel, load_themes, row_of

# What is summed. The topic is that of the step being scored, and the last is that of the step before it. A move is
# a step whose topic differs from its predecessor's, and a discovery is a topic's first remembered step.
STEPS, ATTENTION, ON_TOPIC, MOVES, TO_TOPIC, FROM_LAST, LAST_TO_TOPIC, LAST_TO_LAST = range(8)
_SUMS = 15
LATELY, FADED, SESSIONS, PAUSES, DISCOVERIES, AFFINITY, LOYALTY = range(8, _SUMS)
_TAG, _TAG_BEFORE, _ATTENTION, _PAUSE = range(4)
_HALVES = history.REACH // SEGMENTS
_AGES = np.arange(history.REACH, dtype=np.float32).reshape(_HALVES, SEGMENTS)
# The weight of a step in `LATELY` and in `FADED`, by its age. Faster fading stresses the last steps, and is noisier.
_LATELY_WEIGHTS = 0.2 * 0.8**_AGES
FADED_WEIGHTS = 0.93**_AGES


class Sums(NamedTuple):
    latest: Floats
    whole: Floats
    unpacked: Floats
    """Room for the fields of the steps."""


def empty_sums() -> Sums:
    return Sums(*(aligned_zeros(shape, np.float32) for shape in ((_SUMS, SEGMENTS), _SUMS, (4, SEGMENTS))))


@inner
def new_part(sums: Sums, index: int) -> Lanes:
    return load(sums.latest, index)


@inner
def old_part(sums: Sums, index: int) -> Lanes:
    return maximum(sums.whole[index] - load(sums.latest, index), 0.0)


@inner
def add_up(user: Record, tag: int, topics: TopicModel, kinship: Lanes, sums: Sums) -> None:
    """Compute every sum for a step.

    The dot product of `kinship` with another topic's theme shares is their affinity.
    """
    for index in range(_SUMS):
        sums.whole[index] = 0
    # The older half comes first, so that the newer one's terms are what is left in the lanes.
    for half in range(int(user.length > SEGMENTS), -1, -1):
        _unpack(user, half * SEGMENTS, sums.unpacked)
        _write_terms(sums, tag, steps.tag(user.steps[0]), half)
        if tag != steps.tag(user.steps[0]):  # they say nothing of a repeat
            _find_discoveries(user, half, sums)
        _weigh_by_topic(user, half * SEGMENTS, topics, kinship, sums.latest)
        for index in range(_SUMS):
            sums.whole[index] += total(load(sums.latest, index))
    for index in range(_SUMS):
        store(sums.latest, index, sums_before(load(sums.latest, index)))
    if user.length > history.REACH:
        lasting = tally.weight_of(user.lasting_topics, user.lasting_weights, tag)
        sums.whole[ON_TOPIC] += max(lasting - history.attention_on(user, tag, history.PATH, history.REACH), 0.0)
        sums.whole[ATTENTION] += history.distant_total(user)


@inner
def _unpack(user: Record, first: int, unpacked: Floats) -> None:
    for lane in range(SEGMENTS):
        step = user.steps[np.uint64(first + lane)]
        unpacked[_TAG, lane] = np.int32(steps.tag(step))
        unpacked[_ATTENTION, lane] = np.int32(steps.halves(step))
        unpacked[_PAUSE, lane] = np.int32(steps.pause(step))
    for lane in range(SEGMENTS - 1):
        unpacked[_TAG_BEFORE, lane] = unpacked[_TAG, lane + 1]
    unpacked[_TAG_BEFORE, SEGMENTS - 1] = 0 if first else steps.tag(user.steps[SEGMENTS])


@inner
def _write_terms(sums: Sums, tag: int, last: int, half: int) -> None:
    tags, before, pauses = load(sums.unpacked, _TAG), load(sums.unpacked, _TAG_BEFORE), load(sums.unpacked, _PAUSE)
    attention = load(sums.unpacked, _ATTENTION) * 0.5
    present, same, after_last = exceeds(attention, 0.0), equals(tags, tag), equals(before, last)
    moves = present * (1.0 - equals(tags, before))
    store(sums.latest, STEPS, present)
    store(sums.latest, ATTENTION, attention)
    store(sums.latest, ON_TOPIC, same * attention)
    store(sums.latest, MOVES, moves)
    store(sums.latest, TO_TOPIC, same * moves)
    store(sums.latest, FROM_LAST, after_last)
    store(sums.latest, LAST_TO_TOPIC, same * after_last)
    store(sums.latest, LAST_TO_LAST, after_last - after_last * moves)
    store(sums.latest, FADED, same * load(FADED_WEIGHTS, half))
    store(sums.latest, LOYALTY, present)
    store(sums.latest, LATELY, same * load(_LATELY_WEIGHTS, half))
    store(sums.latest, SESSIONS, present * equals(pauses, steps.NEW_SESSION))
    store(sums.latest, PAUSES, pauses)
    store(sums.latest, AFFINITY, moves - same * moves)


@inner
def _find_discoveries(user: Record, half: int, sums: Sums) -> None:
    tags, oldest = load(sums.unpacked, _TAG), fill(0.0)
    for age in range(half * SEGMENTS, history.held(user)):
        oldest = maximum(oldest, equals(tags, np.int32(steps.tag(user.steps[np.uint64(age)]))) * age)
    store(sums.latest, DISCOVERIES, load(sums.latest, STEPS) * equals(oldest, load(_AGES, half)))


@inner
def _weigh_by_topic(user: Record, first: int, topics: TopicModel, kinship: Lanes, terms: Floats) -> None:
    for lane in range(min(history.held(user) - first, SEGMENTS)):
        row = row_of(topics, steps.tag(user.steps[np.uint64(first + lane)]))
        terms[AFFINITY, lane] *= total(kinship * load_themes(topics.theme_shares, row))
        terms[LOYALTY, lane] *= topics.loyalty[row]

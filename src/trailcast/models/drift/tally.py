"""The heaviest topics of a stream, in a few slots: a weighted form of Misra and Gries's (1982) frequent items."""

from trailcast.kernels.arrays import Floats, Key, Keys
from trailcast.kernels.compiling import inner
from trailcast.models.drift.steps import tag_of


@inner
def add(topics: Keys, weights: Floats, topic: Key, weight: float) -> None:
    """Count a topic. One without a slot wears down the lightest, and takes its place when nothing is left."""
    lightest = 0
    for slot in range(len(topics)):
        if tag_of(topics[slot]) == tag_of(topic):
            weights[slot] += weight
            return
        if weights[slot] < weights[lightest]:
            lightest = slot
    if weights[lightest] > weight:
        weights[lightest] -= weight
    else:
        topics[lightest], weights[lightest] = topic, weight


@inner
def weight_of(topics: Keys, weights: Floats, tag: int) -> float:
    found = 0.0
    for slot in range(len(topics)):
        found += weights[slot] * (tag_of(topics[slot]) == tag)
    return found


@inner
def fade(weights: Floats, keep: float) -> None:
    for slot in range(len(weights)):
        weights[slot] *= keep

"""The categorical features of intent: pairs of facts about a session, hashed into a fixed number of buckets."""

import numpy as np

from trailcast.config.input import MAX_NUMBERS
from trailcast.kernels.arrays import Key, Keys, Record, Records
from trailcast.kernels.compiling import inner
from trailcast.kernels.keys import combine
from trailcast.kernels.lanes import occurrences
from trailcast.models.trail import COMMUNITY, FIRST_EXPLICIT, MAX_CONTEXTS

FEATURES = 13
MAX_FEATURES = FEATURES + MAX_NUMBERS
BUCKETS = 2**16
"""More buckets would make fewer features share a weight, and take more room in each checkpoint."""


@inner
def hash_features(trail: Record, behaviour: int, profile: Record, number_keys: Keys, buckets: Records) -> None:
    """Write each feature's bucket to `buckets`.

    A feature's index is part of its hash, so add new ones at the end to keep the stored weights valid.
    """
    action = trail.history[0] if trail.length > 0 else 0
    previous = trail.history[1] if trail.length > 1 else 0
    stage = trail.length if trail.length < 4 else np.int64(2 * np.log2(np.float32(trail.length)))
    pause = np.int64(np.log2(trail.pause + np.float32(2)))
    repeats = min(occurrences(trail.history, action), 4)
    explicit = 0
    for context in range(FIRST_EXPLICIT, MAX_CONTEXTS):
        explicit ^= trail.contexts[context]
    pairs = (
        (0, 0),
        (action, 0),
        (action, previous),
        (action, min(trail.length, 3)),
        (stage, 0),
        (trail.topic, np.int64(behaviour)),
        (np.int64(trail.behaviours), np.int64(behaviour)),
        (trail.contexts[COMMUNITY], min(trail.length, 3)),
        (explicit, 0),
        (pause, 0),
        (repeats, np.int64(action == previous)),
        (previous, 0),
        (action * (profile.cart_size > 0), np.int64(profile.cart_added > 0)),
    )
    for feature in range(FEATURES):
        buckets[feature] = _bucket(combine(pairs[feature][0], feature), pairs[feature][1])
    for index, key in enumerate(number_keys):
        buckets[FEATURES + index] = _bucket(key, _band(profile.numbers[index]) * (profile.has_numbers >> index & 1))


@inner
def _band(number: float) -> int:
    """Number the half-octaves on either side of 0, so that an effect need not be smooth. No band is 0."""
    return 1 if number == 0 else int(np.sign(number) * (1000 + np.floor(2 * np.log2(abs(number)))))


@inner
def _bucket(first: Key, second: Key) -> int:
    return int((combine(first, second) >> 8) % BUCKETS)

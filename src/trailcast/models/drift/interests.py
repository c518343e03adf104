"""The interest weights of Xu (2014), W = θ1·W_B + θ2·W_TR + θ3·W_L, computed on demand from a visitor's history.

W_B comes from users of a similar background, W_TR from the attention that the visitor gave each topic, and W_L from the
topics' places in the latest path.
"""

from collections import defaultdict
from collections.abc import Iterable

from trailcast.config.drift import DriftSettings
from trailcast.kernels.arrays import Record, Records
from trailcast.kernels.keys import key_of
from trailcast.models.component import InterestWeights
from trailcast.models.drift import steps
from trailcast.models.drift.background import background_weights
from trailcast.models.drift.history import PATH

_PATH_KEEP = 0.85
"""A step's weight in W_L, relative to the next. Less follows the latest steps more closely, and is noisier."""


class Interests:
    def __init__(self, settings: DriftSettings) -> None:
        self._thetas = (settings.theta_background, settings.theta_behaviour, settings.theta_path)
        self._unnamed = {0, *map(key_of, settings.never_named)}

    def ago(self, user: Record, sets: Records, age: int) -> InterestWeights:
        """Return the weights of `age` steps ago, heaviest first, or none if the path does not reach so far."""
        if age > min(user["length"] - 1, PATH) and age > 0:
            return []
        return self._combine(background_weights(sets, user), attention_by_topic(user, age), _path(user)[age:])

    def around_change(self, user: Record, sets: Records, age: int) -> tuple[InterestWeights, InterestWeights]:
        """Return the interests before a change that is `age` steps old, and those since."""
        path, background = _path(user), background_weights(sets, user)
        before = self._combine(background, attention_by_topic(user, age), path[age:])
        return before, self._combine(background, path[:age], path[:age])

    def _combine(
        self, background: InterestWeights, behaviour: InterestWeights, path: InterestWeights
    ) -> InterestWeights:
        """Each part is scaled to sum to its θ. A part that is missing leaves its θ to the others."""
        places = [(topic, _PATH_KEEP**place) for place, (topic, _) in enumerate(path)]
        weights: defaultdict[int, float] = defaultdict(float)
        for theta, part in zip(self._thetas, (background, behaviour, places), strict=True):
            for topic, share in _shares(part):
                weights[topic] += theta * share
        named = [(topic, weight) for topic, weight in _shares(weights.items()) if topic not in self._unnamed]
        return sorted(named, key=lambda pair: -pair[1])


def _shares(weights: Iterable[tuple[int, float]]) -> InterestWeights:
    positive = [(topic, weight) for topic, weight in weights if weight > 0]
    total = sum(weight for _, weight in positive)
    return [(topic, weight / total) for topic, weight in positive]


def _path(user: Record) -> InterestWeights:
    """The latest steps' topics and attention, newest first."""
    length = min(user["length"], PATH)
    return list(zip(user["path"][:length].tolist(), steps.attention(user["steps"][:length]).tolist(), strict=True))


def attention_by_topic(user: Record, age: int = 0) -> InterestWeights:
    """Return the attention of all but the last `age` steps. Topic 0 holds that of the topics which have no slot."""
    later: defaultdict[int, float] = defaultdict(float)
    for step in user["steps"][PATH:age].tolist():
        later[steps.tag(step)] += steps.halves(step) / 2
    slots = zip(user["lasting_topics"].tolist(), user["lasting_weights"].tolist(), strict=True)
    lasting = [(topic, max(weight - later.get(steps.tag_of(topic), 0), 0)) for topic, weight in slots]
    others = float(user["lasting_total"]) - sum(later.values()) - sum(weight for _, weight in lasting)
    return [*lasting, (0, max(others, 0)), *_path(user)[age:]]

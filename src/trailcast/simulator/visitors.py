"""Who visits the shop: their backgrounds, their interests, and the changes planted in those."""

import numpy as np
import pyarrow as pa

from trailcast.simulator.catalogue import DEPARTMENTS, Catalogue
from trailcast.simulator.sampling import Array, Choices, Random, happens

COUNTRIES = {"US": 24, "DE": 16, "GB": 13, "IN": 12, "FR": 9, "BR": 8, "JP": 7, "NG": 6, "AU": 5}
DEVICES = {"mobile": 55, "desktop": 37, "tablet": 8}
MAIN_TOPICS = (0.5, 0.3, 0.2)
"""The weights of a visitor's main topics."""

_NAMES = {
    "country": tuple(COUNTRIES),
    "device": tuple(DEVICES),
    "region": ("city", "suburb", "countryside"),
    "gender": ("female", "male"),
    "marriage": ("single", "married"),
    "education": ("school", "college", "university"),
}
_STAGES = (  # up to this age, these departments appeal
    (26, ("amusement", "music", "electronics", "clothing")),
    (40, ("baby", "toys", "sports", "groceries")),
    (56, ("kitchen", "tools", "travel", "pets")),
    (99, ("garden", "books", "ornaments")),
)
_GENDERS = (("clothing", "beauty", "ornaments"), ("electronics", "sports", "tools"))
_MISSING = 0.2
_NEVER = np.iinfo(np.int32).max


class Visitors:
    """The backgrounds and interests of all visitors. Every array has one element, or one row, for each."""

    def __init__(self, random: Random, count: int, expert_share: float, catalogue: Catalogue) -> None:
        self.expert = happens(random, expert_share, count)
        self.pace = random.lognormal(0, 0.35, count).astype(np.float32)
        self.traits = _draw_traits(random, count)
        self._missing = {name: happens(random, _MISSING, count) for name in self.traits}
        self._missing["country"][:] = self._missing["device"][:] = False
        stage = np.searchsorted([limit for limit, _ in _STAGES], self.traits["age"])
        self._segment = (stage * len(_GENDERS) + self.traits["gender"]).astype(np.int8)
        self._topics_by_segment = Choices(_appeal()[:, catalogue.department] * catalogue.popularity)
        self.interests = self._draw_interests(random, np.arange(count), np.empty((count, 0), np.int32))
        self.former_interests = self.interests.copy()
        self.change_visit = np.full(count, _NEVER, np.int32)
        """The number of the visit with which a change of interest begins."""

    def passing_fancy(self, random: Random, users: Array) -> Array:
        """Draw a topic for each user, weighted by its popularity and its appeal to people of their age and gender."""
        return self._topics_by_segment.draw(random, self._segment[users].astype(np.int64))

    def change_interests(self, random: Random, users: Array) -> None:
        self.interests[users] = self._draw_interests(random, users, self.former_interests[users])

    def settle(self, users: Array) -> None:
        """Finish any change of interest: make the current interests the baseline, and plan no further change."""
        self.former_interests[users] = self.interests[users]
        self.change_visit[users] = _NEVER

    def columns(self, users: Array) -> dict[str, pa.Array]:
        """The explicit contexts and the background, as the fields of events."""
        values = {name: pa.array(trait[users], mask=self._missing[name][users]) for name, trait in self.traits.items()}
        return values | {name: pa.array(names).take(values[name]) for name, names in _NAMES.items()}

    def _draw_interests(self, random: Random, users: Array, taken: Array) -> Array:
        """Draw main topics for each user that differ from each other, and from those in `taken`."""
        for _ in MAIN_TOPICS:
            topic = np.empty(len(users), np.int32)
            waiting = np.arange(len(users))
            while len(waiting):
                topic[waiting] = self.passing_fancy(random, users[waiting])
                waiting = waiting[(taken[waiting] == topic[waiting, None]).any(axis=1)]
            taken = np.column_stack([taken, topic])
        return taken[:, -len(MAIN_TOPICS) :]


def _draw_traits(random: Random, count: int) -> dict[str, Array]:
    def one_of(*weights: float) -> Array:
        return Choices([weights]).draw(random, np.zeros(count, np.int64)).astype(np.int8)

    age = random.triangular(16, 28, 80, count).astype(np.int8)
    education = one_of(4, 3, 3)
    thousands = random.lognormal(2.9 + 0.25 * education + 0.012 * np.minimum(age, 55), 0.35)
    return {
        "country": one_of(*COUNTRIES.values()),
        "device": one_of(*DEVICES.values()),
        "region": one_of(5, 3, 2),
        "gender": one_of(1, 1),
        "age": age,
        "marriage": happens(random, np.clip((age - 20) / 20, 0, 0.75), count).astype(np.int8),
        "education": education,
        "income": thousands.astype(np.int32) * 1000,
    }


def _appeal() -> Array:
    """How much each department appeals to each pair of a stage of life and a gender."""
    return np.array(
        [
            (1 + 5 * np.isin(DEPARTMENTS, of_stage)) * (1 + 2 * np.isin(DEPARTMENTS, of_gender))
            for _, of_stage in _STAGES
            for of_gender in _GENDERS
        ]
    )

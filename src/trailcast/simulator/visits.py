"""Plays out many visits side by side, one page at a time."""

import numpy as np

from trailcast.config.input import STANDARD_BEHAVIOURS
from trailcast.simulator import pages
from trailcast.simulator.catalogue import Catalogue
from trailcast.simulator.pages import CART, CHECKOUT, PRODUCT
from trailcast.simulator.sampling import Array, Choices, Random, happens
from trailcast.simulator.visitors import COUNTRIES, MAIN_TOPICS, Visitors

CLICK, SCROLL, BOOKMARK, SAVE, ADD_TO_CART, BUY = range(len(STANDARD_BEHAVIOURS))

VISIT = np.dtype(
    [
        ("user", np.int64),
        ("session", np.int32),
        ("time", np.int64),
        ("before", np.int32, len(MAIN_TOPICS)),
        ("after", np.int32, len(MAIN_TOPICS)),
        ("changed", np.float32),  # the share of this visit's interest that goes to new topics
        ("begins_change", np.bool_),
        ("page", np.int32),
        ("previous_page", np.int32),
        ("topic", np.int32),
        ("interested", np.bool_),
        ("product", np.int32),
        ("liked", np.int16),  # views of interesting products since the last addition to the basket
        ("basket", np.int16),
        ("behaviour", np.int8),
    ],
    align=True,
)
"""The state of a visit at one moment. Each event is a snapshot of it."""

_TURNS_TO_ANOTHER_TOPIC = 0.55
# The chance that a chosen topic is a passing fancy: drawn by background alone, and not marked as an interest.
_PASSING_FANCY = 0.15
_RELATED_TOPIC = 0.25
_GOES_BACK = 0.12
_LONGEST_PAUSE_SECONDS = 1200
_REACTIONS = Choices([[90, 9, 0.5, 0.5], [58, 32, 5, 5]])  # none, scroll, bookmark, save; without and with interest
_MAIN_TOPIC = Choices([MAIN_TOPICS])


def joined(parts: list[Array]) -> Array:
    """Copy visits into one array, as bytes: NumPy would go field by field, at several times the cost."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(VISIT)


class Browsing:
    def __init__(self, random: Random, catalogue: Catalogue, visitors: Visitors, country_effect: float) -> None:
        self._random = random
        self._catalogue = catalogue
        self._visitors = visitors
        moves = pages.moves()
        habits = random.lognormal(0, country_effect, (len(COUNTRIES), 1, *moves.shape[1:]))
        self._moves = Choices((habits * moves).reshape(-1, len(pages.PAGES)))

    def play(self, visits: Array) -> Array:
        """Play new visits to their ends, and return all their events. Those of one visit are in order."""
        events = []
        visits["page"] = visits["previous_page"] = pages.ENTRANCE
        visits["product"] = -1
        self._choose_topics(visits, np.arange(len(visits)))
        while len(visits):
            self._move(visits)
            events.append(joined([visits]))
            visits["begins_change"] = False
            pause = self._pause(visits)
            events.append(self._reactions(visits, pause))
            visits["time"] += pause
            visits = visits.compress(~self._leaves(visits))
        return joined(events)

    def _move(self, visits: Array) -> None:
        inside = np.flatnonzero(visits["page"] != pages.ENTRANCE)
        page = self._next_page(visits)
        visits["previous_page"], visits["page"] = visits["page"], page
        turns = pages.IS_LISTING[page[inside]] & happens(self._random, _TURNS_TO_ANOTHER_TOPIC, len(inside))
        self._choose_topics(visits, inside[turns])

        views = page == PRODUCT
        product = self._catalogue.next_product(self._random, visits["topic"][views], visits["product"][views])
        visits["product"][views] = product
        visits["liked"] = np.where(page == CART, 0, visits["liked"] + (views & visits["interested"]))
        visits["basket"] = np.where(page == CHECKOUT, 0, visits["basket"] + (page == CART))
        visits["behaviour"] = np.select([page == CART, page == CHECKOUT], [ADD_TO_CART, BUY], CLICK)

    def _next_page(self, visits: Array) -> Array:
        """Draw each next page from a first-order Markov chain, unless the visitor pays, adds to the basket or goes
        back. Those three depend on more of the path."""
        user, page, previous = visits["user"], visits["page"], visits["previous_page"]
        kind = self._visitors.traits["country"][user].astype(np.int64) * 2 + self._visitors.expert[user]
        onward = self._moves.draw(self._random, kind * (pages.ENTRANCE + 1) + page)
        adds = (page == PRODUCT) * np.where(visits["interested"], np.minimum(0.04 * visits["liked"], 0.25), 0.01)
        pays = (visits["basket"] > 0) * np.where(page == CART, 0.3 + 0.25 * self._visitors.expert[user], 0.04)
        returns = _GOES_BACK * ((previous != pages.ENTRANCE) & (previous != CART) & (previous != CHECKOUT))
        reasons = [happens(self._random, chance, len(visits)) for chance in (pays, adds, returns)]
        return np.select(reasons, [CHECKOUT, CART, previous], onward)

    def _choose_topics(self, visits: Array, which: Array) -> None:
        random, user, count = self._random, visits["user"][which], len(which)
        rank = _MAIN_TOPIC.draw(random, np.zeros(count, np.int64))
        new = happens(random, visits["changed"][which], count)
        main = np.where(new, visits["after"][which, rank], visits["before"][which, rank])
        main = np.where(happens(random, _RELATED_TOPIC, count), self._catalogue.related(random, main), main)
        wanders = happens(random, _PASSING_FANCY, count)
        visits["topic"][which] = np.where(wanders, self._visitors.passing_fancy(random, user), main)
        visits["interested"][which] = ~wanders

    def _pause(self, visits: Array) -> Array:
        """Draw the milliseconds spent on each page: about three times as many on a topic that interests the visitor."""
        attention = np.where(pages.HAS_TOPIC[visits["page"]], np.where(visits["interested"], 1.5, 0.5), 1)
        median = pages.SECONDS[visits["page"]] * attention * self._visitors.pace[visits["user"]]
        seconds = np.clip(median * self._random.lognormal(0, 0.7, len(visits)), 0.3, _LONGEST_PAUSE_SECONDS)
        return np.asarray(seconds * 1000, np.int64)

    def _reactions(self, visits: Array, pause: Array) -> Array:
        """Draw the scrolls, bookmarks and saves, which happen halfway through the stay on a product."""
        views = np.flatnonzero(visits["page"] == PRODUCT)
        behaviour = _REACTIONS.draw(self._random, visits["interested"][views].astype(np.int64))
        reacts = views[behaviour != CLICK]
        reactions = visits.take(reacts)
        reactions["behaviour"] = behaviour[behaviour != CLICK]
        reactions["time"] += pause[reacts] // 2
        return np.asarray(reactions)

    def _leaves(self, visits: Array) -> Array:
        keen = self._visitors.expert[visits["user"]] | (visits["basket"] > 0)
        chance = pages.LEAVING[visits["page"]] * np.where(keen, 0.7, 1) * np.where(visits["interested"], 1, 1.5)
        return happens(self._random, chance, len(visits))

"""What the shop sells: departments of related topics, and products in each topic."""

import numpy as np
import pyarrow as pa

from trailcast.simulator.pages import PAGES, PRODUCT
from trailcast.simulator.sampling import Array, Random, happens

DEPARTMENTS = (
    *("clothing", "electronics", "ornaments", "amusement", "sports", "baby", "books", "kitchen"),
    *("beauty", "garden", "toys", "music", "travel", "pets", "tools", "groceries"),
)
SHELF = 8
"""How many topics of a department are closely related."""
_FOLLOWS_A_LINK = 0.6
_LINKS = np.array([1, 1, 1, 2, 3, -1])


class Catalogue:
    """Topics are dealt in turn to departments, and products to topics. Earlier ones are more popular."""

    def __init__(self, topics: int, products: int) -> None:
        self.topics = topics
        self.products = products
        self.department = np.arange(topics) % len(DEPARTMENTS)
        self.popularity = 1 / (np.arange(topics) + 10.0)
        names = [self._topic_name(topic) for topic in range(topics)]
        self.topic_names = pa.array(names)
        self.action_names = pa.array([*PAGES[:PRODUCT], *self._product_names(names)])

    def related(self, random: Random, topic: Array) -> Array:
        """Draw a topic from the same shelf as each of these."""
        rank, department = np.divmod(topic, len(DEPARTMENTS))
        neighbour = (rank // SHELF * SHELF + random.integers(SHELF, size=len(topic))) * len(DEPARTMENTS) + department
        return np.where(neighbour < self.topics, neighbour, topic)

    def next_product(self, random: Random, topic: Array, last: Array) -> Array:
        """Draw each visitor's next product: often one that the last links to, if the topic is unchanged, and
        otherwise one of the topic's by popularity."""
        stock = np.maximum(1, (self.products - topic + self.topics - 1) // self.topics)
        popular = ((stock + 1.0) ** random.random(len(topic))).astype(np.int64) - 1
        linked = last // self.topics + random.choice(_LINKS, len(topic))
        follows = (last >= 0) & (last % self.topics == topic) & happens(random, _FOLLOWS_A_LINK, len(topic))
        return np.asarray((np.where(follows, linked, popular) % stock * self.topics + topic) % self.products)

    def _topic_name(self, topic: int) -> str:
        rank, department = divmod(topic, len(DEPARTMENTS))
        return DEPARTMENTS[department] + (f"-{rank + 1}" if rank else "")

    def _product_names(self, topic_names: list[str]) -> list[str]:
        if self.products == 1:
            return ["product"]
        if self.products < self.topics:
            return [f"product/{product + 1}" for product in range(self.products)]
        return [f"product/{topic_names[n % self.topics]}/{n // self.topics + 1}" for n in range(self.products)]

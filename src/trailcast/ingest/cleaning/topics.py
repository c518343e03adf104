"""Topics for events that name none, and a check that topics tell events apart."""

import fnmatch
import logging
import re
from collections import Counter

import pyarrow as pa

from trailcast.config.input import InputSettings
from trailcast.ingest.cleaning.urls import without_www

log = logging.getLogger(__name__)


class Hierarchy:
    """Maps actions and URL patterns to concepts. An exact name beats a pattern, and a longer pattern a shorter one.

    >>> topics = {"clothing": "/wear/*", "clothing/hats": ["/wear/hats/*", "Hat Tried"]}
    >>> concept_of = Hierarchy(InputSettings(topics=topics)).concept_of
    >>> concept_of("shop.example/wear/hats/12"), concept_of("/wear/socks"), concept_of("/help")
    ('clothing/hats', 'clothing', None)
    """

    def __init__(self, settings: InputSettings) -> None:
        self._exact = {
            without_www(member): "/".join(concept.split("/")[: settings.topic_depth])
            for concept, members in settings.topics.items()
            for member in members
        }
        patterns = sorted((member for member in self._exact if "*" in member), key=len, reverse=True)
        self._patterns = [(re.compile(fnmatch.translate(pattern)), self._exact[pattern]) for pattern in patterns]

    def concept_of(self, action: str | None) -> str | None:
        if not action:
            return None
        _, slash, path = action.partition("/")
        names = (action, slash + path) if slash else (action,)
        for name in names:
            if name in self._exact:
                return self._exact[name]
        for pattern, concept in self._patterns:
            # `/wear/*` covers `/wear` too, whose trailing slash is gone.
            if any(pattern.match(name) or pattern.match(name + "/") for name in names):
                return concept
        return None


class TopicWatch:
    """Warns if nearly all of the first events share a topic, since then no change of interest can be seen."""

    SAMPLE = 1000
    NEARLY_ALL = 0.9

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._wanted = self.SAMPLE

    def see(self, events: pa.RecordBatch) -> None:
        if self._wanted <= 0:
            return
        self._counts.update(events["topic"].to_pylist())
        self._wanted -= len(events)
        if self._wanted <= 0:
            ((_, count),), total = self._counts.most_common(1), self._counts.total()
            self._counts.clear()
            if count >= self.NEARLY_ALL * total:
                log.warning(
                    f"{count / total:.0%} of the first {total:,} events share one topic, so changes of interest will "
                    "be missed. Map input.fields.topic to a finer field, or set input.topics."
                )

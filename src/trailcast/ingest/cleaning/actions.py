"""What each event did: its action, topic and behaviour."""

from functools import lru_cache, partial
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trailcast.config.input import STANDARD_BEHAVIOURS, InputSettings
from trailcast.ingest.cleaning.fields import NO_VALUE, Fields
from trailcast.ingest.cleaning.meanings import Meanings
from trailcast.ingest.cleaning.text import CACHE_SIZE, Distinct, composed, first_filled, is_missing, only
from trailcast.ingest.cleaning.topics import Hierarchy
from trailcast.ingest.cleaning.urls import Page, page_of
from trailcast.ingest.verdicts import MAX_NAME_BYTES, MAX_RECORD_BYTES, Drop, Mask, Reject

_MISSING_ACTION = Reject("missing_action", "action is missing")
_SCROLL = STANDARD_BEHAVIOURS.index("scroll")
_URL_TOO_LONG = Reject("too_long", f"the action from url is longer than {MAX_NAME_BYTES} bytes")


class ActionReader:
    def __init__(self, settings: InputSettings) -> None:
        meanings = Meanings(settings)
        self._meaning_of = lru_cache(CACHE_SIZE)(meanings.of_event)
        self._behaviour_of = lru_cache(CACHE_SIZE)(meanings.of_behaviour)
        self._page_of = lru_cache(CACHE_SIZE)(partial(page_of, settings=settings))
        self._concept_of = lru_cache(CACHE_SIZE)(Hierarchy(settings).concept_of) if settings.topics else None
        self._exact_urls = settings.exact_urls

    def read(self, fields: Fields) -> dict[str, Any]:
        named = composed(fields.text("action", limit=MAX_NAME_BYTES, strict=not fields.format.free_form))
        behaviour = np.zeros(fields.rows, np.uint8)
        evidence = fields.says("navigation", False)
        if "event" in fields.format.fields:
            event = composed(fields.text("event", limit=MAX_NAME_BYTES))
            meanings = Distinct(pa.nulls(fields.rows, pa.string()) if event is None else event, self._meaning_of)
            role = meanings.numbers("U8", lambda meaning: meaning.role)
            behaviour = meanings.numbers(np.uint8, lambda meaning: meaning.behaviour)
            pages, from_url = self._pages(fields, wanted=(role == "page") | (role == "evidence"))
            evidence |= role == "evidence"
            fields.verdicts.give(Drop("not_navigation"), (role == "ignore") | ((role == "evidence") & ~from_url))
            named = first_filled(only(role == "step", event), named, event)
        else:
            pages, from_url = self._pages(fields, wanted=is_missing(named, fields.rows))

        action = first_filled(only(from_url, pages.text(lambda page: page.action)), named) if pages else named
        if action is None or action.null_count:
            fields.verdicts.give(_MISSING_ACTION, is_missing(action, fields.rows))
        if (given := fields.optional("behaviour")) is not None:
            np.copyto(behaviour, self._behaviours(given, fields), where=~is_missing(given, fields.rows))
        return {
            "action": action,
            "topic": self._topics(fields, action, pages, from_url),
            "behaviour": behaviour,
            "navigation": ~(evidence | (behaviour == _SCROLL)),
            "from_url": from_url | fields.says("from_url", True),
        }

    def readings(self, step: str) -> tuple[str | None, ...]:
        """Interpret a step that a user typed in two ways: return its action and topic if it is an action's name,
        followed by its action and topic if it is a URL."""
        name = normalize("NFC", step.strip())
        page, concept_of = self._page(name), self._concept_of or (lambda _: None)
        return name, concept_of(name), page.action, concept_of(page.address) or concept_of(page.action)

    def _pages(self, fields: Fields, wanted: Mask) -> tuple[Distinct[Page] | None, Mask]:
        """Return the pages that the wanted rows' URLs give, and a mask of the rows that have one."""
        urls = only(wanted, fields.text("url", NO_VALUE, MAX_RECORD_BYTES, strict=not fields.format.free_form))
        if urls is None:
            return None, np.zeros(fields.rows, bool)
        if (hosts := fields.optional("host")) is not None:
            whole = pc.binary_join_element_wise("http://", hosts, urls, "")
            urls = pc.if_else(pc.and_(hosts.is_valid(), pc.starts_with(urls, "/")), whole, urls)
        if not self._exact_urls:
            # Query strings are stripped first: they make nearly every URL distinct, and rules run once for each.
            urls = pc.list_element(pc.split_pattern(urls, "?", max_splits=1), 0)
        pages = Distinct(urls, self._page)
        fields.verdicts.give(Drop("asset"), pages.where(lambda page: page.is_asset))
        too_long = pages.where(lambda page: page.action and len(page.action.encode()) > MAX_NAME_BYTES)
        fields.verdicts.give(_URL_TOO_LONG, too_long)
        return pages, pages.where(lambda page: page.action is not None)

    def _page(self, url: str | None) -> Page:
        if url and len(url) > MAX_NAME_BYTES:
            url = url.partition("#")[0]
        return Page(url) if url and len(url) > MAX_NAME_BYTES else self._page_of(url)

    def _behaviours(self, names: pa.Array, fields: Fields) -> Any:
        behaviours = Distinct(names, self._behaviour_of)
        behaviours.reject_in(fields.verdicts)
        return behaviours.numbers(np.uint8, lambda index: 0 if isinstance(index, Reject) else index)

    def _topics(
        self, fields: Fields, action: pa.Array | None, pages: Distinct[Page] | None, from_url: Mask
    ) -> pa.Array | None:
        topic, concept_of = fields.optional("topic"), self._concept_of
        if concept_of and action is not None and (topic is None or topic.null_count):
            by_address = only(from_url, pages.text(lambda page: concept_of(page.address))) if pages else None
            topic = first_filled(topic, by_address, Distinct(action, concept_of).text())
        return first_filled(topic, action)

"""What each event did: its action, topic and behaviour, and by way of `items`, what it was done to."""

from functools import lru_cache, partial
from typing import Any, Generic, NamedTuple, TypeVar
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from trailcast.config.input import STANDARD_BEHAVIOURS, InputSettings
from trailcast.ingest.cleaning.fields import EMPTY, NULLS, Fields
from trailcast.ingest.cleaning.items import Reading, read_items
from trailcast.ingest.cleaning.meanings import Meanings, Role
from trailcast.ingest.cleaning.page_requests import drop_what_is_no_page
from trailcast.ingest.cleaning.queries import without_needless_queries
from trailcast.ingest.cleaning.text import CACHE_SIZE, Distinct, composed, first_filled, is_missing, only
from trailcast.ingest.cleaning.topics import Hierarchy
from trailcast.ingest.cleaning.url_parts import whole_urls
from trailcast.ingest.cleaning.urls import Page, page_of, rules_read_queries
from trailcast.ingest.verdicts import MAX_NAME_BYTES, Drop, Mask, Reject

Value = TypeVar("Value")

_MISSING_ACTION = Reject("missing_action", "action is missing")
_SCROLL = STANDARD_BEHAVIOURS.index("scroll")
_URL_TOO_LONG = Reject("too_long", f"the action from url is longer than {MAX_NAME_BYTES} bytes")


class Readings(NamedTuple, Generic[Value]):
    """What a typed step may mean: as texts, or as their keys."""

    name: Value
    name_topic: Value
    action: Value
    """This and the rest hold if the step is a URL."""
    topic: Value
    url: Value
    page_type: Value
    site: Value


class ActionReader:
    def __init__(self, settings: InputSettings) -> None:
        meanings = Meanings(settings)
        self._meaning_of = lru_cache(CACHE_SIZE)(meanings.of_event)
        self._behaviour_of = lru_cache(CACHE_SIZE)(meanings.of_behaviour)
        self._is_removal, self._may_name_removal = lru_cache(CACHE_SIZE)(meanings.is_removal), meanings.may_name_removal
        self._page_of = lru_cache(CACHE_SIZE)(partial(page_of, settings=settings))
        self._concept_of = lru_cache(CACHE_SIZE)(Hierarchy(settings).concept_of) if settings.topics else None
        self._keeps_queries = rules_read_queries(settings)

    def read(self, fields: Fields, has_both_ids: Mask) -> dict[str, Any]:
        is_tracked = fields.format.free_form
        named = composed(fields.text("action", NULLS if is_tracked else EMPTY, MAX_NAME_BYTES, strict=not is_tracked))
        behaviour = np.zeros(fields.rows, np.uint8)
        evidence = fields.says("navigation", False)
        if "event" in fields.format.fields:
            own = composed(fields.text("own_action", limit=MAX_NAME_BYTES, strict=False))
            has_own_action = ~is_missing(own, fields.rows)
            event = composed(fields.text("event", NULLS, MAX_NAME_BYTES))
            meanings = Distinct(pa.nulls(fields.rows, pa.string()) if event is None else event, self._meaning_of)
            role = meanings.numbers(np.uint8, lambda meaning: meaning.role)
            behaviour = meanings.numbers(np.uint8, lambda meaning: meaning.behaviour)
            is_on_page = (role == Role.PAGE) | (role == Role.EVIDENCE)
            pages, from_url = self._pages(fields, wanted=is_on_page & ~has_own_action)
            evidence |= role == Role.EVIDENCE
            is_nowhere = (role == Role.EVIDENCE) & ~from_url & ~has_own_action & ~(has_both_ids & (behaviour == 0))
            fields.verdicts.give(Drop("not_navigation"), (role == Role.IGNORE) | is_nowhere)
            named = first_filled(own, only(~is_on_page & (role != Role.SCREEN), event), named, event)
        else:
            event, role, has_own_action = named, None, ~is_missing(named, fields.rows)
            pages, from_url = self._pages(fields, wanted=~has_own_action)

        action = first_filled(only(from_url, pages.text(lambda page: page.action)), named) if pages else named
        if action is None or action.null_count:
            fields.verdicts.give(_MISSING_ACTION, is_missing(action, fields.rows))
        if (given := fields.optional("behaviour")) is not None:
            np.copyto(behaviour, self._behaviours(given, fields), where=~is_missing(given, fields.rows))
        navigation = ~(evidence | (behaviour == _SCROLL))
        removes = self._removals(event, fields.rows) | self._removals(given, fields.rows)
        return read_items(fields, Reading(pages, role, behaviour, navigation, has_own_action, removes)) | {
            "action": action,
            "topic": self._topics(fields, action, pages, from_url),
            "behaviour": behaviour,
            "navigation": navigation,
            "from_url": from_url | fields.says("from_url", True),
        }

    def readings(self, step: str) -> Readings[str | None]:
        """Interpret a step that a user typed, both as a name and as a URL."""
        name = normalize("NFC", step.strip())
        page, concept_of = self._page(name), self._concept_of or (lambda _: None)
        topic = concept_of(page.address) or concept_of(page.action)
        return Readings(name, concept_of(name), page.action, topic, page.url, page.product_type, page.site)

    def _pages(self, fields: Fields, wanted: Mask) -> tuple[Distinct[Page] | None, Mask]:
        """Return the page at each row's URL, and a mask of the wanted rows, whose action it gives, that have one."""
        urls = whole_urls(fields, wanted, strict=wanted & (not fields.format.free_form))
        if urls is None:
            return None, np.zeros(fields.rows, bool)
        pages = Distinct(urls if self._keeps_queries else without_needless_queries(urls), self._page)
        if fields.format.logs_requests:
            drop_what_is_no_page(fields, urls, pages, wanted)
        too_long = pages.where(lambda page: page.action and len(page.action.encode()) > MAX_NAME_BYTES)
        fields.verdicts.give(_URL_TOO_LONG, wanted & too_long)
        return pages, wanted & pages.where(lambda page: page.action is not None)

    def _page(self, url: str | None) -> Page:
        if url and len(url) > MAX_NAME_BYTES:
            url = url.partition("#")[0]
        if url and len(url) > MAX_NAME_BYTES:
            url = url.partition("?")[0]
        return Page(url) if url and len(url) > MAX_NAME_BYTES else self._page_of(url)

    def _behaviours(self, names: pa.Array, fields: Fields) -> Any:
        behaviours = Distinct(names, self._behaviour_of)
        behaviours.reject_in(fields.verdicts)
        return behaviours.numbers(np.uint8, lambda index: 0 if isinstance(index, Reject) else index)

    def _removals(self, names: pa.Array | None, rows: int) -> Mask:
        if names is None or not self._may_name_removal(bytes(names.buffers()[2] or b"")):
            return np.zeros(rows, bool)
        return Distinct(names, self._is_removal).where()

    def _topics(
        self, fields: Fields, action: pa.Array | None, pages: Distinct[Page] | None, from_url: Mask
    ) -> pa.Array | None:
        topic, concept_of = fields.optional("topic"), self._concept_of
        if concept_of and action is not None and (topic is None or topic.null_count):
            by_address = only(from_url, pages.text(lambda page: concept_of(page.address))) if pages else None
            topic = first_filled(topic, by_address, Distinct(action, concept_of).text())
        return first_filled(topic, action)

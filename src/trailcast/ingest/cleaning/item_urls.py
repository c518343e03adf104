"""Cleans the URLs that a catalogue gives its items. Pages will link to them, so only web addresses pass."""

import pyarrow as pa
import pyarrow.compute as pc

from trailcast.config.input import InputSettings
from trailcast.ingest.cleaning.queries import without_needless_queries, without_tracking
from trailcast.ingest.cleaning.text import NO_TEXT, Distinct, as_mask
from trailcast.ingest.cleaning.urls import canonical_url, rules_read_queries
from trailcast.ingest.verdicts import Reject, Verdicts

# A browser reads `//host` and `/\host` as other sites, and ignores tabs.
_WEB_ADDRESS = r"(?i)^(https?://([^/?#\\\s]*@)?[^/?#\\\s@:][^/?#\\\s@]*([/?#]|$)|/([^/\\\t]|$))"
_PARTS = r"^(?P<page>[^?#]*)\??(?P<query>[^#]*)(?P<route>(?:#[!/].+)?)"
_CANONICAL = r"^(https?://[a-z0-9.-]+)?(/[\w.~%,+-]+)+/?$"
"""Most addresses are of this form, which needs no change. That spares them a call in Python each."""


class ItemUrls:
    """Spells each URL as events spell that page, but keeps the query, which may choose the item, less its tracking.

    >>> given = pa.array(["https://Shop.example/café?size=9&utm_source=feed#top", "javascript:alert(1)"])
    >>> ItemUrls(given, InputSettings()).urls.to_pylist()
    ['https://shop.example/caf%C3%A9?size=9', None]
    """

    def __init__(self, given: pa.Array, settings: InputSettings) -> None:
        self._given = given
        parts = pc.extract_regex(pc.if_else(pc.match_substring_regex(given, _WEB_ADDRESS), given, NO_TEXT), _PARTS)
        page, query = pc.struct_field(parts, "page"), pc.struct_field(parts, "query")
        is_canonical = pc.match_substring_regex(page, _CANONICAL)
        others = Distinct(pc.if_else(is_canonical, NO_TEXT, page), lambda url: url and canonical_url(url, settings))
        page = pc.if_else(is_canonical, page, others.text())
        query = Distinct(query, lambda text: (text and without_tracking(text)) or None).text()
        page = pc.coalesce(pc.binary_join_element_wise(page, query, "?"), page)
        self.urls: pa.Array = pc.binary_join_element_wise(page, pc.struct_field(parts, "route"), "")
        """Null where none was given, or where what was given is no web address."""

    def reject_in(self, verdicts: Verdicts) -> None:
        """Reject the rows that give something other than a web address."""
        for row in as_mask(pc.and_(self._given.is_valid(), self.urls.is_null())).nonzero()[0].tolist():
            problem = (
                f"url is {self._given[row].as_py()[:60]!r}: use an address that starts with https://, http:// or /"
            )
            verdicts.reject(row, Reject("unreadable", problem))


def as_events_have_it(urls: pa.Array, settings: InputSettings) -> pa.Array:
    """Reduce each clean URL to the one that events on its page have: a feed's links often name a variant."""
    if settings.exact_urls:
        return urls
    pages = urls if rules_read_queries(settings) else without_needless_queries(urls)
    with_query = pc.if_else(pc.match_substring(pages, "?"), pages, NO_TEXT)
    return pc.coalesce(Distinct(with_query, lambda url: url and canonical_url(url, settings)).text(), pages)

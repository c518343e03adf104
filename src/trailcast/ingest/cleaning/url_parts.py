"""Puts each event's URL together from the fields that hold its parts."""

import re
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import unquote, urljoin

import pyarrow as pa
import pyarrow.compute as pc

from trailcast.ingest.cleaning.fields import NO_VALUE, Fields
from trailcast.ingest.cleaning.text import Distinct, as_mask, first_filled, only
from trailcast.ingest.cleaning.urls import HAS_HOST
from trailcast.ingest.verdicts import MAX_RECORD_BYTES, Mask

_PARTS = re.compile(r"([^/]*//[^/?#]*)(?P<path>[^?#]*)(.*)")


def whole_urls(fields: Fields, is_page_call: Mask, strict: Mask) -> pa.Array | None:
    if (urls := fields.text("url", NO_VALUE, MAX_RECORD_BYTES, strict)) is None:
        return None
    if (queries := fields.text("query", NO_VALUE, MAX_RECORD_BYTES, strict=False)) is not None:
        urls = pc.coalesce(pc.binary_join_element_wise(urls, pc.utf8_ltrim(queries, "?"), "?"), urls)
    if pc.starts_with(urls, "https://").false_count:
        urls = _absolute(urls, fields)
    if "path" in fields and is_page_call.any():
        urls = _at_explicit_paths(urls, fields, is_page_call)
    return urls


def _absolute(urls: pa.Array, fields: Fields) -> pa.Array:
    is_relative = ~as_mask(pc.match_substring_regex(urls, HAS_HOST.pattern).fill_null(True))
    if (bases := only(is_relative, fields.optional("base_url"))) is not None:
        urls = _changed(urls, bases, _resolved)
    if (hosts := fields.optional("host")) is not None:
        origins = Distinct(hosts, lambda host: host and f"http{'s' * (not host.endswith(':80'))}://{host}").text()
        is_path = pc.and_(origins.is_valid(), pc.starts_with(urls, "/"))
        urls = pc.if_else(is_path, pc.binary_join_element_wise(origins, urls, ""), urls)
    return urls


def _at_explicit_paths(urls: pa.Array, fields: Fields, is_page_call: Mask) -> pa.Array:
    """Segment takes a page's URL from its canonical link, which a single-page app leaves as it was on landing.

    So a path that differs was given by the site, and wins. A URL that differs from the context's was given too.
    """
    paths = only(is_page_call, fields.optional("path"))
    if paths is None:
        return urls
    # This is quicker than a regular expression. It also flags URLs with a query, which `_at_path` then leaves alone.
    after_host = pc.binary_join(pc.list_slice(pc.split_pattern(urls, "/", max_splits=3), 3), "")
    differs = as_mask(pc.not_equal(after_host, pc.utf8_slice_codeunits(paths, 1)).fill_null(False))
    if differs.any() and (bases := fields.optional("base_url")) is not None:
        differs &= as_mask(pc.equal(bases, urls).fill_null(True))
    return _changed(urls, only(differs, paths), _at_path) if differs.any() else urls


def _changed(urls: pa.Array, others: pa.Array | None, change: Callable[[str, str], str]) -> pa.Array:
    """Change each URL that has a value beside it."""
    pairs = pc.binary_join_element_wise(urls, others, "\n")
    return first_filled(Distinct(pairs, lambda pair: pair and change(*pair.split("\n"))).text(), urls)


def _resolved(url: str, base: str) -> str:
    with suppress(ValueError):
        return urljoin(base, url) if "://" in base and base != url else url
    return url


def _at_path(url: str, path: str) -> str:
    """A router's own path may be only the end of the URL's, or its fragment."""
    if not (parts := _PARTS.match(url)) or parts["path"] == path:
        return url
    origin, own_path, rest = parts.groups()
    end = unquote(path).rstrip("/")
    is_same = unquote(own_path).rstrip("/").endswith(end) if end else own_path in ("", "/")
    is_route = f"#{path}" in rest or f"#!{path}" in rest
    return url if is_same or is_route or not path.startswith("/") else origin + path

"""Resolves a relative URL against its visitor's last absolute one, so that `/docs` and its full address agree."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trailcast.ingest.cleaning.text import Distinct
from trailcast.ingest.cleaning.urls import without_www
from trailcast.kernels.arrays import Ints, Keys, Records
from trailcast.kernels.compiling import compiled
from trailcast.kernels.keys import hash_name
from trailcast.kernels.text import Text, span_of, text_of
from trailcast.schemas.events import Events, with_column

_SLASH = ord("/")


class Origins(NamedTuple):
    """The keys of origins, such as `https://shop.example`, for each event."""

    new: Keys
    """The event's own, where it differs from its visitor's last."""
    assumed: Keys
    """The visitor's last, where the event's URL is relative."""

    @classmethod
    def follow(cls, events: Events, visits: Records, slots: Ints) -> "Origins":
        origins = cls(*np.zeros((2, len(events)), np.int64))
        _follow(text_of(events["url"]), visits, slots, origins)
        return origins


def origin_texts(urls: pa.Array) -> pa.Array:
    return pc.struct_field(pc.extract_regex(urls, "^(?P<origin>[^/]*/[^/]*/[^/]*)"), "origin")


def resolved(events: Events, origins: pa.Array, exact_urls: bool) -> Events:
    """Put each event's origin, which may be empty, in front of all that came from its URL."""
    hosts = origins if exact_urls else Distinct(origins, lambda text: without_www(text.rpartition("/")[2])).text()
    prefixes = {
        "url": origins,
        "page_type": hosts,
        "item": pc.if_else(pc.equal(events["item"], events["url"]), origins, ""),
        "action": (action_hosts := pc.if_else(events["from_url"], hosts, "")),
        "topic": pc.if_else(pc.equal(events["topic"], events["action"]), action_hosts, ""),
    }
    for name, prefix in prefixes.items():
        events = with_column(events, name, pc.binary_join_element_wise(prefix.fill_null(""), events[name], ""))
    return events


@compiled
def _follow(urls: Text, visits: Records, slots: Ints, origins: Origins) -> None:
    for event, slot in enumerate(slots):
        url, visit = urls.data[span_of(urls, event)], visits[slot]
        end = slashes = 0
        while end < len(url) and slashes + (url[end] == _SLASH) < 3:
            slashes, end = slashes + (url[end] == _SLASH), end + 1
        if len(url) > 0 and url[0] == _SLASH:
            origins.assumed[event] = visit.origin
        elif len(url) > 0 and hash_name(url[:end]) != visit.origin:
            origins.new[event] = visit.origin = hash_name(url[:end])

"""The known formats, with the user's mapping (`input.fields`) applied to them."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import PurePath

from trailcast.config.input import InputSettings, SourceSettings
from trailcast.ingest.formats.access_log import ACCESS_LOG
from trailcast.ingest.formats.alb import ALB
from trailcast.ingest.formats.amplitude import amplitude
from trailcast.ingest.formats.caddy import CADDY
from trailcast.ingest.formats.format import Format, KeyPath, LineFormat, Place, at
from trailcast.ingest.formats.ga4 import KEYED_LISTS, ga4, parameter
from trailcast.ingest.formats.native import native, sent
from trailcast.ingest.formats.positional import positional
from trailcast.ingest.formats.posthog import posthog
from trailcast.ingest.formats.segment import segment
from trailcast.ingest.formats.snowplow import snowplow, snowplow_tsv
from trailcast.ingest.formats.w3c import W3C, W3C_LINES
from trailcast.schemas.events import context_column, number_column

_KNOWN: dict[str, Callable[[InputSettings], Format]] = {
    "native": native,
    "segment": segment,
    "snowplow": snowplow,
    "ga4": ga4,
    "amplitude": amplitude,
    "posthog": posthog,
    "caddy": lambda _: CADDY,
    "w3c": lambda _: W3C,
}
_SAME_AS = {"rudderstack": "segment", "mixpanel": "posthog"}
_WHO_AND_WHAT = frozenset({"user_id", "anonymous_id", "action", "url", "event"})
_ALSO_GIVE = {
    "item": ("first_item", "own_id"),
    "url": ("base_url", "path", "query"),
    "timestamp": ("date",),
    "user_id": ("distinct_id",),
    "anonymous_id": ("cookie_id",),
}
"""A mapped field wins, so a format's other ways to fill it are not used."""


class Formats:
    """The formats that one topic or file may hold."""

    def __init__(self, settings: InputSettings, name: str) -> None:
        self._settings = settings
        self._source = _source_settings(settings, name)
        chosen = _SAME_AS.get(self._source.format, self._source.format)
        if chosen == "auto" and (self._source.width or not _WHO_AND_WHAT.isdisjoint(self._source.fields)):
            chosen = "native"  # the mapping describes a format of the site's own
        known = [self._mapped(make(settings)) for key, make in _KNOWN.items() if chosen in ("auto", key)]

        self.by_marker = {_paths(marker): format for format in [sent(settings), *known] for marker in format.markers}
        """The format that each set of paths indicates. If a record has several, the first here wins."""
        self.unmarked = known[0]
        self.mapped_fields = {self._field(name) for name in self._source.fields}
        self.has_envelopes = chosen != "native"
        self.width = self._source.width
        lines = (snowplow_tsv(settings), ACCESS_LOG, ALB, *W3C_LINES)
        self.lines: list[LineFormat] = [replace(each, format=self._mapped(each.format)) for each in lines]
        if self.width:
            self.lines = [positional(self.unmarked, self.width)]

    def of_table(self, columns: Iterable[str]) -> Format:
        """Choose a table's format by its marker columns. Case is ignored, but punctuation is not: `user_id` is not
        Segment's `userId`."""
        names = {name.strip().lower().replace(" ", "_") for name in columns}
        marked = (
            format
            for marker, format in self.by_marker.items()
            if all(".".join(path).lower() in names for path in marker)
        )
        return next(marked, self.unmarked)

    def _field(self, name: str) -> str:
        if name in self._settings.numbers:
            return number_column(name)
        return context_column(name) if name in self._settings.all_contexts else name

    def _mapped(self, format: Format) -> Format:
        mapping, fields = self._source.fields, dict(format.fields)
        if not mapping:
            return format
        if "url" in mapping and "event" not in fields:
            fields.pop("action", None)
        for name in (other for mapped in mapping for other in _ALSO_GIVE.get(mapped, ())):
            fields.pop(name, None)
        for name, paths in mapping.items():
            fields[self._field(name)] = tuple(place for path in paths for place in _places(path))
        if "action" in mapping and "event" in fields:  # it must also win over a page's URL and an event's name
            fields["own_action"] = fields["action"]
            fields["action"] += format.fields.get("action", ())
        maps_ids = "user_id" in mapping or "anonymous_id" in mapping
        by_address = format.ids_from_addresses or ("ip" in mapping and not maps_ids and not format.free_form)
        return replace(format, fields=fields, ids_from_addresses=by_address, ids_may_be_addresses=maps_ids)


def _paths(marker: str) -> tuple[KeyPath, ...]:
    return tuple(tuple(path.split(".")) for path in marker.split("+"))


def _source_settings(settings: InputSettings, name: str) -> SourceSettings:
    for pattern, source in settings.sources.items():
        if fnmatchcase(name, pattern) or fnmatchcase(PurePath(name).name, pattern):
            return source
    return settings


def _places(path: str) -> tuple[Place, ...]:
    """Return the places that a mapped path may mean: a dot leads into an object, or is part of a flattened key."""
    first, dot, rest = path.partition(".")
    if not dot:
        return at(path)
    return (*(parameter(rest, first) if first in KEYED_LISTS else at(path)), Place((path,)))

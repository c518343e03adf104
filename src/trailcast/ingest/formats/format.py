"""A format says where, in its records, each field of an event is found. It holds no rules: those are in `cleaning`."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from trailcast.config.input import InputSettings
from trailcast.ingest.codecs.lenient_json import unpacked
from trailcast.schemas.events import context_column, number_column

KeyPath: TypeAlias = tuple[str, ...]

ANY_VERSION = "_*"
"""At the end of a key, it matches any suffix of numbers, such as `_1` or `_1_0_2`."""


@dataclass(frozen=True)
class Place:
    """The keys that lead to a value, and a function for a value that needs more than looking up."""

    path: KeyPath
    pick: Callable[[Any], Any] | None = None


@dataclass(frozen=True, eq=False)
class Format:
    fields: Mapping[str, tuple[Place, ...]]
    """Where to look for each field of an event. The first place that holds a value is used."""
    markers: tuple[str, ...] = ()
    """Each shows that a record is in this format: a dotted path or a column, or several that `+` joins."""
    free_form: bool = False
    """Whether sites put what they like in the optional fields, so that an odd value there is no fault."""
    ids_from_addresses: bool = False
    """Whether the IP address stands for a visitor who has no id."""
    ids_may_be_addresses: bool = False
    """Whether the ids were mapped by the user, perhaps from a column of IP addresses."""
    has_batches: bool = False
    """Whether a record with a list under `batch` is an envelope, though it has one of the markers."""
    has_unique_times: bool = False
    """Whether events that are alike to the microsecond are one, as in an export whose events have no ids."""

    @property
    def paths(self) -> list[KeyPath]:
        return [place.path for places in self.fields.values() for place in places]

    @property
    def logs_requests(self) -> bool:
        """Whether its records may be any requests to a server, and not only what a tracker chose to report."""
        return "event" not in self.fields


@dataclass(frozen=True, eq=False)
class LineFormat:
    """A format whose records are lines of text."""

    split: Callable[[str], Sequence[str | None] | None]
    """Gives a line's cells, or None if the line is not in this format."""
    columns: Sequence[str]
    format: Format

    @classmethod
    def of_pattern(cls, pattern: re.Pattern[str], format: Format) -> "LineFormat":
        """Make one whose columns are the named groups of a regular expression."""
        return cls(lambda line: (match := pattern.match(line)) and match.groups(), tuple(pattern.groupindex), format)


def own_fields(settings: InputSettings) -> dict[str, str]:
    """The names of the contexts and numbers that the site has added, by their columns."""
    contexts = {context_column(name): name for name in settings.contexts}
    return contexts | {number_column(name): name for name in settings.numbers}


def at(*paths: str) -> tuple[Place, ...]:
    """Make places from dotted paths, in which a number is an index into a list.

    >>> place, = at("items.0.category")
    >>> place.path, place.pick([{"category": "hats"}])
    (('items',), 'hats')
    """
    return tuple(_place(tuple(path.split("."))) for path in paths)


def picked(path: str, pick: Callable[[Any], Any]) -> tuple[Place, ...]:
    """Make a place whose value is `pick` applied to what lies at the dotted path."""
    return (Place(tuple(path.split(".")), pick),)


def dig(value: Any, path: KeyPath) -> Any:
    """What lies at a path inside a value, or None."""
    for key in path:
        value = unpacked(value)
        if isinstance(value, list) and key.isdecimal():
            value = value[int(key)] if int(key) < len(value) else None
        elif isinstance(value, dict):
            value = value.get(key)
        else:
            return None
    return value


def listed(value: Any) -> list[Any]:
    value = unpacked(value)
    return value if isinstance(value, list) else [] if value is None else [value]


def _place(path: KeyPath) -> Place:
    for depth, key in enumerate(path):
        if depth and key.isdecimal():
            return Place(path[:depth], partial(dig, path=path[depth:]))
    return Place(path)

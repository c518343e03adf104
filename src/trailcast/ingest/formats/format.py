"""A format says where, in its records, each field of an event is found. It holds no rules: those are in `cleaning`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import orjson

KeyPath: TypeAlias = tuple[str, ...]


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
    """Keys or columns, any of which shows that a record is in this format."""
    free_form: bool = False
    """Whether sites put what they like in the optional fields, so that an odd value there is no fault."""
    ids_from_addresses: bool = False
    """Whether the IP address stands for a visitor who has no id."""
    ids_may_be_addresses: bool = False
    """Whether the ids were mapped by the user, perhaps from a column of IP addresses."""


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


def unpacked(value: Any) -> Any:
    """Parse text as JSON, which is how tables hold nested values. Invalid JSON gives None; other types pass through."""
    if not isinstance(value, str | bytes):
        return value
    try:
        return orjson.loads(value) if value else None
    except orjson.JSONDecodeError:
        return None


def listed(value: Any) -> list[Any]:
    value = unpacked(value)
    return value if isinstance(value, list) else [] if value is None else [value]


def _place(path: KeyPath) -> Place:
    for depth, key in enumerate(path):
        if depth and key.isdecimal():
            return Place(path[:depth], partial(dig, path=path[depth:]))
    return Place(path)

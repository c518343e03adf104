"""Brings a shard's tables from any earlier format to the present one, a format at a time."""

from collections.abc import Callable, Iterator, Mapping

import orjson

from trailcast.state import manifest
from trailcast.state.migrations import tables_of_format_1
from trailcast.state.rows import FORMAT_VERSION, VERSION_KEY, Changes, Row, StoredState

_MODEL_STEPS: dict[int, Callable[[Mapping[bytes, bytes]], list[Row]]] = {1: tables_of_format_1.upgrade_model}
"""By format: what to write and delete in a model table, to reach the next."""
_USER_STEPS: list[Callable[[StoredState], Iterator[list[Row]]]] = [tables_of_format_1.upgrade_users]
"""Each step finds the users that still need it, so that an interrupted upgrade can resume."""


def upgraded_model(rows: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
    """A model table in the present format."""
    table = dict(rows)
    while manifest.KEY in table and (version := manifest.format_of(table[manifest.KEY])) < FORMAT_VERSION:
        changed = table | dict(_MODEL_STEPS[version](table))
        table = {key: value for key, value in changed.items() if value is not None}
        table[manifest.KEY] = orjson.dumps(orjson.loads(table[manifest.KEY]) | {"format": version + 1})
    return table


def changes_to_upgrade(store: StoredState) -> Iterator[Changes]:
    """Yield the changes that upgrade a store, if it needs any. Write each before asking for the next."""
    if (stored := store.get("model", manifest.KEY)) and manifest.format_of(stored) < FORMAT_VERSION:
        new = upgraded_model(old := dict(store.items("model")))
        rows = [(key, new.get(key)) for key in sorted(old.keys() | new.keys()) if old.get(key) != new.get(key)]
        yield Changes(model=rows, local=[(VERSION_KEY, b"%d" % FORMAT_VERSION)])
    for step in _USER_STEPS:
        yield from (Changes(users=rows) for rows in step(store))

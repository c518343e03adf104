"""Brings a shard's model table from the format of an earlier release to the present one."""

from collections.abc import Mapping

import orjson

from trailcast.state import blobs, journal, manifest, name_ledger
from trailcast.state.name_ledger import NameLedger
from trailcast.state.rows import EVENT_COUNT_KEY, FORMAT_VERSION, Row


def changes_to_upgrade(rows: Mapping[bytes, bytes]) -> list[Row]:
    """What to write and delete. Nothing, if the table is empty or in the present format."""
    if manifest.KEY not in rows or manifest.format_of(rows[manifest.KEY]) == FORMAT_VERSION:
        return []
    changes: list[Row] = [(manifest.KEY, orjson.dumps(orjson.loads(rows[manifest.KEY]) | {"format": FORMAT_VERSION}))]
    # Format 1 kept no count of events. The steps among them are the nearest that it has.
    names = journal.Contents(NameLedger(), rows)
    steps = sum(int(name_ledger.columns(entries).steps.sum()) for entries in (*names.pages(), *names.deltas()))
    changes.append((EVENT_COUNT_KEY, b"%d" % steps))
    # It stored visitors' histories among the weights, and left pieces behind when a blob shrank.
    for name in sorted({key.rpartition(b"/")[0] for key in rows if key.startswith((b"learned/", b"fitted/"))}):
        arrays = blobs.from_rows(name, rows) or {}
        arrays.pop("drift.sample", None)
        changes += blobs.to_rows(name, arrays, rows)
    return changes


def upgraded(rows: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
    """The table as it is after those changes."""
    return {key: value for key, value in {**rows, **dict(changes_to_upgrade(rows))}.items() if value is not None}

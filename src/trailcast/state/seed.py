"""A warm start: turns the state of a replay into the first changelogs of a deployment with many shards."""

import heapq
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa

from trailcast.errors import TrailcastError
from trailcast.state import count_ledger, manifest
from trailcast.state.count_ledger import COUNTS
from trailcast.state.counts import entries_of
from trailcast.state.erasure import MARKER_PREFIX
from trailcast.state.journal import as_deltas
from trailcast.state.link_ledger import LINKS
from trailcast.state.name_ledger import NAMES
from trailcast.state.rows import EVENT_COUNT_KEY, ID_KEY, Changes, Row, StoredState
from trailcast.state.user_keys import PREFIX, shard_of_key
from trailcast.state.user_rows import LAYOUT_PREFIX, last_time_and_owner

_LAST_VISITORS, _FAR_AHEAD_MS = 5, 3_600_000
_USERS_AT_ONCE = 10_000


def history_end(store: StoredState) -> int:
    """Return the time of the last event that the state has learned, ignoring outliers far ahead of other visitors'.

    Too early an end does little harm, since a visitor's own state tells which events it has had already.
    """
    latest = heapq.nlargest(
        _LAST_VISITORS, (last_time_and_owner(value)[0] for _, value in store.items("users", PREFIX))
    )
    return max((time for time in latest if time <= latest[-1] + _FAR_AHEAD_MS), default=0)


def split(store: StoredState, count: int) -> Iterator[tuple[int, Changes]]:
    """The rows for each of `count` shards, a piece at a time."""
    rows = dict(store.items("model"))
    if manifest.KEY not in rows:
        raise TrailcastError("this state folder holds no model: make one with `trailcast replay --state`")
    for shard in range(count):
        yield shard, Changes(model=[(manifest.KEY, manifest.for_shard(rows[manifest.KEY], shard, count))])
        yield shard, Changes(model=[row for row in rows.items() if row[0].startswith((MARKER_PREFIX, LAYOUT_PREFIX))])
        yield from ((shard, Changes(model=[row])) for row in _journals(rows, shard, count))
    for key, value in rows.items():
        if key.startswith((b"learned/", b"fitted/", ID_KEY, EVENT_COUNT_KEY)):
            yield 0, Changes(model=[(key, value)])
    users = store.items("users")
    while part := list(islice(users, _USERS_AT_ONCE)):
        shards = np.array([shard_of_key(key, count) for key, _ in part])
        for shard in np.unique(shards).tolist():
            yield shard, Changes(users=[part[index] for index in np.flatnonzero(shards == shard)])


def _journals(rows: dict[bytes, bytes], shard: int, count: int) -> Iterator[Row]:
    """Yield a shard's part of the journals. Counts add up however they are divided, and shard 0 takes all the rest."""
    if shard == 0:
        for ledger in (NAMES, LINKS):
            yield from as_deltas(ledger, pa.concat_batches([_empty(ledger.schema), *entries_of(ledger, rows)]), 1)
    own = [part.filter((count_ledger.columns(part).row >> 16) % count == shard) for part in entries_of(COUNTS, rows)]
    entries = pa.concat_batches([_empty(COUNTS.schema), *own])
    # Sorting keeps a row's cells together. Any in a later delta would count as new traffic, and fade the others.
    yield from as_deltas(COUNTS, entries.sort_by("row"), 1)


def _empty(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_pylist([], schema)

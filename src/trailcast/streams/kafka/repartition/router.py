"""Sends the events that cannot be predicted where they were read to their visitors' shards, by way of the inbox."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trailcast.kernels.arrays import Flags
from trailcast.kernels.keys import keys_of
from trailcast.pipeline.batch import MAX_BATCH
from trailcast.schemas.events import Events
from trailcast.state.user_keys import devices_of, home_of
from trailcast.streams.kafka.changelog.checkpoint import NEVER
from trailcast.streams.kafka.repartition import inbox
from trailcast.streams.kafka.repartition.watermarks import watermark_of

_FORWARD_AT = 4 * MAX_BATCH
_IDS = ("visitor", "user_id", "anonymous_id", "item", "product_ids")


def is_keyed_by_visitor(events: Events, keys: pa.BinaryArray) -> Flags:
    same = pc.equal(keys.take(events["record"]), events["visitor"].view(pa.binary()))
    return np.asarray(same.fill_null(False) if same.null_count else same)


def as_links(events: Events) -> Events:
    """Blank the text that the index does not need from events with both ids, which also go to their own shards."""
    linked = pa.array(np.asarray(events["anonymous_id"].is_valid()))
    columns = [
        pc.if_else(linked, pa.scalar(None, column.type), column)
        if column.type == pa.string() and name not in _IDS and column.null_count < len(column)
        else column
        for name, column in zip(events.column_names, events.columns, strict=True)
    ]
    return pa.record_batch(columns, schema=events.schema)


def only(events: Events, chosen: Flags) -> Events:
    """Keep the chosen events, without the copy that `filter` makes even when all are chosen."""
    return events if chosen.all() else events.filter(chosen)


class Router:
    """Buffers forwarded events into a few large records. None is visible before the commit, so that adds no delay."""

    def __init__(self, shards: int, send: Callable[[int, bytes, bytes], None]) -> None:
        self._shards, self._send = shards, send
        self._outgoing = defaultdict[tuple[bytes, str], list[Events]](list)
        self.asked: set[int] = set()
        """The shards that have been sent an event to join since the last commit."""
        self.is_awaited = False
        """Whether other shards must be told where the records since the last commit end."""
        self._unmerged: list[tuple[str, int, int]] = []
        """The source, watermark and size of each forwarded batch that the merges may still hold."""

    def add(self, key: bytes, events: Events, source: str = "", *, is_awaited: bool = True) -> None:
        """Queue events under one of the inbox's keys. Those that will wait in a merge name their `source`."""
        if len(events):
            self._outgoing[key, source].append(events)
            self.is_awaited |= is_awaited
        if sum(len(part) for parts in self._outgoing.values() for part in parts) >= _FORWARD_AT:
            self.forward()

    def forward(self) -> None:
        for (key, source), parts in self._outgoing.items():
            events = pa.concat_batches(parts)
            if key == inbox.PEOPLE:
                shards = home_of(keys_of(events["user_id"]), self._shards)
            else:
                shards = devices_of(events)["kafka_hash"] % self._shards
            for shard in np.unique(shards).tolist():
                own = events.take(np.flatnonzero(shards == shard))
                for value in inbox.pack(own):
                    self._send(shard, key, value)
                if key == inbox.PEOPLE and source:
                    self.asked.add(shard)
            if source:
                self._unmerged.append((source, watermark_of(events["timestamp"].to_numpy()), len(events)))
        self._outgoing.clear()

    @property
    def has_unmerged(self) -> bool:
        return bool(self._unmerged)

    @property
    def newest_unmerged_time(self) -> int:
        return max((watermark for _, watermark, _ in self._unmerged), default=NEVER)

    def forget_merged(self, frontier: int) -> None:
        self._unmerged = [batch for batch in self._unmerged if batch[1] > frontier]

    def unmerged(self, source: str) -> int:
        """Return how many events this source has sent ahead of the slowest source."""
        return sum(size for name, _, size in self._unmerged if name == source)

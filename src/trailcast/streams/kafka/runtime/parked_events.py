"""Holds back a device's events until the profile that it was promised has come. Other devices' events go on."""

import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trailcast.kernels.arrays import Flags, Ints
from trailcast.pipeline.pipeline import Pipeline
from trailcast.schemas.events import Events
from trailcast.state.rows import Row, StoredState
from trailcast.state.user_keys import PARKED, devices_of
from trailcast.streams.kafka.changelog.checkpoint import FOREVER, ShardCheckpoint
from trailcast.streams.kafka.repartition import handovers, inbox
from trailcast.streams.kafka.repartition.handovers import ANSWER, EVENT, PROMISE, PURCHASE, REQUEST

_MOST_ROWS, _LONGEST_SECONDS = 200_000, 600
"""Past so many rows, or so long a wait, promises are given up. A profile then counts when it comes."""


class ParkedEvents:
    """All of a task's events pass through it. Those that wait are stored with each commit."""

    def __init__(
        self, pipeline: Pipeline, predict: Callable[[Events, Ints, bool], None], send: Callable[[int, Events], None]
    ) -> None:
        self._pipeline, self._predict, self._send = pipeline, predict, send
        self._rows: list[Events] = []
        self._stored_keys: dict[int, set[bytes]] = {}
        self._has_changed, self._oldest, self._oldest_since = False, 0, time.monotonic()

    @property
    def is_overdue(self) -> bool:
        return bool(self._rows) and time.monotonic() > self._oldest_since + _LONGEST_SECONDS

    def add_shard(self, shard: int, store: StoredState, schema: pa.Schema) -> None:
        stored = dict(store.items("users", PARKED))
        self._stored_keys[shard] = set(stored)
        self._rows += (inbox.unpack(value, schema) for value in stored.values())

    def process(self, events: Events, shards: Ints) -> None:
        if self._rows or handovers.has_handovers(events):
            self._oldest_since = self._oldest_since if self._rows else time.monotonic()
            self._rows.append(handovers.with_fields(events))
            self.advance()
        else:
            self._predict(events, shards, False)

    def advance(self) -> None:
        """Take each device's rows in order, up to its first promise."""
        rows = self._with_promises_kept(pa.concat_batches(self._rows))
        devices, kinds = devices_of(rows), handovers.kinds_of(rows)
        shards = (devices["kafka_hash"] % self._pipeline.users.shard_count).astype(np.int64)
        gives_up = len(rows) > _MOST_ROWS or self.is_overdue
        left = np.flatnonzero((kinds != PROMISE) | (not gives_up))
        while (is_ready := _are_ready(devices["device"][left], kinds[left])).any():
            ready, left = left[is_ready], left[~is_ready]
            if len(answers := ready[kinds[ready] == ANSWER]):
                handovers.inherit(rows.take(answers), self._pipeline)
            if len(requests := ready[kinds[ready] == REQUEST]):
                self._send(int(shards[requests[0]]), handovers.answers_to(rows.take(requests), self._pipeline))
            for row in ready[kinds[ready] == PURCHASE].tolist():
                self._pipeline.note_purchase(rows, row, rows["joined_device"][row].as_py())
            if len(events := ready[kinds[ready] == EVENT]):
                self._predict(rows.take(events), shards[events], True)
        self._rows, self._has_changed = [rows.take(left)] if len(left) else [], True
        if (oldest := int(rows["timestamp"].to_numpy()[left].min(initial=FOREVER))) != self._oldest:
            self._oldest, self._oldest_since = oldest, time.monotonic()

    def release(self, ids: Sequence[str]) -> None:
        """Give up the promises to people who have been forgotten, so that their events are dropped at once."""
        if self._rows:
            rows = pa.concat_batches(self._rows)
            are_theirs = [pc.is_in(rows[name], pa.array(ids, pa.string())) for name in ("user_id", "anonymous_id")]
            self._rows = [rows.filter(~np.logical_or(*are_theirs) | (handovers.kinds_of(rows) != PROMISE))]
            self.advance()

    def save(self, checkpoints: Mapping[int, ShardCheckpoint]) -> dict[int, list[Row]]:
        """Return the shards' changes to their `users` tables, and note in their checkpoints how old the rows are."""
        changes: dict[int, list[Row]] = {}
        for shard, checkpoint in checkpoints.items() if self._has_changed else ():
            parts = (
                rows.filter(devices_of(rows)["kafka_hash"] % self._pipeline.users.shard_count == shard)
                for rows in self._rows
            )
            own = [rows for rows in parts if len(rows)]
            values = (value for rows in own for value in inbox.pack(rows))
            stored = {PARKED + b"%06d" % number: value for number, value in enumerate(values)}
            changes[shard] = [*((key, None) for key in self._stored_keys[shard] - stored.keys()), *stored.items()]
            self._stored_keys[shard] = set(stored)
            checkpoint.parked_since = min((int(rows["timestamp"].to_numpy().min()) for rows in own), default=None)
        self._has_changed = False
        return changes

    def _with_promises_kept(self, rows: Events) -> Events:
        """Put each answer in the place of its promise."""
        kinds = handovers.kinds_of(rows)
        if not (kinds == ANSWER).any():
            return rows
        order = np.arange(len(rows))
        chosen = np.flatnonzero((kinds == PROMISE) | (kinds == ANSWER))
        moves = zip(
            *(rows[name].take(chosen).to_pylist() for name in ("user_id", "next_device", "timestamp")), strict=True
        )
        promises: dict[tuple[object, ...], list[int]] = {}
        for row, move in zip(chosen.tolist(), moves, strict=True):
            if kinds[row] == PROMISE:
                promises.setdefault(move, []).append(row)
            elif promises.get(move):
                order[promises[move].pop(0)], order[row] = row, -1
        return rows.take(order[order >= 0])


def _are_ready(devices: Ints, kinds: Ints) -> Flags:
    """Flag each device's events before its first other row or, if there are none, that row, unless it is a promise.

    >>> _are_ready(np.array([1, 1, 1, 2, 2, 3]), np.array([EVENT, REQUEST, EVENT, ANSWER, EVENT, PROMISE])).tolist()
    [True, False, False, True, False, False]
    """
    _, firsts, device_of_row = np.unique(devices, return_index=True, return_inverse=True)
    barriers, places = np.full(len(firsts), len(devices)), np.arange(len(devices))
    np.minimum.at(barriers, device_of_row[kinds != EVENT], places[kinds != EVENT])
    return np.asarray((places < barriers[device_of_row]) | ((places == firsts[device_of_row]) & (kinds != PROMISE)))

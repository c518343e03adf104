"""Erases users from a shard: those who ask to be forgotten, and those who have long been idle."""

from collections.abc import Sequence
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from trailcast.kernels.arrays import Ints, Key, Keys, Record, Records
from trailcast.kernels.compiling import compiled, inner
from trailcast.kernels.hash_table import HashTable, claim, find
from trailcast.kernels.keys import combine, keys_of
from trailcast.sessions.visitor import last_time_and_owner
from trailcast.state.rows import Changes, StoredState
from trailcast.state.users import Users, device_of

_MARKER = np.dtype([("key", "i8"), ("shard", "i8"), ("time", "i8")])
_MARKER_PREFIX = b"forgotten/"
_LEAST_SWEEP = 256
_SWEEPS_PER_LIFETIME = 20


def new_markers() -> HashTable:
    """One table serves all of a pipeline's shards."""
    return HashTable(_MARKER)


@inner
def marker_of(markers: Records, key: Key, shard: int) -> Record:
    return markers[find(markers, combine(key, shard))]


class Erasure:
    """A forgotten id leaves a marker, its hash and a time, so that earlier events cannot bring it back."""

    def __init__(self, shard: int, store: StoredState, users: Users, markers: HashTable) -> None:
        self._shard, self._store, self._users, self._markers = shard, store, users, markers
        self._changes = Changes()
        stored = store.items("model", _MARKER_PREFIX)
        self._mark({int(key.removeprefix(_MARKER_PREFIX)): int(time) for key, time in stored})
        self._cursor = b""
        self._next_sweep = 0

    def forget(self, ids: Sequence[str], now: int) -> list[Record]:
        """Erase each id's rows, on all of a user's devices. Returns what they held."""
        keys, named = set(keys_of(pa.array(ids, pa.string())).tolist()) - {0}, {name.encode() for name in ids}
        stored = ((row_key, *last_time_and_owner(value)) for row_key, value in self._store.items("users"))
        found = {
            row_key: (last_time, owner)
            for row_key, last_time, owner in chain(stored, self._users.in_memory(self._shard))
            if owner in keys or device_of(row_key) in named
        }
        erased = [state for row_key in found if (state := self._users.peek(row_key)) is not None]
        self._users.discard(set(found))
        self._changes.users += [(row_key, None) for row_key in found]

        times = dict.fromkeys(keys, now)
        # A guest's row key hashes to no device's key, so the device that they shared stays in use.
        for device, (last_time, owner) in zip(
            keys_of(pa.array(found, pa.binary())).tolist(), found.values(), strict=True
        ):
            for key in {device} | (keys & {owner}):
                times[key] = max(times.get(key, now), last_time)
        self._mark(times)
        self._changes.model += [(_MARKER_PREFIX + b"%d" % key, b"%d" % time) for key, time in times.items()]
        return erased

    def take_changes(self) -> Changes:
        changes, self._changes = self._changes, Changes()
        return changes

    def sweep(self, clock: int, lifetime: int, users_saved: int) -> None:
        """Look a little further for idle users, faster than new ones are saved. A sweep begins only now and then."""
        if not self._cursor and clock < self._next_sweep:
            return
        horizon, limit = clock - lifetime, _LEAST_SWEEP + 2 * users_saved
        rows = list(islice(self._store.items("users", start=self._cursor), limit))
        self._changes.users += [(key, None) for key, value in rows if last_time_and_owner(value)[0] < horizon]
        self._cursor = rows[-1][0] + b"\0" if len(rows) == limit else b""
        if not self._cursor:
            self._next_sweep = clock + lifetime // _SWEEPS_PER_LIFETIME
            stale = [(key, None) for key, time in self._store.items("model", _MARKER_PREFIX) if int(time) < horizon]
            self._changes.model[:0] = stale  # first, as the same id may just have been forgotten again
            markers = self._markers.slots
            self._markers.remove((markers["shard"] == self._shard) & (markers["time"] < horizon))

    def _mark(self, times: dict[int, int]) -> None:
        if times:
            markers = self._markers
            markers.reserve(len(times))
            _mark(markers.slots, markers.used, self._shard, np.array(list(times)), np.array(list(times.values())))


@compiled
def _mark(markers: Records, used: Ints, shard: int, keys: Keys, times: Ints) -> None:
    for index, key in enumerate(keys):
        marker = markers[claim(markers, used, combine(key, shard))]
        marker.shard, marker.time = shard, times[index]

"""Erases users from a shard: those who ask to be forgotten, and those who have long been idle."""

from collections.abc import Sequence
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from trailcast.compiled import compiled
from trailcast.models.arrays import Ints, Keys, Record, Records
from trailcast.models.keys import keys_of
from trailcast.models.table import Table, claim
from trailcast.pipeline.users import Users, device_of
from trailcast.pipeline.visitor import last_time_and_owner
from trailcast.schemas.state import Changes, StoredState

_MARKER = np.dtype([("key", "i8"), ("time", "i8")])
_MARKER_PREFIX = b"forgotten/"
_LEAST_SWEEP = 256
_SWEEPS_PER_LIFETIME = 20


class Erasure:
    """A forgotten id leaves a marker, its hash and a time, so that earlier events cannot bring it back."""

    def __init__(self, store: StoredState, users: Users) -> None:
        self._store, self._users = store, users
        self._changes = Changes()
        self.forgotten = Table(_MARKER)
        markers = store.items("model", _MARKER_PREFIX)
        self._mark({int(key.removeprefix(_MARKER_PREFIX)): int(time) for key, time in markers})
        self._cursor = b""
        self._next_sweep = 0

    def forget(self, ids: Sequence[str], now: int) -> list[Record]:
        """Erase each id's rows, on all of a user's devices. Returns what they held."""
        keys, named = set(keys_of(pa.array(ids, pa.string())).tolist()) - {0}, {name.encode() for name in ids}
        stored = ((row_key, *last_time_and_owner(value)) for row_key, value in self._store.items("users"))
        found = {
            row_key: (last_time, owner)
            for row_key, last_time, owner in chain(stored, self._users.in_memory())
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
            markers = self.forgotten.slots
            stale = (markers["key"] != 0) & (markers["time"] < horizon)
            self._changes.model += [(_MARKER_PREFIX + b"%d" % key, None) for key in markers["key"][stale]]
            self.forgotten.remove(stale)

    def _mark(self, times: dict[int, int]) -> None:
        if times:
            self.forgotten.reserve(len(times))
            _mark(self.forgotten.slots, self.forgotten.used, np.array(list(times)), np.array(list(times.values())))


@compiled
def _mark(markers: Records, used: Ints, keys: Keys, times: Ints) -> None:
    for index, key in enumerate(keys):
        markers[claim(markers, used, key)].time = times[index]

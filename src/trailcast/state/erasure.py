"""Erases users from a shard: those who ask to be forgotten, and those who have long been idle."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
import pyarrow as pa

from trailcast.kernels.arrays import Flags, Ints, Keys, Record
from trailcast.kernels.hash_table import HashTable
from trailcast.sessions.identity import forgotten_among, mark_forgotten
from trailcast.state.people import REFRESH_MS, Entry
from trailcast.state.rows import Changes, StoredState
from trailcast.state.user_keys import PERSON, PREFIX, as_bytes, from_bytes, owned_key, user_keys_of, without_guest
from trailcast.state.user_rows import last_time_and_owner
from trailcast.state.users import Users

MARKER_PREFIX = b"forgotten/"
_LEAST_SWEEP = 256
_SWEEPS_PER_LIFETIME = 20
"""More sweeps delete an idle user sooner after their expiry, and read the whole table more often."""


class Erasure:
    """Erases one shard's users. A forgotten id leaves a marker, its hash and a time, that blocks its earlier events."""

    def __init__(self, shard: int, store: StoredState, users: Users, markers: HashTable) -> None:
        self._shard, self._store, self._users, self._markers = shard, store, users, markers
        self._changes = Changes()
        stored = store.items("model", MARKER_PREFIX)
        self._mark({int(key.removeprefix(MARKER_PREFIX)): int(time) for key, time in stored})
        self._cursor = b""
        self._next_sweep = 0

    def forget(self, ids: Sequence[str], now: int) -> dict[bytes, Record]:
        """Erase each id's rows, on all of a user's devices. Returns what they held, by their keys."""
        devices = user_keys_of(pa.array(list(filter(None, ids)), pa.string()))
        keys = set(devices["device"].tolist())
        row_keys = self._users.unstored_keys(self._shard, devices["device"])
        for device in as_bytes(devices[devices["kafka_hash"] % self._users.shard_count == self._shard]):
            row_keys += (key for key, _ in self._store.items("users", without_guest(device)))
        for start in map(owned_key, keys):
            row_keys += (key.removeprefix(start) for key, _ in self._store.items("users", start))
        erased = {row_key: state for row_key in row_keys if (state := self._users.peek(row_key)) is not None}
        self._users.discard(set(erased))
        for row_key, state in erased.items():
            self._delete(row_key, int(state["visit"]["owner"]))

        times = dict.fromkeys(keys, now)
        for row_key, state in zip(from_bytes(list(erased)), erased.values(), strict=True):
            own_device = set() if row_key["guest"] else {int(row_key["device"])}  # a shared one stays in use
            for key in own_device | (keys & {int(state["visit"]["owner"])}):
                times[key] = max(times.get(key, now), int(state["visit"]["last_time"]))
        self._mark(times)
        self._changes.model += [(MARKER_PREFIX + b"%d" % key, b"%d" % time) for key, time in times.items()]
        return erased

    def take_changes(self) -> Changes:
        changes, self._changes = self._changes, Changes()
        return changes

    def sweep(self, clock: int, lifetime: int, users_saved: int) -> bool:
        """Scan the next stretch of the table and delete idle users. Returns whether there were any.

        Each call reads more rows than were just saved, so that a sweep always ends. The next begins only after a pause.
        """
        if not self._cursor and clock < self._next_sweep:
            return False
        horizon, limit, deleted = clock - lifetime, _LEAST_SWEEP + 2 * users_saved, len(self._changes.users)
        rows = list(islice(self._store.items("users", start=self._cursor), limit))
        for key, value in rows:
            if key.startswith(PREFIX) and (header := last_time_and_owner(value))[0] < horizon:
                self._delete(key, header[1])
            elif key.startswith(PERSON) and Entry.of(value).time < horizon - REFRESH_MS:
                self._changes.users.append((key, None))
        self._cursor = rows[-1][0] + b"\0" if len(rows) == limit else b""
        if not self._cursor:
            self._next_sweep = clock + lifetime // _SWEEPS_PER_LIFETIME
            stale = [(key, None) for key, time in self._store.items("model", MARKER_PREFIX) if int(time) < horizon]
            self._changes.model[:0] = stale  # first, as the same id may just have been forgotten again
            markers = self._markers.slots
            self._markers.remove((markers["shard"] == self._shard) & (markers["time"] < horizon))
        return len(self._changes.users) > deleted

    def are_forgotten(self, keys: Keys, times: Ints) -> Flags:
        return forgotten_among(self._markers, np.full(len(keys), self._shard), keys, times)

    def _delete(self, row_key: bytes, owner: int) -> None:
        self._changes.users += [(row_key, None), *[(owned_key(owner, row_key), None)] * (owner != 0)]

    def _mark(self, times: dict[int, int]) -> None:
        if times:
            markers = self._markers
            markers.reserve(len(times))
            mark_forgotten(
                markers.slots, markers.used, self._shard, np.array(list(times)), np.array(list(times.values()))
            )

"""The index from each known user to the device that they used last, which an event with only a user id joins."""

import struct
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trailcast.kernels.arrays import Flags, Ints, Keys
from trailcast.kernels.keys import keys_of
from trailcast.schemas.events import Events, with_column
from trailcast.state.rows import Row, StoredState
from trailcast.state.user_keys import as_bytes, home_of, person_key, user_keys_of

_HEADER = struct.Struct("<qB")
_MOST_MOVES, _HOUR_MS = 8, 3_600_000
"""A profile follows so many moves within an hour. An account that many share would otherwise move with each event."""
REFRESH_MS = 86_400_000
"""An entry's time only serves to expire it, so it is rewritten this seldom."""
_MOST_CACHED = 100_000


class Entry(NamedTuple):
    time: int
    device: bytes
    moves: int = 0
    """How many there have been within the hour of `time`."""

    @classmethod
    def of(cls, stored: bytes) -> "Entry":
        time, moves = _HEADER.unpack_from(stored)
        return cls(time, stored[_HEADER.size :], moves)

    def moves_by(self, time: int) -> int:
        return self.moves if time // _HOUR_MS == self.time // _HOUR_MS else 0

    def to_bytes(self) -> bytes:
        return _HEADER.pack(self.time, self.moves) + self.device


class Move(NamedTuple):
    """A known user has come to a device, which is to inherit their profile from the one that they left."""

    row: int
    """The index of their first event on the new device."""
    left: bytes
    came_to: bytes
    is_guess: bool
    """True if they had used no device, so that `left` is their user id's own row, which may not exist."""


class People:
    """A write-back cache of the index. Each entry belongs to its user's home shard."""

    def __init__(self, stores: Mapping[int, StoredState], shards: int) -> None:
        self._stores, self._shards = stores, shards
        self._cached: dict[int, Entry | None] = {}
        self._changed: set[int] = set()
        self.has_evicted = False

    def device_of(self, person: int) -> bytes | None:
        """The key of the device that a user used last, if their home shard is here."""
        if person not in self._cached and (store := self._stores.get(home_of(person, self._shards))):
            return (stored := store.get("users", person_key(person))) and Entry.of(stored).device
        return (entry := self._cached.get(person)) and entry.device

    def join(self, events: Events, is_forgotten: Callable[[Keys, Ints], Flags]) -> tuple[Events, list[Move]]:
        """Follow each user from device to device, and give their events that name none the latest. They are in order.

        Only a user's first event after each change is looked at in Python.
        """
        people, times = keys_of(events["user_id"]), events["timestamp"].to_numpy()
        devices = keys_of(events["anonymous_id"])
        rows = np.flatnonzero((people != 0) & ~is_forgotten(people, times))
        rows = rows[np.argsort(people[rows], kind="stable")]
        is_first = np.ones(len(rows), np.bool_)
        is_first[1:] = (np.diff(people[rows]) != 0) | (np.diff(devices[rows]) != 0)
        firsts, lasts = rows[is_first], rows[np.roll(is_first, -1)]
        self._load(np.unique(people[firsts]).tolist())

        own, named = (as_bytes(user_keys_of(events[name].take(firsts))) for name in ("user_id", "anonymous_id"))
        runs = (each.tolist() for each in (firsts, people[firsts], devices[firsts], times[firsts], times[lasts]))
        joined, moves, without_device = list[bytes | None](), list[Move](), set[int]()
        for own_row, device, row, person, is_named, start, end in zip(own, named, *runs, strict=True):
            entry = self._cached[person]
            joined.append(entry.device if entry and not is_named else None)
            if not is_named:
                without_device.add(person)
            elif entry is None or (end >= entry.time and (device != entry.device or end > entry.time + REFRESH_MS)):
                left, so_far = entry.device if entry else own_row, entry.moves_by(start) if entry else 0
                if is_followed := left != device and so_far < _MOST_MOVES:
                    moves.append(Move(row, left, device, entry is None and person not in without_device))
                self._put(person, Entry(start, device, so_far + is_followed))
        if any(joined):
            run_of_row = np.full(len(events), len(joined))
            run_of_row[rows] = np.cumsum(is_first) - 1
            events = with_column(events, "joined_device", pa.array([*joined, None], pa.binary()).take(run_of_row))
        return events, sorted(moves)

    def adopt(self, entries: Mapping[int, Entry]) -> None:
        """Add entries that were made elsewhere, unless later ones are known."""
        self._load(entries)
        for person, entry in entries.items():
            self._put(person, max(entry, self._cached[person] or entry))

    def forget(self, people: Iterable[int]) -> None:
        self._load(people := list(people))
        for person in filter(self._cached.get, people):
            self._put(person, None)

    def drop_shard(self, shard: int) -> None:
        self._cached = {
            person: entry for person, entry in self._cached.items() if home_of(person, self._shards) != shard
        }

    def save(self) -> dict[int, list[Row]]:
        """Return each shard's rows that changed since the last call. If the cache is full, empty it."""
        rows: dict[int, list[Row]] = {shard: [] for shard in self._stores}
        for person in sorted(self._changed):
            entry = self._cached[person]
            rows[home_of(person, self._shards)].append((person_key(person), entry and entry.to_bytes()))
        self._changed, self.has_evicted = set(), self.is_full
        if self.has_evicted:
            self._cached = {}
        return rows

    @property
    def is_full(self) -> bool:
        return len(self._cached) > _MOST_CACHED

    def _put(self, person: int, entry: Entry | None) -> None:
        self._cached[person] = entry
        self._changed.add(person)

    def _load(self, people: Iterable[int]) -> None:
        missing = [person for person in people if person not in self._cached]
        for shard in {home_of(person, self._shards) for person in missing}:
            at_home = [person for person in missing if home_of(person, self._shards) == shard]
            stored = self._stores[shard].get_many("users", list(map(person_key, at_home)))
            self._cached |= {
                person: Entry.of(row) if row else None for person, row in zip(at_home, stored, strict=True)
            }

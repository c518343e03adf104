"""The index from each known user to the device that they used last, which an event with only a user id joins."""

import struct
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trailcast.config.input import STANDARD_BEHAVIOURS
from trailcast.kernels.arrays import Flags
from trailcast.kernels.keys import keys_of
from trailcast.schemas.events import Events, with_column
from trailcast.state.rows import Row, StoredState
from trailcast.state.user_keys import USER_KEY, as_bytes, home_of, person_key, user_keys_of

REFRESH_MS = 60_000
"""How far an entry's time may lag. It tells a late event from a return to a device, and expires the entry."""
_HEADER = struct.Struct("<qBq")
_MOST_MOVES, _HOUR_MS = 8, 3_600_000
"""A profile follows so many moves within an hour. An account that many share would otherwise move with each event."""
_MOST_CACHED = 100_000
_BUY = STANDARD_BEHAVIOURS.index("buy")


class Entry(NamedTuple):
    time: int
    device: bytes
    moves: int = 0
    """How many there have been within the hour of `time`."""
    moved_at: int = 0
    previous: bytes = b""
    """The device that was left then."""

    @classmethod
    def of(cls, stored: bytes) -> "Entry":
        (time, moves, moved_at), devices = _HEADER.unpack_from(stored), stored[_HEADER.size :]
        return cls(time, devices[: USER_KEY.itemsize], moves, moved_at, devices[USER_KEY.itemsize :])

    def to_bytes(self) -> bytes:
        return _HEADER.pack(self.time, self.moves, self.moved_at) + self.device + self.previous

    def moves_by(self, time: int) -> int:
        return self.moves if time // _HOUR_MS == self.time // _HOUR_MS else 0


class Move(NamedTuple):
    """A known user has come to a device, which is to inherit their profile from the one that they left."""

    row: int
    """The index of their first event on the new device."""
    left: bytes
    came_to: bytes
    is_guess: bool
    """True if they had used no device, so that `left` is their user id's own row, which may not exist."""


class Purchase(NamedTuple):
    """A purchase that a device did not see, though a session there may have put its items in the cart."""

    row: int
    device: bytes


class Joined(NamedTuple):
    events: Events
    moves: list[Move]
    purchases: list[Purchase]


class _Run(NamedTuple):
    """A user's consecutive events from one device, or from none. A purchase is a run by itself."""

    row: int
    person: int
    own_row: bytes
    device: bytes
    names_device: bool
    is_purchase: bool
    start: int
    end: int


class People:
    """A write-back cache of the index. Each entry belongs to its user's home shard."""

    def __init__(self, stores: Mapping[int, StoredState], shards: int, gap: int) -> None:
        self._stores, self._shards, self._gap = stores, shards, gap
        self._cached: dict[int, Entry | None] = {}
        self._changed: set[int] = set()
        self.has_evicted = False

    def device_of(self, person: int) -> bytes | None:
        """The key of the device that a user used last, if their home shard is here."""
        if person not in self._cached and (store := self._stores.get(home_of(person, self._shards))):
            return (stored := store.get("users", person_key(person))) and Entry.of(stored).device
        return (entry := self._cached.get(person)) and entry.device

    def join(self, events: Events, is_wanted: Flags, now: int) -> Joined:
        """Follow each user from device to device, and give their events that name none the latest."""
        people, devices = keys_of(events["user_id"]), keys_of(events["anonymous_id"])
        times, buys = np.minimum(events["timestamp"].to_numpy(), now), events["behaviour"].to_numpy() == _BUY
        rows = np.flatnonzero((people != 0) & is_wanted)
        rows = rows[np.argsort(people[rows], kind="stable")]
        is_first = np.ones(len(rows), np.bool_)
        is_first[1:] = (np.diff(people[rows]) != 0) | (np.diff(devices[rows]) != 0) | buys[rows[1:]] | buys[rows[:-1]]
        firsts, lasts = rows[is_first], rows[np.roll(is_first, -1)]
        self._load(np.unique(people[firsts]).tolist())

        keys = (as_bytes(user_keys_of(events[name].take(firsts))) for name in ("user_id", "anonymous_id"))
        facts = (each.tolist() for each in (devices[firsts] != 0, buys[firsts], times[firsts], times[lasts]))
        found, joined, without_device = Joined(events, [], []), list[bytes | None](), set[int]()
        for run in map(_Run, firsts.tolist(), people[firsts].tolist(), *keys, *facts):
            if run.names_device:
                self._link(run, run.person in without_device, found)
            else:
                without_device.add(run.person)
            entry = self._cached[run.person]
            joined.append(entry.device if entry and not run.names_device and entry.device != run.own_row else None)
            if run.is_purchase:
                self._note_purchase(run, entry, found)
        if any(joined):
            run_of_row = np.full(len(events), len(joined))
            run_of_row[rows] = np.cumsum(is_first) - 1
            events = with_column(events, "joined_device", pa.array([*joined, None], pa.binary()).take(run_of_row))
        return Joined(events, sorted(found.moves), sorted(found.purchases))

    def _link(self, run: _Run, has_own_row: bool, found: Joined) -> None:
        entry = (known := self._cached[run.person]) or Entry(0, run.own_row)
        if entry.device == run.device:
            if not known or run.end > entry.time + REFRESH_MS:
                self._put(run.person, entry._replace(time=run.end, moves=entry.moves_by(run.end)))
        elif run.end >= entry.time:
            if is_followed := entry.moves_by(run.start) < _MOST_MOVES:
                found.moves.append(Move(run.row, entry.device, run.device, not known and not has_own_row))
            if known and entry.device == run.own_row and run.start <= entry.time + self._gap:
                found.purchases.append(Purchase(run.row, run.device))  # a guest has ordered, and only now logs in
            previous = entry.device * (entry.device != run.own_row)
            self._put(
                run.person, Entry(run.end, run.device, entry.moves_by(run.end) + is_followed, run.start, previous)
            )

    def _note_purchase(self, run: _Run, entry: Entry | None, found: Joined) -> None:
        if entry is None or entry.device == run.own_row:
            self._put(run.person, Entry(run.end, run.own_row))
        elif entry.previous and run.start <= entry.moved_at + self._gap:
            found.purchases.append(Purchase(run.row, entry.previous))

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

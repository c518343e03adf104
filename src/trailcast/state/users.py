"""A write-back cache of the active visitors' rows, over the shards' `users` tables."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from trailcast.kernels.arrays import Ints, Key, Keys, Record, Records, words_of
from trailcast.kernels.compiling import compiled, inner
from trailcast.kernels.hash_table import HashTable, claim, find, prefetch
from trailcast.kernels.keys import combine
from trailcast.sessions.identity import find_guests
from trailcast.state.rows import Row, StoredState
from trailcast.state.user_keys import PREFIX, USER_KEY, as_bytes, from_bytes, key_of_guest, owned_key, shard_of_key
from trailcast.state.user_rows import UserLayout

_PLACE = np.dtype([("key", "i8"), ("slot", "i8")])
_LOOK_AHEAD = 8
_HEADROOM = 8192
_FREE = -1
_UNPACKED_AT_ONCE = 1024


class Users:
    def __init__(self, layout: UserLayout, max_bytes: int, shard_count: int) -> None:
        self.layout, self.shard_count = layout, shard_count
        self.stores: dict[int, StoredState] = {}
        self._capacity = max(max_bytes // layout.dtype.itemsize, 1000)
        self._places = HashTable(_PLACE)
        self.rows, self._keys = np.zeros(0, layout.dtype), np.zeros(0, USER_KEY)
        self._last_used, self._shards, self._indexed = np.zeros((3, 0), np.int64)
        self._free = np.zeros(0, np.int64)
        self._erased: set[bytes] = set()
        """Rows that the store still holds, until the next checkpoint deletes them."""
        self._being_erased: set[bytes] = set()
        """Those that the last checkpoint deletes, which may not have reached the store yet."""
        self._batches = self._saved_at = self._stored_at = 0
        self.has_evicted = False
        """Whether the last `save` made visitors leave memory."""

    @property
    def is_full(self) -> bool:
        return len(self._places) > self._capacity

    def slots_for(self, devices: Records, shards: Ints, known_users: Keys) -> Ints:
        """Return the index in `rows` of each event's visitor, loading any not in memory and marking all as changed."""
        self._batches += 1
        slots = self._load(devices, shards)
        is_guest = np.zeros(len(slots), np.bool_)
        find_guests(self.rows["visit"], slots, known_users, is_guest)
        if is_guest.any():
            guests = devices[is_guest]
            guests["guest"] = known_users[is_guest]
            slots[is_guest] = self._load(guests, shards[is_guest])
            for field in ("owner", "guest"):
                self.rows["visit"][field][slots[is_guest]] = guests["guest"]
        return slots

    def keys_at(self, slots: Ints) -> Records:
        return self._keys[slots]

    def peek(self, row_key: bytes) -> Record | None:
        """Return a copy of one visitor's state from memory or from its store, without caching it."""
        if (slot := self._slot_of(row_key)) != _FREE:
            return self.rows[slot : slot + 1].copy()[0]
        store = self.stores.get(shard_of_key(row_key, self.shard_count))
        stored = store and not self._is_erased(row_key) and store.get("users", row_key)
        return self.layout.unpacked([stored], store)[0] if store and stored else None

    def peek_person(self, device: bytes, person: int) -> Record | None:
        """Like `peek`, for a known user on a device of which they may be a guest."""
        state = self.peek(device)
        if state is not None and state["visit"]["owner"] in (0, person):
            return state
        return self.peek(key_of_guest(device, person))

    def first_stored(self, shard: int, limit: int) -> Iterator[Records]:
        """Copies of some of a shard's stored visitors, a few at a time. Keys are hashes, so they are a fair sample."""
        values = (value for _, value in islice(self.stores[shard].items("users", PREFIX), limit))
        while stored := list(islice(values, _UNPACKED_AT_ONCE)):
            yield self.layout.unpacked(stored, self.stores[shard])

    def unstored_keys(self, shard: int, people: Keys) -> list[bytes]:
        """The row keys of a shard's visitors whose device or owner is one of these, and who may not be stored yet."""
        slots = np.flatnonzero((self._last_used > self._stored_at) & (self._shards == shard))
        is_theirs = np.isin(self._keys["device"][slots], people) | np.isin(self.rows["visit"]["owner"][slots], people)
        return as_bytes(self._keys[slots[is_theirs]])

    def discard(self, row_keys: set[bytes]) -> None:
        self._erased |= row_keys
        self._release([slot for slot in map(self._slot_of, row_keys) if slot != _FREE])

    def drop_shard(self, shard: int) -> None:
        self._release(np.flatnonzero(self._shards == shard))

    def save(self) -> dict[int, list[Row]]:
        """Return each shard's rows that changed since the last call. If memory is full, evict those idle longest."""
        changed = np.flatnonzero(self._last_used > self._saved_at)
        self._stored_at, self._saved_at = self._saved_at, self._batches
        self._erased = {key for key in self._erased if self._slot_of(key) == _FREE}  # the others have come back
        self._being_erased, self._erased = self._erased, set()
        is_blank = self.rows["visit"]["events"][changed] == 0  # their only events were dropped
        self._release(changed[is_blank])
        changed = changed[~is_blank]
        rows: dict[int, list[Row]] = {shard: [] for shard in self.stores}
        packed = zip(as_bytes(self._keys[changed]), self.layout.pack(self.rows, changed), strict=True)
        for shard, row in zip(self._shards[changed].tolist(), packed, strict=True):
            rows[shard].append(row)
        for shard, key in self._index_keys(changed):
            rows[shard].append((key, b""))
        self.has_evicted = self.is_full
        if self.is_full:
            self._release(np.argsort(self._last_used)[: -(self._capacity // 2)])
        return rows

    def _index_keys(self, slots: Ints) -> Iterator[tuple[int, bytes]]:
        """List each row under its owner once in every session, since a sweep may have erased it before that."""
        visits = self.rows["visit"]
        owners, stamps = visits["owner"][slots], visits["owner"][slots] ^ visits["started"][slots]
        is_due = (owners != 0) & (owners != self._keys["device"][slots]) & (stamps != self._indexed[slots])
        self._indexed[slots] = stamps
        keys = map(owned_key, owners[is_due].tolist(), as_bytes(self._keys[slots[is_due]]))
        return zip(self._shards[slots[is_due]].tolist(), keys, strict=True)

    def _is_erased(self, row_key: bytes) -> bool:
        return row_key in self._erased or row_key in self._being_erased

    def _slot_of(self, row_key: bytes) -> int:
        key = from_bytes([row_key])[0]
        return _find_slot(self._places.slots, int(key["device"]), int(key["guest"]))

    def _load(self, keys: Records, shards: Ints) -> Ints:
        self._make_room(len(keys))
        slots, newcomers = np.empty((2, len(keys)), np.int64)
        devices, guests = keys["device"].copy(), keys["guest"].copy()
        count = _assign(self._places.slots, self._places.used, devices, guests, self._free, slots, newcomers)
        self._last_used[slots] = self._batches
        if count:
            newcomers, self._free = newcomers[:count], self._free[count:]
            taken = slots[newcomers]
            self._keys[taken] = keys[newcomers]
            self._shards[taken] = shards[newcomers]
            for shard in np.bincount(shards[newcomers]).nonzero()[0].tolist():
                self._read(taken[shards[newcomers] == shard], self.stores[shard])
        return slots

    def _read(self, slots: Ints, store: StoredState) -> None:
        """Fill the rows of visitors who have just come, if the store knows them."""
        row_keys = as_bytes(self._keys[slots])
        stored = store.get_many("users", row_keys)
        if self._erased or self._being_erased:
            stored = [None if self._is_erased(key) else row for key, row in zip(row_keys, stored, strict=True)]
        if found := list(filter(None, stored)):
            self.layout.unpack(found, self.rows, slots[np.fromiter(map(bool, stored), np.bool_, len(slots))], store)

    def _make_room(self, more: int) -> None:
        self._places.reserve(more)
        if len(self._free) < more:
            # The OS commits no memory to untouched pages, so the whole capacity is allocated at once.
            held, size = len(self.rows), max(len(self.rows), self._capacity) + 2 * max(more, _HEADROOM)
            rows = np.zeros(size, self.layout.dtype)
            words_of(rows)[:held] = words_of(self.rows)
            self.rows = rows
            by_slot = self._last_used, self._shards, self._indexed
            self._last_used, self._shards, self._indexed = (np.pad(each, (0, size - held)) for each in by_slot)
            self._keys = np.concatenate([self._keys, np.zeros(size - held, USER_KEY)])
            self._free = np.flatnonzero(self._last_used == 0)

    def _release(self, slots: Ints | list[int]) -> None:
        leaving = np.zeros(len(self.rows), np.bool_)
        leaving[slots] = self._last_used[slots] > 0
        if leaving.any():
            self._places.remove(leaving[self._places.slots["slot"]])
            words_of(self.rows)[leaving] = 0
            self._keys[leaving] = self._last_used[leaving] = self._indexed[leaving] = 0
            self._free = np.flatnonzero(self._last_used == 0)


@inner
def _place_key(device: Key, guest: Key) -> Key:
    return combine(device, guest) if guest else device


@compiled
def _assign(places: Records, used: Ints, devices: Keys, guests: Keys, free: Ints, slots: Ints, newcomers: Ints) -> int:
    """Give each event its visitor's slot, and list the events whose visitor was not in memory. Returns how many."""
    count = 0
    for event, device in enumerate(devices):
        prefetch(places, devices[min(event + _LOOK_AHEAD, len(devices) - 1)])
        before = used[0]
        place = places[claim(places, used, _place_key(device, guests[event]))]
        if used[0] > before:
            place.slot, newcomers[count] = free[count], event
            count += 1
        slots[event] = place.slot
    return count


@compiled
def _find_slot(places: Records, device: Key, guest: Key) -> int:
    place = places[find(places, _place_key(device, guest))]
    return int(place.slot if place.key != 0 else _FREE)

"""The visitors who are active, held in memory over the shards' `users` tables.

A row's key is the visitor's id. A device belongs to the first known user seen on it; any other known user on
that device has a row of their own, under both ids.
"""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trailcast.kernels.arrays import Flags, Ints, Keys, Record, Records
from trailcast.kernels.compiling import compiled
from trailcast.kernels.hash_table import HashTable, claim, find, prefetch
from trailcast.kernels.keys import keys_of
from trailcast.sessions import visitor
from trailcast.sessions.visitor import VISITOR
from trailcast.state.rows import Row, StoredState

_PLACE = np.dtype([("key", "i8"), ("slot", "i8")])
_SEPARATOR = b"\xff"  # occurs in no UTF-8 text
_LOOK_AHEAD = 8
_HEADROOM = 8192
_FREE = -1
_UNPACKED_AT_ONCE = 1024


def device_of(row_key: bytes) -> bytes:
    """The id that decides a row's shard."""
    return row_key.partition(_SEPARATOR)[0]


def stored_visitors(store: StoredState, limit: int) -> Iterator[Records]:
    """Copies of the first of a store's visitors, some at a time."""
    values = (value for _, value in islice(store.items("users"), limit))
    while stored := list(islice(values, _UNPACKED_AT_ONCE)):
        rows = np.zeros(len(stored), VISITOR)
        visitor.unpack(stored, rows, np.arange(len(rows)))
        yield rows


class Users:
    def __init__(self, max_bytes: int) -> None:
        self.stores: dict[int, StoredState] = {}
        self._capacity = max(max_bytes // VISITOR.itemsize, 1000)
        self._places = HashTable(_PLACE)
        self.rows = np.zeros(0, VISITOR)
        self._ids = np.empty(0, object)
        self._last_used, self._shards = np.zeros((2, 0), np.int64)
        self._free = np.zeros(0, np.int64)
        self._erased: set[bytes] = set()
        """Rows that the store still holds, until the next checkpoint deletes them."""
        self._batches = self._saved_at = 0
        self.has_evicted = False
        """In the last `save`."""

    @property
    def is_full(self) -> bool:
        return len(self._places) > self._capacity

    def slots_for(self, visitors: pa.Array, keys: Keys, shards: Ints, known_users: pa.Array, user_keys: Keys) -> Ints:
        """The index in `rows` of each event's visitor, who is read from the store if need be, and will be saved."""
        self._batches += 1
        slots = self._load(visitors, keys, shards)
        is_guest = np.zeros(len(slots), np.bool_)
        _find_guests(self.rows, slots, user_keys, is_guest)
        if is_guest.any():
            devices, users = (column.filter(is_guest).cast(pa.binary()) for column in (visitors, known_users))
            ids = pc.binary_join_element_wise(devices, users, _SEPARATOR)
            slots[is_guest] = self._load(ids, keys_of(ids), shards[is_guest])
            self.rows["visit"]["owner"][slots[is_guest]] = user_keys[is_guest]
        return slots

    def peek(self, row_key: bytes) -> Record | None:
        """A copy of one visitor's state, wherever it is."""
        slot = _slot_of(self._places.slots, int(keys_of(pa.array([row_key]))[0]))
        if slot != _FREE:
            return self.rows[slot : slot + 1].copy()[0]
        stored = next(filter(None, (store.get("users", row_key) for store in self.stores.values())), None)
        if stored is None or row_key in self._erased:
            return None
        row = np.zeros(1, VISITOR)
        visitor.unpack([stored], row, np.zeros(1, np.int64))
        return row[0]

    def in_memory(self, shard: int) -> Iterable[tuple[bytes, int, int]]:
        """The row key, last time and owner of each of a shard's visitors in memory."""
        slots, visits = np.flatnonzero((self._last_used > 0) & (self._shards == shard)), self.rows["visit"]
        return zip(self._ids[slots], visits["last_time"][slots].tolist(), visits["owner"][slots].tolist(), strict=True)

    def discard(self, row_keys: set[bytes]) -> None:
        self._erased |= row_keys
        self._release(np.fromiter((key in row_keys for key in self._ids), np.bool_, len(self._ids)))

    def release_shard(self, shard: int) -> None:
        self._release(self._shards == shard)

    def save(self) -> dict[int, list[Row]]:
        """Each shard's rows that changed since the last call. If memory is full, those idle longest then leave it."""
        changed = np.flatnonzero(self._last_used > self._saved_at)
        self._saved_at, self._erased = self._batches, set()
        if len(blank := changed[self.rows["visit"]["events"][changed] == 0]):  # their only events were dropped
            self._release(np.isin(np.arange(len(self.rows)), blank))
            changed = np.setdiff1d(changed, blank)
        rows: dict[int, list[Row]] = {shard: [] for shard in self.stores}
        packed = zip(self._ids[changed].tolist(), visitor.pack(self.rows, changed), strict=True)
        for shard, row in zip(self._shards[changed].tolist(), packed, strict=True):
            rows[shard].append(row)
        self.has_evicted = self.is_full
        if self.is_full:
            leaving = np.zeros(len(self.rows), np.bool_)
            leaving[np.argsort(self._last_used)[: -(self._capacity // 2)]] = True
            self._release(leaving)
        return rows

    def _load(self, ids: pa.Array, keys: Keys, shards: Ints) -> Ints:
        self._make_room(len(keys))
        slots, newcomers = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
        count = _assign(self._places.slots, self._places.used, keys, self._free, slots, newcomers)
        self._last_used[slots] = self._batches
        if count:
            newcomers = newcomers[:count][shards[newcomers[:count]].argsort(kind="stable")]
            taken, self._free = slots[newcomers], self._free[count:]
            self._ids[taken] = ids.view(pa.binary()).take(newcomers).to_numpy(zero_copy_only=False)
            self._shards[taken] = shards[newcomers]
            self._read(taken)
        return slots

    def _read(self, slots: Ints) -> None:
        """Fill the rows of visitors who have just come, given in the order of their shards."""
        row_keys, stored = self._ids[slots].tolist(), list[bytes | None]()
        for shard, count in enumerate(np.bincount(self._shards[slots]).tolist()):
            if count:
                stored += self.stores[shard].get_many("users", row_keys[len(stored) : len(stored) + count])
        if self._erased:
            stored = [None if key in self._erased else row for key, row in zip(row_keys, stored, strict=True)]
        if found := list(filter(None, stored)):
            visitor.unpack(found, self.rows, slots[np.fromiter(map(bool, stored), np.bool_, len(slots))])

    def _make_room(self, more: int) -> None:
        self._places.reserve(more)
        if len(self._free) < more:
            # Pages that are never touched take no memory, so the whole capacity is asked for at once.
            held, size = len(self.rows), max(len(self.rows), self._capacity) + 2 * max(more, _HEADROOM)
            rows = np.zeros(size, VISITOR)
            rows.view(np.uint8)[: self.rows.nbytes] = self.rows.view(np.uint8)
            self.rows = rows
            self._last_used, self._shards = (np.pad(each, (0, size - held)) for each in (self._last_used, self._shards))
            self._ids = np.concatenate([self._ids, np.empty(size - held, object)])
            self._free = np.flatnonzero(self._last_used == 0)

    def _release(self, leaving: Flags) -> None:
        leaving &= self._last_used > 0
        if not leaving.any():
            return
        self._places.remove(leaving[self._places.slots["slot"]])
        self.rows.view(np.uint8).reshape(len(self.rows), -1)[leaving] = 0
        self._ids[leaving], self._last_used[leaving] = None, 0
        self._free = np.flatnonzero(self._last_used == 0)


@compiled
def _assign(places: Records, used: Ints, keys: Keys, free: Ints, slots: Ints, newcomers: Ints) -> int:
    count = 0
    for event, key in enumerate(keys):
        prefetch(places, keys[min(event + _LOOK_AHEAD, len(keys) - 1)])
        before = used[0]
        place = places[claim(places, used, key)]
        if used[0] > before:
            place.slot, newcomers[count] = free[count], event
            count += 1
        slots[event] = place.slot
    return count


@compiled
def _slot_of(places: Records, key: int) -> int:
    place = places[find(places, key)]
    return int(place.slot if place.key != 0 else _FREE)


@compiled
def _find_guests(rows: Records, slots: Ints, user_keys: Keys, is_guest: Flags) -> None:
    for event, user in enumerate(user_keys):
        visit = rows[slots[event]].visit
        if visit.owner == 0:
            visit.owner = user
        is_guest[event] = user != 0 and user != visit.owner

"""The sessions that have not ended yet, with all that their records will say. Each is a row of the `users` table."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from trailcast.kernels.arrays import Flags, Ints, Keys, Records
from trailcast.kernels.compiling import compiled
from trailcast.kernels.hash_table import HashTable, claim
from trailcast.state.rows import Row, StoredState
from trailcast.state.user_keys import SESSION, USER_KEY, as_bytes

MOST_OPEN = 1_000_000
"""Past this many in one process, those idle longest end early."""
_STORED = (
    "key",
    "owner",  # the known user whose id the record has, or 0
    "started",
    "ended",  # the time of its last event so far
    "deadline",  # the event time after which it has ended
    "seen_at",  # when its last event was processed, by the wall clock
    "arrived",  # the Kafka time of that event's record
    "steps",
    "goals",  # a bit for each
    "naming",
    "is_abandoned",
)
OPEN_SESSION = np.dtype([(name, "i8") for name in (*_STORED, "shard", "is_changed", "is_stored")])
_ROW_KEY = np.dtype([("prefix", "S2"), ("visitor", USER_KEY), ("key", "<i8"), ("started", "<i8")])
_PLACE = np.dtype([("key", "i8"), ("slot", "i8")])
USER_ID, ANONYMOUS_ID, SESSION_ID, CART = range(4)
_LOADED_AT_ONCE = 10_000


class EndedSessions(NamedTuple):
    sessions: Records
    texts: NDArray[np.object_]
    """For each, its `USER_ID`, `ANONYMOUS_ID`, `SESSION_ID` and `CART`."""


class OpenSessions:
    """Slot 0 is never used, so that it can stand for no session."""

    def __init__(self) -> None:
        self.sessions, self.visitors = np.zeros(1, OPEN_SESSION), np.zeros(1, USER_KEY)
        self.texts = np.empty((1, CART + 1), object)
        self.places = HashTable(_PLACE)
        """The slot of the latest stretch of each session."""
        self._free, self._count = np.zeros(0, np.int64), 0
        self._with_carts = defaultdict[bytes, set[int]](set)
        """The slots of each visitor's sessions that have a cart."""
        self._changed: list[Ints] = []
        self._deleted: list[tuple[Ints, Records]] = []

    def __len__(self) -> int:
        return self._count

    def room_for(self, more: int) -> Ints:
        """Return this many free slots. Say with `note_changes` how many of them were taken."""
        self.places.reserve(more)
        if len(self._free) < more:
            held, added = len(self.sessions), max(more, len(self.sessions) // 2)
            self.sessions = np.concatenate([self.sessions, np.zeros(added, OPEN_SESSION)])
            self.visitors = np.concatenate([self.visitors, np.zeros(added, USER_KEY)])
            self.texts = np.concatenate([self.texts, np.empty((added, CART + 1), object)])
            self._free = np.concatenate([self._free, np.arange(held, held + added)])
        return self._free[:more]

    def note_changes(self, taken: int, newly_changed: Ints) -> None:
        self._free, self._count = self._free[taken:], self._count + taken
        self._changed.append(newly_changed)

    def note_cart(self, slot: int, items: list[str], is_abandoned: bool) -> None:
        self.texts[slot, CART], self.sessions["is_abandoned"][slot] = items, is_abandoned
        self._with_carts[self.visitors[slot].tobytes()].add(slot)

    def note_purchase(self, visitor: bytes, bought: set[str], time: int, person: int = 0, but_for: int = 0) -> None:
        """Clear `abandoned` in a visitor's open sessions whose items were all bought. To name none is to buy all."""
        for slot in self._with_carts.get(visitor, set()) - {but_for}:
            session = self.sessions[slot]
            is_theirs = not person or session["owner"] in (0, person)
            if is_theirs and time <= session["deadline"] and (not bought or bought.issuperset(self.texts[slot, CART])):
                session["is_abandoned"] = False
                self._changed.append(np.array([slot]))

    def end(self, is_due: Flags) -> EndedSessions:
        """Take out the flagged sessions and, if there are too many, those idle longest. They come in time order."""
        is_open, deadlines = self.sessions["key"] != 0, self.sessions["deadline"]
        slots = np.flatnonzero(is_due & is_open)
        if len(self) - len(slots) > MOST_OPEN:
            slots = np.flatnonzero(is_open)
            slots = slots[np.lexsort((deadlines[slots], ~is_due[slots]))[: len(self) - MOST_OPEN * 7 // 8]]
        slots = slots[np.lexsort((self.sessions["key"][slots], self.sessions["ended"][slots], deadlines[slots]))]
        ended = EndedSessions(self.sessions[slots], self.texts[slots])
        self._delete(slots)
        return ended

    def forget(self, visitors: Records) -> None:
        """Erase the sessions of the visitors with these keys."""
        if len(visitors):
            is_alike = np.zeros(2**16, np.bool_)  # which spares sorting every session's key
            is_alike[visitors["device"] & 0xFFFF] = True
            slots, keys = np.flatnonzero(is_alike[self.visitors["device"] & 0xFFFF]), set(as_bytes(visitors))
            self._delete(slots[[key in keys for key in as_bytes(self.visitors[slots])]])

    def add_shard(self, shard: int, store: StoredState) -> None:
        rows = store.items("users", SESSION)
        while part := list(islice(rows, _LOADED_AT_ONCE)):
            slots, values = self.room_for(len(part)), [msgspec.msgpack.decode(value) for _, value in part]
            for name, column in zip(_STORED, zip(*(numbers for numbers, _ in values), strict=True), strict=True):
                self.sessions[name][slots] = column
            for slot, (_, texts) in zip(slots.tolist(), values, strict=True):
                self.texts[slot, :CART], self.texts[slot, CART] = texts[:CART], texts[CART]
            self.visitors[slots] = np.frombuffer(b"".join(key for key, _ in part), _ROW_KEY)["visitor"]
            for slot in self._having_carts(slots):
                self._with_carts[self.visitors[slot].tobytes()].add(slot)
            self.sessions["shard"][slots], self.sessions["is_stored"][slots] = shard, True
            self.place(slots)
            self.note_changes(len(slots), slots[:0])

    def place(self, slots: Ints) -> None:
        """List loaded sessions in `places`."""
        _place(self.places.slots, self.places.used, self.sessions, slots)

    def drop_shard(self, shard: int) -> None:
        self._release(np.flatnonzero((self.sessions["shard"] == shard) & (self.sessions["key"] != 0)))

    def save(self, shards: Iterable[int]) -> dict[int, list[Row]]:
        """Return each shard's rows that changed since the last call."""
        rows: dict[int, list[Row]] = {shard: [] for shard in shards}
        for own_shards, keys in self._deleted:
            for shard, key in zip(own_shards.tolist(), as_bytes(keys), strict=True):
                rows[shard].append((key, None))
        slots = np.unique(np.concatenate([np.zeros(0, np.int64), *self._changed]))
        slots, self._changed, self._deleted = slots[self.sessions["key"][slots] != 0], [], []
        self.sessions["is_changed"][slots], self.sessions["is_stored"][slots] = False, True
        contents = zip(self.sessions[list(_STORED)][slots].tolist(), self.texts[slots].tolist(), strict=True)
        saved = zip(as_bytes(self._row_keys(slots)), map(msgspec.msgpack.Encoder().encode, contents), strict=True)
        for shard, row in zip(self.sessions["shard"][slots].tolist(), saved, strict=True):
            rows[shard].append(row)
        return rows

    def forget_changes(self) -> None:
        """For a run that stores none."""
        self._changed = []

    def _having_carts(self, slots: Ints) -> list[int]:
        return [slot for slot, cart in zip(slots.tolist(), self.texts[slots, CART], strict=True) if cart is not None]

    def _row_keys(self, slots: Ints) -> Records:
        keys = np.empty(len(slots), _ROW_KEY)
        keys["prefix"], keys["visitor"] = SESSION, self.visitors[slots]
        keys["key"], keys["started"] = self.sessions["key"][slots], self.sessions["started"][slots]
        return keys

    def _delete(self, slots: Ints) -> None:
        if len(stored := slots[self.sessions["is_stored"][slots] != 0]):
            self._deleted.append((self.sessions["shard"][stored], self._row_keys(stored)))
        self._release(slots)

    def _release(self, slots: Ints) -> None:
        if len(slots):
            for slot in self._having_carts(slots):
                (others := self._with_carts[visitor := self.visitors[slot].tobytes()]).discard(slot)
                if not others:
                    del self._with_carts[visitor]
            self.sessions[slots], self.visitors[slots], self.texts[slots] = 0, 0, None
            self.places.remove(self.sessions["key"][self.places.slots["slot"]] == 0)
            self._free, self._count = np.concatenate([slots, self._free]), self._count - len(slots)


@compiled
def _place(places: Records, used: Ints, sessions: Records, slots: Keys) -> None:
    for slot in slots:
        place = places[claim(places, used, sessions[slot].key)]
        if sessions[slot].started >= sessions[place.slot].started:
            place.slot = slot

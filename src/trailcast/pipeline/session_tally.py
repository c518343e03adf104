"""Adds each event to the tally of its open session, from which the session's record is made when it ends."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trailcast.config.input import STANDARD_BEHAVIOURS
from trailcast.kernels.arrays import Flags, Ints, Keys, Record, Records
from trailcast.kernels.compiling import compiled, inner
from trailcast.kernels.hash_table import claim, find
from trailcast.kernels.keys import key_of
from trailcast.models.clicks import Clicks
from trailcast.models.component import Batch
from trailcast.models.site import Site
from trailcast.schemas.events import ARRIVED, ID_SEPARATOR, Events, with_column
from trailcast.sessions.batches import LATE, Arrivals, Placed
from trailcast.sessions.order import STRAGGLER_MS
from trailcast.state.open_sessions import ANONYMOUS_ID, SESSION_ID, USER_ID, OpenSessions
from trailcast.state.user_keys import as_bytes
from trailcast.state.users import Users

_BUY = STANDARD_BEHAVIOURS.index("buy")
_UNNAMED, _NAMED_AFTER_USER, _NAMED = range(3)
"""A session's `naming`: by its device and start, by its user and start if a joined event began it, or by its own id."""


class _Facts(NamedTuple):
    """What the tally needs of each event, besides its `Clicks`."""

    user: Keys
    naming: Ints
    arrived: Ints
    goals: Ints
    is_step: Flags
    clock: Ints = np.zeros(0, np.int64)


class _Findings(NamedTuple):
    """For each event, its session's slot, and what it did to that session."""

    slot: Ints
    opens: Flags
    changes: Flags
    """True if it is the first to change the session since that was saved."""
    names_user: Flags
    names_session: Flags
    borrows_name: Flags


class SessionTally:
    def __init__(self, site: Site, sessions: OpenSessions, users: Users) -> None:
        self._site, self._open, self._users = site, sessions, users
        goals, behaviours = site.settings.model.goals, site.settings.input.all_behaviours
        self._goals = [(key_of(goal), behaviours.index(goal) if goal in behaviours else -1) for goal in goals]

    def add(
        self, events: Events, arrivals: Arrivals, placed: Placed, batch: Batch, now: int, were_parked: bool
    ) -> Events:
        """Tally a batch. Returns its events, of which those with no session id now have their session's."""
        table, rows, clicks = self._open, placed.row, batch.clicks
        found = _Findings(np.zeros(len(rows), np.int64), *np.zeros((5, len(rows)), np.bool_))
        free, facts = (
            table.room_for(len(rows)),
            self._facts(events, arrivals, placed, clicks)._replace(
                clock=np.minimum(clicks.clock, now) * (not were_parked)
            ),
        )
        _tally(
            table.sessions,
            table.places.slots,
            table.places.used,
            free,
            clicks,
            facts,
            found,
            self._site.session_gap,
            now,
        )
        table.note_changes(int(np.count_nonzero(found.opens)), found.slot[found.changes])

        if found.opens.any():
            slots, first = found.slot[found.opens], rows[found.opens]
            table.visitors[slots] = self._users.keys_at(clicks.user[found.opens])
            visitors, starts = events["visitor"].take(first), pc.cast(placed.started[found.opens], pa.string())
            self._write(slots, USER_ID, visitors)
            self._write(slots, ANONYMOUS_ID, events["anonymous_id"].take(first))
            self._write(slots, SESSION_ID, pc.binary_join_element_wise(visitors, starts, "-"))
        for part, name, chosen in (
            (USER_ID, "user_id", found.names_user),
            (SESSION_ID, "session_id", found.names_session),
        ):
            if chosen.any():
                self._write(found.slot[chosen], part, events[name].take(rows[chosen]))
        self._note_carts(events, rows, batch, found.slot)
        if not found.borrows_name.any():
            return events
        borrowed = np.empty(len(events), object)
        borrowed[rows[found.borrows_name]] = table.texts[found.slot[found.borrows_name], SESSION_ID]
        return with_column(events, "session_id", pc.coalesce(events["session_id"], pa.array(borrowed, pa.string())))

    def _facts(self, events: Events, arrivals: Arrivals, placed: Placed, clicks: Clicks) -> _Facts:
        rows, goals = placed.row, np.zeros(len(placed.row), np.int64)
        for bit, (action, behaviour) in enumerate(self._goals):
            goals |= (((arrivals.action[rows] == action) & clicks.navigation) | (clicks.behaviour == behaviour)) << bit
        naming = (arrivals.named[rows] != 0) * _NAMED
        if events["joined_device"].null_count < len(events):
            naming = np.maximum(naming, np.asarray(events["joined_device"].is_valid())[rows] * _NAMED_AFTER_USER)
        arrived = events[ARRIVED.name].to_numpy()[rows] if ARRIVED.name in events.column_names else clicks.time
        return _Facts(
            arrivals.user[rows], naming, arrived, goals, clicks.navigation & (placed.dispositions[rows] != LATE)
        )

    def _write(self, slots: Ints, part: int, texts: pa.Array) -> None:
        self._open.texts[slots, part] = texts.to_numpy(zero_copy_only=False)

    def _note_carts(self, events: Events, rows: Ints, batch: Batch, slots: Ints) -> None:
        """Follow the changes to carts in order. A purchase also counts for its visitor's other open sessions."""
        carts, clicks = batch.carts, batch.clicks
        if not len(carts.changed):
            return
        texts = self._site.item_texts(carts.items.ravel()).to_numpy(zero_copy_only=False).reshape(carts.items.shape)
        visitors = as_bytes(self._users.keys_at(clicks.user[carts.changed]))
        for event, visitor, items, is_abandoned in zip(carts.changed, visitors, texts, carts.is_abandoned, strict=True):
            if slot := int(slots[event]):
                self._open.note_cart(slot, list(filter(None, items)), is_abandoned)
            if clicks.behaviour[event] == _BUY:
                self._open.note_purchase(visitor, bought_in(events, rows[event]), clicks.time[event], but_for=slot)


def bought_in(events: Events, row: int) -> set[str]:
    """The items that an event names if it is a purchase."""
    item, others = (events[name][row].as_py() or "" for name in ("item", "product_ids"))
    return {item, *others.split(ID_SEPARATOR)} - {""} if events["behaviour"][row].as_py() == _BUY else set()


@compiled
def _tally(
    sessions: Records,
    places: Records,
    used: Ints,
    free: Ints,
    clicks: Clicks,
    facts: _Facts,
    found: _Findings,
    gap: int,
    now: int,
) -> None:
    taken = 0
    for event, key in enumerate(clicks.session):
        slot, time = places[find(places, key)].slot, clicks.time[event]
        # A session id may come back after a long silence, by when its first stretch may have had its record.
        if clicks.teaches[event] and (slot == 0 or time > sessions[slot].ended + gap):
            slot = places[claim(places, used, key)].slot = free[taken]
            sessions[slot].key, sessions[slot].shard, sessions[slot].started = key, clicks.shard[event], time
            found.opens[event], taken = True, taken + 1
        if slot != 0 and time >= sessions[slot].started - STRAGGLER_MS:
            found.slot[event], session = slot, sessions[slot]
            session.ended, session.seen_at = max(session.ended, time), now
            # A device whose clock is slow must not seem to have fallen silent.
            session.deadline = max(session.ended, facts.clock[event]) + gap
            _add(session, facts, found, event)


@inner
def _add(session: Record, facts: _Facts, found: _Findings, event: int) -> None:
    session.steps += facts.is_step[event]
    session.goals |= facts.goals[event]
    session.arrived = max(session.arrived, facts.arrived[event])
    found.changes[event], session.is_changed = not session.is_changed, True
    found.names_user[event] = facts.user[event] != 0 and session.owner == 0
    session.owner = session.owner or facts.user[event]
    naming = facts.naming[event]
    found.names_session[event] = naming == _NAMED and session.naming != _NAMED
    found.borrows_name[event] = naming != _NAMED and max(naming, session.naming) != _UNNAMED
    if found.opens[event] or naming == _NAMED:
        session.naming = naming

"""The pipeline's step, which a replay, the demo and the workers all run."""

import math
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from trailcast.kernels.arrays import Arrays, Ints, Records
from trailcast.kernels.keys import key_of, keys_of
from trailcast.models.component import Batch
from trailcast.models.names import ACTIONS, ITEMS
from trailcast.pipeline.batch import MAX_BATCH, AsRead, arrivals_of, as_placed, clicks_of
from trailcast.pipeline.components import user_layout
from trailcast.pipeline.model import FITTED, LEARNED, Model
from trailcast.pipeline.outputs import Outputs, outputs_of
from trailcast.pipeline.profiles import Profiles
from trailcast.pipeline.relative_urls import Origins, origin_texts, resolved
from trailcast.pipeline.session_ends import Horizon, are_due
from trailcast.pipeline.session_tally import SessionTally, bought_in
from trailcast.pipeline.shard import Shard
from trailcast.pipeline.shard_samples import ShardSamples
from trailcast.schemas.events import Events, context_column
from trailcast.sessions.batches import Arrivals, Placed, SessionRules
from trailcast.sessions.clock import new_clocks
from trailcast.sessions.identity import new_markers
from trailcast.sessions.page_views import MAX_VOTES
from trailcast.sessions.placement import place
from trailcast.state import link_ledger
from trailcast.state.count_ledger import COUNTS, CountTally
from trailcast.state.erasure import Erasure
from trailcast.state.link_ledger import LINKS
from trailcast.state.name_ledger import NAMES, NameTally
from trailcast.state.open_sessions import EndedSessions, OpenSessions
from trailcast.state.people import Joined, People
from trailcast.state.rows import Changes, Row, StoredState
from trailcast.state.user_keys import from_bytes, home_of, key_of_guest
from trailcast.state.users import Users

_MAX_UNSAVED_CELLS = 250_000
"""A checkpoint is due past this many changed cells. More merge more repeats in a delta, and take more memory."""
_SAMPLED_USERS = 100_000
"""The stored visitors, over all shards, that components may read as a process starts. More would delay the start."""
_DAY = 86_400_000


class Pipeline:
    """Runs some of `count` shards together, since a step costs much the same for one event as for a hundred.

    Steps change memory only. `checkpoint` hands over the changes, which must all be stored, or none, before the next
    checkpoint. With `keeps_model` off, for a run that nobody will resume, it leaves out what was learned.
    """

    def __init__(self, model: Model, count: int = 1, *, keeps_model: bool = True) -> None:
        self.model, self._count, self._keeps_model = model, count, keeps_model
        settings = model.settings
        self.shards: dict[int, Shard] = {}
        self._in_memory: set[int] = set()
        self.users = Users(user_layout(), settings.state.users_mb * 2**20, count)
        self._lifetime = int(settings.state.user_ttl_days * _DAY)
        self.people, self.profiles = (
            People(self.users.stores, count, model.site.session_gap),
            Profiles(model, self.users, self._lifetime),
        )
        self.open_sessions = OpenSessions()
        self._tally = SessionTally(model.site, self.open_sessions, self.users)
        self._has_swept = False
        self._forgotten = new_markers()
        self._names, self._counts = NameTally(), CountTally()
        self._clocks = new_clocks(count)
        self._latest_times = np.zeros(count, np.int64)
        """The furthest that each shard's clock has come. Events that had to wait set it back."""
        self._samples = ShardSamples(model, self._clocks)
        self._now = self._checkpoints = self._unsaved_events = 0

    def add_shard(self, index: int, store: StoredState) -> None:
        erasure = Erasure(index, store, self.users, self._forgotten)
        self.shards[index] = Shard(self.model, store, index, self._count, erasure, self.users.layout)
        self.users.stores[index] = store
        if index not in self._in_memory:
            self._in_memory.add(index)
            self.open_sessions.add_shard(index, store)
            for name, component in self.model.components.items():
                stored = self.users.first_stored(index, _SAMPLED_USERS // self._count)
                component.add_shard(index, self._count, (_section(rows, name) for rows in stored))
            self._samples.restore(index, store)

    def remove_shards(self, *, remember: Collection[int]) -> None:
        """Release every store after a checkpoint. Only the shards in `remember` keep their cached users."""
        self.shards.clear()
        self.users.stores.clear()
        for index in self._in_memory.difference(remember):
            self.clear_memory(index)

    @property
    def runs_all_in_memory(self) -> bool:
        """False while a shard that was remembered has not been added again."""
        return len(self.shards) == len(self._in_memory)

    def clock_of(self, shard: int) -> int:
        return int(self._clocks["time"][shard])

    def clear_memory(self, index: int) -> None:
        """Drop a shard's cached users, since another worker may have changed them."""
        if index in self._in_memory:
            self._in_memory.remove(index)
            for cache in (self.users, self.people, self.open_sessions):
                cache.drop_shard(index)
            self._forgotten.remove(self._forgotten.slots["shard"] == index)
            self._clocks[index] = self._latest_times[index] = 0
            for component in self.model.components.values():
                component.drop_shard(index)

    def step(self, events: Events, shards: Ints, now: int, were_parked: bool = False) -> Outputs:
        """Learn from up to `MAX_BATCH` events in order, and answer each.

        `shards` holds each one's shard, and `now` is the wall clock, in milliseconds. Events that `were_parked` may
        be far behind their shard's clock.
        """
        model, self._now = self.model, now
        arrivals = arrivals_of(events, shards, self.users, self._forgotten, model.settings.input.all_contexts)
        if (absolute := self._with_absolute_urls(events, arrivals.slot)) is not events:
            events, arrivals = (
                absolute,
                arrivals_of(absolute, shards, self.users, self._forgotten, model.settings.input.all_contexts),
            )
        as_read = AsRead.of(arrivals)
        placed = place(self.users.rows, arrivals, model.aligners, self._rules_for(arrivals))
        events = as_placed(events, as_read, arrivals)
        self._record_names(events, arrivals, as_read, placed)
        if len(placed.repairs):
            self._counts.add_log(placed.repairs)

        clicks = clicks_of(events, arrivals, placed, model.settings.input.numbers)
        batch = Batch(clicks, placed.steps, self._counts.add_log if self._keeps_model else None)
        for name, component in model.components.items():
            component.step(batch, _section(self.users.rows, name))
        if self._keeps_model:
            self._names.add_steps(placed.steps, ACTIONS)
            if batch.item_steps:
                self._names.add_steps(batch.item_steps, ITEMS)
        events = self._tally.add(events, arrivals, placed, batch, now, were_parked)
        np.maximum(self._latest_times, self._clocks["time"], out=self._latest_times)
        model.site.events += len(placed.row)
        model.experience += len(placed.row)
        self._unsaved_events += len(placed.row)
        return outputs_of(events, arrivals, placed, batch, model)

    def join(self, events: Events, shard: int, now: int) -> Joined:
        """Give events with only a user id their user's latest device. The shard is the home of all their users."""
        people, times = keys_of(events["user_id"]), events["timestamp"].to_numpy()
        return self.people.join(events, ~self.shards[shard].erasure.are_forgotten(people, times), now)

    def note_purchase(self, events: Events, row: int, device: bytes) -> None:
        """Tell a device's open sessions of their user's purchase elsewhere, which is or precedes this event."""
        person = key_of(events["user_id"][row].as_py())
        for visitor in (device, key_of_guest(device, person)):
            self.open_sessions.note_purchase(visitor, bought_in(events, row), events["timestamp"][row].as_py(), person)

    def end_sessions(self, horizon: Horizon) -> EndedSessions:
        """Take out the sessions that have ended. Their records must be stored with the next checkpoint."""
        clocks = self._clocks["time"] if horizon.event_time == math.inf else self._latest_times
        sessions, clocks = self.open_sessions.sessions, np.minimum(clocks, self._now)
        is_due = are_due(sessions, clocks, horizon, self.model.site.session_gap)
        return self.open_sessions.end(is_due)

    def adopt(self, name: str, fitted: Arrays) -> None:
        """Use a refit's result, and pass it to the other workers with the next checkpoint."""
        fitted = self.model.adopt(name, fitted)
        if self._keeps_model:
            self.shards[min(self.shards)].keep_blob(FITTED + name.encode(), fitted)

    def forget(self, shard: int, ids: Sequence[str], now: int) -> int:
        """Erase these users or devices from a shard. Returns how many rows they had."""
        erased = self.shards[shard].erasure.forget(ids, now)
        people = keys_of(pa.array(ids, pa.string()))
        self.people.forget(people[home_of(people, self._count) == shard].tolist())
        self.open_sessions.forget(from_bytes(list(erased)))
        for visitor in erased.values():
            for name, component in self.model.components.items():
                if component.user_state is not None:
                    component.forget(visitor[name])
        self._samples.forget(shard, self.shards[shard], erased.keys())
        return len(erased)

    @property
    def needs_checkpoint(self) -> bool:
        return self.users.is_full or self.people.is_full or len(self._counts) > _MAX_UNSAVED_CELLS

    def checkpoint(self, final: bool = False) -> dict[int, Changes]:
        """Each shard's changes since the last checkpoint. A `final` one also holds what is saved only now and then."""
        delta = {NAMES.name: self._names.take(self.model.site.names), COUNTS.name: self._counts.take()}
        delta[LINKS.name] = link_ledger.entries_of(self.model.site.links.take_changes())
        if self._keeps_model:
            # Counts are summed over all shards, so each checkpoint writes its delta to one of them, in turn.
            turn = list(self.shards)[self._checkpoints % len(self.shards)]
            self.shards[turn].keep_delta(delta, self._unsaved_events)
            if learned := self.model.learned_to_save(self._now, final=final):
                self.shards[turn].keep_blob(LEARNED, learned)
            self._samples.save(self.shards, are_due=bool(learned), final=final)
        self._checkpoints, self._unsaved_events = self._checkpoints + 1, 0
        saved = self.users.save()
        for index, rows in (*self.people.save().items(), *self._saved_sessions().items()):
            saved[index] += rows
        clocks = np.minimum(self._clocks["time"], self._now).tolist()
        swept = [
            shard.erasure.sweep(clocks[index], self._lifetime, len(saved[index]))
            for index, shard in self.shards.items()
        ]
        self._has_swept = any(swept)
        return {index: shard.checkpoint(saved[index]) for index, shard in self.shards.items()}

    @property
    def relies_on_checkpoint(self) -> bool:
        """Whether the last checkpoint must be stored before the pipeline is used again.

        It must if it evicted or expired users, since reading them from the store before then would give stale rows.
        """
        return self.users.has_evicted or self.people.has_evicted or self._has_swept

    def _saved_sessions(self) -> dict[int, list[Row]]:
        if not self._keeps_model:
            self.open_sessions.forget_changes()
        return self.open_sessions.save(self.shards)

    def _with_absolute_urls(self, events: Events, slots: Ints) -> Events:
        if events["url"].null_count == len(events):
            return events
        origins, names = Origins.follow(events, self.users.rows["visit"], slots), self.model.site.names
        if origins.new.any():
            keys, rows = np.unique(origins.new, return_index=True)
            names.intern(keys, origin_texts(events["url"].take(rows)), MAX_BATCH)
            if self._keeps_model:
                self._names.add_mentions(origins.new)
        if not origins.assumed.any():
            return events
        return resolved(events, names.decode(origins.assumed), self.model.settings.input.exact_urls)

    def _rules_for(self, arrivals: Arrivals) -> SessionRules:
        site, may_vote = self.model.site, bool(arrivals.view_bits.any() or arrivals.item.any())
        tables = site.links.with_room_for(may_vote * MAX_VOTES * MAX_BATCH), site.catalogue.listings
        return SessionRules(site.session_gap, self._lifetime, self._now, self._forgotten.slots, self._clocks, *tables)

    def _record_names(self, events: Events, arrivals: Arrivals, as_read: AsRead, placed: Placed) -> None:
        is_kept = np.zeros(len(events), np.bool_)
        is_kept[placed.row] = True
        columns = map(context_column, self.model.settings.input.all_contexts)
        keys_by_column = {
            **dict(zip(columns, arrivals.explicit, strict=True)),
            "topic": as_read.topic,
            "action": arrivals.action,
            "item": as_read.item * (as_read.item == arrivals.item),
            "url": arrivals.page,
        }
        for column, keys in keys_by_column.items():
            if np.count_nonzero(keys := keys * is_kept):
                self.model.site.names.intern(keys, events[column], MAX_BATCH)
                if self._keeps_model:
                    self._names.add_mentions(keys)
        # An item that was known by its page alone has no text in the event.
        if len(resolved := arrivals.item[is_kept & (arrivals.item != as_read.item) & (arrivals.item != 0)]):
            self.model.site.names.intern(resolved, self.model.site.item_texts(resolved), MAX_BATCH)


def _section(rows: Records, component: str) -> Records:
    """A component's part of some visitors' rows. It is empty if the component has no `user_state`."""
    return rows[component] if component in (rows.dtype.names or ()) else np.zeros(0)

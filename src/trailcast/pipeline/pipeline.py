"""The pipeline's step. Files, the demo and the workers all run this."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trailcast.kernels.arrays import Arrays, Ints
from trailcast.kernels.text import text_of
from trailcast.models.intent.model import PendingLabels
from trailcast.pipeline.batch import MAX_BATCH, arrivals_of, clicks_of
from trailcast.pipeline.model import FITTED, LEARNED, Model
from trailcast.pipeline.outputs import Outputs, write_alert
from trailcast.pipeline.render import PredictionArrays, render
from trailcast.pipeline.shard import Shard
from trailcast.schemas.events import Events, context_column
from trailcast.sessions import placement
from trailcast.sessions.clock import new_clocks
from trailcast.sessions.placement import Arrivals, Placed, Rules
from trailcast.state.count_ledger import COUNTS, CountTally
from trailcast.state.erasure import Erasure, new_markers
from trailcast.state.name_ledger import NAMES, NameTally
from trailcast.state.rows import Changes, StoredState
from trailcast.state.users import Users, stored_visitors

_MAX_UNSAVED_CELLS = 250_000
_SAMPLED_FROM = 100_000
"""The stored visitors, over all shards, among whom a process looks for its first drift sample. More delay its start."""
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
        self.users = Users(settings.state.users_mb * 2**20)
        self._lifetime = int(settings.state.user_ttl_days * _DAY)
        self._forgotten = new_markers()
        self._names, self._counts = NameTally(), CountTally()
        self._questions, self._clocks = PendingLabels.empty(count), new_clocks(count)
        self._goals = text_of(pa.array(settings.model.goals, pa.string()))
        self._now = self._checkpoints = self._unsaved_events = 0

    def add_shard(self, index: int, store: StoredState) -> None:
        erasure = Erasure(index, store, self.users, self._forgotten)
        self.shards[index] = Shard(self.model, store, index, self._count, erasure)
        self.users.stores[index] = store
        self._in_memory.add(index)
        for visitors in stored_visitors(store, _SAMPLED_FROM // self._count):
            self.model.drift.add_to_sample(visitors["interests"])

    def remove_shards(self, *, remember: Collection[int]) -> None:
        """After a checkpoint, let go of every store. What is in memory stays only for the shards to remember."""
        self.shards.clear()
        self.users.stores.clear()
        self.model.drift.clear_sample()  # only a visitor's present owner could erase their copy
        for index in self._in_memory.difference(remember):
            self.clear_memory(index)

    def clear_memory(self, index: int) -> None:
        """Of a shard that is, or has been, run elsewhere."""
        if index in self._in_memory:
            self._in_memory.remove(index)
            self.users.release_shard(index)
            self._forgotten.remove(self._forgotten.slots["shard"] == index)
            for by_shard in (self._clocks, *self._questions):
                by_shard[index] = 0

    def step(self, events: Events, shards: Ints, now: int) -> Outputs:
        """Learn from up to `MAX_BATCH` events in order, and answer each.

        `shards` holds each one's shard, and `now` is the wall clock, in milliseconds.
        """
        model, self._now = self.model, now
        arrivals = arrivals_of(events, shards, self.users, model.settings.input.all_contexts)
        rules = Rules(model.session_gap, self._lifetime, now, self._forgotten.slots, self._clocks)
        placed = placement.place(self.users.rows, arrivals, model.aligners, rules)
        clicks = clicks_of(events, arrivals, placed)
        self._record_names(events, arrivals, placed)
        if len(placed.repairs):
            self._counts.add_log(placed.repairs)

        top_k = model.predict(placed.steps, self._counts.add_log if self._keeps_model else None)
        intent = model.intent.step(self._questions, clicks, placed.steps, placed.sessions)
        drift = model.drift.step(clicks, self.users.rows["interests"])
        model.accuracy.score(self.users.rows, clicks.user, placed.steps, top_k)
        model.circumstances.sample(placed.steps)
        model.events += len(placed.row)
        model.experience += len(placed.row)
        self._unsaved_events += len(placed.row)

        contexts = model.category_of(placed.steps.after)
        scores = PredictionArrays(
            placed.row,
            placed.sessions.key,
            placed.started,
            contexts,
            top_k.actions,
            top_k.probabilities,
            intent,
            drift.scores,
        )
        users = pc.coalesce(events["user_id"], events["visitor"]) if events["user_id"].null_count else events["user_id"]
        return Outputs(
            keys=(users if len(placed.row) == len(events) else users.take(placed.row)).view(pa.binary()),
            predictions=render(events, users, scores, model.names.arrays, self._goals),
            scores=scores,
            alerts=[write_alert(alert, events, int(placed.row[alert.row]), model) for alert in drift.alerts],
            dispositions=placed.dispositions,
        )

    def adopt(self, name: str, fitted: Arrays) -> None:
        """Use a refit's result, and pass it to the other workers with the next checkpoint."""
        fitted = self.model.adopt(name, fitted)
        if self._keeps_model:
            self.shards[min(self.shards)].keep_blob(FITTED + name.encode(), fitted)

    def forget(self, shard: int, ids: Sequence[str], now: int) -> int:
        """Erase these users or devices from a shard. Returns how many rows they had."""
        erased = self.shards[shard].erasure.forget(ids, now)
        for visitor in erased:
            self.model.drift.forget(visitor["interests"])
        return len(erased)

    @property
    def needs_checkpoint(self) -> bool:
        return self.users.is_full or len(self._counts) > _MAX_UNSAVED_CELLS

    def checkpoint(self, final: bool = False) -> dict[int, Changes]:
        """Each shard's changes since the last checkpoint. A `final` one also holds what is saved only now and then."""
        delta = {NAMES.name: self._names.take(self.model.names), COUNTS.name: self._counts.take()}
        if self._keeps_model:
            # Only the sum of the journals matters, so they take turns at holding all that is new.
            turn = list(self.shards)[self._checkpoints % len(self.shards)]
            self.shards[turn].keep_delta(delta, self._unsaved_events)
            if learned := self.model.learned_to_save(self._now, final=final):
                self.shards[turn].keep_blob(LEARNED, learned)
        self._checkpoints, self._unsaved_events = self._checkpoints + 1, 0
        saved = self.users.save()
        for index, shard in self.shards.items():
            shard.erasure.sweep(min(int(self._clocks["time"][index]), self._now), self._lifetime, len(saved[index]))
        return {index: shard.checkpoint(saved[index]) for index, shard in self.shards.items()}

    def relies_on(self, changes: Mapping[int, Changes]) -> bool:
        """Whether the last checkpoint must be stored before any other use: it has users who are no longer in memory."""
        return self.users.has_evicted or any(row is None for each in changes.values() for _, row in each.users)

    def _record_names(self, events: Events, arrivals: Arrivals, placed: Placed) -> None:
        is_kept = np.zeros(len(events), np.bool_)
        is_kept[placed.row] = True
        columns = map(context_column, self.model.settings.input.all_contexts)
        keys_by_column = {
            **dict(zip(columns, arrivals.explicit, strict=True)),
            "topic": arrivals.topic * (arrivals.topic != arrivals.action),
            "action": arrivals.action,
        }
        for column, keys in keys_by_column.items():
            if np.count_nonzero(keys := keys * is_kept):
                self.model.names.intern(keys, events[column], MAX_BATCH)
                if self._keeps_model:
                    self._names.add_mentions(keys)
        if self._keeps_model:
            self._names.add_steps(placed.steps)

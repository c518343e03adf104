"""The pipeline's step, for one shard of the users. Files, the demo and the workers all run this."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trailcast.models.arrays import Arrays
from trailcast.models.intent import Pending
from trailcast.models.keys import text_of
from trailcast.pipeline import identity, sessions
from trailcast.pipeline.batch import arrivals_of, clicks_of
from trailcast.pipeline.clock import new_clock
from trailcast.pipeline.count_ledger import CountTally
from trailcast.pipeline.erasure import Erasure
from trailcast.pipeline.journal import Journal
from trailcast.pipeline.model import COUNTS, NAMES, Model
from trailcast.pipeline.name_ledger import NameTally
from trailcast.pipeline.outputs import Outputs, write_alert
from trailcast.pipeline.render import Scores, render
from trailcast.pipeline.sessions import Arrivals, Placed, Rules
from trailcast.pipeline.users import Users
from trailcast.schemas.events import Events, context_column
from trailcast.schemas.state import Changes, Row, StoredState

MAX_BATCH = 8192
_MAX_UNSAVED_CELLS = 250_000
_DAY = 86_400_000


class Shard:
    """Steps change memory only. `checkpoint` hands over the changes, which must be stored before the next step.

    With `keeps_model` off, for a run that nobody will resume, checkpoints hold only the users.
    """

    def __init__(
        self, model: Model, store: StoredState, index: int = 0, count: int = 1, *, keeps_model: bool = True
    ) -> None:
        self.model, self.index, self._keeps_model = model, index, keeps_model
        settings = model.settings
        self._unsaved: list[Row] = []
        wanted = identity.identity_of(settings, index, count)
        if stored := store.get("model", identity.KEY):
            identity.check_identity(stored, wanted)
        else:
            self._unsaved.append((identity.KEY, wanted))
        self.users = Users(store, settings.state.users_mb * 2**20 // count)
        self._lifetime = int(settings.state.user_ttl_days * _DAY)
        self._erasure = Erasure(store, self.users)
        self._journals = {ledger.name: Journal(ledger, store, model.budget, count) for ledger in (NAMES, COUNTS)}
        self._names, self._counts = NameTally(), CountTally()
        self._questions = Pending.empty()
        self._clock = new_clock()
        self._goals = text_of(pa.array(settings.model.goals, pa.string()))
        self._now, self._has_forgotten = 0, False

    def step(self, events: Events, now: int) -> Outputs:
        """Learn from up to `MAX_BATCH` events in order, and answer each. `now` is the wall clock, in milliseconds."""
        model, self._now = self.model, now
        arrivals = arrivals_of(events, self.users, model.settings.input.all_contexts)
        rules = Rules(model.session_gap, self._lifetime, now, self._erasure.forgotten.slots, self._clock)
        placed = sessions.place(self.users.rows, arrivals, model.aligners, rules)
        clicks = clicks_of(events, arrivals, placed)
        self._record_names(events, arrivals, placed)
        if len(placed.repairs):
            self._counts.add_log(placed.repairs)

        offers = model.predict(placed.steps, self._counts.add_log if self._keeps_model else None)
        intent = model.intent.step(self._questions, clicks, placed.steps, placed.session, placed.clock)
        drift = model.drift.step(clicks, self.users.rows["interests"])
        model.accuracy.score(self.users.rows, clicks.user, placed.steps, offers)
        model.events += len(placed.row)

        contexts = model.category_of(placed.steps.after)
        scores = Scores(
            placed.row,
            placed.session,
            placed.started,
            contexts,
            offers.actions,
            offers.probabilities,
            intent,
            drift.scores,
        )
        users = pc.coalesce(events["user_id"], events["visitor"]) if events["user_id"].null_count else events["user_id"]
        dropped = {"duplicate": placed.tallies[sessions.DUPLICATE], "forgotten": placed.tallies[sessions.FORGOTTEN]}
        return Outputs(
            keys=(users if len(placed.row) == len(events) else users.take(placed.row)).view(pa.binary()),
            predictions=render(events, users, scores, model.names.arrays, self._goals),
            scores=scores,
            alerts=[write_alert(alert, events, int(placed.row[alert.row]), model) for alert in drift.alerts],
            drops=Counter({reason: int(count) for reason, count in dropped.items() if count}),
            late=int(placed.tallies[sessions.LATE]),
        )

    def adopt(self, name: str, fitted: Arrays) -> None:
        """Use a refit's result, and pass it to the other workers with the next checkpoint."""
        rows = self.model.adopt(name, fitted)
        self._unsaved = list(dict(self._unsaved + rows).items())

    def forget(self, ids: Sequence[str], now: int) -> int:
        """Erase these users or devices. Returns how many of this shard's rows they had."""
        erased = self._erasure.forget(ids, now)
        for visitor in erased:
            self.model.drift.forget(visitor["interests"])
        self._has_forgotten = True
        return len(erased)

    @property
    def needs_checkpoint(self) -> bool:
        return self.users.is_full or len(self._counts) > _MAX_UNSAVED_CELLS

    def checkpoint(self, final: bool = False) -> Changes:
        """All changes since the last checkpoint. A `final` one also holds what is saved only now and then."""
        saved = self.users.save()
        self._erasure.sweep(min(int(self._clock["time"][0]), self._now), self._lifetime, len(saved))
        changes = self._erasure.take_changes()
        changes.users += saved  # after the deletions, as someone who was erased may have come back
        news = {NAMES.name: self._names.take(self.model.names), COUNTS.name: self._counts.take()}
        if self._keeps_model:
            for name, journal in self._journals.items():
                changes.model += journal.checkpoint(news[name])
                self.model.last_deltas[name, self.index] = journal.last_delta
            changes.model += self._unsaved + self.model.learned_rows(self._now, final=final, forced=self._has_forgotten)
        self._unsaved, self._has_forgotten = [], False
        return changes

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
                self.model.names.enrol(keys, events[column], MAX_BATCH)
                if self._keeps_model:
                    self._names.add_mentions(keys)
        if self._keeps_model:
            self._names.add_steps(placed.steps)

"""The pipeline with no broker: one model, one shard and one store, in this process."""

import tempfile
import time
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from heapq import merge
from operator import attrgetter
from pathlib import Path
from typing import Self

import numpy as np

from trailcast.config import Settings
from trailcast.errors import TrailcastError
from trailcast.ingest.decoder import new_id_key
from trailcast.kernels.keys import key_of
from trailcast.pipeline.batch import MAX_BATCH
from trailcast.pipeline.model import Model
from trailcast.pipeline.outputs import Outputs
from trailcast.pipeline.pipeline import Pipeline
from trailcast.pipeline.refits import checked, run_in_thread
from trailcast.pipeline.session_ends import Horizon
from trailcast.schemas.events import Events, shows_devices
from trailcast.state.folders import is_workers, upgrade_in_place
from trailcast.state.open_sessions import EndedSessions
from trailcast.state.people import Move, Purchase
from trailcast.state.rows import ID_KEY, Changes, Row
from trailcast.state.store import Store
from trailcast.state.user_keys import PERSON
from trailcast.streams.files.catalogue import load_catalogue


class LocalRun:
    """With a `state` folder it goes on from what is there. Leaving the `with` block saves, unless it failed.

    Refits run inline, at fixed event counts, so the same events always get the same predictions.
    """

    def __init__(self, settings: Settings, state: Path | None = None) -> None:
        self._is_kept = state is not None
        with ExitStack() as stack:
            folder = state or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="trailcast-")))
            if is_workers(folder):
                raise TrailcastError(f"{folder} is a worker's state folder: give this run a folder of its own")
            self.store = stack.enter_context(Store(folder, is_scratch=not self._is_kept))
            self.model = Model(settings)
            self.pipeline = Pipeline(self.model, keeps_model=self._is_kept)
            upgrade_in_place(self.store)
            self.pipeline.add_shard(0, self.store)
            self.model.load(0, dict(self.store.items("model")))
            load_catalogue(self.model.site.catalogue, settings.input)
            self.id_key = self.store.get("model", ID_KEY) or new_id_key()
            self.store.write(Changes(model=[(ID_KEY, self.id_key)]))
            self._has_people = any(self.store.items("users", PERSON))
            self.close = stack.pop_all().close

    def process(self, events: Events) -> list[Outputs]:
        """Run any number of events through the pipeline, and checkpoint first if memory calls for it."""
        if self.pipeline.needs_checkpoint:
            self.save()
        events, errands = self._joined(events)
        outputs, start = [], 0
        while start < len(events):
            if self.model.refit_due:
                self._refit()
            while errands and errands[0].row == start:
                self._tell_other_device(events, errands.popleft())
            end = min(start + min(MAX_BATCH, self.model.events_until_refit), errands[0].row if errands else len(events))
            stepped = self.pipeline.step(events[start:end], np.zeros(end - start, np.int64), _now())
            outputs.append(stepped.from_row(start))
            start = end
        if outputs:
            outputs[-1] = replace(outputs[-1], ended_sessions=self.pipeline.end_sessions(Horizon()))
        return outputs

    def end_sessions(self, *, all_of_them: bool) -> EndedSessions:
        """At the end of the input, end every session, or those that its last events show to be over."""
        sessions = self.pipeline.open_sessions.sessions
        last_time = min(self.pipeline.clock_of(0) or sessions["ended"].max(), _now())
        return self.pipeline.open_sessions.end((sessions["deadline"] < last_time) | all_of_them)

    def save(self, notes: Sequence[Row] = (), *, final: bool = False) -> None:
        """Store all changes so far, together with the caller's own rows of the `local` table."""
        changes = self.pipeline.checkpoint(final)[0]
        changes.local += notes
        self.store.write(changes)

    def forget(self, ids: Sequence[str]) -> int:
        """Erase people, down to the files on disk. Returns how many profiles they had."""
        erased = self.pipeline.forget(0, ids, _now())
        self.save()
        self.store.compact()
        return erased

    def _joined(self, events: Events) -> tuple[Events, deque[Move | Purchase]]:
        """Give events with only a user id their device. Also returns what must reach other devices, in order."""
        self._has_people = self._has_people or shows_devices(events)
        if not self._has_people:
            return events, deque()
        events, moves, purchases = self.pipeline.join(events, 0, _now())
        real_moves = (move for move in moves if not move.is_guess or self.pipeline.users.peek(move.left) is not None)
        return events, deque(merge(real_moves, purchases, key=attrgetter("row")))

    def _tell_other_device(self, events: Events, errand: Move | Purchase) -> None:
        person, time = key_of(events["user_id"][errand.row].as_py()), events["timestamp"][errand.row].as_py()
        if isinstance(errand, Purchase):
            self.pipeline.note_purchase(events, errand.row, errand.device)
        elif profile := self.pipeline.profiles.of(person, errand.left, time):
            self.pipeline.profiles.inherit(person, errand.came_to, profile)

    def _refit(self) -> None:
        for name, job in self.model.refit_jobs().items():
            with self.model.refit_failures.contain(name):
                self.pipeline.adopt(name, checked(run_in_thread(job, self.model.settings.model.refit_limit_seconds)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if self._is_kept and failure is None:
                self.save(final=True)
        finally:
            self.close()


def _now() -> int:
    return time.time_ns() // 1_000_000

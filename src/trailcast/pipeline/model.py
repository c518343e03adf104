"""All that a process has learned about the site: the sum of every shard's counts, and the models beside them."""

from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa

from trailcast.config import Settings
from trailcast.errors import TrailcastError
from trailcast.ingest.cleaning.actions import ActionReader
from trailcast.kernels.arrays import Arrays, Keys, Records
from trailcast.kernels.keys import keys_of
from trailcast.models.circumstances import Circumstances
from trailcast.models.component import Job, Learner
from trailcast.models.contexts.alignment import FOUND_CONTEXTS, RANDOM_CATEGORIES, Aligners
from trailcast.models.contexts.clusters import Clusters
from trailcast.models.contexts.communities import Communities
from trailcast.models.contexts.graph import NavigationGraph
from trailcast.models.contexts.usefulness import Usefulness
from trailcast.models.drift.detector import DriftDetector
from trailcast.models.intent.model import Intent
from trailcast.models.markov.counts import CountTable
from trailcast.models.markov.predictor import ALL_SESSIONS, MAX_CHANGES, SharedCounts, TopK
from trailcast.models.names import NameTable
from trailcast.models.next_action import make_predictor
from trailcast.models.trail import MAX_CONTEXTS, Steps
from trailcast.pipeline.accuracy import Accuracy
from trailcast.pipeline.refits import RefitFailures
from trailcast.state import blobs, count_ledger, journal, manifest, migrations, name_ledger
from trailcast.state.count_ledger import COUNTS
from trailcast.state.journal import Ledger
from trailcast.state.name_ledger import NAMES
from trailcast.state.rows import EVENT_COUNT_KEY

FITTED, LEARNED = b"fitted/", b"learned"

_CHUNK = 1024
"""Events predicted between two checks for room. Their changes fit the processor's cache."""
_GRAPH_ACTIONS = 400
_FIRST_REFIT, _LONGEST_REFIT_INTERVAL = 256, 2**18
_SAVE_LEARNED_MS = 30_000


class MissedChanges(Exception):  # noqa: N818
    """A shard's changelog skipped a delta, so the model must be loaded afresh."""


class Model:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.context_names = (*FOUND_CONTEXTS, *settings.input.all_contexts)
        self.context = _chosen_context(settings.model.context, self.context_names)
        self.step_reader = ActionReader(settings.input)
        self.session_gap = int(settings.model.session_gap_minutes * 60_000)
        self.budget = settings.state.model_mb * 2**20
        self.counts, self.names = CountTable(self.budget * 85 // 100), NameTable(self.budget * 15 // 100)
        self.predictor = make_predictor(settings.model.predictor, self.context)
        self.intent = Intent(settings.model.goals, settings.input.all_behaviours, self.session_gap)
        self.drift = DriftDetector(settings.drift, settings.input.all_behaviours)
        self.communities, self.clusters = Communities(), Clusters()
        self.usefulness, self.accuracy = Usefulness(), Accuracy()
        self.events = 0
        """How many the whole deployment has answered."""
        self.event_counts: dict[int, int] = {}
        """By shard, the stored part of that number that it includes."""
        self.experience = 0
        """How many events the weights have been through: here, and wherever they were restored from."""
        self.refit_failures = RefitFailures()
        self.circumstances = Circumstances()
        self.revisions = dict.fromkeys(self._refitted(), 0)
        self.last_deltas: dict[tuple[bytes, int], int] = {}
        """By ledger and shard, the last delta that the model includes."""
        self._context_keys = keys_of(pa.array(self.context_names))
        self._random_keys = keys_of(pa.array(RANDOM_CATEGORIES))
        self._refit_at = _FIRST_REFIT
        self._learned_saved_at, self._saved_experience = 0, -1
        self._fitted_pieces: dict[bytes, bytes] = {}
        self._intern_categories()

    @property
    def aligners(self) -> Aligners:
        return Aligners(self.communities.members, self.clusters.aligner, self._random_keys)

    def predict(self, steps: Steps, record_changes: Callable[[Records], None] | None = None, top: int = 0) -> TopK:
        """Learn each step, then predict the one after it."""
        settings = self.settings.model
        top_k = TopK.empty(len(steps.after), top or settings.top)
        for start in range(0, len(steps.after), _CHUNK):
            part = slice(start, start + _CHUNK)
            counts = self.counts.with_room_for(_CHUNK * MAX_CHANGES)
            scores = self.usefulness.with_room_for(_CHUNK * MAX_CONTEXTS)
            shared = SharedCounts(counts, self.names.arrays, scores, self._context_keys, settings.min_visitors)
            self.predictor.step(shared, steps.part(part), TopK._make(column[part] for column in top_k))
            if record_changes:
                record_changes(counts.log[: counts.progress[1]])
        return top_k

    def category_of(self, trails: Records) -> Keys:
        """Each session's category in the chosen context."""
        return np.where(self.context == ALL_SESSIONS, 0, trails["contexts"][:, self.context])

    def graph(self, limit: int = _GRAPH_ACTIONS) -> NavigationGraph:
        return NavigationGraph.of(self.counts, self.names, limit, self.settings.model.min_visitors)

    def statistics(self) -> dict[str, float]:
        return self.accuracy.statistics() | {
            "actions": int(np.count_nonzero(self.names.table.slots["topic"])),
            "rows": len(self.counts.rows),
            "cells": len(self.counts.cells),
            "communities": len(self.communities.numbers),
            "failed_refits": self.refit_failures.count,
            "model_bytes": self.counts.nbytes + self.names.nbytes,
        }

    # Refits

    @property
    def events_until_refit(self) -> int:
        return max(self._refit_at - self.events, 0)

    @property
    def refit_due(self) -> bool:
        return self.events_until_refit == 0

    def refit_jobs(self) -> dict[str, Job]:
        """The slow fits, by name. Run them anywhere, and give each result to the leading shard's `adopt`."""
        self._schedule_refit(self.events + 1)
        self.usefulness.forget_old_steps()
        jobs = {
            "communities": self.communities.refit_job(self.graph()),
            "clusters": self.clusters.refit_job(self.events),
            "drift": self.drift.refit_job(),
        }
        return {name: job for name, job in jobs.items() if job}

    def adopt(self, name: str, fitted: Arrays) -> Arrays:
        """Use a job's result. Returns it with its revision, to be stored for the other workers."""
        fitted = fitted | {"revision": np.array(self.revisions[name] + 1)}
        self._adopt(name, fitted)
        return fitted

    def _refitted(self) -> dict[str, Callable[[Arrays], None]]:
        return {"communities": self.communities.adopt, "clusters": self.clusters.adopt, "drift": self.drift.adopt}

    def _adopt(self, name: str, fitted: Arrays | None) -> None:
        if fitted and (revision := int(fitted["revision"])) > self.revisions[name]:
            self.revisions[name] = revision
            self._refitted()[name]({key: array for key, array in fitted.items() if key != "revision"})
            self._intern_categories()

    def _schedule_refit(self, earliest: int) -> None:
        while self._refit_at < earliest:
            self._refit_at += min(self._refit_at // 2, _LONGEST_REFIT_INTERVAL)

    def _intern_categories(self) -> None:
        labels = pa.concat_arrays([self.communities.labels, self.clusters.labels, pa.array(RANDOM_CATEGORIES)])
        self.names.intern(keys_of(labels), labels, keep=True)

    # Stored state

    def load(self, shard: int, rows: Mapping[bytes, bytes]) -> None:
        """Add a shard's model table."""
        if manifest.KEY in rows:
            manifest.check_settings(rows[manifest.KEY], self.settings)
        rows = migrations.upgraded(rows)
        self.note_event_count(shard, int(rows.get(EVENT_COUNT_KEY, 0)))
        for ledger in (NAMES, COUNTS):
            contents = journal.Contents(ledger, rows)
            for page in contents.pages():
                self._absorb(ledger, page, new=False)
            for delta in contents.deltas():
                self._absorb(ledger, delta, new=True)
            self.last_deltas[ledger.name, shard] = contents.last_delta
        for name in self.revisions:
            self._adopt(name, blobs.from_rows(FITTED + name.encode(), rows))
        if (learned := blobs.from_rows(LEARNED, rows)) and learned["events"] >= self.experience:
            self._restore(learned)
        self._schedule_refit(self.events)

    def note_event_count(self, shard: int, count: int) -> None:
        """Take in a shard's stored count, unless the model has a later one."""
        if (more := count - self.event_counts.get(shard, 0)) > 0:
            self.events += more
            self.event_counts[shard] = count

    def follow(self, shard: int, key: bytes, value: bytes | None) -> None:
        """Take in the next record of a shard's changelog, unless the model has it already."""
        if value is None:
            return
        for ledger in (NAMES, COUNTS):
            last = self.last_deltas.get((ledger.name, shard), 0)
            if (number := journal.delta_number(ledger, key) or 0) > last + 1:
                raise MissedChanges(f"shard {shard}: {key.decode()} follows delta {last}")
            if number == last + 1:
                self._absorb(ledger, journal.decode(ledger, value), new=True)
                self.last_deltas[ledger.name, shard] = number
        if key == EVENT_COUNT_KEY:
            self.note_event_count(shard, int(value))
        elif key.startswith(FITTED):
            self._fitted_pieces[key] = value
            if blobs.is_last_piece(key, value):
                name = key.rpartition(b"/")[0]
                self._adopt(name.removeprefix(FITTED).decode(), blobs.from_rows(name, self._fitted_pieces))

    def learned_to_save(self, now: int, *, final: bool) -> Arrays | None:
        """The weights that are learned online, if it is time to save them. Any one shard may keep them."""
        is_time = final or now - self._learned_saved_at >= _SAVE_LEARNED_MS
        if not is_time or self.experience == self._saved_experience:
            return None
        self._learned_saved_at, self._saved_experience = now, self.experience
        arrays = {name + key: array for name, part in self._learners().items() for key, array in part.learned().items()}
        return arrays | {"events": np.array(self.experience)}

    def _learners(self) -> dict[str, Learner]:
        return {"predictor.": self.predictor, "intent.": self.intent, "drift.": self.drift, "site.": self.circumstances}

    def _restore(self, learned: Arrays) -> None:
        self.experience = int(learned["events"])
        for name, part in self._learners().items():
            part.restore({key.removeprefix(name): array for key, array in learned.items() if key.startswith(name)})

    def _absorb(self, ledger: Ledger, entries: pa.RecordBatch, *, new: bool) -> None:
        if ledger is COUNTS:
            self.counts.absorb(count_ledger.columns(entries), new=new)
        else:
            self.names.absorb(name_ledger.columns(entries), entries["text"], new=new)


def _chosen_context(name: str, contexts: tuple[str, ...]) -> int:
    if len(contexts) > MAX_CONTEXTS:
        raise TrailcastError(f"bad setting input.contexts: it names {len(contexts) - MAX_CONTEXTS} too many")
    if name != "none" and name not in contexts:
        raise TrailcastError(f"bad setting model.context: {name!r} is not one of none, {', '.join(contexts)}")
    return ALL_SESSIONS if name == "none" else contexts.index(name)

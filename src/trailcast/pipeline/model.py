"""All that a process has learned about the site: the sum of every shard's counts, and the components beside them."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np
import pyarrow as pa

from trailcast.config import Settings
from trailcast.ingest.cleaning.actions import ActionReader
from trailcast.kernels.arrays import Arrays
from trailcast.kernels.keys import keys_of
from trailcast.models.accuracy import Accuracy
from trailcast.models.circumstances import Circumstances
from trailcast.models.component import Component, Job
from trailcast.models.contexts.alignment import RANDOM_CATEGORIES, Aligners
from trailcast.models.contexts.clusters import Clusters
from trailcast.models.contexts.communities import Communities
from trailcast.models.drift.detector import DriftDetector
from trailcast.models.intent.model import Intent
from trailcast.models.names import ACTIONS, ITEMS
from trailcast.models.next_action import NextActionModel
from trailcast.models.next_item import NextItemModel
from trailcast.models.site import Site
from trailcast.pipeline.components import COMPONENTS
from trailcast.pipeline.refits import RefitFailures, RefitSchedule
from trailcast.state import blobs, count_ledger, journal, link_ledger, manifest, name_ledger
from trailcast.state.count_ledger import COUNTS
from trailcast.state.journal import Ledger
from trailcast.state.link_ledger import LINKS
from trailcast.state.migrations.tables import upgraded_model
from trailcast.state.name_ledger import NAMES
from trailcast.state.rows import EVENT_COUNT_KEY
from trailcast.state.sections import upgraded_section

Kind = TypeVar("Kind", bound=Component)

FITTED, LEARNED = b"fitted/", b"learned"
LEDGERS: tuple[Ledger, ...] = (NAMES, COUNTS, LINKS)

_SAVE_LEARNED_MS = 30_000
"""How often the weights are saved. A shorter interval loses less learning in a crash, and writes more changelog."""


class MissedChanges(Exception):  # noqa: N818
    """A shard's changelog skipped a delta, so the model must be loaded afresh."""


class Model:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.site = settings, Site(settings)
        self.components = {kind.name: kind(self.site) for kind in COMPONENTS}
        self.next_action, self.intent, self.drift = self._of(NextActionModel), self._of(Intent), self._of(DriftDetector)
        self.communities, self.clusters, self.next_item = (
            self._of(Communities),
            self._of(Clusters),
            self._of(NextItemModel),
        )
        self.accuracy, self.circumstances = self._of(Accuracy), self._of(Circumstances)
        self.step_reader = ActionReader(settings.input)
        self.experience = 0
        """How many events the weights have been through: here, and wherever they were restored from."""
        self.revisions = dict.fromkeys(self.components, 0)
        """How often each component has been refitted."""
        self.event_counts: dict[int, int] = {}
        """By shard, the stored part of the site's count of events that the model includes."""
        self.last_deltas: dict[tuple[bytes, int], int] = {}
        """By ledger and shard, the last delta that the model includes."""
        self.refit_failures, self._schedule = RefitFailures(), RefitSchedule()
        self._random_keys = keys_of(pa.array(RANDOM_CATEGORIES))
        self.site.names.intern(self._random_keys, pa.array(RANDOM_CATEGORIES), keep=True)
        self._learned_saved_at, self._saved_experience = 0, -1
        self._fitted_pieces: dict[bytes, bytes] = {}

    @property
    def events(self) -> int:
        return self.site.events

    @property
    def aligners(self) -> Aligners:
        return Aligners(self.communities.members, self.clusters.aligner, self._random_keys)

    def statistics(self) -> dict[str, float]:
        counts, names = self.site.counts, self.site.names
        return self.accuracy.statistics() | {
            "actions": names.count(ACTIONS),
            "items": names.count(ITEMS),
            **self.site.catalogue.statistics(),
            "rows": len(counts.rows) + len(counts.wide_rows),
            "cells": len(counts.cells),
            "communities": len(self.communities.numbers),
            "failed_refits": self.refit_failures.count,
            "model_bytes": counts.nbytes + names.nbytes + self.site.links.table.slots.nbytes,
        }

    def _of(self, kind: type[Kind]) -> Kind:
        component = self.components[kind.name]
        assert isinstance(component, kind)
        return component

    # Refits

    @property
    def events_until_refit(self) -> int:
        return max(self._schedule.due_at - self.events, 0)

    @property
    def refit_due(self) -> bool:
        return self.events_until_refit == 0

    def refit_jobs(self) -> dict[str, Job]:
        """The slow fits, by component. Run them anywhere, and give each result to the leading shard's `adopt`."""
        self._schedule.skip_to(self.events + 1)
        jobs = {}
        for name, component in self.components.items():
            try:
                jobs[name] = component.refit()
            except Exception as error:
                self.refit_failures.note(name, error)
        return {name: job for name, job in jobs.items() if job}

    def adopt(self, name: str, fitted: Arrays) -> Arrays:
        """Use a job's result. Returns it as it is to be stored for the other workers."""
        fitted = fitted | {
            "revision": np.array(self.revisions[name] + 1),
            "version": np.array(self.components[name].version),
        }
        self._adopt(name, fitted)
        return fitted

    def _adopt(self, name: str, stored: Arrays | None) -> None:
        if stored and name in self.components and (revision := int(stored["revision"])) > self.revisions[name]:
            component, arrays = self.components[name], dict(stored)
            del arrays["revision"]
            component.adopt(upgraded_section("fitted", name, arrays, int(arrays.pop("version", 1)), component.version))
            self.revisions[name] = revision

    # Stored state

    def load(self, shard: int, rows: Mapping[bytes, bytes]) -> None:
        """Add a shard's model table."""
        if manifest.KEY in rows:
            manifest.check_settings(rows[manifest.KEY], self.settings)
        rows = upgraded_model(rows)
        self.note_event_count(shard, int(rows.get(EVENT_COUNT_KEY, 0)))
        for ledger in LEDGERS:
            contents = journal.Contents(ledger, rows)
            for page in contents.pages():
                self._absorb(ledger, page, new=False)
            for delta in contents.deltas():
                self._absorb(ledger, delta, new=True)
            self.last_deltas[ledger.name, shard] = contents.last_delta
        for name in self.revisions:
            self._adopt(name, blobs.from_rows(FITTED + name.encode(), rows))
        if (learned := blobs.from_rows(LEARNED, rows)) and learned["experience"] >= self.experience:
            self._restore(learned)
        self._schedule.skip_to(self.events)

    def note_event_count(self, shard: int, count: int) -> None:
        """Add a shard's stored count to the site's count of events, unless that includes a later one already."""
        if (more := count - self.event_counts.get(shard, 0)) > 0:
            self.site.events += more
            self.event_counts[shard] = count

    def follow(self, shard: int, key: bytes, value: bytes | None) -> None:
        """Apply the next record of a shard's changelog, unless the model already includes it."""
        if value is None:
            return
        for ledger in LEDGERS:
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
        """Return every component's checkpoint if a save is due, or else None. Any one shard may store them."""
        is_time = final or now - self._learned_saved_at >= _SAVE_LEARNED_MS
        if not is_time or self.experience == self._saved_experience:
            return None
        self._learned_saved_at, self._saved_experience = now, self.experience
        learned = {"experience": np.array(self.experience)}
        for name, component in self.components.items():
            learned |= blobs.as_section(name, component.checkpoint() | {"version": np.array(component.version)})
        return learned

    def _restore(self, learned: Arrays) -> None:
        """Restore each component from its section. One that is new has no section, and is left as it is."""
        self.experience = int(learned["experience"])
        for name, component in self.components.items():
            if arrays := blobs.section_of(learned, name):
                component.restore(
                    upgraded_section("learned", name, arrays, int(arrays.pop("version")), component.version)
                )

    def _absorb(self, ledger: Ledger, entries: pa.RecordBatch, *, new: bool) -> None:
        if ledger is COUNTS:
            self.site.counts.absorb(count_ledger.columns(entries), new=new)
        elif ledger is LINKS:
            self.site.links.absorb(link_ledger.columns(entries))
        else:
            self.site.names.absorb(name_ledger.columns(entries), entries["text"], new=new)

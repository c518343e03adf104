"""What the pipeline keeps for one shard of the users, besides the users themselves."""

from collections.abc import Mapping

import pyarrow as pa

from trailcast.pipeline import identity
from trailcast.pipeline.erasure import Erasure
from trailcast.pipeline.journal import Journal
from trailcast.pipeline.model import COUNTS, NAMES, Model
from trailcast.schemas.state import Changes, Row, StoredState


class Shard:
    def __init__(self, model: Model, store: StoredState, index: int, count: int, erasure: Erasure) -> None:
        self._model, self._index, self.erasure = model, index, erasure
        self._unsaved: dict[bytes, bytes | None] = {}
        wanted = identity.identity_of(model.settings, index, count)
        if stored := store.get("model", identity.KEY):
            identity.check_identity(stored, wanted)
        else:
            self._unsaved[identity.KEY] = wanted
        self._journals = {ledger.name: Journal(ledger, store, model.budget, count) for ledger in (NAMES, COUNTS)}

    def keep(self, rows: list[Row]) -> None:
        """Put these rows in the model table, with the next checkpoint."""
        self._unsaved.update(rows)

    def keep_news(self, news: Mapping[bytes, pa.RecordBatch]) -> None:
        """Likewise, append entries to each journal."""
        for name, journal in self._journals.items():
            self.keep(journal.checkpoint(news[name]))
            self._model.last_deltas[name, self._index] = journal.last_delta

    def checkpoint(self, users: list[Row]) -> Changes:
        changes = self.erasure.take_changes()
        changes.users += users  # after the deletions, as someone who was erased may have come back
        changes.model += self._unsaved.items()
        self._unsaved = {}
        return changes

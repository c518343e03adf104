"""Runs every compiled function once, so that none is compiled or loaded in the middle of a transaction."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from trailcast.config import Settings
from trailcast.ingest.decoder import Decoder
from trailcast.ingest.origin import FileOrigin
from trailcast.pipeline import views
from trailcast.pipeline.model import Model
from trailcast.pipeline.pipeline import Pipeline
from trailcast.schemas.events import event_schema
from trailcast.state import link_ledger
from trailcast.state.count_ledger import COUNTS
from trailcast.state.counts import entries_of
from trailcast.state.rows import TableName


class _EmptyStore:
    def get(self, table: TableName, key: bytes) -> None:
        return None

    def get_many(self, table: TableName, keys: Sequence[bytes]) -> list[bytes | None]:
        return [None] * len(keys)

    def items(self, table: TableName, prefix: bytes = b"", start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        return iter(())


def warm_up(settings: Settings) -> None:
    Decoder(settings.input).decode([b'{"user_id": "a", "action": "a"}'], FileOrigin("", [1]))
    model = Model(settings)
    for component in model.components.values():
        component.warm_up()
    pipeline = Pipeline(model)
    pipeline.add_shard(0, _EmptyStore())
    event = {
        "record": 0,
        "visitor": "a",
        "stated_time": 0,
        "sequence": 0,
        "content_key": 0,
        "behaviour": 0,
        "navigation": True,
        "from_url": False,
        "removes": False,
        "view": 0,
        "url": "/a",
    }
    path = [event | {"event_id": name, "action": name, "topic": name, "item": name, "timestamp": 1} for name in "abc"]
    schema = event_schema(settings.input.all_contexts, settings.input.numbers)
    pipeline.step(pa.RecordBatch.from_pylist(path, schema), np.zeros(3, np.int64), 1)
    views.visitor_of(pipeline, "a")
    views.predict_path(model, ["a"])
    views.graph_of(model, 1)

    changes = pipeline.checkpoint()[0]
    rows = {key: value for key, value in changes.model if value}
    model.load(1, rows)
    pipeline.users.layout.unpack(
        [changes.users[0][1] or b""], pipeline.users.rows, np.zeros(1, np.int64), _EmptyStore()
    )
    counts = next(entries_of(COUNTS, rows))
    COUNTS.merger(counts, model.site.budget, 1)(counts, counts)
    model.site.links.absorb(link_ledger.columns(link_ledger.entries_of(model.site.links.take_changes())))
    model.site.counts.rows.remove_rarest(model.site.counts.rows.slots["total"])
    pipeline.forget(0, ["a"], 1)
    pipeline.shards[0].erasure.are_forgotten(np.ones(1, np.int64), np.ones(1, np.int64))
    pipeline.open_sessions.place(np.zeros(0, np.int64))

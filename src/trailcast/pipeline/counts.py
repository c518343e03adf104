"""Reads the exact counts out of shards' model tables."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

import pyarrow as pa

from trailcast.models.counts import FIRST_ORDER, first_order_row, kind_of
from trailcast.pipeline import count_ledger, name_ledger
from trailcast.pipeline.identity import check_format
from trailcast.pipeline.journal import Contents, Ledger
from trailcast.pipeline.model import COUNTS, NAMES


def entries_of(ledger: Ledger, rows: Mapping[bytes, bytes]) -> Iterator[pa.RecordBatch]:
    check_format(rows)
    contents = Contents(ledger, rows)
    return chain(contents.pages(), contents.deltas())


def transition_counts(tables: Iterable[Mapping[bytes, bytes]]) -> Iterator[tuple[str, str, int]]:
    """From, to and count for each first-order transition, in the order of their names."""
    names: dict[int, str] = {}
    cells = []
    for rows in tables:
        for entries in entries_of(NAMES, rows):
            names.update(zip(name_ledger.columns(entries).key.tolist(), entries["text"].to_pylist(), strict=True))
        for entries in entries_of(COUNTS, rows):
            cells.append(entries.filter(kind_of(count_ledger.columns(entries).row) == FIRST_ORDER))
    sources = {first_order_row(key): name for key, name in names.items()}
    sums = pa.Table.from_batches(cells, COUNTS.schema).group_by(["row", "action"]).aggregate([("count", "sum")])
    named = zip(*(sums[column].to_numpy().tolist() for column in ("row", "action", "count_sum")), strict=True)
    yield from sorted(
        (sources[row], names[action], count)
        for row, action, count in named
        if count > 0 and row in sources and action in names
    )

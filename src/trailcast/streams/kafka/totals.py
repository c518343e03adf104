"""Counts what became of a batch's events in the totals of their shards."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from trailcast.models.arrays import Ints
from trailcast.pipeline.sessions import DROPS, FATES, IN_ORDER, LATE
from trailcast.schemas.events import Decoded
from trailcast.schemas.metrics import Totals


def add_fates(totals: Mapping[int, Totals], shards: Ints, fates: Ints) -> None:
    tallies = np.bincount(shards * FATES + fates, minlength=(max(totals) + 1) * FATES).reshape(-1, FATES).tolist()
    for shard, counted in totals.items():
        tally = tallies[shard]
        counted.predictions += tally[IN_ORDER] + tally[LATE]
        counted.late_events += tally[LATE]
        for reason, fate in DROPS.items():
            _add(counted.dropped, reason, tally[fate])


def add_left_out(totals: Mapping[int, Totals], shards: Ints, decoded: Decoded) -> None:
    """`shards` holds the shard that read each record."""
    for reason, records in decoded.rejected_from.items():
        for shard, count in Counter(shards.take(records).tolist()).items():
            _add(totals[shard].rejected, reason, count)
    for reason, records in decoded.dropped_from.items():
        add_drops(totals, shards.take(records), reason)


def add_drops(totals: Mapping[int, Totals], shards: Ints, reason: str) -> None:
    for shard, count in Counter(shards.tolist()).items():
        _add(totals[shard].dropped, reason, count)


def _add(counts: dict[str, int], reason: str, count: int) -> None:
    if count:
        counts[reason] = counts.get(reason, 0) + count

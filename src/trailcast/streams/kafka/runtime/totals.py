"""Counts what became of a batch's events in the totals of their shards."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from trailcast.kernels.arrays import Flags, Ints
from trailcast.schemas.events import Decoded
from trailcast.schemas.metrics import Totals
from trailcast.sessions.batches import DISPOSITIONS, DROPS, IN_ORDER, LATE


def add_dispositions(totals: Mapping[int, Totals], shards: Ints, dispositions: Ints) -> None:
    tallies = (
        np.bincount(shards * DISPOSITIONS + dispositions, minlength=(max(totals) + 1) * DISPOSITIONS)
        .reshape(-1, DISPOSITIONS)
        .tolist()
    )
    for shard, counted in totals.items():
        tally = tallies[shard]
        counted.predictions += tally[IN_ORDER] + tally[LATE]
        counted.late_events += tally[LATE]
        for reason, disposition in DROPS.items():
            _add(counted.dropped, reason, tally[disposition])


def add_left_out(totals: Mapping[int, Totals], shards: Ints, decoded: Decoded) -> None:
    """Count the records that decoding rejected or dropped. `shards` holds the shard that read each record."""
    for reason, records in decoded.rejected_from.items():
        for shard, count in Counter(shards.take(records).tolist()).items():
            _add(totals[shard].rejected, reason, count)
    for reason, records in decoded.dropped_from.items():
        add_drops(totals, shards.take(records), reason)


def add_sessions(totals: Mapping[int, Totals], shards: Ints, is_sent: Flags) -> None:
    for shard, counted in totals.items():
        counted.sessions += int(np.count_nonzero(is_sent & (shards == shard)))
        counted.withheld_sessions += int(np.count_nonzero(~is_sent & (shards == shard)))


def add_drops(totals: Mapping[int, Totals], shards: Ints, reason: str) -> None:
    for shard, count in Counter(shards.tolist()).items():
        _add(totals[shard].dropped, reason, count)


def _add(counts: dict[str, int], reason: str, count: int) -> None:
    if count:
        counts[reason] = counts.get(reason, 0) + count

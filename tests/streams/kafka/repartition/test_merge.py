import random

import pyarrow as pa
import pytest

from trailcast.pipeline.batch import MAX_BATCH
from trailcast.streams.kafka.changelog.checkpoint import NEVER
from trailcast.streams.kafka.repartition.merge import TimeMerge


def batch(times, first_id=0):
    return pa.record_batch({"timestamp": pa.array(times, pa.int64()), "id": range(first_id, first_id + len(times))})


def drain(merge, frontier, offset):
    released = []
    while merge.has_due(frontier):
        released += merge.release(frontier, offset)["id"].to_pylist()
    return released


def test_it_releases_by_time_and_keeps_the_order_of_ties():
    merge = TimeMerge([], 100)
    merge.add(0, batch([5, 9, 1, 5]))
    merge.add(1, batch([5, 2], 4))
    assert drain(merge, 5, 2) == [2, 5, 0, 3, 4]
    assert (len(merge), merge.oldest_offset(99), merge.newest_time) == (1, 0, 9)


def test_past_its_capacity_it_releases_the_oldest():
    merge = TimeMerge([], 8)
    merge.add(0, batch(range(10)))
    assert drain(merge, NEVER, 1) == [0, 1, 2, 3, 4, 5]


def test_older_events_at_the_offsets_of_a_truncated_inbox_are_not_taken_for_released_ones():
    merge = TimeMerge([], 100)
    merge.add(7, batch([50]))
    assert drain(merge, 50, 8) == [0]
    merge.truncate(7)
    merge.add(7, batch([40], 1))
    assert drain(merge, 50, 8) == [1]


@pytest.mark.parametrize("seed", range(20))
def test_each_event_is_released_once_through_any_restarts(seed):
    """Frontiers go back and forth, times tie, and a restart may come halfway through what is due."""
    chooser, inbox, count = random.Random(seed), [], 0
    for index in range(30):
        size = chooser.choice([1, 20, MAX_BATCH // 2])
        inbox.append(batch([index + chooser.randrange(-8, 8) for _ in range(size)], count))
        count += size
    merge, offset, released = TimeMerge([], 10**9), 0, []
    while offset < len(inbox):
        frontier = offset + chooser.randrange(-10, 3)
        if merge.has_due(frontier):
            released += merge.release(frontier, offset)["id"].to_pylist()
        else:
            merge.add(offset, inbox[offset])
            offset += 1
        if chooser.random() < 0.05:
            offset = merge.oldest_offset(offset)
            merge.forget_cuts_before(offset)
            merge = TimeMerge(merge.cuts, 10**9)
    assert sorted(released + drain(merge, 100, offset)) == list(range(count))
    merge.forget_cuts_before(offset)
    assert (merge.cuts, len(merge), merge.oldest_offset(99)) == ([], 0, 99)


@pytest.mark.parametrize(("count", "apart", "is_backfill"), [(5, 60_000, False), (900, 1, False), (900, 100, True)])
def test_only_many_events_from_a_long_stretch_of_time_are_a_backfill(count, apart, is_backfill):
    merge = TimeMerge([], 10_000)
    merge.add(0, pa.record_batch({"timestamp": [*range(0, count * apart, apart), 10**15]}))
    assert merge.is_backfill == is_backfill

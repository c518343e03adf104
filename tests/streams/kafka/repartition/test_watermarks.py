import numpy as np

from trailcast.streams.kafka.changelog.checkpoint import NEVER, Progress, ShardCheckpoint
from trailcast.streams.kafka.repartition.watermarks import IdleCheck, Watermarks, watermark_of


def at(*times):
    return np.array(times)


def test_one_wrong_clock_does_not_move_a_watermark():
    assert watermark_of(at(1, 2, 3, 4, 10**15)) == 3


def test_the_slowest_source_sets_the_frontier():
    watermarks = Watermarks(0)
    watermarks.note_times("a", at(50))
    assert watermarks.frontier(["a", "b"]) == NEVER
    watermarks.note_times("b", at(20))
    assert watermarks.frontier(["a", "b"]) == 20


def test_progress_counts_only_once_what_was_forwarded_has_been_read():
    watermarks = Watermarks(0)
    watermarks.note_checkpoints({1: ShardCheckpoint(sources={"a": Progress(10, 100)}, forwarded={0: 5})}, 4)
    assert watermarks.frontier(["a"]) == NEVER
    watermarks.note_checkpoints({1: ShardCheckpoint(sources={"a": Progress(20, 200)}, forwarded={0: 9})}, 5)
    assert watermarks.frontier(["a"]) == 100


def test_a_source_with_a_backlog_is_not_idle():
    watermarks = Watermarks(0)
    watermarks.add_check(IdleCheck(500, {"empty": 0, "behind": 10}))
    watermarks.note_checkpoints({1: ShardCheckpoint(sources={"behind": Progress(9, 100)})}, 0)
    assert watermarks.frontier(["empty", "behind"]) == 100
    watermarks.note_checkpoints({1: ShardCheckpoint(sources={"behind": Progress(10, 110)})}, 0)
    assert watermarks.frontier(["empty", "behind"]) == 500

    watermarks.start_afresh()
    assert watermarks.frontier(["behind"]) == NEVER


def test_a_later_check_does_not_undo_one_that_a_source_has_reached():
    watermarks = Watermarks(0)
    watermarks.add_check(IdleCheck(500, {"a": 10}))
    watermarks.add_check(IdleCheck(600, {"a": 11}))
    watermarks.note_checkpoints({1: ShardCheckpoint(sources={"a": Progress(10, 100)})}, 0)
    assert watermarks.frontier(["a"]) == 500

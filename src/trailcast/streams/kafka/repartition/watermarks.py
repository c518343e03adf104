"""Tracks the event time up to which a shard has received everything from every source."""

import math
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from time import time_ns
from typing import NamedTuple

from trailcast.kernels.arrays import Ints
from trailcast.kernels.compiling import compiled
from trailcast.sessions.clock import CLOCK_READINGS, median_low
from trailcast.sessions.order import STRAGGLER_MS
from trailcast.streams.kafka.changelog.checkpoint import FOREVER, NEVER, Progress, ShardCheckpoint

_MOST_CHECKS = 16
_median_low = compiled(median_low)


def watermark_of(times: Ints) -> int:
    """The time that a source has reached: the median of its latest events, so that one wrong clock cannot move it."""
    return _median_low(times[-CLOCK_READINGS:].copy())


def is_live(event_time: int) -> bool:
    """Whether an event is so recent that one which comes a moment out of order is only a straggler."""
    return abs(time_ns() // 1_000_000 - event_time) < STRAGGLER_MS // 2


class IdleCheck(NamedTuple):
    """Each source's end offset, looked up one idle limit after events up to `time` had been seen."""

    time: int
    ends: Mapping[str, int]


class Watermarks:
    """A source holds the others back at its watermark, unless it has been read to where an idle check found its end.

    So a source with a backlog is never taken for idle, not even while its shard has no owner.
    """

    def __init__(self, shard: int) -> None:
        self._shard = shard
        self._received = defaultdict[str, Progress](lambda: Progress(0))
        self._announced: dict[int, ShardCheckpoint] = {}
        self._asked = defaultdict[int, int](int)
        self._joined: dict[int, tuple[int, int]] = {}
        """By home shard, its `joins_needed` and `joined_through`."""
        self._checks = deque[IdleCheck](maxlen=_MOST_CHECKS)
        """Several checks are kept, since a busy source reaches one check's end offset only after the next is made."""

    @property
    def checked_time(self) -> int:
        return self._checks[-1].time if self._checks else NEVER

    def add_check(self, check: IdleCheck) -> None:
        self._checks.append(check)

    def note_times(self, source: str, times: Ints) -> None:
        self._received[source].watermark = watermark_of(times)

    def note_checkpoints(
        self, checkpoints: Mapping[int, ShardCheckpoint], inbox_offset: int, people_received: Mapping[int, int] = {}
    ) -> None:
        """Adopt each shard's committed watermarks, once all that it had forwarded by then has been read."""
        for shard, latest in checkpoints.items():
            # Holding on to an older checkpoint lets a shard that trails in its inbox still make progress.
            for announced in (self._announced.pop(shard, latest), latest):
                lacks_people = announced.people_sent.get(self._shard, 0) > people_received.get(shard, 0)
                if announced.forwarded.get(self._shard, 0) > inbox_offset or lacks_people:
                    self._announced[shard] = announced
                    break
                self._joined[shard] = announced.joins_needed, announced.joined_through
                for home, offset in announced.asked.items():
                    self._asked[home] = max(self._asked[home], offset)
                for source, progress in announced.sources.items():
                    if progress.offset != self._received[source].offset:
                        self._received[source] = Progress(progress.offset, progress.watermark)

    def frontier(self, sources: Sequence[str]) -> int:
        return min(map(self._complete_through, sources), default=NEVER)

    def joined_through(self) -> int:
        """The time up to which every event with only a user id has been joined to its device, and has arrived.

        Live events do not wait for that, since a straggler still finds its place among them.
        """
        progress = ((*self._joined.get(home, (0, NEVER)), offset) for home, offset in self._asked.items())
        time = min((through for needed, through, asked in progress if needed < asked), default=FOREVER)
        return FOREVER if is_live(time) else time

    def start_afresh(self) -> None:
        """Reset the idle sources' watermarks once no event waits, since their next events may be older."""
        for source, end in self._checks[-1].ends.items() if self._checks else ():
            if self._received[source].offset == end:
                self._received[source].watermark = NEVER
        self._checks.clear()

    def _complete_through(self, source: str) -> int:
        received = self._received[source]
        reached = (check.time for check in self._checks if received.offset >= check.ends.get(source, math.inf))
        return max(received.watermark, *reached, NEVER)

"""Puts the events of many sources back in the order of their time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trailcast.kernels.arrays import Ints
from trailcast.pipeline.batch import MAX_BATCH
from trailcast.schemas.events import Events
from trailcast.streams.kafka.changelog.checkpoint import NEVER, Cut

_TRICKLE_EVENTS, _LIVE_SPAN_MS = 64, 10_000


@dataclass(frozen=True)
class _Run:
    """Events sorted by time and then by place, which combines their record's inbox offset and their row in it."""

    events: Events
    times: Ints
    places: Ints

    def __len__(self) -> int:
        return len(self.times)

    def part(self, rows: slice) -> "_Run":
        return _Run(self.events[rows], self.times[rows], self.places[rows])

    def take(self, rows: NDArray[np.intp]) -> "_Run":
        return _Run(self.events.take(rows), self.times[rows], self.places[rows])

    def in_order(self) -> "_Run":
        return self.take(np.argsort(self.times, kind="stable"))


class TimeMerge:
    """The waiting events are never saved. `oldest_offset` and `cuts` say how to find them again in the inbox."""

    def __init__(self, cuts: Sequence[Cut], capacity: int) -> None:
        self.cuts = list(cuts)
        self._capacity = capacity
        self._held: list[_Run] = []
        self._due: _Run | None = None
        self._due_below = 0
        self._count = 0

    def __len__(self) -> int:
        return self._count

    @property
    def _runs(self) -> list[_Run]:
        return [self._due, *self._held] if self._due else self._held

    def oldest_offset(self, at_most: int) -> int:
        return min([at_most, *(int(run.places.min()) // MAX_BATCH for run in self._runs)])

    @property
    def newest_time(self) -> int:
        return max((int(run.times[-1]) for run in self._runs), default=NEVER)

    @property
    def is_backfill(self) -> bool:
        """Whether many events wait, and span more event time than live traffic would."""
        if self._count <= _TRICKLE_EVENTS:
            return False
        middles = [int(run.times[len(run) // 2]) for run in self._runs]  # one wrong clock cannot move a median
        quarters = [int(run.times[3 * len(run) // 4] - run.times[len(run) // 4]) for run in self._runs]
        return max(max(middles) - min(middles), *quarters) > _LIVE_SPAN_MS

    def add(self, offset: int, events: Events) -> None:
        """Hold the events of an inbox record, except those that were released before a restart."""
        run = _Run(events, events["timestamp"].to_numpy(), offset * MAX_BATCH + np.arange(len(events)))
        for cut in self.cuts:
            if offset < cut.below:
                is_later = (run.times > cut.time) | ((run.times == cut.time) & (run.places > cut.place))
                run = run.take(np.flatnonzero(is_later))
        if run:
            self._held.append(run.in_order() if (np.diff(run.times) < 0).any() else run)
            self._count += len(run)

    def has_due(self, frontier: int) -> bool:
        return bool(self._due) or self._count > self._capacity or any(run.times[0] <= frontier for run in self._held)

    def release(self, frontier: int, inbox_offset: int) -> Events:
        """Return up to a step's worth of events, in order. Call it only when `has_due`.

        `inbox_offset` is how far the inbox has been read.
        """
        if not self._due:
            self._due, self._due_below = self._gather(max(frontier, self._overflow_time())), inbox_offset
        released, self._due = self._due.part(slice(MAX_BATCH)), self._due.part(slice(MAX_BATCH, None))
        self._count -= len(released)
        cut = Cut(self._due_below, int(released.times[-1]), int(released.places[-1]))
        self.cuts = [old for old in self.cuts if old.below > cut.below or old[1:] > cut[1:]] + [cut]
        return released.events

    def truncate(self, offset: int) -> None:
        """The inbox was cut back to this offset, so later offsets will hold events that no cut has released."""
        self.cuts = [cut._replace(below=min(cut.below, offset)) for cut in self.cuts]

    def forget_cuts_before(self, offset: int) -> None:
        self.cuts = [cut for cut in self.cuts if cut.below > offset]

    def _overflow_time(self) -> int:
        """Return the time that releases the older half of an overfull merge. Bounded memory matters more than order."""
        if self._count <= self._capacity:
            return NEVER
        times = np.concatenate([run.times for run in self._held])
        return int(np.partition(times, len(times) // 2)[len(times) // 2])

    def _gather(self, through: int) -> _Run:
        due, held = [], []
        for run in self._held:
            count = int(run.times.searchsorted(through, "right"))
            if count:
                due.append(run.part(slice(count)))
            if count < len(run):
                held.append(run.part(slice(count, None)) if count else run)
        self._held = held
        times, places = np.concatenate([run.times for run in due]), np.concatenate([run.places for run in due])
        return _Run(pa.concat_batches([run.events for run in due]), times, places).in_order()

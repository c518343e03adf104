"""An external merge sort, which orders events by time when they may not fit in memory.

Events are held until they fill a run, which is then sorted and spilled to a temporary file. At the end the runs are
merged, with one batch of each in memory. The sort is stable: equal times keep the order in which they were added.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trailcast.schemas.events import Events

# Larger batches spread the cost of each call over more events, but the merge holds one from every run.
BATCH_EVENTS = 8192
# Larger runs take more memory to sort, and leave fewer files to merge.
RUN_BYTES = 32 << 20


class TimeSorter:
    """Sorts the events that are added to it by their timestamps. Closing `files` deletes the spilled runs.

    >>> with ExitStack() as files:
    ...     sorter = TimeSorter(files)
    ...     sorter.add(pa.record_batch({"timestamp": [2, 3], "sequence": [0, 0], "action": ["search", "cart"]}))
    ...     sorter.add(pa.record_batch({"timestamp": [1, 2], "sequence": [0, 0], "action": ["home", "product"]}))
    ...     [events["action"].to_pylist() for events in sorter.sorted()]
    [['home', 'search', 'product', 'cart']]
    """

    def __init__(self, files: ExitStack) -> None:
        self._files = files
        self._runs: list[Iterator[Events]] = []
        self._held: list[Events] = []
        self._held_bytes = 0

    def add(self, events: Events) -> None:
        self._held.append(events)
        self._held_bytes += events.get_total_buffer_size()
        if self._held_bytes > RUN_BYTES:
            self._spill()

    def sorted(self) -> Iterator[Events]:
        """Yield the events in time order, `BATCH_EVENTS` at a time, so that batches do not depend on how the input
        was read."""
        return _in_batches(_merged([*self._runs, _in_batches(_in_order(self._held))]))

    def _spill(self) -> None:
        # The file has no name, so no personal data is left behind, however the process ends.
        file = self._files.enter_context(TemporaryFile())  # noqa: SIM115
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with pa.ipc.new_stream(file, self._held[0].schema, options=options) as writer:
            for batch in _in_batches(_in_order(self._held)):
                writer.write_batch(batch)
        file.seek(0)
        self._runs.append(iter(pa.ipc.open_stream(file, options=pa.ipc.IpcReadOptions(use_threads=False))))
        self._held, self._held_bytes = [], 0


def _sort_keys(events: Events) -> NDArray[np.complex128]:
    """NumPy orders complex numbers by their real part and then their imaginary one, so each holds both keys."""
    keys: NDArray[np.complex128] = events["timestamp"].to_numpy() + 1j * events["sequence"].to_numpy()
    return keys


def _in_order(batches: list[Events]) -> list[Events]:
    if not batches:
        return []
    times = np.concatenate(list(map(_sort_keys, batches)))
    if (times[:-1] <= times[1:]).all():
        return batches
    return [pa.concat_batches(batches).take(times.argsort(kind="stable"))]


def _merged(runs: list[Iterator[Events]]) -> Iterator[Events]:
    """Merge sorted runs. Each round finds the run whose current batch ends first, yields the events of all runs up
    to that point, and loads that run's next batch."""
    heads = {run: batch for run, batches in enumerate(runs) if (batch := next(batches, None)) is not None}
    times = {run: _sort_keys(batch) for run, batch in heads.items()}
    while heads:
        bound, limiting = min((times[run][-1], run) for run in heads)
        ready = []
        for run in heads:
            # Among equal times, earlier runs go first.
            if count := times[run].searchsorted(bound, "right" if run <= limiting else "left"):
                ready.append(heads[run].slice(0, count))
                heads[run], times[run] = heads[run].slice(count), times[run][count:]
        yield from _in_order(ready)
        if (batch := next(runs[limiting], None)) is None:
            del heads[limiting]
        else:
            heads[limiting], times[limiting] = batch, _sort_keys(batch)


def _in_batches(pieces: Iterable[Events]) -> Iterator[Events]:
    """Regroup events into batches of `BATCH_EVENTS`. The last may be smaller."""
    held: list[Events] = []
    room = BATCH_EVENTS
    for piece in pieces:
        while len(piece) >= room:
            yield pa.concat_batches([*held, piece.slice(0, room)]) if held else piece.slice(0, room)
            held, piece, room = [], piece.slice(room), BATCH_EVENTS
        if len(piece):
            held.append(piece)
            room -= len(piece)
    if held:
        yield pa.concat_batches(held)

"""The pipeline as a Python object, for a notebook or a script. It needs no broker."""

import gc
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from types import TracebackType
from typing import Any, Self, TypeAlias

import msgspec
import orjson
import pyarrow as pa

from trailcast.config import load_settings
from trailcast.errors import TrailcastError
from trailcast.ingest.catalogue import CatalogueCleaner
from trailcast.ingest.cleaning.sequence import in_sequence
from trailcast.ingest.decoder import Decoder
from trailcast.ingest.origin import FileOrigin
from trailcast.pipeline import views
from trailcast.pipeline.batch import MAX_BATCH
from trailcast.pipeline.session_ends import session_records
from trailcast.schemas.events import Decoded
from trailcast.state.open_sessions import EndedSessions
from trailcast.streams.files import EventFiles
from trailcast.streams.local import LocalRun

Json: TypeAlias = dict[str, Any]
FileName: TypeAlias = str | PathLike[str]

_BATCH_BYTES = 32 * 2**20

# What JSON has no type for, such as a NumPy number or a pandas time, is read from its text.
_to_json = msgspec.json.Encoder(enc_hook=str).encode


@dataclass
class Learned:
    """What became of some events. The records are those of the topics, as dicts."""

    accepted: int = 0
    late: int = 0
    """Accepted events that were too far out of order to teach anything."""
    dropped: Counter[str] = field(default_factory=Counter)
    rejects: Counter[str] = field(default_factory=Counter)
    predictions: list[Json] = field(default_factory=list, repr=False)
    alerts: list[Json] = field(default_factory=list, repr=False)
    rejected: list[Json] = field(default_factory=list, repr=False)
    sessions: list[Json] = field(default_factory=list, repr=False)
    """Those that ended meanwhile. Like the predictions, they are kept only if those were asked for."""


class Trailcast:
    """Learns from events, and predicts. With a `state` folder it goes on from there, and `close` saves to it.

    Settings come by section, over those of the `config` file and the environment.

    >>> with Trailcast(model={"top": 1}) as site:
    ...     site.learn({"user_id": user, "action": page} for user in range(50) for page in ("home", "search")).accepted
    ...     site.predict(["home"])["next"][0]["action"]
    100
    'search'
    """

    def __init__(
        self,
        state: FileName | None = None,
        config: FileName | None = None,
        catalogue: FileName | None = None,
        **sections: dict[str, Any],
    ) -> None:
        if catalogue is not None:
            if not isinstance(catalogue, str | PathLike):
                raise TrailcastError("catalogue is the name of a file: to give rows, call update_catalogue")
            sections["input"] = sections.get("input", {}) | {"catalogue": Path(catalogue)}
        self.settings = load_settings(Path(config) if config else None, **sections)
        self._open_run: LocalRun | None = LocalRun(self.settings, Path(state) if state else None)
        self._decoder = Decoder(self.settings.input, self._run.id_key)
        self._is_kept = bool(state)

    def learn(self, events: Any, *, predictions: bool = True) -> Learned:
        """Take events in the order given: dicts, or a table of pandas, Polars, Arrow or DuckDB."""
        if isinstance(events, str | PathLike):
            raise TrailcastError(f"{events} is not a list of events: to read a file, call learn_files")
        return self._learn(self._decoded(events), predictions)

    def learn_files(self, *paths: FileName, predictions: bool = False) -> Learned:
        """Take the events of any files that `trailcast replay` reads, merged in time order."""
        with EventFiles([Path(path) for path in paths], self.settings.input, self._run.id_key) as decoded:
            return self._learn(decoded, predictions)

    def end_sessions(self) -> list[Json]:
        """End every session that is open, as at the end of a log, and return their records."""
        return self._sessions(self._run.end_sessions(all_of_them=True))

    def update_catalogue(self, rows: Any) -> None:
        """Add or replace items, given as dicts or as a table. If any row is bad, it raises and changes nothing."""
        if isinstance(rows, str | PathLike):
            raise TrailcastError(f"{rows} is not a list of items: to read a file, make a Trailcast(catalogue=FILE)")
        cleaner, batches = CatalogueCleaner(self.settings.input), list[pa.RecordBatch]()
        for part in _batches(rows):
            clean, faults = cleaner.clean_json(part) if isinstance(part, list) else cleaner.clean_table(part)
            for row, fault in faults.items():
                raise TrailcastError(f"catalogue row {sum(map(len, batches)) + row}: {fault}")
            batches.append(clean)
        if batches:
            self._run.model.site.catalogue.update(pa.concat_batches(batches))

    def predict(self, path: Sequence[str]) -> Json:
        """What would follow a session of these actions, oldest first. Nothing is learned from it."""
        if isinstance(path, str) or not len(path):
            raise TrailcastError(f"a path is a list of one or more actions, not {path!r}")
        return _plain(views.predict_path(self._run.model, [str(action) for action in path]))

    def visitor(self, visitor_id: str | int) -> Json | None:
        """A visitor's latest session, what will follow it, and their interests. None for a stranger."""
        visitor = views.visitor_of(self._run.pipeline, str(visitor_id))
        return _plain(visitor) if visitor else None

    def contexts(self) -> Json:
        """The communities of the navigation graph, and how useful each context has been."""
        return _plain(views.contexts_of(self._run.model))

    def statistics(self) -> dict[str, float]:
        """Accuracy since this object was made, and the model's size."""
        return self._run.model.statistics()

    def save(self) -> None:
        """Write what has been learned to the state folder."""
        if not self._is_kept:
            raise TrailcastError("there is nowhere to save: make the Trailcast with a state folder")
        self._run.save(final=True)

    def close(self) -> None:
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        run, self._open_run = self._open_run, None
        if run:
            run.__exit__(failure, error, trace)

    @property
    def _run(self) -> LocalRun:
        if self._open_run is None:
            raise TrailcastError("this Trailcast is closed")
        return self._open_run

    def _decoded(self, events: Any) -> Iterator[Decoded]:
        # Derived ids must differ from those of earlier calls, or a repeated action would pass for a duplicate.
        identity, row = f"python-{self._run.model.events}", 0
        for part in _batches(events):
            origin, row = FileOrigin("python", range(row, row + len(part)), identity), row + len(part)
            yield (self._decoder.decode if isinstance(part, list) else self._decoder.decode_table)(part, origin)

    def _learn(self, decoded: Iterable[Decoded], keeps_predictions: bool) -> Learned:
        learned = Learned()
        for batch in decoded:
            learned.dropped += batch.drops
            learned.rejects += batch.rejects
            learned.rejected += map(orjson.loads, batch.rejected)
            for outputs in self._run.process(in_sequence(batch.events)):
                learned.accepted += len(outputs.predictions)
                learned.late += outputs.late
                learned.dropped += outputs.drops
                learned.alerts += [orjson.loads(alert.value) for alert in outputs.alerts]
                if keeps_predictions:
                    learned.predictions += _as_dicts(outputs.predictions)
                    learned.sessions += self._sessions(outputs.ended_sessions) if outputs.ended_sessions else []
        return learned

    def _sessions(self, ended: EndedSessions) -> list[Json]:
        return _as_dicts(pa.array(session_records(ended, self.settings.model.goals), pa.binary()))


def _as_dicts(records: pa.BinaryArray) -> list[Json]:
    """They hold no cycles, and looking for some among so many would double the time of `learn`."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return list(map(orjson.loads, records.to_pylist()))
    finally:
        if was_collecting:
            gc.enable()


def _batches(records: Any) -> Iterable[pa.RecordBatch | list[bytes]]:
    """Cut a table into batches of rows, and one or more dicts into batches of JSON."""
    if hasattr(records, "__arrow_c_stream__"):
        return list(pa.table(records).to_batches(MAX_BATCH))
    return _json_batches([records] if isinstance(records, Mapping) else records)


def _json_batches(events: Iterable[Any]) -> Iterator[list[bytes]]:
    batch, size = [], 0
    for record in map(_to_json, events):
        batch.append(record)
        size += len(record)
        if len(batch) == MAX_BATCH or size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _plain(view: Any) -> Json:
    return dict(msgspec.to_builtins(view))

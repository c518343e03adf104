"""Runs files through the pipeline, and writes its outputs as JSON Lines."""

import errno
import hashlib
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from trailcast.config import Settings
from trailcast.errors import TrailcastError
from trailcast.pipeline.session_ends import session_records
from trailcast.schemas.events import Decoded
from trailcast.state.open_sessions import EndedSessions
from trailcast.state.rows import Row
from trailcast.streams.files import EventFiles
from trailcast.streams.local import LocalRun

OUTPUTS = ("predictions.jsonl", "drift.jsonl", "rejected.jsonl", "sessions.jsonl")
_BATCHES_PER_CHECKPOINT = 32
_BOOKMARK, _LEARNED_FILE = b"replay/bookmark", b"replay/file/"


@dataclass
class Summary:
    predictions: int = 0
    alerts: int = 0
    sessions: int = 0
    abandoned: int = 0
    late: int = 0
    rejects: Counter[str] = field(default_factory=Counter)
    drops: Counter[str] = field(default_factory=Counter)
    statistics: dict[str, float] = field(default_factory=dict)
    action_traffic: list[float] = field(default_factory=list)
    """The recent steps of each action that the model knows."""
    seconds: float = 0
    known_files: list[Path] = field(default_factory=list)
    """Those that the state had learned before, and that were left out."""
    resumed: bool = False

    @property
    def events(self) -> int:
        return self.predictions + self.rejects.total() + self.drops.total()


@dataclass
class _Bookmark:
    """How far an unfinished replay came. It is stored in the same write as the state that it describes."""

    digests: list[str]
    names: list[str]
    out: str
    batches: int = 0
    sizes: Sequence[int] = (0,) * len(OUTPUTS)


def replay(
    paths: Sequence[Path],
    out: Path,
    settings: Settings,
    state: Path | None = None,
    on_progress: Callable[[float, Summary], None] = lambda share, summary: None,
) -> Summary:
    """With a `state`, a file is learned once: a replay that was cut short resumes, and a finished one is skipped."""
    began, summary = time.perf_counter(), Summary()
    _refuse_to_overwrite(paths, out)
    with _naming_a_full_disk(out), LocalRun(settings, state) as run, ExitStack() as stack:
        digests = {path: _digest(path) if state else "" for path in paths}
        summary.known_files = [path for path in paths if run.store.get("local", _LEARNED_FILE + digests[path].encode())]
        if not (paths := [path for path in paths if path not in summary.known_files]):
            return summary
        bookmark = _bookmark(run, [digests[path] for path in paths], paths, out)
        summary.resumed = bookmark.batches > 0
        source = stack.enter_context(EventFiles(paths, settings.input, id_key=run.id_key))
        batches = iter(source)
        first = list(islice(batches, 1))  # a file that cannot be read must not cost the last run its outputs
        files = [
            stack.enter_context(_open_at(out / name, size)) for name, size in zip(OUTPUTS, bookmark.sizes, strict=True)
        ]
        for number, batch in enumerate(chain(first, batches), 1):
            if number > bookmark.batches:
                _process(run, batch, files, summary)
                if run.pipeline.needs_checkpoint or (state and number % _BATCHES_PER_CHECKPOINT == 0):
                    bookmark.batches, bookmark.sizes = number, _flush(files)
                    run.save([(_BOOKMARK, orjson.dumps(bookmark))])
            on_progress(source.progress, summary)
        # With a state, the next file may continue the latest sessions.
        _write_sessions(run, run.end_sessions(all_of_them=not state), files[-1], summary)
        _flush(files)
        if state:
            finished: list[Row] = [(_LEARNED_FILE + digest.encode(), b"1") for digest in bookmark.digests]
            run.save([*finished, (_BOOKMARK, None)], final=True)
        summary.statistics = run.model.statistics()
        summary.action_traffic = run.model.site.names.busiest(sys.maxsize, min_visitors=1)[1].tolist()
    summary.seconds = time.perf_counter() - began
    return summary


@contextmanager
def _naming_a_full_disk(out: Path) -> Iterator[None]:
    """A failed write does not say to which file. Only the outputs and the files for sorting are written this way."""
    try:
        yield
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        fullest = min(
            filter(Path.exists, (out, Path(tempfile.gettempdir()))), key=lambda each: shutil.disk_usage(each).free
        )
        raise TrailcastError(f"the disk that holds {error.filename or fullest} is full") from None


def _process(run: LocalRun, batch: Decoded, files: list[BinaryIO], summary: Summary) -> None:
    predictions, alerts, rejected, sessions = files
    rejected.writelines(record + b"\n" for record in batch.rejected)
    summary.rejects += batch.rejects
    summary.drops += batch.drops
    for outputs in run.process(batch.events):
        if count := len(outputs.predictions):
            lines = pc.binary_join(pa.ListArray.from_arrays([0, count], outputs.predictions), b"\n")
            predictions.writelines([lines[0].as_buffer(), b"\n"])
        alerts.writelines(alert.value + b"\n" for alert in outputs.alerts)
        summary.predictions += count
        summary.alerts += len(outputs.alerts)
        summary.late += outputs.late
        summary.drops += outputs.drops
        if outputs.ended_sessions:
            _write_sessions(run, outputs.ended_sessions, sessions, summary)


def _write_sessions(run: LocalRun, ended: EndedSessions, file: BinaryIO, summary: Summary) -> None:
    file.write(b"\n".join([*session_records(ended, run.model.settings.model.goals), b""]))
    summary.sessions += len(ended.sessions)
    summary.abandoned += int(ended.sessions["is_abandoned"].sum())


def _bookmark(run: LocalRun, digests: list[str], paths: Sequence[Path], out: Path) -> _Bookmark:
    fresh = _Bookmark(digests, [str(path) for path in paths], str(out.resolve()))
    if not (stored := run.store.get("local", _BOOKMARK)):
        return fresh
    bookmark = _Bookmark(**orjson.loads(stored))
    if bookmark.digests != digests:
        raise TrailcastError(
            f"the state in {run.store.folder} holds an unfinished replay of {', '.join(bookmark.names)}: "
            "run that again first, with the files unchanged, or use another state folder"
        )
    bookmark.sizes = (*bookmark.sizes, *fresh.sizes)[: len(OUTPUTS)]  # format 1 had no sessions
    if bookmark.out != fresh.out:
        bookmark.out, bookmark.sizes = fresh.out, fresh.sizes
    return bookmark


def _refuse_to_overwrite(paths: Sequence[Path], out: Path) -> None:
    for path in paths:
        if path.resolve() in {(out / name).resolve() for name in OUTPUTS}:
            raise TrailcastError(f"{path} is both an input and an output: choose another --out")


def _digest(path: Path) -> str:
    if path.exists() and not path.is_file():
        raise TrailcastError(f"{path} is not a regular file, which --state needs in order to know it again")
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _open_at(path: Path, size: int) -> BinaryIO:
    """Open an output, cutting off whatever was written after the state was last saved."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("ab")
    if file.tell() > size:
        file.truncate(size)
        file.seek(size)
    return file


def _flush(files: list[BinaryIO]) -> list[int]:
    for file in files:
        file.flush()
    return [file.tell() for file in files]

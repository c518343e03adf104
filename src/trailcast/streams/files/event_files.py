"""The events of several files, as one stream in time order."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Self

from trailcast.config.input import InputSettings
from trailcast.errors import TrailcastError
from trailcast.ingest.decoder import Decoder
from trailcast.schemas.events import Decoded
from trailcast.streams.files.ordering import TimeSorter
from trailcast.streams.files.reader import FileReader

# The part of `progress` that stands for reading the files. The rest stands for yielding their events.
_READING_SHARE = 0.2


class EventFiles:
    """Reads files, and yields their events in time order. Equal times keep the order of the files and their lines.

    Rejects and drops come first, in batches with no events, since no event is yielded until every file has been read.
    """

    def __init__(self, paths: Sequence[Path | str], settings: InputSettings, id_key: bytes | None = None) -> None:
        self._paths = [Path(path) for path in paths]
        for path in self._paths:
            if path.is_dir() or not path.exists():
                raise TrailcastError(f"cannot read {path}: {'it is a folder' if path.is_dir() else 'no such file'}")
        self._settings = settings
        self._decoder = Decoder(settings, id_key)
        self._open = ExitStack()
        self.progress = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def __iter__(self) -> Iterator[Decoded]:
        sorter = TimeSorter(self._open)
        seen: Counter[str] = Counter()
        total = 0
        for done, path in enumerate(self._paths, start=1):
            for decoded in FileReader(path, self._settings, self._decoder, seen):
                if len(decoded.events):
                    sorter.add(decoded.events)
                    total += len(decoded.events)
                if decoded.rejected or decoded.drops:
                    yield replace(decoded, events=self._decoder.no_events)
            self.progress = _READING_SHARE * done / len(self._paths)
        left = total
        for events in sorter.sorted():
            left -= len(events)
            self.progress = 1 - (1 - _READING_SHARE) * left / total
            yield Decoded(events, [], {}, {})
        self.progress = 1.0

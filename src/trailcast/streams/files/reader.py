"""Reads and decodes one file's records, in the file's own order."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import orjson

from trailcast.config.input import InputSettings
from trailcast.errors import TrailcastError
from trailcast.ingest.codecs.columns import Rows, TableRows
from trailcast.ingest.decoder import Decoder
from trailcast.ingest.formats import Formats
from trailcast.ingest.origin import FileOrigin
from trailcast.schemas.events import Decoded
from trailcast.streams.files.chunks import Chunk, FileChunks
from trailcast.streams.files.missing_columns import advice_on
from trailcast.streams.files.tables import TableChunk
from trailcast.streams.files.text import Lines, Unreadable

log = logging.getLogger(__name__)

_TIME_LIKE = re.compile(r"^(?!timestamp$).*(time|date)|_at$|^ts$", re.IGNORECASE)
_KEY = re.compile(r'"([\w@]{1,40})" ?:')
_MISSING = {"missing_user": "user_id", "missing_action": "action"}


class FileReader:
    """Iterates over a file's decoded batches.

    In derived event ids, a file is identified by its first record and not by its name, so that a copy of its first half
    gives the same ids as the whole does. `seen` counts the run's files by that record, to tell apart any that share it.
    """

    def __init__(self, path: Path, settings: InputSettings, decoder: Decoder, seen: Counter[str]) -> None:
        self._path = path
        self._settings = settings
        self._decoder = decoder
        self._formats = Formats(settings, str(path))
        self._seen = seen
        self._identity = ""

    def __iter__(self) -> Iterator[Decoded]:
        """Decode each chunk. Raise an error at the end if every record failed for one reason that a setting would
        fix."""
        rejects: Counter[str] = Counter()
        first_rejected, understood = None, False
        for chunk in self.chunks():
            decoded = self.decode(chunk)
            if not understood and len(decoded.events):
                self._warn_of_no_times(chunk, decoded.events["stated_time"].to_numpy().max())
            understood = understood or bool(len(decoded.events) or decoded.drops)
            first_rejected = first_rejected or next(iter(decoded.rejected), None)
            rejects += decoded.rejects
            yield decoded
        if first_rejected and not understood and len(rejects) == 1:
            self._explain(next(iter(rejects)), first_rejected)

    def decode(self, chunk: Chunk) -> Decoded:
        path = str(self._path)
        if isinstance(chunk, Unreadable):
            return self._decoder.reject(chunk.values, chunk.rejects, FileOrigin(path, chunk.numbers))
        if not self._identity:
            first = str(chunk.values[0]) if isinstance(chunk, Lines) else str(TableRows(chunk.rows)[0])
            self._identity = f"{self._seen[first]} {first}"
            self._seen[first] += 1
        origin = FileOrigin(path, chunk.numbers, self._identity)
        if isinstance(chunk, Lines):
            return self._decoder.decode(chunk.values, origin)
        return self._decoder.decode_table(chunk.rows, origin)

    def chunks(self) -> Iterator[Chunk]:
        has_header, encoding = not self._formats.width, self._settings.encoding
        logs = self._formats.lines if has_header else ()
        return iter(FileChunks(self._path, encoding, self._fields_in, self._check_columns, logs, has_header))

    def _fields_in(self, columns: Sequence[str]) -> set[str]:
        named = Rows(((name, ()) for name in columns), 0)
        fields = self._formats.of_table(columns).fields
        return {name for name, places in fields.items() if any(named.holds(at.path) for at in places)}

    def _check_columns(self, columns: Sequence[str]) -> None:
        found = self._fields_in(columns)
        who = {
            "user_id",
            "anonymous_id",
            "distinct_id",
            "cookie_id",
            *["ip"] * self._formats.of_table(columns).ids_from_addresses,
        }
        required = {"user_id": who, "action": {"action", "url", "event"}}
        missing = [name for name, any_of in required.items() if found.isdisjoint(any_of)]
        if missing := missing or sorted(self._formats.mapped_fields - found):
            raise TrailcastError(f"{self._path} {advice_on(missing, columns, is_table=True)}")

    def _warn_of_no_times(self, chunk: Chunk, latest: int) -> None:
        columns = chunk.rows.column_names if isinstance(chunk, TableChunk) else _KEY.findall(str(chunk.values[0]))
        if not latest and (name := next(filter(_TIME_LIKE.search, columns), None)):
            log.warning(
                f"The events of {self._path} have no timestamp, so no pause ends a session. If the times are in "
                f'{name}, say so in a --config file, under [input]: fields = {{ timestamp = "{name}" }}'
            )

    def _explain(self, kind: str, rejected: bytes) -> None:
        """Raise an error that says which setting to change, if this kind of rejection has one."""
        first = orjson.loads(rejected)
        if kind in _MISSING and isinstance(first["record"], dict):
            raise TrailcastError(f"{self._path} {advice_on([_MISSING[kind]], list(first['record']), is_table=False)}")
        if kind == "bad_timestamp":
            raise TrailcastError(f"{self._path}:{first['source']['line']}: {first['reason']}")

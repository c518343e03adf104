"""One shard's state on disk: three RocksDB tables that change together."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Self, cast

import rocksdict

from trailcast.errors import TrailcastError
from trailcast.state.rows import FORMAT_VERSION, TABLES, VERSION_KEY, Changes, TableName, check_version

_WRITE_PREFIX = b"last-write/"
_MEGABYTE = 2**20
# One cache for all shards, so that memory does not grow with their number.
_BLOCK_CACHE = rocksdict.Cache(32 * _MEGABYTE)


class DamagedStateError(TrailcastError):
    def __init__(self, folder: Path, cause: str) -> None:
        super().__init__(f"the state in {folder} is damaged: {cause}")
        self.folder = folder


class Store:
    """The tables `users` and `model` mirror the changelogs; `local` holds what only this folder needs."""

    def __init__(self, folder: Path, *, is_scratch: bool = False) -> None:
        """A scratch store will never be opened again, so it keeps no write-ahead log."""
        self.folder = folder
        self._write_options = rocksdict.WriteOptions()
        self._write_options.disable_wal = is_scratch  # type: ignore[assignment, method-assign]
        self._open()

    def get(self, table: TableName, key: bytes) -> bytes | None:
        with self._explained():
            return cast(bytes | None, self._tables[table].get(key))

    def get_many(self, table: TableName, keys: Sequence[bytes]) -> list[bytes | None]:
        with self._explained():
            return cast(list[bytes | None], self._tables[table].get(list(keys)))

    def items(self, table: TableName, prefix: bytes = b"", start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        """The rows whose key has this prefix, in order, from the key `start` on."""
        key = max(prefix, start)
        for key, value in cast(Iterator[tuple[bytes, bytes]], self._tables[table].items(from_key=key)):  # noqa: B020
            if not key.startswith(prefix):
                return
            yield key, value
        self._check_end(table, key)

    def write(self, changes: Changes) -> None:
        """Apply all of the changes or, after a crash, none of them."""
        batch = rocksdict.WriteBatch(raw_mode=True)
        for name in TABLES:
            batch.set_default_column_family(self._db.get_column_family_handle(name))
            for key, value in getattr(changes, name):
                if value is None:
                    batch.delete(key)
                else:
                    batch.put(key, value)
        # Each write replaces the previous write's mark, so finding two marks on opening means that writes were lost.
        batch.delete(_WRITE_PREFIX + b"%d" % self._writes)
        batch.put(_WRITE_PREFIX + b"%d" % (self._writes + 1), b"")
        with self._explained():
            self._db.write(batch, self._write_options)
        self._writes += 1

    def compact(self) -> None:
        """Rewrite every file, so that what was deleted is gone from the disk."""
        thorough = rocksdict.CompactOptions()
        # Otherwise a file may move to the last level as it is, with the keys of its deletions.
        thorough.set_bottommost_level_compaction(rocksdict.BottommostLevelCompaction.force_optimized())
        with self._explained():
            for name in TABLES:
                self._tables[name].flush()
                self._tables[name].compact_range(None, None, thorough)
        # RocksDB's MANIFEST keeps the first and last key of every past file. Reopening starts a new one without them.
        self.close()
        self._open()

    def clear(self) -> None:
        """Erase everything, to rebuild from the changelog."""
        self.close()
        shutil.rmtree(self.folder)
        self._open()

    def close(self) -> None:
        if self._tables:
            self._tables.clear()  # the folder stays locked while any handle on a table lives
            with self._explained():
                self._db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with suppress(TrailcastError) if failure else nullcontext():
            self.close()

    def _open(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with self._explained():
            self._db = rocksdict.Rdict(str(self.folder), _options(), {name: _options() for name in TABLES})
        self._tables = {name: self._db.get_column_family(name) for name in TABLES}
        with ExitStack() as unless_sound:
            unless_sound.push(self)
            version = int(self.get("local", VERSION_KEY) or FORMAT_VERSION)
            check_version(version, f"the state in {self.folder}")
            marks = [int(key.removeprefix(_WRITE_PREFIX)) for key, _ in self.items("local", _WRITE_PREFIX)]
            if len(marks) > 1:  # RocksDB takes a MANIFEST that was cut short for one that a crash interrupted
                raise DamagedStateError(self.folder, "some of its writes are missing")
            self._writes = max(marks, default=0)
            self.write(Changes(local=[(VERSION_KEY, b"%d" % version)]))
            unless_sound.pop_all()

    def _check_end(self, table: TableName, last_key: bytes) -> None:
        """Raise if a scan ended on a read error, since rocksdict's `items` stops silently at a block it cannot read."""
        cursor = self._tables[table].iter()
        try:
            cursor.seek(last_key)
            if cursor.valid():
                cursor.next()
            with self._explained():
                cursor.status()
        finally:
            del cursor  # a traceback would keep it, and with it the folder's lock

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn RocksDB's errors into ones that name the folder and the cause."""
        try:
            yield
        except Exception as error:  # rocksdict raises nothing narrower
            cause = " ".join(str(error).split())
            if "/LOCK" in cause and "lock" in cause:
                raise TrailcastError(f"the state folder {self.folder} is in use by another process") from None
            if "No space left" in cause:
                raise TrailcastError(f"the disk that holds {self.folder} is full") from None
            if cause.startswith(("Corruption", "NotFound")) or "No such file" in cause:
                raise DamagedStateError(self.folder, cause) from None
            raise TrailcastError(f"cannot use the state in {self.folder}: {cause}") from None


def _options() -> rocksdict.Options:
    blocks = rocksdict.BlockBasedOptions()
    blocks.set_block_cache(_BLOCK_CACHE)
    blocks.set_bloom_filter(10, False)  # most look-ups are for new visitors, who are not there
    options = rocksdict.Options(raw_mode=True)
    options.create_if_missing(True)
    options.create_missing_column_families(True)
    options.set_block_based_table_factory(blocks)
    options.set_compression_type(rocksdict.DBCompressionType.lz4())
    options.set_write_buffer_size(16 * _MEGABYTE)
    options.set_db_write_buffer_size(24 * _MEGABYTE)
    options.set_max_total_wal_size(64 * _MEGABYTE)
    options.set_memtable_whole_key_filtering(True)
    options.set_memtable_prefix_bloom_ratio(0.02)
    options.set_atomic_flush(True)
    options.set_keep_log_file_num(2)
    return options

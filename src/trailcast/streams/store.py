"""One shard's state on disk: three RocksDB tables that change together."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self, cast

import rocksdict

from trailcast.errors import TrailcastError
from trailcast.schemas.state import FORMAT_VERSION, TABLES, Changes, TableName, check_version

_VERSION_KEY = b"format-version"
_MEGABYTE = 2**20
# One cache for all shards, so that memory does not grow with their number.
_BLOCK_CACHE = rocksdict.Cache(32 * _MEGABYTE)


class Store:
    """The tables `users` and `model` mirror the changelogs; `local` holds what only this folder needs."""

    def __init__(self, folder: Path, *, is_scratch: bool = False) -> None:
        """A scratch store will never be opened again, so it keeps no write-ahead log."""
        self.folder = folder
        self._write_options = rocksdict.WriteOptions()
        self._write_options.disable_wal = is_scratch  # type: ignore[assignment, method-assign]
        self._open()
        try:
            check_version(int(self.get("local", _VERSION_KEY) or FORMAT_VERSION), f"the state in {folder}")
        except TrailcastError:
            self.close()
            raise
        self.write(Changes(local=[(_VERSION_KEY, b"%d" % FORMAT_VERSION)]))

    def _open(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            self._db = rocksdict.Rdict(str(self.folder), _options(), {name: _options() for name in TABLES})
        except Exception as error:  # rocksdict raises nothing narrower
            if "/LOCK" in str(error):
                raise TrailcastError(f"the state folder {self.folder} is in use by another process") from None
            raise TrailcastError(f"cannot open the state in {self.folder}: {error}") from None
        self._tables = {name: self._db.get_column_family(name) for name in TABLES}

    def get(self, table: TableName, key: bytes) -> bytes | None:
        return cast(bytes | None, self._tables[table].get(key))

    def get_many(self, table: TableName, keys: Sequence[bytes]) -> list[bytes | None]:
        return cast(list[bytes | None], self._tables[table].get(list(keys)))

    def items(self, table: TableName, prefix: bytes = b"", start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        """The rows whose key has this prefix, in order, from the key `start` on."""
        rows = cast(Iterator[tuple[bytes, bytes]], self._tables[table].items(from_key=max(prefix, start)))
        for key, value in rows:
            if not key.startswith(prefix):
                return
            yield key, value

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
        self._db.write(batch, self._write_options)

    def compact(self) -> None:
        """Rewrite every file, so that what was deleted is gone from the disk."""
        thorough = rocksdict.CompactOptions()
        # Otherwise a file may move to the last level as it is, with the keys of its deletions.
        thorough.set_bottommost_level_compaction(rocksdict.BottommostLevelCompaction.force_optimized())
        for each in (self._db, *self._tables.values()):
            each.flush()
            each.compact_range(None, None, thorough)
        # The MANIFEST names the first and last key of every file that there has been. Opening starts a new one.
        del each
        self.close()
        self._open()

    def clear(self) -> None:
        """Erase everything, to rebuild from the changelog."""
        self.close()
        rocksdict.Rdict.destroy(str(self.folder), _options())
        self._open()
        self.write(Changes(local=[(_VERSION_KEY, b"%d" % FORMAT_VERSION)]))

    def close(self) -> None:
        # The folder stays locked while any handle on a table lives.
        self._tables.clear()
        self._db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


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
    options.set_keep_log_file_num(2)
    return options

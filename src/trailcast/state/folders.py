"""Finds the stores in a state folder: a replay's is the folder itself, and a worker's has one for each shard."""

from pathlib import Path

import orjson

from trailcast.errors import TrailcastError
from trailcast.state import manifest
from trailcast.state.migrations.tables import changes_to_upgrade
from trailcast.state.store import Store


def is_workers(folder: Path) -> bool:
    return any(folder.glob("shard-*"))


def read_model_tables(folder: Path) -> list[dict[bytes, bytes]]:
    """Return every shard's model table.

    A worker's folder that lacks some is refused, as its counts would be too low.
    """
    tables = []
    for store_folder in sorted(folder.glob("shard-*")) or [existing_store(folder)]:
        with Store(store_folder) as store:
            tables.append(dict(store.items("model")))
    shards = max((orjson.loads(rows[manifest.KEY])["shards"] for rows in tables if manifest.KEY in rows), default=0)
    if len(tables) < shards:
        raise TrailcastError(f"{folder} holds only {len(tables)} of the deployment's {shards} shards: use --broker")
    return tables


def existing_store(folder: Path) -> Path:
    if not (folder / "CURRENT").exists():
        raise TrailcastError(f"there is no trailcast state in {folder}")
    return folder


def upgrade_in_place(store: Store) -> None:
    """Bring a replay's store to the present format, and leave none of the old rows on the disk."""
    has_changed = False
    for changes in changes_to_upgrade(store):
        store.write(changes)
        has_changed = True
    if has_changed:
        store.compact()

import os
import random
import shutil

import pytest

from tests.store_support import flip_bytes, largest_table
from trailcast.state.rows import Changes
from trailcast.state.store import DamagedStateError, Store

KEYS = [b"%05d" % number for number in range(3000)]


@pytest.fixture
def folder(tmp_path):
    with Store(tmp_path / "store") as store:
        store.write(Changes(users=[(key, random.Random(key).randbytes(200)) for key in KEYS]))
    return tmp_path / "store"


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "CURRENT").write_text("MANIFEST-9\n"),
        lambda folder: (folder / "CURRENT").unlink(),
        lambda folder: next(folder.glob("MANIFEST-*")).write_bytes(b""),
        lambda folder: largest_table(folder).unlink(),
        lambda folder: os.truncate(largest_table(folder), 100),
    ],
)
def test_damage_is_named_at_opening(folder, damage):
    damage(folder)
    with pytest.raises(DamagedStateError, match=str(folder)):
        Store(folder)


@pytest.mark.parametrize(
    "read", [lambda store: list(store.items("users")), lambda store: store.get_many("users", KEYS)]
)
def test_a_bad_block_fails_a_read_and_does_not_cut_it_short(folder, read):
    flip_bytes(largest_table(folder))
    with Store(folder) as store, pytest.raises(DamagedStateError):
        read(store)


def test_a_manifest_that_has_lost_its_end_leaves_no_unnoticed_gap(folder, tmp_path):
    with Store(folder) as store:
        manifest = next(folder.glob("MANIFEST-*"))
        size = manifest.stat().st_size
        store.write(Changes(users=[(b"lost", b"1")]))
        store._db.get_column_family("users").flush()
        store._db.get_column_family("local").flush()
        store.write(Changes(users=[(b"kept", b"1")]))
        crashed = shutil.copytree(folder, tmp_path / "crashed")
    os.truncate(crashed / manifest.name, size)
    with pytest.raises(DamagedStateError, match="missing"):
        Store(crashed)

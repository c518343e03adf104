import pytest

from trailcast.agents.state_folder import KEEP_UNUSED_SECONDS, StateFolder
from trailcast.errors import TrailcastError
from trailcast.state.store import Store


def test_the_folder_of_a_replay_is_refused(tmp_path):
    Store(tmp_path).close()
    with pytest.raises(TrailcastError, match="trailcast seed"), StateFolder(tmp_path):
        pass


def test_only_shards_that_have_long_been_elsewhere_are_removed(tmp_path):
    for index in range(3):
        (tmp_path / f"shard-{index}").mkdir()
    with StateFolder(tmp_path) as folder, folder.store(0):
        folder.remove_unused(now=0)
        with folder.store(1):
            pass
        folder.remove_unused(now=KEEP_UNUSED_SECONDS + 1)
    assert sorted(path.name for path in tmp_path.glob("shard-*")) == ["shard-0", "shard-1"]

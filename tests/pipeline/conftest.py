import pytest

from trailcast.config import Settings
from trailcast.streams.local import LocalRun


@pytest.fixture
def run(tmp_path):
    with LocalRun(Settings(), tmp_path / "state") as running:
        yield running

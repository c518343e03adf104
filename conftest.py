from pathlib import Path

import pytest

from trailcast.config import Settings
from trailcast.streams.local import LocalRun

pytest_plugins = ["tests.kafka_support", "tests.registry_support"]


@pytest.fixture
def run(tmp_path):
    with LocalRun(Settings(), tmp_path / "state") as running:
        yield running


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public click data beside the checkout, which is no part of the project."""
    folder = Path(__file__).parent.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"the public click data is not in {folder}")
    return folder

import pytest

from tests.worker_support import Deployment
from trailcast.config import Settings
from trailcast.pipeline.warm_up import warm_up


@pytest.fixture(scope="session")
def compiled():
    """Or workers that start together would each compile the models."""
    warm_up(Settings())


@pytest.fixture
def deployment(broker, compiled, prefix, tmp_path):
    with Deployment(broker.address, prefix, tmp_path, worker_metrics_interval_seconds=0.5) as running:
        yield running

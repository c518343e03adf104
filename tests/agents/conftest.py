import pytest

from tests.worker_support import Deployment


@pytest.fixture
def deployment(broker, prefix, tmp_path):
    with Deployment(broker.address, prefix, tmp_path, worker_metrics_interval_seconds=0.5) as running:
        yield running

import pytest

from trailcast.agents import metrics
from trailcast.schemas.metrics import ShardMetrics, Totals


def test_a_shard_that_moves_here_does_not_count_its_past(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(metrics.time, "monotonic", iter([0, 1, 3]).__next__)
        rates = metrics.Rates()
        rates.sample([ShardMetrics(0, 0, 0, Totals(predictions=100))])
        moved = ShardMetrics(1, 0, 0, Totals(predictions=10**6))
        rates.sample([ShardMetrics(0, 0, 0, Totals(predictions=300, alerts=1, withheld_alerts=2)), moved])
    assert (rates.events_per_second, rates.alerts_per_second) == pytest.approx((100, 1.5))

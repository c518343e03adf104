"""`/healthz`, `/readyz` and `/metrics`."""

from collections.abc import Callable, Iterator
from typing import get_args

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from trailcast.schemas.metrics import Metrics, ShardMetrics, WorkerState

_TOTALS = {
    "predictions": "Predictions committed.",
    "late_events": "Events that were older than their visitor's last.",
    "forwarded_events": "Events passed on through the inbox.",
    "alerts": "Drift alerts sent.",
    "withheld_alerts": "Drift alerts not sent, as their record was old.",
    "sessions": "Ended sessions sent.",
    "withheld_sessions": "Ended sessions not sent, as their last record was old.",
}
_TOTALS_BY_REASON = {"rejected": "Records rejected.", "dropped": "Events left out on purpose."}
_SHARD_GAUGES = {"lag_records": "Records not read yet.", "waiting_events": "Events that wait to be put in order."}


def probe_routes(status: Callable[[], WorkerState], metrics: Callable[[], Metrics]) -> list[web.RouteDef]:
    """Make the probes' routes. A process is healthy unless it is stalled, and ready only when it is working."""
    registry = CollectorRegistry()
    registry.register(_Collector(metrics))
    ProcessCollector(registry=registry)

    async def healthz(_: web.Request) -> web.Response:
        return web.json_response({"status": status()}, status=503 if status() == "stalled" else 200)

    async def readyz(_: web.Request) -> web.Response:
        return web.json_response({"status": status()}, status=200 if status() == "working" else 503)

    async def prometheus(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_LATEST})

    return [web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", prometheus)]


class _Collector(Collector):
    def __init__(self, metrics: Callable[[], Metrics]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterator[Metric]:
        metrics = self._metrics()
        status = GaugeMetricFamily("trailcast_status", "1 for the worker's status.", labels=["status"])
        for name in get_args(WorkerState):
            status.add_metric([name], name == metrics.status)
        yield status
        yield GaugeMetricFamily("trailcast_shards", "Shards that run here.", len(metrics.shards))
        yield GaugeMetricFamily("trailcast_events_per_second", "Predictions a second.", metrics.events_per_second)
        yield GaugeMetricFamily("trailcast_alerts_per_second", "Drift alerts a second.", metrics.alerts_per_second)
        yield CounterMetricFamily("trailcast_rebuilds", "Rebuilds from the changelogs.", metrics.rebuilds)
        for name, value in metrics.model.items():
            yield GaugeMetricFamily(f"trailcast_model_{name.removeprefix('model_')}", f"The model's {name}.", value)
        yield from _by_shard(metrics.shards)


def _by_shard(shards: list[ShardMetrics]) -> Iterator[Metric]:
    for name, meaning in _SHARD_GAUGES.items():
        gauge = GaugeMetricFamily(f"trailcast_{name}", meaning, labels=["shard"])
        for each in shards:
            gauge.add_metric([str(each.shard)], getattr(each, name))
        yield gauge
    for name, meaning in _TOTALS.items():
        counter = CounterMetricFamily(f"trailcast_{name}", meaning, labels=["shard"])
        for each in shards:
            counter.add_metric([str(each.shard)], getattr(each.totals, name))
        yield counter
    for name, meaning in _TOTALS_BY_REASON.items():
        counter = CounterMetricFamily(f"trailcast_{name}", meaning, labels=["shard", "reason"])
        for each in shards:
            for reason, count in getattr(each.totals, name).items():
                counter.add_metric([str(each.shard), reason], count)
        yield counter

"""The time from producing an event to reading its prediction, at a steady pace."""

import time
from collections.abc import Iterator

import numpy as np
import orjson

from benchmarks.bench import Bench, Deployment
from benchmarks.processes import wait_until
from benchmarks.report import print_table
from trailcast.streams.kafka.topics import DEFAULT_SHARDS

RATES = (1000, 20_000)
SECONDS = 25
WARM_UP = 500


class Reader:
    """Notes when predictions arrive, and leaves their parsing until the run is over."""

    def __init__(self, deployment: Deployment, isolation: str) -> None:
        self.isolation = isolation
        self._consumer = deployment.cluster.reader(deployment.sink, isolation)
        self._arrivals: list[tuple[float, bytes]] = []

    def poll(self) -> int:
        messages = self._consumer.consume(10_000, timeout=0)
        now = time.perf_counter()
        self._arrivals += [(now, message.value()) for message in messages]
        return len(self._arrivals)

    def arrival_times(self) -> dict[str, float]:
        self._consumer.close()
        return {orjson.loads(value)["event_id"]: moment for moment, value in self._arrivals}


def run(bench: Bench) -> None:
    header = ["Shards", "Events a second", "Reader", "p50 ms", "p99 ms", "Worst ms", "Clusterings published meanwhile"]
    rows = (row for shards in (1, DEFAULT_SHARDS) for rate in RATES for row in _rows(bench, shards, rate))
    print_table(f"Latency of one worker, on {bench.workload_names[0]}", header, rows)


def _rows(bench: Bench, shards: int, rate: int) -> Iterator[list[object]]:
    records = bench.main_workload(WARM_UP + bench.scaled(rate * SECONDS)).records
    warm_up, paced = records.slice(0, WARM_UP), records.slice(WARM_UP)
    with bench.deployment(shards) as deployment, deployment.worker() as worker:
        feeder = bench.cluster.feeder(deployment.source, {"linger.ms": 1})
        feeder.send(warm_up)
        deployment.wait_for(WARM_UP, worker)
        worker.settle()
        readers = [Reader(deployment, isolation) for isolation in ("read_uncommitted", "read_committed")]
        clusterings = bench.cluster.reader(deployment.names.contexts)

        def arrived() -> int:
            return min([reader.poll() for reader in readers])

        wait_until(lambda: arrived() >= WARM_UP, "the readers", worker)
        clusterings.consume(1000, timeout=1)
        due = feeder.pace(paced, rate, meanwhile=arrived)
        wait_until(lambda: arrived() >= len(records), "the predictions", worker, pause=0.0005)
        published = len(clusterings.consume(1000, timeout=0))
        clusterings.close()

    events = [orjson.loads(value) for value in paced["value"].to_pylist()]
    for reader in readers:
        arrivals = reader.arrival_times()
        delays = np.array([arrivals[event.get("event_id") or event["messageId"]] for event in events]) - due
        percentiles = [f"{delay * 1000:.1f}" for delay in np.percentile(delays, [50, 99, 100])]
        yield [shards, rate, reader.isolation, *percentiles, published]

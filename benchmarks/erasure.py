"""What forgetting many people does to the latency of everybody else's predictions."""

import os
import subprocess
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.bench import Bench, Deployment
from benchmarks.latency import Reader
from benchmarks.processes import TRAILCAST, BenchmarkError, Service, wait_until
from benchmarks.report import print_table
from benchmarks.workloads import logged_in

USERS, FORGOTTEN = 5_000_000, 1000
RATE, SECONDS = 1000, 10
_FED_AT_ONCE = 500_000
_HOUR_MS = 3_600_000


def run(bench: Bench) -> None:
    header = ["Meanwhile", "Stored users", "p50 ms", "p99 ms", "Worst ms"]
    print_table(
        f"Latency of {RATE:,} logged-in users' events a second, for an uncommitted reader", header, _rows(bench)
    )


def _rows(bench: Bench) -> Iterator[list[object]]:
    users, ids = bench.scaled(USERS), bench.folder / "forgotten.txt"
    ids.write_text("".join(f"u{number}\n" for number in np.linspace(0, users - 1, min(FORGOTTEN, users), dtype=int)))
    with bench.deployment() as deployment, deployment.worker() as worker:
        start = _now() - users - _HOUR_MS
        for first in range(0, users, _FED_AT_ONCE):
            deployment.feed(logged_in(count := min(_FED_AT_ONCE, users - first), first, start + first))
            deployment.wait_for(first + count, worker)
        _delays(deployment, worker, users)  # the old sessions end, and the worker comes to the present
        worker.settle()
        yield ["Nothing", users, *_delays(deployment, worker, users + RATE * SECONDS)]
        command = [*TRAILCAST, "forget", "--from-file", ids, "--broker", deployment.cluster.address]
        with subprocess.Popen(command, env=os.environ | deployment.environment, stdout=subprocess.DEVNULL) as forget:
            delays = _delays(deployment, worker, users + 2 * RATE * SECONDS)
        if forget.returncode or not worker.log_count("forgetting users"):
            raise BenchmarkError("nobody was forgotten")
        yield [f"Forgetting {FORGOTTEN:,}", users, *delays]


def _delays(deployment: Deployment, worker: Service, first_user: int) -> list[int]:
    reader, count = Reader(deployment, "read_uncommitted", from_end=True), RATE * SECONDS
    feeder = deployment.cluster.feeder(deployment.source, {"linger.ms": 1})
    due = feeder.pace(logged_in(count, first_user, _now()), RATE, meanwhile=reader.poll)
    wait_until(lambda: reader.poll() >= count, "the predictions", worker, pause=0.0005)
    arrivals = reader.arrival_times()
    delays = np.array([arrivals[f"e{first_user + number}"] for number in range(count)]) - due
    return [round(1000 * delay) for delay in np.percentile(delays[RATE:], [50, 99, 100])]  # after connecting


def _now() -> int:
    return time.time_ns() // 1_000_000

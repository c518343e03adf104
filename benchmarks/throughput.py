"""Events a second from a backlog: trailcast with every default, beside engines that do much less."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from statistics import median

import platformdirs
import pyarrow as pa

from benchmarks.bench import Bench, Deployment
from benchmarks.processes import Cost, Service, wait_until
from benchmarks.report import print_table, spread
from benchmarks.workloads import Workload
from trailcast.streams.kafka.admin.topics import DEFAULT_SHARDS

QUIX_VERSION = "3.28.1"
WARM_UP_SHARE = 0.02


@dataclass(frozen=True)
class Engine:
    title: str
    module: str | None = None
    """In `benchmarks.rivals`."""
    guarantee: str | None = None
    partitions: int = DEFAULT_SHARDS
    most_events: int | None = None
    """An engine that would take hours gets only the start of a workload. The others get all of it."""
    reads_committed: bool = True


ENGINES = {
    "trailcast": Engine("trailcast"),
    "quix-alo": Engine("Quix Streams, at least once, 1 partition", "quix_app", "at-least-once", 1),
    "quix-eos": Engine("Quix Streams, exactly once, 1 partition", "quix_app", "exactly-once", 1),
    "quix-6": Engine("Quix Streams, at least once, 6 partitions", "quix_app", "at-least-once", most_events=30_000),
    "faust": Engine("Textbook Faust", "faust_app", most_events=5000, reads_committed=False),
    "floor": Engine("Floor: no model, no state", "floor"),
}


def run(bench: Bench) -> None:
    header = ["Workload", "Engine", "Events", "Events per CPU-second", "Events per second", "trailcast's lead in CPU"]
    print_table("Throughput", header, (row for name in bench.workload_names for row in _rows(bench, name)))


def _rows(bench: Bench, name: str) -> Iterator[list[object]]:
    workload = bench.workload(name)
    sample = Workload(name, workload.records.slice(0, 10_000))
    output_bytes = bench.replayed(sample).stat().st_size // len(sample)
    engines = [ENGINES[name] for name in bench.engine_names]
    runs: dict[Engine, list[Cost]] = {engine: [] for engine in engines}
    shares = {engine: _share_of(workload, engine, bench) for engine in engines}
    for _ in range(bench.repeats):  # in turns, so that a slow minute does not fall on one engine
        for engine in engines:
            runs[engine].append(measure(bench, engine, shares[engine], output_bytes))
    ours = runs.get(ENGINES["trailcast"])
    for engine, costs in runs.items():
        lead = f"{median(cost.cpu for cost in costs) / median(cost.cpu for cost in ours):.2f}×" if ours else ""
        speeds = spread(1 / cost.cpu for cost in costs), spread(1 / cost.wall for cost in costs)
        yield [name, engine.title, len(shares[engine]), *speeds, lead]


def _share_of(workload: Workload, engine: Engine, bench: Bench) -> Workload:
    if engine.most_events is None:
        return workload
    return Workload(workload.name, workload.records.slice(0, bench.scaled(engine.most_events)))


def measure(bench: Bench, engine: Engine, workload: Workload, output_bytes: int = 0) -> Cost:
    """The cost of one event. The clock starts when a running engine, warmed by the first events, is shown the rest.

    Wall time ends with the last prediction, and CPU time with the commit that follows it.
    """
    warm_up = max(100, int(len(workload) * WARM_UP_SHARE))
    with bench.deployment(engine.partitions) as deployment:
        deployment.feed(workload.records.slice(0, warm_up))
        with start_engine(engine, deployment, workload, output_bytes) as service:
            deployment.wait_for(warm_up, service)
            service.settle()
            start = _release(workload.records.slice(warm_up), engine, deployment, service)
            wait_until(lambda: bench.cluster.written(deployment.sink) >= len(workload), "the predictions", service)
            wall = time.perf_counter() - start.wall
            deployment.wait_for(len(workload), service)
            cpu = service.cpu() - start.cpu
            for _ in bench.cluster.values(deployment.sink, expected=len(workload)):
                pass
    measured = len(workload) - warm_up
    return Cost(wall / measured, max(cpu, 0.01) / measured)  # CPU time comes in ticks of 10 ms


def _release(backlog: pa.Table, engine: Engine, deployment: Deployment, service: Service) -> Cost:
    """Make the backlog appear at once, by writing it in one transaction. Return the clocks at that moment."""
    if not engine.reads_committed:  # only Faust, for which feeding takes no time worth counting
        start = Cost(time.perf_counter(), service.cpu())
        deployment.feed(backlog)
        return start
    transaction = {"transactional.id": f"feed-{deployment.name}", "transaction.timeout.ms": 600_000}
    feeder = deployment.cluster.feeder(deployment.source, transaction)
    feeder.producer.init_transactions()
    feeder.producer.begin_transaction()
    feeder.send(backlog)
    start = Cost(time.perf_counter(), service.cpu())
    feeder.producer.commit_transaction()
    return start


def start_engine(engine: Engine, deployment: Deployment, workload: Workload, output_bytes: int) -> Service:
    if engine.module is None:
        return deployment.worker()
    options = {
        "broker": deployment.cluster.address,
        "name": deployment.names.group,
        "source": deployment.source,
        "sink": deployment.sink,
        "state": str(deployment.folder / "state"),
        "partitions": engine.partitions,
        "guarantee": engine.guarantee,
        "keyed": workload.keyed,
        "output_bytes": output_bytes,
    }
    python = _quix_python() if engine.module == "quix_app" else sys.executable
    command = [python, "-m", f"benchmarks.rivals.{engine.module}", json.dumps(options)]
    return Service(command, deployment.folder / f"{engine.module}.log")


@cache
def _quix_python() -> str:
    """Quix Streams caps the versions of packages that trailcast uses, so it has an environment of its own."""
    home = platformdirs.user_cache_path("trailcast") / f"quixstreams-{QUIX_VERSION}"
    python = str(home / "bin" / "python")
    if not (home / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", home], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", f"quixstreams=={QUIX_VERSION}"], check=True)
        (home / "installed").touch()
    return python

"""What more workers cost, what they lose in accuracy, and what one needs at a steady load."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator

import orjson
import pyarrow as pa

from benchmarks.bench import Bench, Deployment
from benchmarks.processes import Service
from benchmarks.report import folder_bytes, print_table
from trailcast.kernels.partitioner import shard_of

RATE = 5000
SECONDS = 20
WARM_UP = 2000
TOP = 20


def run_peers(bench: Bench) -> None:
    header = [
        "Pace",
        "Own event, µs",
        "Peer's event, µs",
        "Peer's share",
        "Workers at which half the CPU follows peers",
    ]
    print_table(f"Own and peers' events, on {bench.workload_names[0]}", header, _peer_rows(bench))


def _peer_rows(bench: Bench) -> Iterator[list[object]]:
    """Of two workers, one gets every event and the other only follows it. What each uses when idle is taken off."""
    paced = bench.scaled(RATE * SECONDS)
    records = bench.main_workload(2 * (WARM_UP + 3 * paced)).records
    records = records.filter(pa.array(shard_of(records["key"].combine_chunks(), 2) == 0))
    with bench.deployment(partitions=2) as deployment, deployment.workers(2) as workers:
        deployment.feed(records.slice(0, WARM_UP))
        deployment.wait_for(WARM_UP, *workers)
        done = WARM_UP
        for rate, part in ((RATE, records.slice(WARM_UP, paced)), (None, records.slice(WARM_UP + paced))):
            done += len(part)
            peer, own = sorted(_cpu_per_event(deployment, workers, part, rate, done))
            pace = f"{rate:,} a second" if rate else "Backlog"
            ratios = (f"{peer / own:.1%}", f"{1 + own / peer:.0f}") if peer > 0 else ("too small to tell", "")
            yield [pace, f"{own:.2f}", f"{peer:.2f}", *ratios]


def _cpu_per_event(
    deployment: Deployment, workers: list[Service], records: pa.Table, rate: int | None, total: int
) -> Iterator[float]:
    before, start = _settled_cpu(workers), time.perf_counter()
    if rate:
        deployment.cluster.feeder(deployment.source).pace(records, rate)
    else:
        deployment.feed(records)
    deployment.wait_for(total, *workers)
    after, elapsed = _settled_cpu(workers), time.perf_counter() - start
    time.sleep(elapsed)  # as long again with no events
    for worker, first, second in zip(workers, before, after, strict=True):
        working, idling = second - first, worker.cpu() - second
        yield (working - idling) / len(records) * 1e6


def _settled_cpu(workers: list[Service]) -> list[float]:
    for worker in workers:
        worker.settle()
    return [worker.cpu() for worker in workers]


def run_sizing(bench: Bench) -> None:
    print_table(f"One worker at {RATE:,} events a second, on {bench.workload_names[0]}", ["", ""], _sizing_rows(bench))


def _sizing_rows(bench: Bench) -> Iterator[list[object]]:
    records = bench.main_workload(WARM_UP + bench.scaled(RATE * SECONDS)).records
    with bench.deployment() as deployment:
        with deployment.worker() as worker:
            deployment.feed(records.slice(0, WARM_UP))
            deployment.wait_for(WARM_UP, worker)
            worker.settle()
            cpu, start = worker.cpu(), time.perf_counter()
            bench.cluster.feeder(deployment.source).pace(records.slice(WARM_UP), RATE)
            yield ["Cores", f"{(worker.cpu() - cpu) / (time.perf_counter() - start):.2f}"]
            deployment.wait_for(len(records), worker)
            yield ["Resident MiB", round(worker.memory())]
        yield ["State folder, bytes a user", folder_bytes(deployment.folder / "worker") // len(records["key"].unique())]
        for topic in (deployment.source, deployment.sink, *deployment.names.sharded):
            written = folder_bytes(bench.broker.data / "log", f"{topic}-*/*.log") / len(records)
            yield [
                f"Written to {topic.removeprefix(deployment.name + '.')}, MB a second",
                f"{written * RATE / 1e6:.2f}",
            ]


def run_agreement(bench: Bench) -> None:
    workload = bench.main_workload()
    with bench.deployment() as deployment:
        deployment.environment["TRAILCAST_MODEL_TOP"] = str(TOP)
        with deployment.workers(3) as workers:
            warm_up = min(WARM_UP, len(workload) // 10)
            deployment.feed(workload.records.slice(0, warm_up))
            deployment.wait_for(warm_up, *workers)
            bench.cluster.feeder(deployment.source).pace(workload.records.slice(warm_up), RATE)
            deployment.wait_for(len(workload), *workers)
        live = hit_rates(bench.cluster.values(deployment.sink, expected=len(workload)))
    with bench.replayed(workload, "--top", TOP).open("rb") as predictions:
        replayed = hit_rates(predictions)
    rows = [
        [name, f"{rate:.2%}", f"{live[name]:.2%}", f"{(live[name] - rate) * 100:+.2f}"]
        for name, rate in replayed.items()
    ]
    header = ["", "One replay", "Three workers", "Points"]
    print_table(f"Accuracy on all {len(workload):,} events of {workload.name}, at {RATE:,} a second", header, rows)


def hit_rates(predictions: Iterable[bytes]) -> dict[str, float]:
    """How often a session's next action, and its next other item, was the first choice or anywhere in the list."""
    last: dict[tuple[str, str, str], tuple[str | None, list[str]]] = {}
    hits, steps = Counter[str](), Counter[str]()
    for prediction in map(orjson.loads, predictions):
        for level, field in (("action", "next"), ("item", "next_items")):
            session, taken = (level, prediction["user_id"], prediction["session_id"]), prediction[level]
            before, listed = last.get(session, (None, []))
            if before and taken and (level == "action" or taken != before):
                for name, is_hit in ((f"Top-1 {level}", taken in listed[:1]), (f"HR@{TOP} {level}", taken in listed)):
                    steps[name] += 1
                    hits[name] += is_hit
            last[session] = taken or before, [option[level] for option in prediction[field]]
    return {name: hits[name] / steps[name] for name in steps}

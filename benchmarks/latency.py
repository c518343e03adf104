"""The time from producing an event to reading its prediction, at a steady pace."""

import random
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import orjson

from benchmarks.bench import Bench, Deployment
from benchmarks.processes import wait_until
from benchmarks.report import print_table, spread
from benchmarks.throughput import ENGINES, Engine, start_engine
from benchmarks.workloads import Workload

RATES = (1000, 20_000)
QUIET_RATES, QUIET_WARM_UP_SECONDS = (3, 50), 4
SECONDS = 20
WARM_UP = 500
ISOLATIONS = ("read_uncommitted", "read_committed")


class Reader:
    """Notes when predictions arrive, and leaves their parsing until the run is over."""

    def __init__(self, deployment: Deployment, isolation: str, from_end: bool = False) -> None:
        self.isolation = isolation
        self._consumer = deployment.cluster.reader(deployment.sink, isolation, from_end)
        self._arrivals: list[tuple[float, bytes]] = []

    def poll(self) -> int:
        messages = self._consumer.consume(10_000, timeout=0)
        now = time.perf_counter()
        self._arrivals += [(now, message.value()) for message in messages]
        return len(self._arrivals)

    def arrival_times(self) -> dict[str, float]:
        self._consumer.close()
        return {_id_of(value): moment for moment, value in self._arrivals}


@dataclass(frozen=True)
class Run:
    delays: dict[str, np.ndarray]
    """By the reader's isolation level: the 50th, 99th and 100th percentile, in milliseconds."""
    refits: int


def run(bench: Bench) -> None:
    header = ["Events a second", "Engine", "Reader", "p50 ms", "p99 ms", "Worst ms", "Refits meanwhile"]
    rows = (row for rate in RATES for row in _rows(bench, rate))
    print_table(f"Latency of one worker, on {bench.workload_names[0]}", header, rows)


def _rows(bench: Bench, rate: int) -> Iterator[list[object]]:
    workload = bench.main_workload(WARM_UP + bench.scaled(rate * SECONDS))
    engines = [ENGINES[name] for name in ("trailcast", "floor")]
    _measure(bench, engines[0], workload, rate)  # for the broker to compile its own code
    rounds = [[_measure(bench, engine, workload, rate) for engine in engines] for _ in range(bench.repeats)]
    for engine, runs in zip(engines, zip(*rounds, strict=True), strict=True):
        for isolation in ISOLATIONS:
            percentiles = zip(*(each.delays[isolation] for each in runs), strict=True)
            yield [rate, engine.title, isolation, *map(spread, percentiles), spread(each.refits for each in runs)]


def _measure(bench: Bench, engine: Engine, workload: Workload, rate: int) -> Run:
    warm_up, paced = workload.records.slice(0, WARM_UP), workload.records.slice(WARM_UP)
    with bench.deployment() as deployment, start_engine(engine, deployment, workload, output_bytes=0) as worker:
        feeder = bench.cluster.feeder(deployment.source, {"linger.ms": 1})
        feeder.send(warm_up)
        deployment.wait_for(WARM_UP, worker)
        worker.settle()
        readers = [Reader(deployment, isolation) for isolation in ISOLATIONS]

        def arrived() -> int:
            return min([reader.poll() for reader in readers])

        wait_until(lambda: arrived() >= WARM_UP, "the readers", worker)
        refits = worker.log_count("refitted")
        due = feeder.pace(paced, rate, meanwhile=arrived)
        wait_until(lambda: arrived() >= len(workload), "the predictions", worker, pause=0.0005)
        refits = worker.log_count("refitted") - refits

    ids, delays = list(map(_id_of, paced["value"].to_pylist())), {}
    for reader in readers:
        arrivals = reader.arrival_times()
        delays[reader.isolation] = 1000 * np.percentile(np.array([arrivals[each] for each in ids]) - due, [50, 99, 100])
    return Run(delays, refits)


def _id_of(record: str | bytes) -> str:
    fields = orjson.loads(record)
    return str(fields.get("event_id") or fields["messageId"])


def run_quiet_topics(bench: Bench) -> None:
    header = ["Events a second", "Input topics", "p50 ms", "p99 ms"]
    runs = {(rate, topics): [] for rate in QUIET_RATES for topics in (1, 3)}
    for _ in range(bench.repeats):
        for (rate, topics), delays in runs.items():
            delays.append(_measure_quiet(bench, rate, topics))
    rows = ([*case, *map(spread, zip(*delays, strict=True))] for case, delays in runs.items())
    print_table("Latency of live events for a committed reader, with two workers", header, rows)


def _measure_quiet(bench: Bench, rate: int, topics: int) -> np.ndarray:
    """Events of one topic are predicted where they are read. Those of several are forwarded, and merged."""
    with bench.deployment() as deployment:
        names = [deployment.source, *(f"{deployment.source}-{number}" for number in range(1, topics))]
        for name in names[1:]:
            bench.cluster.create(name, deployment.partitions)
        deployment.environment["TRAILCAST_KAFKA_INPUTS"] = ",".join(names)
        with deployment.workers(2) as workers:
            producer, reader = bench.cluster.feeder("", {"linger.ms": 0}).producer, Reader(deployment, "read_committed")
            dice, sent_at = random.Random(0), []
            for number in range(rate * (QUIET_WARM_UP_SECONDS + SECONDS)):
                user, now = f"u{dice.randrange(50)}", int(time.time() * 1000)
                event = {"user_id": user, "action": dice.choice("abc"), "event_id": str(number), "timestamp": now}
                producer.produce(dice.choice(names), orjson.dumps(event), user)
                sent_at.append(time.perf_counter())
                next_at = sent_at[-1] + dice.expovariate(rate)
                while time.perf_counter() < next_at:
                    reader.poll()
                    time.sleep(0.001)
            wait_until(lambda: reader.poll() >= len(sent_at), "the predictions", *workers, pause=0.001)
    arrivals = reader.arrival_times()
    delays = [arrivals[str(number)] - moment for number, moment in enumerate(sent_at)]
    return 1000 * np.percentile(delays[rate * QUIET_WARM_UP_SECONDS :], [50, 99])

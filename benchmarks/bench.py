"""What every part is given: the options, a broker, and deployments that clean up after themselves."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from benchmarks import workloads
from benchmarks.broker import Broker
from benchmarks.cluster import Cluster
from benchmarks.processes import TRAILCAST, Service, timed, wait_until
from benchmarks.workloads import Workload
from trailcast.streams.kafka.admin.topics import DEFAULT_SHARDS, KafkaNames

# The full compiler, as in production, and a collector that does not stop the broker for 30 ms at a time.
JAVA = "-Xms512m -Xmx1g -XX:+AlwaysPreTouch -XX:+UseZGC -XX:-UsePerfData"


@dataclass
class Bench:
    folder: Path
    exits: ExitStack
    data: Path
    scale: float
    repeats: int
    workload_names: tuple[str, ...]
    engine_names: tuple[str, ...]
    prefixes: int | None = None
    settings: dict[str, str] = field(default_factory=dict)
    """Further variables for the workers of new deployments."""

    @cached_property
    def broker(self) -> Broker:
        return self.exits.enter_context(Broker(self.folder / "kafka", {"log.segment.delete.delay.ms": 0}, JAVA))

    @cached_property
    def cluster(self) -> Cluster:
        return Cluster(self.broker.address)

    def scaled(self, size: int) -> int:
        return max(200, round(size * self.scale))

    def workload(self, name: str, events: int | None = None) -> Workload:
        if name in workloads.PUBLIC_EVENTS:
            size = events or self.scaled(workloads.PUBLIC_EVENTS[name])
            return Workload(name, workloads.public(self.data / f"{name}.csv.gz", size))
        make, usual_size = workloads.SIMULATED[name]
        return Workload(name, make(events or self.scaled(usual_size)))

    def main_workload(self, events: int | None = None) -> Workload:
        """For the parts that use one: the first that is selected."""
        return self.workload(self.workload_names[0], events)

    def replayed(self, workload: Workload, *options: object) -> Path:
        """The predictions of a replay."""
        events = workload.write(self.folder / "replayed.jsonl")
        out = self.folder / "replayed"
        shutil.rmtree(out, ignore_errors=True)
        timed([*TRAILCAST, "replay", events, "--out", out, *options])
        return out / "predictions.jsonl"

    @contextmanager
    def setting(self, variables: dict[str, str]) -> Iterator[None]:
        self.settings = variables
        try:
            yield
        finally:
            self.settings = {}

    @contextmanager
    def deployment(self, partitions: int = DEFAULT_SHARDS) -> Iterator["Deployment"]:
        deployment = Deployment(self, partitions)
        try:
            yield deployment
        finally:
            self.cluster.delete(deployment.name)
            shutil.rmtree(deployment.folder)


class Deployment:
    """An input topic, an output topic and a folder, under a name of their own."""

    def __init__(self, bench: Bench, partitions: int) -> None:
        self.name = f"bench-{uuid.uuid4().hex[:8]}"
        self.cluster, self.partitions = bench.cluster, partitions
        self.names = KafkaNames(self.name)
        self.source, self.sink = f"{self.name}.clicks", self.names.predictions
        self.folder = bench.folder / self.name
        self.folder.mkdir()
        self.environment = {
            "TRAILCAST_KAFKA_BROKER": self.cluster.address,
            "TRAILCAST_KAFKA_PREFIX": self.name,
            "TRAILCAST_KAFKA_INPUTS": self.source,
        } | bench.settings
        for topic in (self.source, self.sink):
            self.cluster.create(topic, partitions)

    def worker(self, name: str = "worker") -> Service:
        """A trailcast worker with every default."""
        command = [*TRAILCAST, "worker", "--state", self.folder / name, "--port", 0]
        return Service(command, self.folder / f"{name}.log", self.environment)

    @contextmanager
    def workers(self, count: int) -> Iterator[list[Service]]:
        """Once each has a share of the users."""
        with ExitStack() as exits:
            workers = [exits.enter_context(self.worker(f"worker-{index}")) for index in range(count)]
            wait_until(lambda: self.cluster.busy_members(self.names.group) == count, "the workers to join", *workers)
            yield workers

    def feed(self, records: pa.Table) -> None:
        self.cluster.feeder(self.source).send(records)

    def wait_for(self, events: int, *services: Service) -> None:
        """Until the input's first so many events are predicted and committed."""
        wait_until(lambda: self.cluster.written(self.sink) >= events, "the predictions", *services)
        wait_until(lambda: self.cluster.consumed(self.names.group, self.source) >= events, "a commit", *services)

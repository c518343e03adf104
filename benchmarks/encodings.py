"""A worker's CPU on Avro and Protobuf from a schema registry, against the same events in JSON."""

from collections.abc import Iterator
from statistics import median

import orjson
import pyarrow as pa

from benchmarks.bench import Bench
from benchmarks.registry import apicurio
from benchmarks.report import print_table, spread
from benchmarks.serializers import as_avro, as_protobuf
from benchmarks.throughput import ENGINES, measure
from benchmarks.workloads import Workload

MOST_EVENTS = 200_000
COMPARED_EVENTS = 5000
SERIALIZERS = {"Avro": as_avro, "Protobuf": as_protobuf}


def run(bench: Bench) -> None:
    header = ["Workload", "Encoding", "Events", "CPU, µs an event", "Against JSON", "Equal predictions"]
    with apicurio(bench.folder) as url:
        print_table("Encodings", header, (row for name in bench.workload_names for row in _rows(bench, name, url)))


def _rows(bench: Bench, name: str, url: str) -> Iterator[list[object]]:
    records = bench.workload(name).records.slice(0, MOST_EVENTS)
    events = list(map(orjson.loads, records["value"].to_pylist()))
    plain, registered = {}, {"TRAILCAST_KAFKA_SCHEMA_REGISTRY": url}
    cases = {"JSON": (plain, Workload(name, records))}
    for title, serialize in SERIALIZERS.items():
        values = pa.array(serialize(events, url, f"{name}-{title}"))
        cases[title] = registered, Workload(name, records.set_column(1, "value", values))
    costs: dict[str, list[float]] = {title: [] for title in cases}
    for _ in range(bench.repeats):  # in turns, so that a slow minute does not fall on one encoding
        for title, (settings, workload) in cases.items():
            with bench.setting(settings):
                costs[title].append(measure(bench, ENGINES["trailcast"], workload).cpu * 1e6)
    predictions = {title: _predictions(bench, *case) for title, case in cases.items()}
    for title, cost in costs.items():
        equal = sum(ours == theirs for ours, theirs in zip(predictions[title], predictions["JSON"], strict=True))
        ratio = f"{median(cost) / median(costs['JSON']):.2f}×"
        yield [name, title, len(records), spread(cost, 1), ratio, f"{equal:,} of {len(predictions[title]):,}"]


def _predictions(bench: Bench, settings: dict[str, str], workload: Workload) -> list[dict[str, object]]:
    """Use one partition, so that the order of events is the same in every run."""
    records = workload.records.slice(0, COMPARED_EVENTS)
    with bench.setting(settings), bench.deployment(partitions=1) as deployment:
        deployment.feed(records)
        with deployment.worker() as worker:
            deployment.wait_for(len(records), worker)
        values = bench.cluster.values(deployment.sink, len(records))
        # An event with no id of its own gets one that holds the topic's name.
        return [orjson.loads(value.replace(deployment.name.encode(), b"")) for value in values]

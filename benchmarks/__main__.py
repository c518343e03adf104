"""`python -m benchmarks`"""

import os
import platform
import signal
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click
import psutil

from benchmarks import accuracy, encodings, erasure, interfaces, items, latency, scale_out, state, throughput
from benchmarks.bench import Bench
from benchmarks.processes import ROOT, BenchmarkError
from benchmarks.workloads import PUBLIC_EVENTS, SIMULATED

PARTS = {
    "throughput": throughput.run,
    "encodings": encodings.run,
    "latency": latency.run,
    "quiet": latency.run_quiet_topics,
    "replay": interfaces.run_replay,
    "interfaces": interfaces.run_interfaces,
    "peers": scale_out.run_peers,
    "sizing": scale_out.run_sizing,
    "agreement": scale_out.run_agreement,
    "accuracy": accuracy.run,
    "items": items.run,
    "recovery": state.run_recovery,
    "memory": state.run_memory,
    "erasure": erasure.run,
}
USUAL_WORKLOADS = (*PUBLIC_EVENTS, "wide", "segment", "unkeyed")


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option(
    "--workload",
    "workloads",
    multiple=True,
    type=click.Choice([*PUBLIC_EVENTS, *SIMULATED]),
    help="May be repeated. Parts that use one workload take the first.  [default: all but shop]",
)
@click.option(
    "--engine",
    "engine_names",
    multiple=True,
    type=click.Choice(list(throughput.ENGINES)),
    default=list(throughput.ENGINES),
    help="May be repeated.  [default: all]",
)
@click.option("--scale", default=1.0, type=click.FloatRange(0, min_open=True), help="Multiplies every size.")
@click.option("--repeats", default=2, type=click.IntRange(1), show_default=True)
@click.option(
    "--prefixes", type=click.IntRange(1), metavar="N", help="For accuracy: score only the first N of each log."
)
@click.option(
    "--data",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default=ROOT.parent / "shared" / "data",
    help="The folder of the public logs, such as msnbc.csv.gz. Without them, the simulated shop stands in.",
)
def main(parts: tuple[str, ...], workloads: tuple[str, ...], data: Path, **options: Any) -> None:
    """Measure the named parts, or all, and print Markdown tables. Repeated figures are a median and a range."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the broker and the workers are stopped
    print(_machine())
    names = tuple(dict.fromkeys(_available(name, data) for name in workloads or USUAL_WORKLOADS))
    failed = False
    with ExitStack() as exits:
        folder = Path(exits.enter_context(tempfile.TemporaryDirectory(prefix="trailcast-bench-")))
        bench = Bench(folder, exits, data, workload_names=names, **options)
        for part in parts or PARTS:
            try:
                PARTS[part](bench)
            except BenchmarkError as error:
                print(f"\n{part} failed: {error}", file=sys.stderr)
                failed = True
    sys.exit(failed)


def _available(name: str, data: Path) -> str:
    if name in SIMULATED or (data / f"{name}.csv.gz").exists():
        return name
    print(f"There is no {name}.csv.gz in {data}: using the simulated shop.", file=sys.stderr)
    return "shop"


def _machine() -> str:
    memory = psutil.virtual_memory().total / 2**30
    return (
        f"{os.cpu_count()} cores ({platform.machine()}), {memory:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}. The broker and the feeder share them with what is measured."
    )


if __name__ == "__main__":
    main()

"""Every way in besides the worker, from start to exit, on small and large input."""

import json
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.bench import Bench
from benchmarks.processes import TRAILCAST, Cost, timed
from benchmarks.report import print_table, spread
from benchmarks.workloads import Workload

SMALL, LARGE = 1000, 200_000
API_SCRIPT = """
import json, sys
from trailcast.api import Trailcast
with Trailcast() as site, open(sys.argv[1]) as lines:
    site.learn(map(json.loads, lines))
"""


def run_interfaces(bench: Bench) -> None:
    title = f"Interfaces, on {bench.workload_names[0]}"
    print_table(title, ["Interface", "Events", "Seconds", "CPU seconds"], _interface_rows(bench))


def run_replay(bench: Bench) -> None:
    header = ["Workload", "Events", "Replay, CPU seconds", "orjson loop, CPU seconds", "Ratio"]
    rows = (_replay_row(bench, bench.workload(name)) for name in bench.workload_names if name != "unkeyed")
    print_table("Replay of a JSON Lines file, start-up included", header, rows)


def _interface_rows(bench: Bench) -> Iterator[list[object]]:
    yield _row("`--help`", 0, [timed([*TRAILCAST, "--help"]) for _ in range(bench.repeats)])
    small, large = bench.main_workload(SMALL), bench.main_workload(max(SMALL, bench.scaled(LARGE)))
    with tempfile.TemporaryDirectory(dir=bench.folder) as empty:
        command = [*TRAILCAST, "replay", small.write(Path(empty, "events.jsonl")), "--out", Path(empty, "out")]
        yield _row("`replay`, compiling first", len(small), [timed(command, {"NUMBA_CACHE_DIR": empty})])
    for workload in (small, large):
        runs = [dict(_each_interface(bench, workload)) for _ in range(bench.repeats)]
        yield from (_row(name, len(workload), [costs[name] for costs in runs]) for name in runs[0])


def _each_interface(bench: Bench, workload: Workload) -> Iterator[tuple[str, Cost]]:
    with bench.deployment() as deployment:
        folder = deployment.folder
        events = workload.write(folder / "events.jsonl")

        def trailcast(*arguments: object) -> Cost:
            return timed([*TRAILCAST, *arguments], deployment.environment)

        yield "`replay`", trailcast("replay", events, "--out", folder / "plain")
        yield "`replay --state`", trailcast("replay", events, "--out", folder / "kept", "--state", folder / "state")
        yield "`counts --state`", trailcast("counts", "--state", folder / "state")
        yield "`evaluate`", trailcast("evaluate", events, "--out", folder / "report")
        yield "Python API, from dicts to dicts", timed([sys.executable, "-c", API_SCRIPT, events])
        yield "`send`", trailcast("send", events)
        start = time.perf_counter()
        with deployment.worker() as worker:
            deployment.wait_for(len(workload), worker)
            yield "`worker`, until all is committed", Cost(time.perf_counter() - start, worker.cpu())
        yield "`tail --until-end`", trailcast("tail", "predictions", "--until-end")
        yield "`counts --broker`", trailcast("counts", "--broker", bench.cluster.address)


def _row(name: str, events: int, costs: list[Cost]) -> list[object]:
    return [name, events or "", spread((cost.wall for cost in costs), 2), spread((cost.cpu for cost in costs), 2)]


def _replay_row(bench: Bench, workload: Workload) -> list[object]:
    events, out = workload.write(bench.folder / "events.jsonl"), bench.folder / "out"
    replays, loops = [], []
    for _ in range(bench.repeats):
        replays.append(timed([*TRAILCAST, "replay", events, "--out", out]).cpu)
        like = _typical_record(out / "predictions.jsonl", len(workload))
        options = {"source": str(events), "sink": str(out / "loop.jsonl"), "like": like}
        loops.append(timed([sys.executable, "-m", "benchmarks.rivals.orjson_loop", json.dumps(options)]).cpu)
        shutil.rmtree(out)
    ratio = f"{median(replays) / median(loops):.1f}×"
    return [workload.name, len(workload), spread(replays, 2), spread(loops, 2), ratio]


def _typical_record(path: Path, records: int) -> dict[str, object]:
    """The one nearest to the mean size."""
    mean = path.stat().st_size / records
    with path.open("rb") as lines:
        return json.loads(min(lines, key=lambda line: abs(len(line) - mean)))

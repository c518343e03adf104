"""Large state: how long a worker takes to recover it, and whether memory levels off."""

import time
from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.report import folder_bytes, print_table, spread
from benchmarks.workloads import endless

RECOVERY_USERS = 1_000_000
MEMORY_USERS = 5_000_000
MEMORY_STEPS = 10
PROBE_USERS = 100


def run_recovery(bench: Bench) -> None:
    header = ["Worker", "Users", "Changelogs, MiB", "Seconds from its start until every shard has committed"]
    print_table("Recovery", header, _recovery_rows(bench))


def _recovery_rows(bench: Bench) -> Iterator[list[object]]:
    users = fed = bench.scaled(RECOVERY_USERS)
    with bench.deployment() as deployment:
        deployment.feed(endless(users))
        with deployment.worker("first") as worker:
            deployment.wait_for(2 * users, worker)
        changelogs = folder_bytes(bench.broker.data / "log", f"{deployment.name}.*changelog-*/*.log") >> 20
        empty_folders = [f"empty-{repeat}" for repeat in range(bench.repeats)]
        for title, folders in (("With its disk", ["first"] * bench.repeats), ("With an empty disk", empty_folders)):
            seconds = []
            for folder in folders:
                deployment.feed(endless(PROBE_USERS, first_user=fed))
                fed += PROBE_USERS
                start = time.perf_counter()
                with deployment.worker(folder) as worker:
                    deployment.wait_for(2 * fed, worker)
                    seconds.append(time.perf_counter() - start)
            yield [title, users, changelogs, spread(seconds, 1)]


def run_memory(bench: Bench) -> None:
    header = ["Users, and as many new actions", "Highest resident MiB since the row above", "State folder, MiB"]
    print_table("Memory, with the default budgets", header, _memory_rows(bench))


def _memory_rows(bench: Bench) -> Iterator[list[object]]:
    step = bench.scaled(MEMORY_USERS // MEMORY_STEPS)
    with bench.deployment() as deployment, deployment.worker() as worker:
        for users in range(step, step * MEMORY_STEPS + 1, step):
            with worker.watching_memory() as readings:
                deployment.feed(endless(step, first_user=users - step))
                deployment.wait_for(2 * users, worker)
            yield [users, round(max(readings)), folder_bytes(deployment.folder / "worker") >> 20]

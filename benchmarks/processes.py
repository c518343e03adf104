"""Runs the programs that are measured, and reads their use of CPU and memory, children included."""

import os
import resource
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

TRAILCAST = [sys.executable, "-m", "trailcast"]
ROOT = Path(__file__).parents[1]
PATIENCE_SECONDS = 600
SETTLE_SECONDS = 60
QUIET_CORES = 0.3


class BenchmarkError(Exception):
    pass


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float


def timed(command: Sequence[object], environment: Mapping[str, str] | None = None) -> Cost:
    """Run a command to its end."""
    before, start = _cpu_of_ended_children(), time.perf_counter()
    arguments = list(map(str, command))
    result = subprocess.run(
        arguments,
        env={**os.environ, **(environment or {})},
        cwd=ROOT,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    if result.returncode != 0:
        raise BenchmarkError(f"{' '.join(arguments)} failed:\n{result.stderr.decode()[-2000:]}")
    return Cost(time.perf_counter() - start, _cpu_of_ended_children() - before)


def _cpu_of_ended_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Service:
    """A program that runs until it is stopped."""

    def __init__(self, command: Sequence[object], log: Path, environment: Mapping[str, str] | None = None) -> None:
        self._log = log
        with log.open("w") as output:
            self._process = psutil.Popen(
                list(map(str, command)),
                env={**os.environ, **(environment or {})},
                cwd=ROOT,
                stdout=output,
                stderr=output,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        family = self._family()
        with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
            self._process.terminate()
            self._process.wait(10)
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs([self._process])

    def cpu(self) -> float:
        """Seconds so far, in user and kernel mode, of all threads and of children living or ended."""
        return self._sum(lambda process: sum(process.cpu_times()[:4]))

    def memory(self) -> float:
        """Resident MiB."""
        return self._sum(lambda process: process.memory_info().rss) / 2**20

    @contextmanager
    def watching_memory(self) -> Iterator[list[float]]:
        readings, finished = [self.memory()], threading.Event()

        def watch() -> None:
            while not finished.wait(0.1):
                readings.append(self.memory())

        threading.Thread(target=watch).start()
        try:
            yield readings
        finally:
            finished.set()

    def settle(self) -> None:
        """Wait for background work, such as starting a helper process, to end."""
        for _ in range(SETTLE_SECONDS):
            before = self.cpu()
            time.sleep(1)
            if self.cpu() - before < QUIET_CORES:
                return

    def log_count(self, words: str) -> int:
        return self._log.read_text().count(words)

    def check(self) -> None:
        if self._process.poll() is not None:
            raise BenchmarkError(f"{self._log.stem} has stopped:\n{self._log.read_text()[-3000:]}")

    def _sum(self, reading: Callable[[psutil.Process], float]) -> float:
        total = 0.0
        for process in self._family():
            with suppress(psutil.NoSuchProcess):
                total += reading(process)
        return total

    def _family(self) -> list[psutil.Process]:
        try:
            return [self._process, *self._process.children(recursive=True)]
        except psutil.NoSuchProcess:
            return []


def wait_until(done: Callable[[], bool], what: str, *services: Service, pause: float = 0.05) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not done():
        for service in services:
            service.check()
        if time.monotonic() > deadline:
            raise BenchmarkError(f"gave up waiting for {what}")
        time.sleep(pause)

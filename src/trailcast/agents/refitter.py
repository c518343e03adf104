"""Runs refit jobs in a child process, since clustering holds the GIL. Jobs and results are pickled over its pipes."""

import asyncio
import contextlib
import gc
import os
import pickle
import subprocess
import sys

from trailcast.agents.logs import log_as_json
from trailcast.kernels.arrays import Arrays
from trailcast.kernels.compiling import cache_folder
from trailcast.models.component import Job

_NICENESS = 10


class Refitter:
    """The child starts with the first job, and ends when its input does: so also if the worker is killed."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None

    async def run(self, job: Job) -> Arrays:
        if self._child is None:
            command = [sys.executable, "-P", "-m", __name__]
            environment = os.environ | {"NUMBA_CACHE_DIR": str(cache_folder())}
            # In a session of its own, Ctrl-C does not reach it.
            self._child = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, start_new_session=True
            )
        try:
            return await asyncio.to_thread(_exchange, self._child, job)
        except BaseException:  # cancellation too, or the next job would get this one's result
            self.close()
            raise

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.kill()
            child.wait()


def _exchange(child: "subprocess.Popen[bytes]", job: Job) -> Arrays:
    assert child.stdin
    assert child.stdout
    pickle.dump(job, child.stdin)
    child.stdin.flush()
    fitted: Arrays | Exception = pickle.load(child.stdout)
    if isinstance(fitted, Exception):
        raise fitted
    return fitted


def _serve() -> None:
    os.nice(_NICENESS)
    gc.set_threshold(100_000)  # as in the parent
    log_as_json("warning")
    results, sys.stdout = sys.stdout.buffer, sys.stderr
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            pickle.dump(_outcome(pickle.load(sys.stdin.buffer)), results)
            results.flush()


def _outcome(job: Job) -> Arrays | Exception:
    try:
        return job()
    except Exception as error:
        return error


if __name__ == "__main__":
    _serve()

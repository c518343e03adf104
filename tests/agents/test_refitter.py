import asyncio
import os
import time
from concurrent.futures import BrokenExecutor
from functools import partial

import psutil
import pytest

from tests.worker_support import wait_until
from trailcast.agents.refitter import Refitter


def test_jobs_run_in_one_other_process_which_is_replaced_if_it_dies_or_overruns():
    async def run(refitter):
        first = await refitter.run(os.getpid, 60)
        with pytest.raises(ZeroDivisionError):
            await refitter.run(partial(divmod, 1, 0), 60)
        assert first == await refitter.run(os.getpid, 60) != os.getpid()
        with pytest.raises(BrokenExecutor):
            await refitter.run(partial(os._exit, 1), 60)
        second = await refitter.run(os.getpid, 60)
        assert second != first
        with pytest.raises(TimeoutError):
            await refitter.run(partial(time.sleep, 600), 0.1)
        assert await refitter.run(os.getpid, 60) != second
        wait_until(lambda: not psutil.pid_exists(second), patience=10)
        refitter.close()

    asyncio.run(run(Refitter()))

import asyncio
import os
import sys
from functools import partial

import pytest

from trailcast.agents.refitter import Refitter


def test_jobs_run_in_one_other_process_which_is_replaced_if_it_dies():
    async def run(refitter):
        first, second = await refitter.run(os.getpid), await refitter.run(os.getpid)
        assert first == second != os.getpid()
        with pytest.raises(ZeroDivisionError):
            await refitter.run(partial(divmod, 1, 0))
        with pytest.raises(EOFError):
            await refitter.run(partial(sys.exit, 1))
        assert await refitter.run(os.getpid) != first
        refitter.close()

    asyncio.run(run(Refitter()))

import asyncio
import threading

import pytest

from trailcast.web import query_limiter
from trailcast.web.backend import UnavailableError


def test_many_readers_share_one_query(site):
    seen, rationed = [], query_limiter.QueryLimiter(site.backend)

    async def crowd():
        await asyncio.gather(*(rationed.recent(seen.append) for _ in range(50)))

    site.run(crowd())

    assert len(seen) == 1


def test_a_reader_gives_up_on_a_busy_pipeline(site, monkeypatch):
    monkeypatch.setattr(query_limiter, "_PATIENCE_SECONDS", 0.05)
    step_is_over = threading.Event()

    with pytest.raises(UnavailableError, match="too busy"):
        site.run(query_limiter.QueryLimiter(site.backend).on_model(lambda _: step_is_over.wait()))
    step_is_over.set()

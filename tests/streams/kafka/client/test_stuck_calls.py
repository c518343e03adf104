import asyncio
import threading

import pytest
from confluent_kafka import KafkaException

from trailcast.streams.kafka.client import options


def test_a_call_that_never_returns_is_a_passing_failure(monkeypatch):
    monkeypatch.setattr(options, "STUCK_SECONDS", 0.05)
    released = threading.Event()

    async def wait():
        await options.unless_stuck(options.off_loop(released.wait, 30), "close")

    with pytest.raises(KafkaException, match="did not return from close"):
        asyncio.run(wait())
    released.set()

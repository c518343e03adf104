"""Measures a worker's rates, and writes its metrics to their topic."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Sequence

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from trailcast.schemas.metrics import Metrics, ShardMetrics, Totals
from trailcast.schemas.outputs import to_json
from trailcast.schemas.settings.kafka import KafkaSettings
from trailcast.streams.kafka.clients import aiokafka_options
from trailcast.streams.kafka.topics import Names

log = logging.getLogger(__name__)

_SEND_SECONDS = 3


class Rates:
    """Between the last two samples. A shard that has just arrived counts from its next one."""

    def __init__(self) -> None:
        self.events_per_second = self.alerts_per_second = 0.0
        self._sampled_at = time.monotonic()
        self._last: dict[int, Totals] = {}

    def sample(self, shards: Sequence[ShardMetrics]) -> None:
        now, latest = time.monotonic(), {each.shard: each.totals for each in shards}
        pairs = [(self._last[shard], totals) for shard, totals in latest.items() if shard in self._last]
        events = sum(new.predictions - old.predictions for old, new in pairs)
        alerts = sum(new.alerts + new.withheld_alerts - old.alerts - old.withheld_alerts for old, new in pairs)
        self.events_per_second = round(events / (now - self._sampled_at), 2)
        self.alerts_per_second = round(alerts / (now - self._sampled_at), 2)
        self._sampled_at, self._last = now, latest


class Publisher:
    """Metrics are not part of any transaction, and one that cannot be sent is skipped."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._producer: AIOKafkaProducer | None = None

    async def publish(self, metrics: Metrics) -> None:
        try:
            async with asyncio.timeout(_SEND_SECONDS):
                if self._producer is None:
                    self._producer = AIOKafkaProducer(
                        client_id=self._settings.prefix,
                        request_timeout_ms=_SEND_SECONDS * 1000,
                        **aiokafka_options(self._settings),
                    )
                    await self._producer.start()
                topic = Names(self._settings.prefix).metrics
                await self._producer.send_and_wait(topic, to_json(metrics), metrics.worker.encode())
        except (KafkaError, TimeoutError) as error:
            log.warning("cannot publish metrics", extra={"error": repr(error)})
            await self.close()

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            with contextlib.suppress(KafkaError):
                await producer.stop()

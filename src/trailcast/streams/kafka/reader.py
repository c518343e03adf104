"""Reads committed records from chosen partitions, a batch at a time.

aiokafka's consumer builds an object for each record that costs more than a prediction. So this module, and no other,
uses the layer below it: the client that sends requests.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

from aiokafka import AIOKafkaClient, TopicPartition, errors
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest

from trailcast.errors import TrailcastError
from trailcast.schemas.settings.kafka import KafkaSettings
from trailcast.streams.kafka.clients import aiokafka_options
from trailcast.streams.kafka.fetched import Batch, batches_in

EARLIEST, LATEST = -2, -1

_CONSUMER = -1  # the replica id of a client that is no broker
_PARTITION_BYTES, _FETCH_BYTES = 2 * 2**20, 8 * 2**20
_TAKE_BYTES = 8 * 2**20  # once decompressed
_LONG_POLL_MS, _SHORT_POLL_MS = 500, 25
_RETRY_SECONDS = 0.2
_METADATA_AGE_MS = 5000  # so that added partitions are soon noticed


class OutOfRangeError(TrailcastError):
    """The log does not hold the offset that was asked for."""

    def __init__(self, partition: TopicPartition, offset: int) -> None:
        super().__init__(f"topic {partition.topic}, partition {partition.partition}, no longer has offset {offset}")
        self.partition = partition


class Cluster:
    """Looks up partitions and offsets. Requests on one connection are answered in turn, so keep fetches off it."""

    def __init__(self, settings: KafkaSettings, topics: Iterable[str]) -> None:
        self._topics = list(topics)
        self.client = AIOKafkaClient(
            client_id=settings.prefix, metadata_max_age_ms=_METADATA_AGE_MS, **aiokafka_options(settings)
        )

    async def __aenter__(self) -> Self:
        try:
            await self.client.bootstrap()
            await self.client.set_topics(self._topics)
        except BaseException:
            await self.client.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.client.close()

    def partitions(self, topic: str) -> list[TopicPartition]:
        return [TopicPartition(topic, index) for index in sorted(self.client.cluster.partitions_for_topic(topic) or ())]

    async def offsets(self, partitions: Iterable[TopicPartition], at: int) -> dict[TopicPartition, int]:
        """Each partition's first committed offset at or after a time, or at `EARLIEST` or `LATEST`; -1 for none."""
        found: dict[TopicPartition, int] = {}
        wanted = list(partitions)
        while missing := [partition for partition in wanted if partition not in found]:
            broker = self.leader_of(missing[0])
            asked = [partition for partition in missing if self.leader_of(partition) == broker]
            topics = _by_topic((partition, (at,)) for partition in asked)
            for partition, (code, _, offset) in await self.ask(broker, OffsetRequest(_CONSUMER, True, topics)):
                if _is_answered(partition, code):
                    found[partition] = offset
            if not found.keys() >= set(asked):
                await self.back_off()
        return {partition: found[partition] for partition in wanted}

    async def offset_at(self, partition: TopicPartition, at: int) -> int:
        return (await self.offsets([partition], at))[partition]

    def leader_of(self, partition: TopicPartition) -> int:
        leader = self.client.cluster.leader_for_partition(partition)
        return -1 if leader is None else int(leader)

    async def ask(self, broker: int, request: Any) -> list[tuple[TopicPartition, list[Any]]]:
        """The broker's answer for each partition; none if it cannot be reached."""
        try:
            topics = (await self.client.send(broker, request)).topics if broker != -1 else ()
        except errors.KafkaError as error:
            if error.retriable:
                return []
            raise
        return [(TopicPartition(topic, index), answer) for topic, answers in topics for index, *answer in answers]

    async def back_off(self) -> None:
        self.client.force_metadata_update()
        await asyncio.sleep(_RETRY_SECONDS)


@dataclass
class _Cursor:
    offset: int
    """Of the next record to hand out."""
    fetched: int
    end: int = -1
    """Where the committed log ended at the last fetch."""
    batches: deque[Batch] = field(default_factory=deque)
    """Fetched, and still compressed."""
    previous_fetch: int = 0
    heard_at: float = field(default_factory=time.monotonic)

    @property
    def needs_fetch(self) -> bool:
        """One fetch is read ahead, in a backlog."""
        return self.offset == self.fetched or (self.offset >= self.previous_fetch and self.fetched < self.end)


class Reader(Cluster):
    """`fill` fetches, in the background too; `take` hands out what has come."""

    def __init__(self, settings: KafkaSettings, topics: Iterable[str]) -> None:
        super().__init__(settings, topics)
        self._cursors: dict[TopicPartition, _Cursor] = {}
        self._fetches: dict[int, asyncio.Task[None]] = {}

    async def __aexit__(self, *_: object) -> None:
        for fetch in self._fetches.values():
            fetch.cancel()
        await asyncio.gather(*self._fetches.values(), return_exceptions=True)
        await super().__aexit__()

    def seek(self, partition: TopicPartition, offset: int) -> None:
        """Read this partition too, from this offset."""
        self._cursors[partition] = _Cursor(offset, offset)

    def offset(self, partition: TopicPartition) -> int:
        return self._cursors[partition].offset

    def lag(self, partition: TopicPartition) -> int:
        cursor = self._cursors[partition]
        return max(cursor.end - cursor.offset, 0)

    def is_ready(self, partition: TopicPartition) -> bool:
        """Whether it has something to take."""
        return self._cursors[partition].offset < self._cursors[partition].fetched

    @property
    def ready(self) -> list[TopicPartition]:
        """First, the partition that has waited longest."""
        return sorted(filter(self.is_ready, self._cursors), key=lambda partition: self._cursors[partition].heard_at)

    @property
    def silence(self) -> float:
        """The longest that a partition has gone without an answer, in seconds."""
        now = time.monotonic()
        return max((now - each.heard_at for each in self._cursors.values() if each.offset == each.fetched), default=0)

    async def fill(self, timeout: float) -> None:
        """Ask each broker for more, and wait up to `timeout` seconds for the first answer."""
        self._check_fetches()
        by_broker = defaultdict(list)
        for partition, cursor in self._cursors.items():
            by_broker[self.leader_of(partition)].append((partition, cursor))
        for broker, cursors in by_broker.items():
            wanted = [(partition, cursor) for partition, cursor in cursors if cursor.needs_fetch]
            if wanted and broker not in self._fetches:
                # A partition that is left out must not wait long for the next request.
                patience = _LONG_POLL_MS if len(wanted) == len(cursors) else _SHORT_POLL_MS
                self._fetches[broker] = asyncio.create_task(self._fetch(broker, dict(wanted), patience))
        if timeout > 0 and self._fetches:
            await asyncio.wait(self._fetches.values(), timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        else:
            await asyncio.sleep(timeout)

    def take(self, partition: TopicPartition, limit: int) -> list[Batch]:
        """Whole batches, until they hold `limit` records. There may be none, where only markers were passed."""
        cursor, taken, room = self._cursors[partition], [], _TAKE_BYTES
        while cursor.batches and limit > 0 and room > 0:
            taken.append(batch := cursor.batches.popleft().decompressed())
            limit, room = limit - batch.count, room - len(batch.payload)
        cursor.offset = taken[-1].next_offset if cursor.batches else cursor.fetched
        cursor.heard_at = time.monotonic()
        return taken

    def _check_fetches(self) -> None:
        for broker in [broker for broker, fetch in self._fetches.items() if fetch.done()]:
            self._fetches.pop(broker).result()

    async def _fetch(self, broker: int, cursors: dict[TopicPartition, _Cursor], patience_ms: int) -> None:
        asked = {partition: cursor.fetched for partition, cursor in cursors.items()}
        # The broker fills its answer in the order asked, so whoever has waited longest goes first.
        in_turn = sorted(cursors, key=lambda partition: cursors[partition].heard_at)
        topics = _by_topic((partition, (asked[partition], _PARTITION_BYTES)) for partition in in_turn)
        request = FetchRequest(patience_ms, 1, _FETCH_BYTES, True, topics)
        for partition, (code, *answer) in await self.ask(broker, request):
            if errors.for_code(code) is errors.OffsetOutOfRangeError:
                raise OutOfRangeError(partition, asked[partition])
            # Should the partition have moved, its new leader may have answered first.
            if _is_answered(partition, code) and cursors[partition].fetched == asked.pop(partition):
                _receive(partition, cursors[partition], *answer)
        if asked:
            await self.back_off()


def _by_topic(entries: Iterable[tuple[TopicPartition, tuple[int, ...]]]) -> list[tuple[str, list[tuple[int, ...]]]]:
    topics = defaultdict(list)
    for partition, fields in entries:
        topics[partition.topic].append((partition.partition, *fields))
    return list(topics.items())


def _receive(
    partition: TopicPartition, cursor: _Cursor, _high_watermark: int, end: int, _start: int, aborted: Any, *rest: Any
) -> None:
    cursor.end, cursor.heard_at = end, time.monotonic()
    if data := rest[-1]:
        cursor.previous_fetch = cursor.fetched
        starts = deque(sorted((offset, producer) for producer, offset in aborted or ()))
        aborting = set()
        for batch in batches_in(data, partition, cursor.fetched):
            while starts and starts[0][0] < batch.next_offset:
                aborting.add(starts.popleft()[1])
            if batch.is_control:
                aborting.discard(batch.producer)
            elif not (batch.producer in aborting and batch.is_transactional):
                cursor.batches.append(batch)
            cursor.fetched = batch.next_offset


def _is_answered(partition: TopicPartition, code: int) -> bool:
    """False if asking again may help."""
    error = errors.for_code(code)
    if error is errors.TopicAuthorizationFailedError:
        raise TrailcastError(f"not allowed to read topic {partition.topic}: `trailcast topics` lists the ACLs")
    if error is not errors.NoError and not error.retriable:
        raise error(partition)
    return error is errors.NoError

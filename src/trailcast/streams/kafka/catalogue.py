"""Keeps a worker's catalogue in step with its topic: it reads all of it first, and then follows it."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from confluent_kafka import Message
from kafka import TopicPartition

from trailcast.config import Settings
from trailcast.ingest.catalogue import CatalogueCleaner, CleanRows
from trailcast.models.catalogue import Catalogue
from trailcast.schemas.catalogue import CATALOGUE_SCHEMA
from trailcast.streams.kafka.client.cluster import EARLIEST, LATEST, Cluster
from trailcast.streams.kafka.client.errors import passing_failure
from trailcast.streams.kafka.client.reader import Reader
from trailcast.streams.kafka.client.records import FetchedRecords, records_of
from trailcast.streams.kafka.registry.gate import schema_gate

log = logging.getLogger(__name__)

_RECORDS_AT_ONCE = 8192
_PAUSE_SECONDS = 0.1
"""The wait between two updates. Each has a fixed cost, which a trickle of records would otherwise pay for every one."""
_REFRESH_SECONDS = 2
_ROWS_BEFORE_COMPACTING = 500_000
_FAULTS_LOGGED_A_MINUTE = 10
_TIMED_ROWS = CATALOGUE_SCHEMA.append(pa.field("time", pa.int64()))


class CatalogueUpdate(NamedTuple):
    catalogue: Catalogue
    rows: pa.RecordBatch


class CatalogueFollower:
    """Raises a transient failure if the topic does not go on from where it was read. The rebuild then reads it anew."""

    def __init__(self, settings: Settings, topic: str, catalogue: Catalogue) -> None:
        self._topic, self._catalogue = topic, catalogue
        self._cluster = Cluster(settings.kafka, [topic])
        self._reader, self._cleaner = Reader(self._cluster), CatalogueCleaner(settings.input)
        # A stock of 0 means sold out, so a Protobuf zero is kept here.
        self.schemas = schema_gate(settings.kafka, keeps_zeros=True, reads_keys=True)
        self._times: dict[TopicPartition, int] = {}
        """The latest time in each partition that is being read."""
        self._faults = _FaultLog(topic)
        self._refreshed_at = time.monotonic()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self._cluster)
            await stack.enter_async_context(self._reader)
            self._clients = stack.pop_all()
        self._topic_id = self._cluster.topics[self._topic].id
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._clients.aclose()

    @property
    def silence(self) -> float:
        """The seconds since the brokers last answered for the topic."""
        return max(time.monotonic() - self._refreshed_at, self._reader.silence)

    async def load(self, on_progress: Callable[[], None]) -> None:
        """Read the topic to its present end. Nothing else may use the model meanwhile, as a thread updates it."""
        await self._look_for_changes()
        ends = await self._cluster.offsets(self._times, LATEST)
        parts, held, limit = [], 0, _ROWS_BEFORE_COMPACTING
        while any(self._reader.offset(partition) < end for partition, end in ends.items()):
            parts += (fetched := await self._fetch())
            on_progress()
            if (held := held + sum(map(len, fetched))) > limit:
                parts = await asyncio.to_thread(_compacted, parts)
                limit = 2 * (held := sum(map(len, parts))) + _ROWS_BEFORE_COMPACTING
        await asyncio.to_thread(lambda: self._catalogue.update(_in_time_order(parts)))
        if len(self._catalogue):
            log.info("read the catalogue", extra={"topic": self._topic, **self._catalogue.statistics()})
        else:
            log.warning("the catalogue is empty, so items are offered by their traffic", extra={"topic": self._topic})

    async def follow(self, apply: Callable[[CatalogueUpdate], Awaitable[None]]) -> None:
        """Follow the topic for ever. The callback hands each batch to the agent."""
        while True:
            if parts := await self._fetch():
                await apply(CatalogueUpdate(self._catalogue, _in_time_order(parts)))
                if not any(self._reader.lag(partition) for partition in self._times):
                    await asyncio.sleep(_PAUSE_SECONDS)

    async def _fetch(self) -> list[pa.RecordBatch]:
        """Wait up to a second for records, and return their clean rows with their times."""
        if time.monotonic() - self._refreshed_at > _REFRESH_SECONDS:
            await self._look_for_changes()
        self._faults.report_unlogged()
        reader, held = self._reader, self.schemas.held if self.schemas else set()
        await reader.fill(0 if set(reader.ready) - held else _PAUSE_SECONDS if held else 1, held)
        if self.schemas:
            self.schemas.collect()
        take = partial(self.schemas.take, reader) if self.schemas else reader.take
        runs = {each: run for each in reader.ready if (run := take(each, _RECORDS_AT_ONCE))}
        return await asyncio.to_thread(lambda: [self._clean(*each) for each in runs.items()]) if runs else []

    def _clean(self, partition: TopicPartition, messages: list[Message]) -> pa.RecordBatch:
        records = records_of([messages])
        rows, faults = self._clean_rows(messages, records)
        for row, fault in faults.items():
            self._faults.note(partition.partition, int(records.offsets[row]), fault)
        # Within a partition the offsets decide, so its times are not allowed to go back.
        times = np.maximum.accumulate(np.maximum(records.times, self._times[partition]))
        self._times[partition] = int(times[-1])
        return pa.record_batch([*rows.columns, pa.array(np.delete(times, list(faults)))], schema=_TIMED_ROWS)

    def _clean_rows(self, messages: list[Message], records: FetchedRecords) -> CleanRows:
        if self.schemas is None:
            return self._cleaner.clean_json(records.values.to_pylist(), records.keys.to_pylist())
        values, rejects = self.schemas.values_of(messages)
        # None would be taken for a tombstone, and so for an item that is gone.
        values = [b"" if row in rejects else value for row, value in enumerate(values)]
        rows, faults = self._cleaner.clean_json(values, self.schemas.keys_of(messages).values)
        return CleanRows(rows, faults | {row: reject.reason for row, reject in rejects.items()})

    async def _look_for_changes(self) -> None:
        """Begin to read any new partitions, and notice a topic that was recreated. It waits while there is none."""
        await self._cluster.refresh()
        if self._cluster.topics[self._topic].id != self._topic_id:
            raise passing_failure(f"the catalogue's topic {self._topic} was deleted and created again")
        new = [partition for partition in self._cluster.partitions(self._topic) if partition not in self._times]
        for partition, start in (await self._cluster.offsets(new, EARLIEST)).items():
            if start > 0:
                place = {"topic": self._topic, "partition": partition.partition, "offset": start}
                log.warning("the catalogue's first records are gone, so it may lack items", extra=place)
            self._reader.seek(partition, start)
            self._times[partition] = 0
        self._refreshed_at = time.monotonic()


class _FaultLog:
    """Logs the first few bad records of each minute, and then how many more there were."""

    def __init__(self, topic: str) -> None:
        self._topic, self._count, self._since = topic, 0, time.monotonic()

    def note(self, partition: int, offset: int, reason: str) -> None:
        self._count += 1
        if self._count <= _FAULTS_LOGGED_A_MINUTE:
            place = {"topic": self._topic, "partition": partition, "offset": offset}
            log.warning("skipped a bad catalogue record", extra=place | {"reason": reason})

    def report_unlogged(self) -> None:
        if time.monotonic() - self._since >= 60:
            if (more := self._count - _FAULTS_LOGGED_A_MINUTE) > 0:
                log.warning("skipped more bad catalogue records", extra={"topic": self._topic, "records": more})
            self._count, self._since = 0, time.monotonic()


def _in_time_order(parts: Iterable[pa.RecordBatch]) -> pa.RecordBatch:
    """Merge the partitions' rows, since an item's records are in two of them once partitions have been added."""
    return pa.concat_batches([pa.RecordBatch.from_pylist([], _TIMED_ROWS), *parts]).sort_by("time")


def _compacted(parts: Iterable[pa.RecordBatch]) -> list[pa.RecordBatch]:
    """Keep the last row for each item at each of its URLs, so that memory grows with the catalogue and not the log."""
    rows = _in_time_order(parts)
    numbered = pa.table({"item": rows["item"], "url": rows["url"], "row": np.arange(len(rows))})
    last = numbered.group_by(["item", "url"], use_threads=False).aggregate([("row", "max")])["row_max"]
    return [rows.take(np.sort(last.to_numpy()))]

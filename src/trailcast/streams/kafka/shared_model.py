"""One model on every worker: loaded from all shards' changelogs, and kept current by following them."""

import asyncio
import time

from aiokafka import TopicPartition

from trailcast.pipeline.model import Model
from trailcast.schemas.settings import Settings
from trailcast.schemas.state import ID_KEY
from trailcast.streams.kafka import position
from trailcast.streams.kafka.changelog import read_table
from trailcast.streams.kafka.fetched import records_of
from trailcast.streams.kafka.position import Position
from trailcast.streams.kafka.reader import EARLIEST, Reader
from trailcast.streams.kafka.topics import Names

_PAUSE_SECONDS = 0.05
_RECORDS_AT_ONCE = 16  # each may hold a megabyte of counts


class SharedModel:
    def __init__(self, settings: Settings, shards: int) -> None:
        self.model = Model(settings)
        self.positions: dict[int, Position] = {}
        """The last that each shard has committed."""
        self.id_key: bytes | None = None
        topic = Names(settings.kafka.prefix).model_changelog
        self.reader = Reader(settings.kafka, [topic])
        self._partitions = [TopicPartition(topic, shard) for shard in range(shards)]
        self._active_at = time.monotonic()

    @property
    def silence(self) -> float:
        return max(time.monotonic() - self._active_at, self.reader.silence)

    async def load(self) -> None:
        offsets = await self.reader.offsets(self._partitions, EARLIEST)
        for partition in self._partitions:
            rows, offsets[partition] = await read_table(
                self.model.settings.kafka, partition, offsets[partition], self._note_activity
            )
            await asyncio.to_thread(self.model.load, partition.partition, rows)
            for key, value in rows.items():
                self._note_row(partition.partition, key, value)
        for partition, offset in offsets.items():
            self.reader.seek(partition, offset)

    async def follow(self) -> None:
        while True:
            self._note_activity()
            await self.reader.fill(0 if self.reader.ready else 1)
            for partition in self.reader.ready:
                for key, value in records_of(self.reader.take(partition, _RECORDS_AT_ONCE)).rows():
                    self.model.follow(partition.partition, key, value)
                    self._note_row(partition.partition, key, value)
            if not any(map(self.reader.lag, self._partitions)):
                await asyncio.sleep(_PAUSE_SECONDS)

    async def reach(self, shard: int, offset: int) -> None:
        """Wait until the model includes a shard's changelog up to this offset."""
        while self.reader.offset(self._partitions[shard]) < offset:
            await asyncio.sleep(_PAUSE_SECONDS)

    async def wait_for_id_key(self) -> None:
        """The owner of shard 0 makes it, when a deployment begins."""
        while self.id_key is None:
            await asyncio.sleep(_PAUSE_SECONDS)

    def _note_row(self, shard: int, key: bytes, value: bytes) -> None:
        if key == position.KEY:
            self.positions[shard] = position.decode(value)
        elif key == ID_KEY:
            self.id_key = value

    def _note_activity(self) -> None:
        self._active_at = time.monotonic()

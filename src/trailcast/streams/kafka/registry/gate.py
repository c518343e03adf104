"""Holds a partition's records back until their schemas have been fetched, which a thread does meanwhile."""

import asyncio
import logging
import time
from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

from confluent_kafka import Message
from kafka import TopicPartition

from trailcast.config.kafka import KafkaSettings
from trailcast.errors import TrailcastError
from trailcast.ingest.codecs.framing import KEY_HEADER, Frame, SchemaId, Transcoded, frame_of, transcode
from trailcast.streams.kafka.client.options import off_loop
from trailcast.streams.kafka.client.reader import Reader
from trailcast.streams.kafka.registry.cache import Codecs, SchemaCache

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0
_ABANDONED_SECONDS = 10.0
"""If nothing has asked again for this long, the partitions that waited have gone to another worker."""


class Outage(NamedTuple):
    cause: str
    since: float

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.since


class SchemaGate:
    """What `take` returns can be turned into JSON until the next `collect`, which alone changes the cache."""

    def __init__(self, cache: SchemaCache, reads_keys: bool) -> None:
        self._cache, self._reads_keys = cache, reads_keys
        self._fetching: asyncio.Future[Codecs] | None = None
        self._retry_at = 0.0
        self.held: set[TopicPartition] = set()
        """The partitions whose next record waits for its schema."""
        self.outage: Outage | None = None

    def take(self, reader: Reader, partition: TopicPartition, limit: int) -> list[Message]:
        """Take up to `limit` records, but stop before the first whose schema is not known yet, and fetch that."""
        messages = reader.peek(partition, limit)
        parts = [_value_frames(messages), *([_key_frames(messages)] if self._reads_keys else [])]
        if not (unknown := self._unknown(parts)):
            return reader.take(partition, limit)
        if self._fetching is None and time.monotonic() >= self._retry_at:
            self._fetching = off_loop(self._cache.fetch, sorted(unknown, key=unknown.__getitem__))
        if readable := min(unknown.values()):
            return reader.take(partition, readable)
        self.held.add(partition)
        return []

    def collect(self) -> None:
        """Take in what has been fetched, and let the held partitions try again."""
        found, now = {}, time.monotonic()
        if self._fetching and self._fetching.done():
            fetched, self._fetching = self._fetching, None
            try:
                found = fetched.result()
            except TrailcastError as error:
                self._note_failure(str(error), now)
        self._cache.update(found)
        if self._fetching is None and now >= self._retry_at:
            self.held.clear()
            if self.outage and (found or now > self._retry_at + _ABANDONED_SECONDS):
                log.info("no longer waiting for the schema registry", extra={"seconds": round(self.outage.seconds)})
                self.outage = None

    def values_of(self, messages: Sequence[Message]) -> Transcoded:
        return transcode(_value_frames(messages), self._cache.codecs)

    def keys_of(self, messages: Sequence[Message]) -> Transcoded:
        return transcode(_key_frames(messages), self._cache.codecs)

    def _unknown(self, parts: list[list[Frame]]) -> dict[SchemaId, int]:
        """Return each schema that is not in the cache, with the index of the first record that needs it."""
        first: dict[SchemaId, int] = {}
        for frames in parts:
            for index, (schema_id, _) in enumerate(frames):
                if schema_id and schema_id not in self._cache.codecs:
                    first[schema_id] = min(index, first.get(schema_id, index))
        return first

    def _note_failure(self, cause: str, now: float) -> None:
        if self.outage is None or self.outage.cause != cause:
            log.warning("waiting for the schema registry", extra={"cause": cause})
        self.outage = Outage(cause, self.outage.since if self.outage else now)
        self._retry_at = now + _RETRY_SECONDS


def schema_gate(settings: KafkaSettings, *, keeps_zeros: bool = False, reads_keys: bool = False) -> SchemaGate | None:
    """Return None if no registry is set, so that records then pass untouched."""
    return SchemaGate(SchemaCache(settings, keeps_zeros), reads_keys) if settings.schema_registry else None


def _value_frames(messages: Sequence[Message]) -> list[Frame]:
    headers: Any = map(Message.headers, messages)
    return list(map(frame_of, map(Message.value, messages), headers))


def _key_frames(messages: Sequence[Message]) -> list[Frame]:
    headers: Any = map(Message.headers, messages)
    return list(map(frame_of, map(Message.key, messages), headers, repeat(KEY_HEADER)))

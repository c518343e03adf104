"""The codecs of the schemas that have been fetched, and the reasons why other ids have none."""

import logging
import time
from collections import deque
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from trailcast.config.kafka import KafkaSettings
from trailcast.errors import TrailcastError
from trailcast.ingest.codecs.datums import SchemaError
from trailcast.ingest.codecs.framing import Codec, Headers, SchemaId, Transcoded, frame_of, number_or_guid, transcode
from trailcast.ingest.verdicts import Reject

log = logging.getLogger(__name__)

Codecs: TypeAlias = dict[SchemaId, Codec | Reject]

REFUSAL_SECONDS = 60.0
"""How long it is remembered that an id has no codec. Its schema may yet be restored or imported."""
MAX_SCHEMAS, MAX_REFUSALS = 1000, 10_000
_REFUSALS_LOGGED = 10
_FETCH_SECONDS = 1.0


class SchemaCache:
    """Refusals are bounded apart from schemas, so that a flood of junk ids cannot push out a real one."""

    def __init__(self, settings: KafkaSettings, keeps_zeros: bool = False) -> None:
        from trailcast.streams.kafka.registry.client import RegistryClient

        self._client = RegistryClient(settings, keeps_zeros)
        self.codecs: Codecs = {}
        self._schemas: deque[SchemaId] = deque()
        self._refusals: deque[tuple[float, SchemaId]] = deque()

    def fetch(self, schema_ids: Iterable[SchemaId]) -> Codecs:
        """Fetch the first of these, and as many more as a second allows. It changes nothing, so any thread may call it.

        It raises `TrailcastError` if the registry gives no answer for the first.
        """
        found: Codecs = {}
        deadline = time.monotonic() + _FETCH_SECONDS
        for schema_id in schema_ids:
            try:
                found[schema_id] = self._codec(schema_id)
            except TrailcastError:
                if not found:
                    raise
                break
            if time.monotonic() > deadline or len(found) == MAX_SCHEMAS:
                break
        return found

    def update(self, found: Mapping[SchemaId, Codec | Reject]) -> None:
        """Add what has been fetched, and forget what is too old or too much."""
        now = time.monotonic()
        for schema_id, codec in found.items():
            if schema_id not in self.codecs:
                self._add(schema_id, codec, now)
        while len(self._schemas) > MAX_SCHEMAS:
            del self.codecs[self._schemas.popleft()]
        while self._refusals and (len(self._refusals) > MAX_REFUSALS or now - self._refusals[0][0] > REFUSAL_SECONDS):
            del self.codecs[self._refusals.popleft()[1]]

    def read_now(self, value: bytes | None, headers: Headers | None = None) -> Transcoded:
        """Turn one record into JSON, and block while its schema is fetched."""
        schema_id, _ = frame = frame_of(value, headers)
        if schema_id and schema_id not in self.codecs:
            self.update(self.fetch([schema_id]))
        return transcode([frame], self.codecs)

    def _add(self, schema_id: SchemaId, codec: Codec | Reject, now: float) -> None:
        self.codecs[schema_id] = codec
        if not isinstance(codec, Reject):
            self._schemas.append(schema_id)
            return
        self._refusals.append((now, schema_id))
        if len(self._refusals) <= _REFUSALS_LOGGED:
            log.warning("rejecting the records of a schema", extra={"reason": codec.reason})

    def _codec(self, schema_id: SchemaId) -> Codec | Reject:
        if (name := number_or_guid(schema_id)) is None:
            return Reject("unreadable", f"the record's schema id, 0x{schema_id.hex()}, is not a valid one")
        try:
            return self._client.codec(name)
        except SchemaError as error:
            return Reject("unknown_schema", f"the record's schema {name} cannot be used: {error}")

"""The records of the inbox topic: events that another shard has read for this one, and requests to forget.

A record's key says what it is. Events are in Arrow's stream format.
"""

import time
from collections.abc import Iterator, Sequence

import msgspec
import orjson
import pyarrow as pa
from kafka import KafkaProducer

from trailcast.config.kafka import KafkaSettings
from trailcast.pipeline.batch import MAX_BATCH
from trailcast.schemas.events import Events
from trailcast.state.people import Entry
from trailcast.state.rows import MAX_VALUE_BYTES
from trailcast.state.user_keys import person_in, shard_of_key
from trailcast.streams.kafka.admin.connection import connect, explained
from trailcast.streams.kafka.admin.topics import KafkaNames
from trailcast.streams.kafka.changelog.restore import count_shards

FORGET = b"forget"
IN_ORDER = b"in-order"
"""The key of events that need no merge, because each of their visitors keeps to one source."""
MERGE = b"merge/"
"""This prefix and a source's name form the key of events that must be merged with those of the other sources."""
HELD = b"held/"
"""Like `MERGE`, but the events must also wait for joins, so their times do not show how far their source has come."""
PEOPLE = b"people/"
"""This, a shard and a count form the key of known users' events, on their way to the index in their home shard."""
ENTRIES = b"entries"
"""The key of entries for that index, which an upgrade has made."""

_IDS_AT_ONCE, _BETWEEN_REQUESTS_SECONDS = 50, 0.05
"""Requests to forget are small and spaced out, so that workers go on predicting between them."""
_ENTRIES_AT_ONCE = 2000


def pack_entries(rows: Sequence[tuple[bytes, bytes]], shards: int) -> dict[int, list[tuple[bytes, bytes]]]:
    records = {}
    for shard in range(shards):
        own = [(person_in(key), value) for key, value in rows if shard_of_key(key, shards) == shard]
        parts = (own[start : start + _ENTRIES_AT_ONCE] for start in range(0, len(own), _ENTRIES_AT_ONCE))
        records[shard] = [(ENTRIES, msgspec.msgpack.encode(part)) for part in parts]
    return records


def unpack_entries(value: bytes) -> dict[int, Entry]:
    return {person: Entry.of(stored) for person, stored in msgspec.msgpack.decode(value)}


def pack(events: Events) -> Iterator[bytes]:
    """Serialise events as record values, each small enough for one Kafka record and for one step."""
    stream = pa.BufferOutputStream()
    with pa.ipc.new_stream(stream, events.schema) as writer:
        writer.write_batch(events)
    if len(events) > MAX_BATCH or (stream.tell() > MAX_VALUE_BYTES and len(events) > 1):
        pieces = max(stream.tell() * 11 // 10 // MAX_VALUE_BYTES, len(events) // MAX_BATCH) + 1
        size = -(-len(events) // pieces)
        for start in range(0, len(events), size):
            yield from pack(events[start : start + size])
    else:
        yield stream.getvalue().to_pybytes()


def unpack(value: bytes, schema: pa.Schema) -> Events:
    """Read a record's events. It may predate a change to `input.contexts`, so its columns are fitted to `schema`."""
    events = pa.ipc.open_stream(value).read_next_batch()
    if events.schema == schema:
        return events
    columns = [
        events[field.name]
        if field.name in events.column_names
        else pa.repeat(pa.scalar(None if field.nullable else 0, field.type), len(events))
        for field in schema
    ]
    return pa.record_batch(columns, schema=schema)


def request_forget(settings: KafkaSettings, ids: Sequence[str]) -> None:
    """Ask every shard to erase these people: a user's devices may be on any of them."""
    shards, topic = count_shards(settings), KafkaNames(settings.prefix).inbox
    with explained(settings), connect(settings, KafkaProducer, acks="all") as producer:
        for start in range(0, len(ids), _IDS_AT_ONCE):
            value = orjson.dumps(ids[start : start + _IDS_AT_ONCE])
            time.sleep(_BETWEEN_REQUESTS_SECONDS * (start > 0))
            for request in [producer.send(topic, value, FORGET, partition=shard) for shard in range(shards)]:
                request.get()

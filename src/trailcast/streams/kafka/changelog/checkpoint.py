"""How far a shard has come. It is a row of the model table, so it is committed with the state that it describes."""

import secrets
from collections.abc import Mapping
from typing import NamedTuple

import msgspec
from kafka import TopicPartition
from msgspec import Struct, field

from trailcast.schemas.metrics import Totals
from trailcast.state.rows import Row

CHECKPOINT_KEY = b"runtime/position"
NEVER = -(2**63)
"""An event time before all others."""
FOREVER = 2**62


class Progress(Struct):
    """How far a shard has read one source, which is a partition of an input topic."""

    offset: int
    watermark: int = NEVER
    """The event time that the source has reached."""
    epoch: int | None = None
    """The leader epoch just before the offset."""
    topic_id: str | None = None
    held: dict[int, int] = {}
    """For each shard, the offset in its inbox after the last keyed event that was sent to wait for joins."""


class Cut(NamedTuple):
    """Marks what the merge has released: every event below an inbox offset, up to this time and place."""

    below: int
    time: int
    place: int


class ShardCheckpoint(Struct, kw_only=True):
    lineage: str = field(default_factory=lambda: secrets.token_hex(8))
    """Tells this shard's history from that of another deployment."""
    writers: list[str] = []
    """The transactional ids that write the shard, which its next owner must fence."""
    start_from: int | None = None
    history_end: int | None = None
    """The time of the last event that the seed had learned."""
    sources: dict[str, Progress] = {}
    forwarded: dict[int, int] = {}
    """For each shard, the offset in its inbox after the last record from this one."""
    inbox_needed: int | None = None
    """The first offset with an event that still waits in the merge."""
    inbox_read: int = 0
    cuts: list[Cut] = []
    has_devices: bool = False
    """Whether the input has shown that an event with only a user id may belong to a device."""
    asked: dict[int, int] = {}
    """For each shard, the offset in its inbox after the last event from this one whose outcome others wait for."""
    people_sent: dict[int, int] = {}
    people_received: dict[int, int] = {}
    """By shard, the records of known users' events. Live ones are counted, since waiting for an offset adds delay."""
    joins_needed: int = 0
    """The first offset with an event that still waits to be joined."""
    joined_through: int = NEVER
    """The event time up to which this shard has passed on the events that it was asked to join."""
    join_cuts: list[Cut] = []
    parked_since: int | None = None
    """The time of the oldest event that waits for a profile."""
    totals: Totals = field(default_factory=Totals)

    @property
    def row(self) -> Row:
        return CHECKPOINT_KEY, msgspec.json.encode(self)


decode_checkpoint = msgspec.json.Decoder(ShardCheckpoint).decode


def source_name(partition: TopicPartition) -> str:
    return f"{partition.topic}:{partition.partition}"


def has_processed(checkpoints: Mapping[int, ShardCheckpoint], inbox_ends: Mapping[int, int]) -> bool:
    """Whether each shard has committed the outcome of every record before some offset of its inbox."""
    return all(
        shard in checkpoints and (checkpoints[shard].inbox_needed or 0) >= end for shard, end in inbox_ends.items()
    )

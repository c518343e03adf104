"""What the pipeline asks of a store, and what it hands to one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeAlias

from trailcast.errors import TrailcastError

FORMAT_VERSION = 2
MAX_VALUE_BYTES = 900_000
"""No stored value is larger, so that each fits a Kafka record under the broker's default limit."""
VERSION_KEY = b"format-version"
"""The key of the store's format version, in the local table."""
ID_KEY = b"id-key"
"""The key, in shard 0's model table, of the secret that hashes ids which come from IP addresses."""
EVENT_COUNT_KEY = b"events"
"""The key, in each model table, of that shard's part of the site's count of events."""

TableName: TypeAlias = Literal["users", "model", "local"]
TABLES: tuple[TableName, ...] = ("users", "model", "local")

Row: TypeAlias = tuple[bytes, bytes | None]
"""A key and its new value. None deletes it."""


def check_version(version: int, place: str) -> None:
    if version > FORMAT_VERSION:
        raise TrailcastError(
            f"{place} has format {version}, and this trailcast reads formats up to {FORMAT_VERSION}: "
            "use the release that wrote it, or a later one"
        )


@dataclass
class Changes:
    """Rows to write together, by table and in order."""

    users: list[Row] = field(default_factory=list)
    model: list[Row] = field(default_factory=list)
    local: list[Row] = field(default_factory=list)


class StoredState(Protocol):
    """A shard's tables, as of its last commit."""

    def get(self, table: TableName, key: bytes) -> bytes | None: ...

    def get_many(self, table: TableName, keys: Sequence[bytes]) -> list[bytes | None]: ...

    def items(self, table: TableName, prefix: bytes = b"", start: bytes = b"") -> Iterator[tuple[bytes, bytes]]: ...

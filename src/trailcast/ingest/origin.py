"""Where a batch of records came from. This identifies rejected records, and gives ids to events that have none."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Numbers: TypeAlias = Sequence[int] | NDArray[np.int64]
"""One number for each record of a batch."""


@dataclass(frozen=True)
class KafkaOrigin:
    topic: str
    partitions: Numbers
    offsets: Numbers
    times: Numbers
    """Each record's own time, in milliseconds."""

    @property
    def name(self) -> str:
        return self.topic

    @property
    def positions(self) -> Sequence[Numbers]:
        return self.partitions, self.offsets

    @property
    def id_prefix(self) -> str:
        return self.topic

    def source(self, record: int) -> dict[str, str | int]:
        return {"topic": self.topic, "partition": int(self.partitions[record]), "offset": int(self.offsets[record])}


@dataclass(frozen=True)
class FileOrigin:
    path: str
    lines: Sequence[int]
    identity: str = ""
    """The text that distinguishes this file from others in derived event ids. If empty, the path is used."""

    @property
    def name(self) -> str:
        return self.path

    @property
    def positions(self) -> Sequence[Numbers]:
        return (self.lines,)

    @property
    def id_prefix(self) -> str:
        return blake2b((self.identity or self.path).encode(errors="replace"), digest_size=4).hexdigest()

    def source(self, record: int) -> dict[str, str | int]:
        return {"file": self.path.encode(errors="replace").decode(), "line": int(self.lines[record])}


Origin: TypeAlias = KafkaOrigin | FileOrigin

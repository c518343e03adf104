"""Where some records came from. It names them in the rejected output, and gives ids to events that have none."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Numbers: TypeAlias = Sequence[int] | NDArray[np.int64]
"""One for each record."""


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
    """What tells this file from others in derived ids. By default, its path."""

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

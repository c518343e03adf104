"""Stops a worker that has no schema registry before it rejects a whole topic of Avro or Protobuf."""

from collections import Counter

from trailcast.config.kafka import KafkaSettings
from trailcast.errors import TrailcastError
from trailcast.ingest.origin import KafkaOrigin
from trailcast.schemas.events import Decoded

_RECORDS_IN_A_ROW = 100
"""Fewer may be strays, and one stray must not be able to stop a deployment."""


class MissingRegistryWatch:
    def __init__(self, settings: KafkaSettings) -> None:
        self._stops = settings.stop_without_schema_registry
        self._streaks = Counter[tuple[str, int]]()
        """How many of each partition's latest records were binary."""

    def see(self, origin: KafkaOrigin, decoded: Decoded) -> None:
        """Raise if a partition's streak grows too long. The batch is then never committed."""
        binary = set(decoded.rejected_from.get("unsupported_format", ()))
        if not self._stops or not (binary or self._streaks):
            return
        for record, partition in enumerate(map(int, origin.partitions)):
            source = origin.topic, partition
            if record not in binary:
                del self._streaks[source]
                continue
            self._streaks[source] += 1
            if self._streaks[source] == _RECORDS_IN_A_ROW:
                raise TrailcastError(
                    f"topic {origin.topic}, partition {partition}, has {_RECORDS_IN_A_ROW} records in a row that seem "
                    f"to be Avro or Protobuf, up to offset {origin.offsets[record]}. Set kafka.schema_registry to read "
                    "them, or kafka.stop_without_schema_registry = false to reject them"
                )

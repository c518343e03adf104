"""The record that each worker writes to the metrics topic."""

from typing import Literal, TypeAlias

from msgspec import Struct

from trailcast.schemas.outputs import VERSION

WorkerState: TypeAlias = Literal["starting", "recovering", "working", "stalled", "stopping"]


class Totals(Struct):
    """What a shard has committed since its deployment began. Each event is a prediction, a reject or a drop."""

    predictions: int = 0
    rejected: dict[str, int] = {}
    dropped: dict[str, int] = {}
    late_events: int = 0
    forwarded_events: int = 0
    alerts: int = 0
    withheld_alerts: int = 0
    sessions: int = 0
    withheld_sessions: int = 0


class ShardMetrics(Struct):
    shard: int
    lag_records: int
    """Records in the shard's input partitions and inbox that it has not read yet."""
    waiting_events: int
    """Events that wait to be put in order."""
    totals: Totals


class Metrics(Struct, kw_only=True):
    """One worker's view: its own shards, and the model that all share."""

    worker: str
    timestamp: int
    status: WorkerState
    events_per_second: float
    alerts_per_second: float
    lag_records: int
    rebuilds: int
    """How often this process has had to rebuild its state from the changelogs."""
    model: dict[str, float]
    """Live accuracy on this worker's events, and the size of the model."""
    shards: list[ShardMetrics]
    version: int = VERSION

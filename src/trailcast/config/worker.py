"""`[worker]`: how a worker commits, waits and logs."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import Field, field_validator

from trailcast.config.section import Section


class WorkerSettings(Section):
    start_from: datetime | None = None
    """Where a new deployment starts in its input, by the records' Kafka time: ISO 8601 (UTC unless it says otherwise)
    or since the epoch. By default, at the beginning. A deployment that has started ignores it."""
    skip_lost_input: bool = False
    """Go on with the first unread record that is left, if input has expired, been cut back, or been deleted with its
    topic. By default, refuse."""
    commit_interval_ms: int = Field(default=100, ge=10, le=5000)
    """How often outputs, state and offsets are committed together. In a backlog it is at least a second."""
    linger_ms: int = Field(default=4, ge=0, le=1000)
    """The least time between two reads of a worker that is keeping up. More saves CPU, and adds latency."""
    compression: Literal["none", "gzip", "snappy", "zstd"] = "none"
    """How a worker compresses what it sends, and so the output topics. `snappy` costs least, but some clients need a
    plug-in to read it."""
    trust_keys: bool = True
    """Whether events that are keyed by their visitor are in order already. If not, all are merged by their time."""
    idle_limit_ms: int | None = Field(default=None, ge=0, le=3_600_000)
    """For input that is not keyed by visitor: how much later an event may reach Kafka than a newer one, and still be
    put in order. While any partition is quiet, events wait this long. By default live events do not wait, and those
    that are being filled in from the past wait a second."""
    alert_max_age_minutes: float = Field(default=15, gt=0)
    """An alert for a record whose Kafka time is older than this is counted, but not sent. `inf` sends all."""
    refit_interval_seconds: float = Field(default=60, gt=0)
    """The longest that the leader lets new events wait for a refit of the communities and the drift models."""
    metrics_interval_seconds: float = Field(default=5, ge=0.1)
    """How often a worker writes to the metrics topic."""
    session_timeout_seconds: float = Field(default=8, ge=1, le=300)
    """The silence after which the others take over a worker's shards. Brokers allow no less than 6 by default."""
    stall_seconds: float = Field(default=30, ge=1)
    """The time without progress after which `/healthz` fails."""
    give_up_seconds: float = Field(default=120, ge=1)
    """The time without progress after which a worker exits."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least serious messages that are logged."""

    @field_validator("start_from")
    @classmethod
    def _utc_unless_stated(cls, time: datetime | None) -> datetime | None:
        return time.replace(tzinfo=UTC) if time and not time.tzinfo else time

    @property
    def start_from_ms(self) -> int | None:
        return max(round(self.start_from.timestamp() * 1000), 0) if self.start_from else None

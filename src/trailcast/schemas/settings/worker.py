"""`[worker]`: how a worker commits, waits and logs."""

from pydantic import Field

from trailcast.schemas.settings.section import Section


class WorkerSettings(Section):
    commit_interval_ms: int = Field(default=100, ge=10, le=5000)
    """How often outputs, state and offsets are committed together."""

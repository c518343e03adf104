"""`[drift]`: interests, and alerts when they change."""

from pydantic import Field

from trailcast.schemas.settings.section import Section


class DriftSettings(Section):
    events_between_false_alerts: int = Field(default=400, ge=20)
    """How many events of an unchanged user pass, on average, between two alerts."""

"""`[http]`: the dashboard, the API and the probes."""

from pydantic import Field

from trailcast.schemas.settings.section import Section


class HttpSettings(Section):
    host: str = "127.0.0.1"
    """The address to listen on."""
    port: int | None = Field(default=None, ge=0, le=65535)
    """The port to listen on. By default 6066, or a free one if that is taken."""

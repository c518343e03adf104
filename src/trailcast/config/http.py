"""`[http]`: the dashboard, the API and the probes."""

import re
import socket

from pydantic import Field, SecretStr, field_validator

from trailcast.config.section import Section

_EVERY_INTERFACE = ("0.0.0.0", "::")


class HttpSettings(Section):
    host: str = Field(default="127.0.0.1", min_length=1)
    """The address to listen on. Beyond loopback, nothing about users or traffic is served until `token` is set."""
    port: int | None = Field(default=None, ge=0, le=65535)
    """The port to listen on. By default 6066, or a free one if that is taken."""
    token: SecretStr | None = None
    """The bearer token for the API, the dashboard and `/metrics`: 16 or more characters, the same on every worker."""
    public_metrics: bool = False
    """Serve `/metrics` without the token. It holds totals, and no ids or action names."""
    advertised_host: str | None = None
    """The name or address at which other workers reach this one. By default `host`, or the machine's name if that
    is `0.0.0.0` or `::`."""

    @field_validator("token")
    @classmethod
    def _is_long_and_fits_a_header(cls, token: SecretStr | None) -> SecretStr | None:
        if token is not None and not re.fullmatch(r"[!-~]{16,}", token.get_secret_value()):
            raise ValueError("it must have 16 or more ASCII characters, and no spaces")
        return token

    def url_for_peers(self, port: int) -> str:
        """Where others find this server, once it listens on `port`.

        >>> HttpSettings(host="::1").url_for_peers(6066)
        'http://[::1]:6066'
        """
        host = self.advertised_host or (socket.gethostname() if self.host in _EVERY_INTERFACE else self.host)
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

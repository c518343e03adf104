"""Caddy's access log, in JSON."""

from trailcast.ingest.formats.format import Format, Place, at


def _header(*names: str) -> tuple[Place, ...]:
    return at(*(f"request.headers.{name}.0" for name in names))


CADDY = Format(
    {
        "user_id": at("user_id"),
        "timestamp": at("ts"),
        "ip": at("request.client_ip", "request.remote_ip", "request.remote_addr"),
        "forwarded_for": _header("X-Forwarded-For", "X-Real-Ip"),
        "user_agent": _header("User-Agent"),
        "purpose": _header("Sec-Purpose", "Purpose", "X-Moz"),
        "method": at("request.method"),
        "host": at("request.host"),
        "url": at("request.uri"),
        "status": at("status"),
        "content_type": at("resp_headers.Content-Type.0"),
    },
    ("request.uri+ts",),
    ids_from_addresses=True,
)

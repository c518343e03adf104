"""Access control. Every path is guarded, except the few that reveal nothing about users or traffic."""

import hmac
import re

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from trailcast.config.http import HttpSettings
from trailcast.schemas.api import Problem
from trailcast.schemas.outputs import to_json

_OPEN_ROUTES = {"/", "/static", "/openapi.json", "/healthz", "/readyz"}
_LOOPBACK_HOST = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def problem(kind: type[web.HTTPError], message: str, headers: dict[str, str] | None = None) -> web.HTTPError:
    return kind(text=to_json(Problem(message)).decode(), content_type="application/json", headers=headers)


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


class Guard:
    def __init__(self, settings: HttpSettings, on_loopback: bool) -> None:
        self._token = settings.token.get_secret_value() if settings.token else None
        self._on_loopback = on_loopback
        self._open_routes = _OPEN_ROUTES | {"/metrics"} if settings.public_metrics else _OPEN_ROUTES

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        resource = request.match_info.route.resource
        if resource is not None and resource.canonical not in self._open_routes:
            if self._token:
                _require_token(request, self._token)
            elif self._on_loopback:
                _require_own_page(request)
            else:
                raise problem(web.HTTPForbidden, "this server listens beyond loopback, so http.token must be set")
        return await handler(request)


def _require_token(request: web.Request, token: str) -> None:
    """Check the bearer token. A browser never sends it by itself, so this also keeps out other sites' pages."""
    scheme, _, given = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
    if scheme.lower() != "bearer" or not given.isascii() or not hmac.compare_digest(given, token):
        message = "send the server's http.token, as `Authorization: Bearer TOKEN`"
        raise problem(web.HTTPUnauthorized, message, {hdrs.WWW_AUTHENTICATE: "Bearer"})


def _require_own_page(request: web.Request) -> None:
    # Another site can point its own name at 127.0.0.1 (DNS rebinding), but its requests still carry that name.
    if not _LOOPBACK_HOST.fullmatch(request.host):
        raise problem(web.HTTPForbidden, "set http.token to reach this server by a name other than localhost")
    if request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
        raise problem(web.HTTPForbidden, "another site's page may not ask this server")

"""The one HTTP server of a process."""

import ipaddress
import logging
import socket
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from aiohttp.http import HttpProcessingError

from trailcast.config.http import HttpSettings
from trailcast.errors import TrailcastError
from trailcast.web.guard import Guard, add_headers

USUAL_PORT = 6066
_ANY_FREE_PORT = 0
_SHUTDOWN_SECONDS = 1

# A malformed request gets a 400 but is not logged: tracebacks would let anyone fill the log, and may quote a user's id.
log = logging.getLogger(__name__)
log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


@asynccontextmanager
async def serving(settings: HttpSettings, routes: Iterable[web.AbstractRouteDef]) -> AsyncIterator[int]:
    """Serve these routes, behind the guard, until the block ends. Yield the port."""
    with _listen(settings) as listener:
        address, port, *_ = listener.getsockname()
        app = web.Application(middlewares=[Guard(settings, ipaddress.ip_address(address).is_loopback).check])
        app.on_response_prepare.append(add_headers)
        app.add_routes(routes)
        # No access log: the URLs hold user ids.
        runner = web.AppRunner(app, logger=log, access_log=None, shutdown_timeout=_SHUTDOWN_SECONDS)
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            yield port
        finally:
            await runner.cleanup()


def address_of(settings: HttpSettings, port: int) -> str:
    """The dashboard's address."""
    return settings.url_for_peers(port) + "/"


def _listen(settings: HttpSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    if settings.port is None:
        with suppress(OSError):
            return socket.create_server((settings.host, USUAL_PORT), family=family)
    try:
        return socket.create_server((settings.host, settings.port or _ANY_FREE_PORT), family=family)
    except OSError as error:
        raise TrailcastError(f"cannot listen for HTTP (see --port and http.host): {error.strerror}") from None

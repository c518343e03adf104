"""The dashboard and the API on a real pipeline in this process, served from a thread."""

import asyncio
import http.client
import json
import threading
from contextlib import AsyncExitStack, contextmanager
from typing import NamedTuple
from urllib.parse import urlencode

import pyarrow as pa
from aiohttp import web

from trailcast.config.http import HttpSettings
from trailcast.web.dashboard import dashboard
from trailcast.web.server import serving

TOKEN = "correct-horse-battery-staple"
SCRIPT = "<script>document.title='owned'</script>"
IMAGE = "<img src=x onerror=\"document.title='owned'\">"
ODD_ID = '=1+1 & ../ü?#"<b>'


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


def get(port, path, headers=None, method="GET", **query):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request(method, f"{path}?{urlencode(query, doseq=True)}", headers=headers or {})
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read())
    finally:
        connection.close()


def bearer(token=TOKEN):
    return {"Authorization": f"Bearer {token}"}


async def _probe(_):
    return web.Response(text="here")


class Site:
    """A backend, and an event loop on which to run it and its servers."""

    def __init__(self, backend):
        self.backend = backend
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def learn(self, events):
        self.run(self.backend.process(pa.Table.from_pylist(events) if isinstance(events, list) else events))

    @contextmanager
    def server(self, **settings):
        """Gives the port."""
        settings, stack = HttpSettings(**{"port": 0} | settings), AsyncExitStack()
        probes = [web.get(path, _probe) for path in ("/healthz", "/readyz", "/metrics")]
        try:
            routes = self.run(stack.enter_async_context(dashboard(settings, self.backend)))
            yield self.run(stack.enter_async_context(serving(settings, routes + probes)))
        finally:
            self.run(stack.aclose())

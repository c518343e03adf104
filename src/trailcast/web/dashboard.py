"""The routes of the dashboard and of the API that it reads."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web

from trailcast.config.http import HttpSettings
from trailcast.web import openapi
from trailcast.web.answers import OWN_SEARCH, OWN_STATUS, Answers
from trailcast.web.backend import Backend
from trailcast.web.endpoint import Endpoint
from trailcast.web.history import History
from trailcast.web.peers import Peers

_STATIC = Path(__file__).parent / "static"


@asynccontextmanager
async def dashboard(settings: HttpSettings, backend: Backend) -> AsyncIterator[list[web.AbstractRouteDef]]:
    """Yield the routes, and record the backend's history until the block ends."""
    history, peers = History(backend), Peers(settings)
    recording = asyncio.create_task(history.record())
    try:
        yield _routes(Answers(backend, history, peers))
    finally:
        recording.cancel()
        await peers.close()


def _routes(answers: Answers) -> list[web.AbstractRouteDef]:
    public = [
        Endpoint("/api/user", answers.user),
        Endpoint("/api/predict", answers.predict),
        Endpoint("/api/contexts", answers.contexts),
        Endpoint("/api/graph", answers.graph),
        Endpoint("/api/status", answers.status),
    ]
    for_peers = [Endpoint(OWN_SEARCH, answers.own_search), Endpoint(OWN_STATUS, answers.own_status)]

    async def page(_: web.Request) -> web.FileResponse:
        return web.FileResponse(_STATIC / "index.html")

    async def description(_: web.Request) -> web.Response:
        return web.json_response(openapi.describe(public))

    return [
        web.get("/", page),
        web.static("/static", _STATIC),
        web.get("/openapi.json", description),
        *(web.get(endpoint.path, endpoint.handle) for endpoint in public + for_peers),
    ]

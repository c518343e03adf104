"""The API's answers. A method's docstring and types are its OpenAPI description."""

import asyncio
from contextlib import suppress

import msgspec
from aiohttp import web

from trailcast.pipeline import views
from trailcast.pipeline.model import Model
from trailcast.pipeline.pipeline import Pipeline
from trailcast.schemas.api import NoQuery, PathQuery, Search, Status, UserQuery, WorkerStatus
from trailcast.schemas.outputs import Contexts, DriftAlert
from trailcast.schemas.views import Graph, PathOutlook, Visitor
from trailcast.web.backend import Backend, UnavailableError
from trailcast.web.guard import problem
from trailcast.web.history import History
from trailcast.web.peers import Peers
from trailcast.web.query_limiter import QueryLimiter

OWN_SEARCH, OWN_STATUS = "/api/worker/user", "/api/worker/status"
_GRAPH_ACTIONS = 150


class Answers:
    def __init__(self, backend: Backend, history: History, peers: Peers) -> None:
        self._backend, self._history, self._peers = backend, history, peers
        self._limiter = QueryLimiter(backend)

    async def user(self, query: UserQuery) -> Visitor:
        """A user's latest session, current prediction and interests, whichever worker holds them.

        An anonymous id is always found, and so is a user id whose events have no anonymous id. Any other user id is
        found while the user is active, on the device that they used last.
        """
        # A user's devices may lie on any shards, so every worker is asked.
        own, (others, silent) = await asyncio.gather(
            self.own_search(query),
            self._peers.ask(self._backend.peers, OWN_SEARCH, Search, id=query.id, history=str(query.history)),
        )
        if visitor := views.latest(search.visitor for search in (own, *others)):
            return visitor
        searched = {shard for search in (own, *others) for shard in search.shards}
        if len(searched) < self._backend.shard_count:
            cause = f"no answer from {', '.join(silent)}" if silent else "some are not running yet"
            raise UnavailableError(f"not every shard could be searched: {cause}")
        raise problem(web.HTTPNotFound, "no such user; one who has been idle is found by their anonymous id")

    async def predict(self, query: PathQuery) -> PathOutlook:
        """What would follow a session of these actions.

        Nothing is learned from the question.
        """
        return await self._limiter.on_model(lambda model: views.predict_path(model, query.action))

    async def contexts(self, _: NoQuery) -> Contexts:
        """The current communities, and how much each context helps."""
        return await self._limiter.recent(views.contexts_of)

    async def graph(self, _: NoQuery) -> Graph:
        """The navigation graph of the 150 busiest actions."""
        return await self._limiter.recent(_graph)

    async def status(self, query: NoQuery) -> Status:
        """Each worker's throughput, accuracy, lag and latest drift alerts."""
        others, silent = await self._peers.ask(self._backend.peers, OWN_STATUS, WorkerStatus)
        status = Status([await self.own_status(query), *others], silent, {})
        with suppress(UnavailableError):
            status.model = await self._limiter.recent(Model.statistics)
        return status

    async def own_search(self, query: UserQuery) -> Search:
        """For other workers: search this worker's shards alone."""

        def search(pipeline: Pipeline) -> Search:
            return Search(sorted(pipeline.shards), views.visitor_of(pipeline, query.id, history=query.history))

        with suppress(UnavailableError):
            return await self._limiter.on_pipeline(search)
        return Search([], None)

    async def own_status(self, _: NoQuery) -> WorkerStatus:
        """For other workers: this worker's status alone."""
        backend = self._backend
        alerts = [msgspec.json.decode(alert, type=DriftAlert) for alert in backend.alerts]
        return WorkerStatus(backend.waiting_for, backend.shards, list(self._history.seconds), alerts)


def _graph(model: Model) -> Graph:
    return views.graph_of(model, _GRAPH_ACTIONS)

"""The API's answers. A method's docstring and types are its OpenAPI description."""

from contextlib import suppress

import msgspec
from aiohttp import web

from trailcast.kernels.keys import key_of
from trailcast.pipeline import views
from trailcast.pipeline.model import Model
from trailcast.pipeline.pipeline import Pipeline
from trailcast.schemas.api import NoQuery, PathQuery, Search, SearchQuery, Status, UserQuery, WorkerStatus
from trailcast.schemas.outputs import Contexts, DriftAlert
from trailcast.schemas.views import Graph, PathOutlook, Visitor
from trailcast.state.user_keys import home_of, key_of_device, shard_of_key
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

        A known user is found on the device that they used last.
        """
        count, asked = self._backend.shard_count, SearchQuery(query.id, query.history)
        wanted = {home_of(key_of(query.id), count), shard_of_key(key_of_device(query.id), count)}
        searches, silent = await self._search(wanted, asked)
        if home := next((search for search in searches if search.device), None):
            asked.device = home.device
            wanted.add(shard := shard_of_key(bytes.fromhex(home.device), count))
            if shard not in home.shards:
                more, also_silent = await self._search({shard}, asked)
                searches, silent = searches + more, silent + also_silent
        if visitor := views.latest(search.visitor for search in searches):
            return visitor
        if silent or wanted.difference(*(search.shards for search in searches)):
            cause = f"no answer from {', '.join(silent)}" if silent else "it is not running yet"
            raise UnavailableError(f"the user's shard could not be searched: {cause}")
        raise problem(web.HTTPNotFound, "no such user")

    async def _search(self, shards: set[int], query: SearchQuery) -> tuple[list[Search], list[str]]:
        """Ask the owners of some shards, and no other worker. Also returns the URLs of those that gave no answer."""
        owners, fields = (
            self._backend.owners,
            {name: str(value) for name, value in msgspec.structs.asdict(query).items()},
        )
        urls = {owners[shard] for shard in shards & owners.keys()}
        searches, silent = await self._peers.ask(urls, OWN_SEARCH, Search, **fields)
        return searches + ([await self.own_search(query)] if shards - owners.keys() else []), silent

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
        others, silent = await self._peers.ask(set(self._backend.owners.values()), OWN_STATUS, WorkerStatus)
        status = Status([await self.own_status(query), *others], silent, {})
        with suppress(UnavailableError):
            status.model = await self._limiter.recent(Model.statistics)
        return status

    async def own_search(self, query: SearchQuery) -> Search:
        """For other workers: search this worker's shards alone."""

        def search(pipeline: Pipeline) -> Search:
            device = bytes.fromhex(query.device) or pipeline.people.device_of(key_of(query.id)) or b""
            visitor = views.visitor_of(pipeline, query.id, history=query.history, device=device)
            return Search(sorted(pipeline.shards), visitor, device.hex())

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

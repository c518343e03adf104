"""Makes an HTTP endpoint of a typed function: the query string is checked against its argument's type."""

from collections.abc import Awaitable, Callable
from typing import Any, get_origin, get_type_hints

import msgspec
from aiohttp import web

from trailcast.schemas.outputs import to_json
from trailcast.web.backend import UnavailableError
from trailcast.web.guard import problem


class Endpoint:
    def __init__(self, path: str, answer: Callable[[Any], Awaitable[Any]]) -> None:
        self.path, self.answer = path, answer
        self.query_type, self.answer_type = get_type_hints(answer).values()
        self._lists = {name for name, kind in get_type_hints(self.query_type).items() if get_origin(kind) is list}

    async def handle(self, request: web.Request) -> web.Response:
        try:
            answer = await self.answer(self._read_query(request))
        except UnavailableError as error:
            raise problem(web.HTTPServiceUnavailable, str(error), {"Retry-After": "1"}) from None
        return web.Response(body=to_json(answer), content_type="application/json")

    def _read_query(self, request: web.Request) -> Any:
        given = {name: request.query.getall(name) for name in request.query}
        values = {name: each if name in self._lists or len(each) > 1 else each[0] for name, each in given.items()}
        try:
            return msgspec.convert(values, self.query_type, strict=False)
        except msgspec.ValidationError as error:
            raise problem(web.HTTPBadRequest, f"bad query: {error}") from None

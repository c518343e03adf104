"""The API's OpenAPI description, made from the same types that check its queries and encode its answers."""

import inspect
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from trailcast.schemas.api import Problem
from trailcast.web.endpoint import Endpoint

_PROBLEMS = (
    "400: a bad query. 401: the token is missing or wrong. 403: the server needs a token for this, and has none. "
    "404: no such user. 503: not ready; try again."
)


def describe(endpoints: Sequence[Endpoint]) -> dict[str, Any]:
    kinds = [Problem, *(endpoint.answer_type for endpoint in endpoints)]
    (problem, *answers), schemas = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    return {
        "openapi": "3.1.0",
        "info": {"title": "trailcast", "version": version("trailcast")},
        "paths": {
            endpoint.path: {"get": _operation(endpoint, answer, problem)}
            for endpoint, answer in zip(endpoints, answers, strict=True)
        },
        "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{"token": []}, {}],
    }


def _operation(endpoint: Endpoint, answer: dict[str, Any], problem: dict[str, Any]) -> dict[str, Any]:
    summary, _, description = (inspect.getdoc(endpoint.answer) or "").partition("\n\n")
    return {
        "operationId": endpoint.answer.__name__,
        "summary": summary,
        "description": description,
        "parameters": [
            {"name": field.name, "in": "query", "required": field.required, "schema": msgspec.json.schema(field.type)}
            for field in msgspec.structs.fields(endpoint.query_type)
        ],
        "responses": {"200": _response("The answer.", answer), "default": _response(_PROBLEMS, problem)},
    }


def _response(description: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}

"""What the HTTP API takes and gives, beside the published records and the views. Its OpenAPI is made from these."""

from typing import Annotated

from msgspec import Meta, Struct

from trailcast.schemas.metrics import ShardMetrics
from trailcast.schemas.outputs import DriftAlert
from trailcast.schemas.views import Visitor

Name = Annotated[str, Meta(min_length=1, max_length=4096)]


class NoQuery(Struct, forbid_unknown_fields=True):
    pass


class UserQuery(Struct, forbid_unknown_fields=True):
    id: Annotated[Name, Meta(description="A user id or an anonymous id.")]
    history: Annotated[bool, Meta(description="Add `earlier_interests`, which takes several times as long.")] = False


class SearchQuery(UserQuery, forbid_unknown_fields=True):
    device: Annotated[str, Meta(pattern="^(fe[0-9a-f]{40})?$")] = ""


class PathQuery(Struct, forbid_unknown_fields=True):
    action: Annotated[list[Name], Meta(min_length=1, max_length=100, description="Each step, oldest first.")]


class Problem(Struct):
    """Why a request got no answer."""

    error: str


class Search(Struct):
    """The shards that one worker searched for a visitor, and what it found."""

    shards: list[int]
    visitor: Visitor | None
    device: str = ""
    """The key of the user's latest device, in hexadecimal, if this worker has their home shard."""


class Second(Struct):
    """One second's work. Of `scored` next steps, `hits` were the first choice. `time` is since the epoch."""

    time: int
    lag_records: int
    predictions: int = 0
    rejected: int = 0
    scored: int = 0
    hits: int = 0
    first_order_hits: int = 0


class WorkerStatus(Struct):
    """One worker's shards and its recent work. `history` and `alerts` are oldest first."""

    waiting_for: str | None
    shards: list[ShardMetrics]
    history: list[Second]
    alerts: list[DriftAlert]


class Status(Struct):
    """Every worker that answered, the one asked first, and the size of that one's model."""

    workers: list[WorkerStatus]
    unreachable: list[str]
    model: dict[str, float]

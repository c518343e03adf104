"""The records that trailcast publishes. Their JSON Schemas are made from these classes."""

from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

VERSION = 1

Chance = Annotated[float, Meta(ge=0, le=1)]


class NextAction(Struct):
    action: str
    probability: Chance


class NextItem(Struct):
    item: str
    url: str | None
    probability: Chance


class Prediction(Struct, kw_only=True):
    """What a visitor will do next, from one event and those before it."""

    user_id: str
    anonymous_id: str | UnsetType = UNSET
    session_id: str
    event_id: str
    timestamp: int
    action: str
    item: str | None
    cart_items: int
    context: str
    next: list[NextAction]
    next_items: list[NextItem]
    end_probability: Chance
    goals: dict[str, Chance]
    drift_score: float | None
    version: int = VERSION


class Interest(Struct):
    topic: str
    weight: float


class DriftAlert(Struct, kw_only=True):
    """A user's interests have changed."""

    user_id: str
    anonymous_id: str | UnsetType = UNSET
    event_id: str
    timestamp: int
    score: float
    before: list[Interest]
    after: list[Interest]
    since: Annotated[int, Meta(description="When the change began, in milliseconds since 1970")]
    items: Annotated[list[str], Meta(description="Items viewed since then in the new topics")]
    bought: Annotated[bool, Meta(description="Whether the user has bought in the first topic of `after`")]
    version: int = VERSION


class Session(Struct, kw_only=True, gc=False):
    """A session has ended."""

    user_id: str
    anonymous_id: str | UnsetType = UNSET
    session_id: str
    started: int
    ended: int
    steps: int
    goals: list[str]
    cart: list[str]
    abandoned: bool
    version: int = VERSION


class Community(Struct):
    id: str
    share: Chance
    actions: list[str]


class CategoryUsefulness(Struct):
    category: str
    steps: int
    accuracy: Chance
    global_accuracy: Chance


class ContextUsefulness(Struct):
    context: str
    useful: bool
    steps: int
    accuracy: Chance
    global_accuracy: Chance
    categories: list[CategoryUsefulness]


class Contexts(Struct):
    """The communities of the navigation graph, and how much each context helps."""

    revision: int
    events: int
    modularity: float
    communities: list[Community]
    usefulness: list[ContextUsefulness]
    version: int = VERSION


class Rejected(Struct):
    """A record that gave no event."""

    reason: str
    source: Annotated[dict[str, str | int], Meta(description="topic, partition and offset, or file and line")]
    record: Annotated[Any, Meta(description="A copy, cut short if large, and by default without personal details")]
    version: int = VERSION


to_json = msgspec.json.encode

"""Read-only views of the model and of one visitor, for the contexts topic, the dashboard and the APIs."""

from collections.abc import Iterable, Sequence
from itertools import islice, takewhile
from statistics import mode

import numpy as np

from trailcast.config.model import MAX_TOP
from trailcast.kernels.arrays import Floats, Keys, Record, Records
from trailcast.kernels.keys import key_of
from trailcast.models.contexts.usefulness import ContextAccuracy, is_useful
from trailcast.models.next_step import NextStepModel
from trailcast.models.trail import HISTORY, TRAIL, Steps
from trailcast.pipeline.model import Model
from trailcast.pipeline.outputs import named_interests
from trailcast.pipeline.paths import read_path, trails_of
from trailcast.pipeline.pipeline import Pipeline
from trailcast.schemas.outputs import (
    CategoryUsefulness,
    Community,
    Contexts,
    ContextUsefulness,
    Interest,
    NextAction,
    NextItem,
)
from trailcast.schemas.views import Graph, Outlook, PathOutlook, Visitor
from trailcast.state.user_keys import key_of_device

_CATEGORIES_SHOWN = 20
_INTERESTS_SHOWN, _AGES_SHOWN = 10, 16
_NAME_CHARACTERS_SHOWN = 300  # with the graph's cap on actions, this keeps the record within Kafka's limit


def contexts_of(model: Model) -> Contexts:
    """The record for the contexts topic."""
    found = model.communities
    communities = [
        Community(
            label,
            round(share, 4),
            _decode(model, found.fitted["actions"][found.membership == index], _NAME_CHARACTERS_SHOWN),
        )
        for index, (label, share) in enumerate(zip(found.labels.to_pylist(), found.shares.tolist(), strict=True))
    ]
    return Contexts(
        revision=model.revisions["communities"],
        events=model.events,
        modularity=round(float(found.fitted["modularity"]), 4),
        communities=communities,
        usefulness=[
            report for context in range(len(model.site.context_names)) if (report := _usefulness(model, context))
        ],
    )


def graph_of(model: Model, limit: int) -> Graph:
    graph, found = model.site.graph(limit), model.communities
    labels = dict(zip(found.fitted["actions"].tolist(), found.labels.take(found.membership).to_pylist(), strict=True))
    nodes = zip(graph.actions.tolist(), _decode(model, graph.actions), graph.traffic.tolist(), strict=True)
    return {
        "nodes": [{"action": name, "traffic": traffic, "community": labels.get(key)} for key, name, traffic in nodes],
        "edges": [
            {"source": source, "target": target, "probability": round(p, 4)} for source, target, p in graph.edges()
        ],
    }


def predict_path(model: Model, steps: Sequence[str]) -> PathOutlook:
    """Return the average prediction for new visitors who took this path. Nothing is learned from it."""
    path, unknown = read_path(model, steps)
    return {**_outlook(model, *trails_of(model, path)), "unknown": unknown}


def visitor_of(
    pipeline: Pipeline, visitor_id: str, *, history: bool = False, device: bytes | None = None
) -> Visitor | None:
    """The visitor with this id, or this known user on their latest device: whichever was seen last.

    `device` is that device's key, if the user's home shard runs elsewhere.
    """
    person = key_of(visitor_id)
    device = device or pipeline.people.device_of(person)
    states = [
        pipeline.users.peek(key_of_device(visitor_id)),
        pipeline.users.peek_person(device, person) if device else None,
    ]
    known = [state for state in states if state is not None and state["visit"]["events"]]
    if not known:
        return None
    state = max(known, key=lambda state: state["visit"]["last_time"])
    visitor = _describe(pipeline.model, state)
    if history:
        by_age = (_interests(pipeline.model, state, age) for age in range(1, _AGES_SHOWN))
        visitor["earlier_interests"] = list(takewhile(bool, by_age))[::-1]
    return visitor


def latest(visitors: Iterable[Visitor | None]) -> Visitor | None:
    """Return the most recently seen of the visitors that several workers know under one id."""
    return max(filter(None, visitors), key=lambda visitor: visitor["last_seen"], default=None)


def _describe(model: Model, state: Record) -> Visitor:
    trail, item_trail, profile = state["trail"], state[model.next_item.name]["trail"], state[model.intent.name]
    return Visitor(
        last_seen=int(state["visit"]["last_time"]),
        path=_decode(model, trail["history"][: min(trail["length"], HISTORY)][::-1]),
        **_outlook(model, np.array([trail], TRAIL), np.array([item_trail], TRAIL), np.array([profile])),  # type: ignore[typeddict-item]
        interests=_interests(model, state, 0),
    )


def _interests(model: Model, state: Record, age: int) -> list[Interest]:
    return named_interests(model.drift.interests(state[model.drift.name], age)[:_INTERESTS_SHOWN], model)


def _outlook(model: Model, trails: Records, item_trails: Records, profiles: Records) -> Outlook:
    """Return the average prediction over some trails, with the commonest of their contexts."""
    actions, chances, _ = _averaged(model.next_action, trails)
    options = zip(_decode(model, actions), chances.tolist(), strict=True)
    end, *goals = (round(chance, 4) for chance in model.intent.chances(trails, profiles).mean(axis=0).tolist())
    return {
        "context": _decode(model, np.array([mode(model.next_action.category_of(trails).tolist())]))[0] or "global",
        "next": [NextAction(action, round(chance, 4)) for action, chance in options if action],
        "next_items": _next_items(model, item_trails) if model.next_item.has_items else [],
        "end_probability": end,
        "goals": dict(zip(model.settings.model.goals, goals, strict=True)),
    }


def _next_items(model: Model, trails: Records) -> list[NextItem]:
    items, chances, urls = _averaged(model.next_item, trails)
    options = zip(
        model.site.item_texts(items).to_pylist(), model.site.item_texts(urls).to_pylist(), chances.tolist(), strict=True
    )
    return [NextItem(item, url or None, round(chance, 4)) for item, url, chance in options if item]


def _averaged(level: NextStepModel, trails: Records) -> tuple[Keys, Floats, Keys]:
    """The likeliest next steps over some trails, with their mean chances and their URLs. Equal trails are run once."""
    distinct, copies = np.unique(trails.view(f"V{TRAIL.itemsize}"), return_counts=True)
    top = level.site.settings.model.top
    top_k = level.predict(
        Steps.of(distinct.view(TRAIL), distinct.view(TRAIL), moved=False), top if len(copies) == 1 else MAX_TOP
    )
    keys, firsts, places = np.unique(top_k.actions.ravel(), return_index=True, return_inverse=True)
    chances = np.bincount(places, (top_k.probabilities * copies[:, None]).ravel()) / len(trails)
    best = np.lexsort((firsts, -chances))[:top]
    return (
        keys[best],
        chances[best].astype(np.float32),
        top_k.urls.ravel()[firsts[best]] if top_k.urls.size else keys[:0],
    )


def _usefulness(model: Model, context: int) -> ContextUsefulness | None:
    if not (verdicts := model.next_action.usefulness.verdicts(context)):
        return None
    whole, parts = verdicts
    shown = dict(islice(parts.items(), _CATEGORIES_SHOWN))
    names = _decode(model, np.array(list(shown), np.int64), _NAME_CHARACTERS_SHOWN)
    categories = [CategoryUsefulness(name, *_figures(part)) for name, part in zip(names, shown.values(), strict=True)]
    return ContextUsefulness(model.site.context_names[context], is_useful(whole, parts), *_figures(whole), categories)


def _figures(verdict: ContextAccuracy) -> tuple[int, float, float]:
    return round(verdict.steps), round(verdict.accuracy, 4), round(verdict.global_accuracy, 4)


def _decode(model: Model, keys: Keys, characters: int | None = None) -> list[str]:
    return [name[:characters] for name in model.site.names.decode(keys).to_pylist()]

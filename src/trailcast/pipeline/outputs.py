"""The outputs of one step: predictions, alerts and each event's disposition."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import UNSET

from trailcast.kernels.arrays import Floats, Ints
from trailcast.kernels.text import Text, text_of
from trailcast.models.component import Alert, Batch
from trailcast.pipeline.model import Model
from trailcast.pipeline.render import PredictionArrays, Vocabulary, render
from trailcast.schemas.events import Events
from trailcast.schemas.outputs import DriftAlert, Interest, to_json
from trailcast.sessions.batches import DROPS, LATE, Arrivals, Placed
from trailcast.state.open_sessions import EndedSessions

_NAMED = 5
"""The topics that an alert names on each side of a change, and its items. More include fainter interests."""


class AlertRecord(NamedTuple):
    row: int
    """The index of the event that raised it."""
    key: bytes
    value: bytes


@dataclass(frozen=True)
class Outputs:
    keys: pa.BinaryArray
    """The user id of each accepted event, or else its anonymous id."""
    predictions: pa.BinaryArray
    arrays: PredictionArrays
    scores: dict[str, Floats]
    alerts: list[AlertRecord]
    dispositions: Ints
    """What became of each event, by the names in `sessions.batches`."""
    ended_sessions: EndedSessions | None = None

    @property
    def drops(self) -> Counter[str]:
        return +Counter(
            {reason: int(np.count_nonzero(self.dispositions == disposition)) for reason, disposition in DROPS.items()}
        )

    @property
    def late(self) -> int:
        return int(np.count_nonzero(self.dispositions == LATE))

    def from_row(self, start: int) -> "Outputs":
        """Return the same outputs with their rows offset, for a batch that began at row `start` of a larger one."""
        alerts = [alert._replace(row=alert.row + start) for alert in self.alerts]
        return replace(self, arrays=self.arrays._replace(row=self.arrays.row + start), alerts=alerts)


def outputs_of(events: Events, arrivals: Arrivals, placed: Placed, batch: Batch, model: Model) -> Outputs:
    """Build the output records from the components' answers to a batch."""
    contexts, scores = model.next_action.category_of(placed.steps.after), np.column_stack(list(batch.scores.values()))
    clicks, actions, items = batch.clicks, batch.top_k, batch.top_items
    arrays = PredictionArrays(
        row=placed.row,
        session=placed.session,
        session_start=placed.started,
        action=arrivals.action[placed.row],
        navigation=clicks.navigation,
        item=clicks.item,
        cart_items=batch.carts.size,
        context=contexts,
        next=actions.actions,
        probabilities=actions.probabilities,
        next_items=items.actions,
        item_urls=items.urls,
        item_probabilities=items.probabilities,
        intent=batch.intent,
        scores=scores,
    )
    users = pc.coalesce(events["user_id"], events["visitor"]) if events["user_id"].null_count else events["user_id"]
    goals, score_names = _as_text(model.settings.model.goals), _as_text(tuple(batch.scores))
    return Outputs(
        keys=(users if len(placed.row) == len(events) else users.take(placed.row)).view(pa.binary()),
        predictions=render(
            events,
            users,
            arrays,
            Vocabulary(model.site.names.texts, model.site.catalogue.texts.texts),
            goals,
            score_names,
        ),
        arrays=arrays,
        scores=batch.scores,
        alerts=list(_write_alerts(batch.alerts, events, placed.row, model)),
        dispositions=placed.dispositions,
    )


@lru_cache(16)
def _as_text(names: tuple[str, ...]) -> Text:
    return text_of(pa.array(names, pa.string()))


def named_interests(weights: Sequence[tuple[int, float]], model: Model) -> list[Interest]:
    """Name the weighted topics, leaving out private ones: a topic may be a URL that only a similar user has visited."""
    names = _public_names((topic for topic, _ in weights), model)
    return _interests(weights, names)


def _public_names(keys: Iterable[int], model: Model) -> dict[int, str]:
    """Return the text of each topic or item that has one, and that may be shown to others."""
    known = np.fromiter(keys, np.int64)
    public = known[~model.site.names.are_private(known, model.settings.model.min_visitors)]
    texts = model.site.item_texts(public).to_pylist()
    return {key: text for key, text in zip(public.tolist(), texts, strict=True) if text}


def _interests(weights: Sequence[tuple[int, float]], names: dict[int, str]) -> list[Interest]:
    return [Interest(names[topic], round(weight, 4)) for topic, weight in weights if topic in names]


def _write_alerts(alerts: list[Alert], events: Events, rows: Ints, model: Model) -> Iterator[AlertRecord]:
    """Write the alerts that still show a change once all that is private has been left out."""
    for alert in alerts:
        keys = [topic for topic, _ in alert.before + alert.after] + [item for _, item in alert.items]
        names = _public_names(keys, model)
        before, after = ([pair for pair in side if pair[0] in names][:_NAMED] for side in (alert.before, alert.after))
        if (public := alert._replace(before=before, after=after)).shows_a_change:
            yield _write_alert(public, events, int(rows[alert.row]), names)


def _items_shown(alert: Alert, names: dict[int, str]) -> list[str]:
    """List the items of the topics that have gained weight, by the order of `after` and then newest first."""
    before = dict(alert.before)
    risen = [topic for topic, weight in alert.after if weight > before.get(topic, 0)]
    items = (item for new in risen for topic, item in alert.items if topic == new and item in names)
    return [names[item] for item in dict.fromkeys(items)][:_NAMED]


def _write_alert(alert: Alert, events: Events, row: int, names: dict[int, str]) -> AlertRecord:
    user, anonymous_id, event_id, timestamp = (
        events[name][row].as_py() for name in ("user_id", "anonymous_id", "event_id", "timestamp")
    )
    record = DriftAlert(
        user_id=user or anonymous_id,
        anonymous_id=anonymous_id or UNSET,
        event_id=event_id,
        timestamp=timestamp,
        score=round(alert.score, 4),
        before=_interests(alert.before, names),
        after=_interests(alert.after, names),
        since=min(alert.since, timestamp),
        items=_items_shown(alert, names),
        bought=alert.after[0][0] in alert.bought,
    )
    return AlertRecord(row, record.user_id.encode(), to_json(record))

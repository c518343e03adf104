"""The outputs of one step: predictions, alerts and each event's disposition."""

from collections import Counter
from collections.abc import Sequence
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
        alerts=[_write_alert(alert, events, int(placed.row[alert.row]), model) for alert in batch.alerts],
        dispositions=placed.dispositions,
    )


@lru_cache(16)
def _as_text(names: tuple[str, ...]) -> Text:
    return text_of(pa.array(names, pa.string()))


def named_interests(weights: Sequence[tuple[int, float]], model: Model) -> list[Interest]:
    """Name the weighted topics, leaving out private ones: a topic may be a URL that only a similar user has visited."""
    keys = np.array([topic for topic, _ in weights], np.int64)
    topics = model.site.names.decode(
        keys * ~model.site.names.are_private(keys, model.settings.model.min_visitors)
    ).to_pylist()
    return [Interest(topic, round(weight, 4)) for topic, (_, weight) in zip(topics, weights, strict=True) if topic]


def _write_alert(alert: Alert, events: Events, row: int, model: Model) -> AlertRecord:
    user, anonymous_id, event_id, timestamp = (
        events[name][row].as_py() for name in ("user_id", "anonymous_id", "event_id", "timestamp")
    )
    record = DriftAlert(
        user_id=user or anonymous_id,
        anonymous_id=anonymous_id or UNSET,
        event_id=event_id,
        timestamp=timestamp,
        score=round(alert.score, 4),
        before=named_interests(alert.before, model),
        after=named_interests(alert.after, model),
    )
    return AlertRecord(row, record.user_id.encode(), to_json(record))

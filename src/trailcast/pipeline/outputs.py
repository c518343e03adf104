"""What one step gives back."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import UNSET

from trailcast.kernels.arrays import Ints
from trailcast.models.drift import detector
from trailcast.pipeline.model import Model
from trailcast.pipeline.render import PredictionArrays
from trailcast.schemas.events import Events
from trailcast.schemas.outputs import DriftAlert, Interest, to_json
from trailcast.sessions.placement import DROPS, LATE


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
    scores: PredictionArrays
    alerts: list[AlertRecord]
    dispositions: Ints
    """What became of each event, by the names in `sessions`."""

    @property
    def drops(self) -> Counter[str]:
        return +Counter(
            {reason: int(np.count_nonzero(self.dispositions == disposition)) for reason, disposition in DROPS.items()}
        )

    @property
    def late(self) -> int:
        return int(np.count_nonzero(self.dispositions == LATE))

    def from_row(self, start: int) -> "Outputs":
        """The same outputs, for a batch that began at this row of a larger one."""
        alerts = [alert._replace(row=alert.row + start) for alert in self.alerts]
        return replace(self, scores=self.scores._replace(row=self.scores.row + start), alerts=alerts)


def named_interests(weights: Sequence[tuple[int, float]], model: Model) -> list[Interest]:
    """A topic may be an action, and come from what similar users read. So one that may be private is left out."""
    keys = np.array([topic for topic, _ in weights], np.int64)
    topics = model.names.decode(keys * ~model.names.are_private(keys, model.settings.model.min_visitors)).to_pylist()
    return [Interest(topic, round(weight, 4)) for topic, (_, weight) in zip(topics, weights, strict=True) if topic]


def write_alert(alert: detector.Alert, events: Events, row: int, model: Model) -> AlertRecord:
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

"""Puts the pipeline's outputs in the open transaction, and counts them.

An alert or an ended session may start a campaign, so those of old records are withheld.
"""

from collections.abc import Mapping

import pyarrow as pa

from trailcast.config import Settings
from trailcast.kernels.arrays import Ints
from trailcast.pipeline.outputs import AlertRecord, Outputs
from trailcast.pipeline.session_ends import session_records
from trailcast.schemas.events import ARRIVED, Events
from trailcast.schemas.metrics import Totals
from trailcast.state.open_sessions import USER_ID, EndedSessions
from trailcast.streams.kafka.admin.topics import KafkaNames
from trailcast.streams.kafka.client.writer import Writer
from trailcast.streams.kafka.runtime import totals


class OutputSender:
    def __init__(self, settings: Settings, writer: Writer, by_shard: Mapping[int, Totals]) -> None:
        self._writer, self._totals, self._names = writer, by_shard, KafkaNames(settings.kafka.prefix)
        self._goals, self._max_age = settings.model.goals, settings.worker.alert_max_age_minutes * 60_000
        self._gap = settings.model.session_gap_minutes * 60_000

    def send_step(self, outputs: Outputs, events: Events, shards: Ints, now: int) -> list[AlertRecord]:
        """Send a step's predictions and alerts, and return the alerts that were sent."""
        self._writer.send_keyed(self._names.predictions, outputs.keys, outputs.predictions)
        totals.add_dispositions(self._totals, shards, outputs.dispositions)
        fresh = []
        for alert in outputs.alerts:
            counted = self._totals[shards[alert.row]]
            if 0 <= events[ARRIVED.name][alert.row].as_py() < now - self._max_age:
                counted.withheld_alerts += 1
            else:
                counted.alerts += 1
                fresh.append(alert)
        if fresh:
            self._send(self._names.drift, [alert.key for alert in fresh], [alert.value for alert in fresh])
        return fresh

    def send_sessions(self, ended: EndedSessions, now: int) -> None:
        arrived = ended.sessions["arrived"]
        is_fresh = (arrived >= now - self._gap - self._max_age) | (arrived <= 0)
        totals.add_sessions(self._totals, ended.sessions["shard"], is_fresh)
        fresh = EndedSessions._make(column[is_fresh] for column in ended)
        self._send(self._names.sessions, fresh.texts[:, USER_ID].tolist(), session_records(fresh, self._goals))

    def _send(self, topic: str, keys: list[bytes], values: list[bytes]) -> None:
        self._writer.send_keyed(topic, pa.array(keys, pa.binary()), pa.array(values, pa.binary()))

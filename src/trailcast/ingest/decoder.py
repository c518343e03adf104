"""Turns records into clean events: groups them by format, reads each format's fields as columns, and cleans those."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trailcast.config.input import InputSettings
from trailcast.ingest.cleaning import Cleaner
from trailcast.ingest.cleaning.fields import Fields
from trailcast.ingest.cleaning.ids import new_id_key
from trailcast.ingest.cleaning.text import first_filled
from trailcast.ingest.cleaning.time_spellings import LAST_TIME, NO_TIME
from trailcast.ingest.cleaning.times import Times
from trailcast.ingest.cleaning.topics import TopicWatch
from trailcast.ingest.codecs.columns import Rows, TableRows
from trailcast.ingest.codecs.format_detector import PARTS, FormatDetector, Group, Unread
from trailcast.ingest.formats import Formats
from trailcast.ingest.origin import FileOrigin, KafkaOrigin, Origin
from trailcast.ingest.rejected import rejected_record
from trailcast.ingest.verdicts import Reject
from trailcast.schemas.events import Decoded, Events, event_schema, with_column

__all__ = ["Decoder", "new_id_key"]

_DASH = pa.scalar("-")


class Decoder:
    """Decodes batches of records into events, and accounts for those that are rejected or dropped.

    `id_key` keys the hash that turns an IP address into an id. With neither it nor `input.id_secret`, a random key is
    used, so those ids differ from any other decoder's.

    >>> decoded = Decoder(InputSettings()).decode([b'{"user_id": 7, "action": "home"}', None], FileOrigin("a", [1, 2]))
    >>> decoded.events.select(["visitor", "action"]).to_pylist(), decoded.rejects
    ([{'visitor': '7', 'action': 'home'}], Counter({'empty': 1}))
    """

    def __init__(self, settings: InputSettings, id_key: bytes | None = None) -> None:
        self.schema = event_schema(settings.all_contexts, settings.numbers)
        self.no_events = pa.RecordBatch.from_pylist([], self.schema)
        self._names = self.schema.names
        self._numbers = [field.name for field in self.schema if field.type == pa.float32()]
        self._redact = settings.redact_rejected
        self._cleaner = Cleaner(settings, id_key)
        self._detector = lru_cache(256)(lambda name: FormatDetector(Formats(settings, name)))
        self._topic_watch = TopicWatch()
        self._last_file_time = 0

    def decode(
        self, values: Sequence[bytes | None] | pa.BinaryArray, origin: Origin, rejects: Mapping[int, Reject] = {}
    ) -> Decoded:
        """Decode records into events, in the same order. Bad data is rejected, and never raises.

        `rejects` says, by index, why a value is None in place of a record that could not be turned into JSON.
        """
        records = values if isinstance(values, pa.Array) else pa.array(values, pa.binary())
        groups, unread = self._detector(origin.name).classify(records)
        unread = [each._replace(reject=rejects.get(each.place // PARTS, each.reject)) for each in unread]
        return self._decoded(groups, unread, origin)

    def decode_table(self, table: pa.Table | pa.RecordBatch, origin: FileOrigin) -> Decoded:
        if not len(table):
            return self._decoded([], [], origin)
        rows = table.combine_chunks().to_batches()[0] if isinstance(table, pa.Table) else table
        format = self._detector(origin.name).formats.of_table(rows.column_names)
        records = Rows(zip(rows.column_names, rows.columns, strict=True), len(rows))
        return self._decoded([Group(format, records, np.arange(len(rows)) * PARTS, TableRows(rows))], [], origin)

    def reject(self, values: Sequence[bytes], rejects: Sequence[Reject], origin: FileOrigin) -> Decoded:
        """Account for lines that a file's reader could not split into records."""
        unread = [Unread(index * PARTS, value, rejects[index]) for index, value in enumerate(values)]
        return self._decoded([], unread, origin)

    def _decoded(self, groups: list[Group], unread: list[Unread], origin: Origin) -> Decoded:
        """Clean each group, merge their events back into the order of the records, and list what was left out."""
        rejected_from, dropped_from = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
        batches, places = [], []
        for group in groups:
            fields = Fields(group.records, group.format)
            columns = self._cleaner.clean(fields)
            verdicts = fields.verdicts
            for reason, where in (drops := verdicts.drops).items():
                dropped_from[reason] += (group.places[where] // PARTS).tolist()
            unread += [
                Unread(int(group.places[row]), group.originals[row], why) for row, why in verdicts.rejected().items()
            ]
            batch, kept = self._batch(columns, group.places, origin), group.places
            if drops or verdicts.rejects:
                accepted = verdicts.accepted()
                batch, kept = batch.filter(pa.array(accepted)), kept[accepted]
            batches.append(batch)
            places.append(kept)

        events = batches[0] if len(batches) == 1 else self._interleaved(batches, places)
        if isinstance(origin, FileOrigin):
            events = self._with_times_carried_on(events)
        self._topic_watch.see(events)
        rejected = []
        for place, original, reject in sorted(unread, key=lambda record: record.place):
            rejected.append(rejected_record(reject.reason, origin.source(place // PARTS), original, self._redact))
            rejected_from[reject.kind].append(place // PARTS)
        return Decoded(events, rejected, rejected_from, dropped_from)

    def _batch(self, columns: dict[str, Any], places: NDArray[np.int64], origin: Origin) -> Events:
        records = columns["record"] = places // PARTS
        if columns["event_id"] is None or columns["event_id"].null_count:
            columns["event_id"] = first_filled(columns["event_id"], _derived_ids(places, origin))
        if isinstance(origin, KafkaOrigin) and (missing := columns["timestamp"] == NO_TIME).any():
            record_times = np.asarray(origin.times, np.int64)[records].clip(0, LAST_TIME // 1000)
            columns["timestamp"] = np.where(missing, record_times, columns["timestamp"])

        blank = dict.fromkeys(self._names, pa.nulls(len(places), pa.string()))
        blank |= dict.fromkeys(self._numbers, pa.nulls(len(places), pa.float32()))
        blank["joined_device"] = pa.nulls(len(places), pa.binary())
        filled = {
            name: pa.array(column) if isinstance(column, np.ndarray) else column
            for name, column in columns.items()
            if column is not None
        }
        return pa.RecordBatch.from_arrays(list((blank | filled).values()), schema=self.schema)

    def _interleaved(self, batches: list[Events], places: list[NDArray[np.int64]]) -> Events:
        return pa.concat_batches(batches).take(np.concatenate(places).argsort()) if batches else self.no_events

    def _with_times_carried_on(self, events: Events) -> Events:
        """Give each event that has no time the time of the one before it, so that sorting keeps it in place."""
        times: Times = events["timestamp"].to_numpy()
        if len(times) and times.min() == NO_TIME:
            times = np.concatenate([[self._last_file_time], times])
            times = times[np.maximum.accumulate(np.where(times == NO_TIME, 0, np.arange(len(times))))][1:]
            events = with_column(events, "timestamp", pa.array(times))
        if len(times):
            self._last_file_time = int(times[-1])
        return events


def _derived_ids(places: NDArray[np.int64], origin: Origin) -> pa.Array:
    """Make event ids from where the records lie in their topic or file, so that a second reading repeats them."""
    records, parts = np.divmod(places, PARTS)
    numbers = (_as_text(np.asarray(column, np.int64)[records]) for column in origin.positions)
    ids = pc.binary_join_element_wise(pa.scalar(origin.id_prefix, pa.string()), *numbers, _DASH)
    if parts.any():
        ids = pc.if_else(parts > 0, pc.binary_join_element_wise(ids, _as_text(parts), _DASH), ids)
    return ids


def _as_text(numbers: NDArray[np.int64]) -> pa.Array:
    return pa.array(numbers).cast(pa.string())

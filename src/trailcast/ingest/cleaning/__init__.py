"""The rules that turn raw columns into clean events. They are the same for every format, on Kafka and in files."""

from typing import Any

import numpy as np

from trailcast.config.input import InputSettings
from trailcast.ingest.cleaning.actions import ActionReader
from trailcast.ingest.cleaning.addresses import client_addresses
from trailcast.ingest.cleaning.circumstances import CircumstanceReader
from trailcast.ingest.cleaning.fields import NO_VALUE, Fields
from trailcast.ingest.cleaning.ids import IdReader
from trailcast.ingest.cleaning.sequence import read_content_keys, read_sequence
from trailcast.ingest.cleaning.text import Distinct, is_missing
from trailcast.ingest.cleaning.time_spellings import NO_TIME
from trailcast.ingest.cleaning.times import TimeReader
from trailcast.ingest.cleaning.traffic import drop_bots, drop_unwanted
from trailcast.ingest.verdicts import MAX_NAME_BYTES, Reject
from trailcast.schemas.events import FROM_SERVER


class Cleaner:
    def __init__(self, settings: InputSettings, id_key: bytes | None) -> None:
        self._drop_bots = settings.drop_bots
        self._ids = IdReader(settings, id_key)
        self._times = TimeReader(settings)
        self._actions = ActionReader(settings)
        self._circumstances = CircumstanceReader(settings)

    def clean(self, fields: Fields) -> dict[str, Any]:
        """Return the columns of `event_schema` that the records fill. They cover every row: those to be rejected or
        dropped are only marked, in `fields.verdicts`."""
        if (reasons := fields.text("rejected", limit=4 * MAX_NAME_BYTES, strict=False)) is not None:
            Distinct(reasons, lambda text: text and Reject("rejected_by_sender", text)).reject_in(fields.verdicts)
        agents = fields.text("user_agent", NO_VALUE, MAX_NAME_BYTES, strict=False)
        needs_addresses = fields.format.ids_from_addresses or self._circumstances.country_of
        addresses = client_addresses(fields) if needs_addresses else None
        drop_unwanted(fields)

        columns: dict[str, Any] = self._ids.read(fields, addresses, agents)
        lacks_user, lacks_device = (is_missing(columns[name], fields.rows) for name in ("user_id", "anonymous_id"))
        columns |= self._actions.read(fields, has_both_ids=~(lacks_user | lacks_device))
        if self._drop_bots and (agents is not None or "bot" in fields):
            drop_bots(fields, agents, columns["behaviour"] == 0 if fields.format.logs_requests else columns["from_url"])
        if fields.format.free_form:
            columns["view"] |= lacks_device * np.uint8(FROM_SERVER)
        columns |= self._circumstances.read(fields, addresses, agents)
        times = stated = self._times.read(fields, "timestamp")
        if "stated_time" in fields:
            original = self._times.read(fields, "stated_time")
            stated = np.where(original == NO_TIME, stated, original)
        columns |= {"timestamp": times // 1000, "stated_time": np.maximum(stated // 1000, 0)}
        columns["sequence"] = read_sequence(fields, times)
        return columns | {"content_key": read_content_keys(fields, columns, times)}

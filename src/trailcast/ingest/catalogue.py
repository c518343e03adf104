"""Cleans the catalogue's rows. The rules are the same for files, Kafka records and Python objects."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trailcast.config.input import InputSettings
from trailcast.ingest.cleaning.availability import availability_of
from trailcast.ingest.cleaning.fields import Fields
from trailcast.ingest.cleaning.ids import are_rounded, whole_ids
from trailcast.ingest.cleaning.item_urls import ItemUrls, as_events_have_it
from trailcast.ingest.cleaning.text import NO_TEXT, TEXT, Distinct, as_mask
from trailcast.ingest.cleaning.urls import site_of
from trailcast.ingest.codecs.columns import NOT_UTF8, Rows, loose_name
from trailcast.ingest.codecs.lenient_json import unpacked
from trailcast.ingest.formats.format import Format, at
from trailcast.ingest.verdicts import Reject
from trailcast.schemas.catalogue import CATALOGUE_SCHEMA

ITEM_NAMES = ("item", "item_id", "product_id", "id", "sku")
_NAMES = {
    "item": ITEM_NAMES,
    "available": ("available", "availability", "is_available", "in_stock", "stock_status", "stock"),
    "url": ("url", "link"),
    "topic": ("topic", "category"),
    "site": ("site",),
}
"""The names that each field may have. The first that a row fills is used."""
_FORMAT = Format({field: at(*names) for field, names in _NAMES.items()})
_FIELD_BY_NAME = {loose_name(name): field for field, names in _NAMES.items() for name in names}
_LOOSE_ITEM_NAMES = tuple(map(loose_name, ITEM_NAMES))
_JSON_KEY = re.compile(rb'\s*["{]')

_NO_ITEM = Reject("unreadable", f"the item is missing: give it as one of {', '.join(ITEM_NAMES)}")
_ROUNDED = Reject("unreadable", "the item's id has lost digits, as in a spreadsheet's 1.2E+15: save the column as text")
_NOT_AN_OBJECT = Reject("unreadable", "the record is not a JSON object")


class CleanRows(NamedTuple):
    rows: pa.RecordBatch
    """The sound rows, in `CATALOGUE_SCHEMA`."""
    faults: dict[int, str]
    """What is wrong with each of the others, by its index and in order."""


def catalogue_fields(columns: Sequence[str]) -> set[str]:
    """Return the fields that a table with these columns gives."""
    return {_FIELD_BY_NAME[name] for name in map(loose_name, columns) if name in _FIELD_BY_NAME}


class CatalogueCleaner:
    """Turns tables and JSON records into clean rows. Bad data is reported in the result, and never raises.

    >>> clean = CatalogueCleaner(InputSettings()).clean_json([b'{"sku": 8841.0, "availability": "sold out"}', b"{}"])
    >>> clean.rows.select(["item", "available"]).to_pylist(), list(clean.faults)
    ([{'item': '8841', 'available': False}], [1])
    """

    def __init__(self, settings: InputSettings) -> None:
        self._settings = settings

    def clean_table(self, table: pa.RecordBatch) -> CleanRows:
        return self._clean(Rows(zip(table.column_names, table.columns, strict=True), len(table)), {})

    def clean_json(self, values: Sequence[bytes | None], keys: Sequence[bytes | None] = ()) -> CleanRows:
        """Clean JSON records. A Kafka record's key names its item if its value does not, as a tombstone's does not."""
        records: list[dict[str, Any]] = []
        unread = {}
        for row, value in enumerate(values):
            record = {"available": False} if value is None else unpacked(value)
            if not isinstance(record, dict):
                unread[row] = _NOT_AN_OBJECT
            records.append(_by_loose_name(record) if isinstance(record, dict) else {})
        for record, key in zip(records, keys, strict=False):
            if key and _item_in(record) is None:
                record["item"] = _item_of_key(key)
        names = _FIELD_BY_NAME.keys() & set().union(*records)
        columns = ((name, [record.get(name) for record in records]) for name in names)
        return self._clean(Rows(columns, len(records)), unread)

    def _clean(self, records: Rows, unread: dict[int, Reject]) -> CleanRows:
        fields = Fields(records, _FORMAT)
        verdicts = fields.verdicts
        verdicts.rejects |= unread

        def column(name: str) -> pa.Array:
            given = fields.optional(name) if fields.rows else None
            return pa.nulls(fields.rows, TEXT) if given is None else given

        ids = whole_ids(column("item"))
        verdicts.give(_NO_ITEM, as_mask(pc.is_null(ids)))
        verdicts.give(_ROUNDED, are_rounded(ids))
        # An item that is a page must be spelled as events spell that page.
        page, link = ItemUrls(ids, self._settings), ItemUrls(column("url"), self._settings)
        link.reject_in(verdicts)
        url = pc.coalesce(link.urls, page.urls)
        host = pc.struct_field(pc.extract_regex(url, r"^https?://(?P<host>[^/?]+)"), "host")
        site = pc.coalesce(column("site"), pc.if_else(pc.equal(host, ""), NO_TEXT, host))
        available = pa.array(availability_of(fields) if fields.rows else np.zeros(0, bool))
        columns = [pc.coalesce(page.urls, ids), available, url, as_events_have_it(url, self._settings), column("topic")]
        columns.append(Distinct(site, site_of).text())
        rows = pa.RecordBatch.from_arrays(columns, schema=CATALOGUE_SCHEMA)
        faults = {row: reject.reason for row, reject in sorted(verdicts.rejects.items())}
        return CleanRows(rows.filter(verdicts.accepted()) if faults else rows, faults)


def _by_loose_name(record: dict[str, Any]) -> dict[str, Any]:
    return dict(zip(map(loose_name, record), record.values(), strict=True))


def _item_in(record: dict[str, Any]) -> Any:
    return next((record[name] for name in _LOOSE_ITEM_NAMES if record.get(name) not in (None, "")), None)


def _item_of_key(key: bytes) -> Any:
    """A key is plain text or, as Kafka Connect writes it, a JSON string or an object that holds the id."""
    if _JSON_KEY.match(key):
        parsed = unpacked(key)
        return _item_in(_by_loose_name(parsed)) if isinstance(parsed, dict) else parsed
    try:
        return key.decode()
    except UnicodeError:
        return NOT_UTF8

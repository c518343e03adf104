"""Reads a catalogue from a file."""

import logging
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from trailcast.config.input import InputSettings
from trailcast.errors import TrailcastError
from trailcast.ingest.catalogue import ITEM_NAMES, CatalogueCleaner, catalogue_fields
from trailcast.models.catalogue import Catalogue
from trailcast.streams.files.chunks import FileChunks
from trailcast.streams.files.text import Lines, Unreadable

log = logging.getLogger(__name__)

_SUM_ROW = r"(?i)^(sub ?|grand )?totals?:?$"


def load_catalogue(catalogue: Catalogue, settings: InputSettings) -> None:
    """Add the file that `input.catalogue` names, if any. Load the model first, since it tells which items are new."""
    if settings.catalogue and (batches := read_catalogue(settings.catalogue, settings)):
        catalogue.update(pa.concat_batches(batches))


def read_catalogue(path: Path, settings: InputSettings) -> list[pa.RecordBatch]:
    """Return the file's rows in `CATALOGUE_SCHEMA`, or raise an error that names a bad one."""

    def check_columns(columns: Sequence[str]) -> None:
        if "item" not in catalogue_fields(columns):
            raise TrailcastError(
                f"the catalogue {path} gives no item. Its columns are: {', '.join(filter(None, columns))[:600]}. "
                f"Name one of them {', '.join(ITEM_NAMES[:-1])} or {ITEM_NAMES[-1]}"
            )

    cleaner, batches = CatalogueCleaner(settings), []
    for chunk in FileChunks(path, settings.encoding, catalogue_fields, check_columns):
        if isinstance(chunk, Unreadable):
            raise TrailcastError(f"{path}:{chunk.numbers[0]}: {chunk.rejects[0].reason}")
        rows, faults = cleaner.clean_json(chunk.values) if isinstance(chunk, Lines) else cleaner.clean_table(chunk.rows)
        for row, fault in faults.items():
            raise TrailcastError(f"{path}:{chunk.numbers[row]}: {fault}")
        batches.append(rows.filter(pc.invert(pc.match_substring_regex(rows["item"], _SUM_ROW))))
    if not batches:
        log.warning(f"The catalogue {path} lists no items.")
    return batches

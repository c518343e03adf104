"""Rows with no header, whose columns a mapping names by their position."""

import csv

from trailcast.config.input import column_at
from trailcast.ingest.formats.format import Format, LineFormat

DELIMITERS = ",\t;|"


def cells_of(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []


def positional(format: Format, width: int) -> LineFormat:
    """Read the first `width` cells of a line, by the first delimiter that gives so many."""

    def split(line: str) -> list[str] | None:
        by_frequency = sorted(DELIMITERS, key=line.count, reverse=True)
        return next((cells[:width] for each in by_frequency if len(cells := cells_of(line, each)) >= width), None)

    return LineFormat(split, [column_at(position + 1) for position in range(width)], format)

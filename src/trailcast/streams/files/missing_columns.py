"""Says which mapping a file needs, without quoting what may be somebody's id or address."""

import re
from collections.abc import Sequence

from trailcast.config.input import column_at

_NAME = re.compile(r"[$@_\[]?[^\W\d](?:(?!\d{3})[\w .()\[\]$%#-]){0,79}")
_USUAL_WORD = re.compile(
    r"id\b|user|visit|client|customer|session|host|time|date|page|url|path|event|action|name|item|product|type", re.I
)
_OTHER_FIELDS = (
    "In place of action, url takes the addresses of pages, and event takes names such as view and purchase. "
    "Map timestamp and a product's item too."
)


def advice_on(fields: Sequence[str], columns: Sequence[str], is_table: bool) -> str:
    names = [field.removeprefix("context:").removeprefix("number:") for field in fields]
    lacks, hint = f"gives no {' and no '.join(names)}.", f" {_OTHER_FIELDS}" * ("action" in names)
    if is_table and len(columns) == 1 and not _is_header(columns):
        return f"{lacks} It is no known log, and no commas, tabs, semicolons or bars divide its lines into columns."
    if column_at(1) in columns:
        return f"{lacks} Its rows have {len(columns)} columns. Map them by position, from 1, in input.fields.{hint}"
    by_name = _mapping(dict.fromkeys(names, '"COLUMN"'))
    if not is_table or _is_header(columns):
        found = ", ".join(filter(_NAME.fullmatch, columns))[:600]
        return f"{lacks} Its columns are: {found}. Map them in a --config file, {by_name}.{hint}"
    by_position = _mapping({name: str(position) for position, name in enumerate(names, start=1)})
    return (
        f"{lacks} It has {len(columns)} columns, and seems to have no header. In a --config file, map them by "
        f"position, {by_position}. If it has a header, give their names in quotes.{hint}"
    )


def _is_header(cells: Sequence[str]) -> bool:
    filled = list(filter(None, cells))
    return all(map(_NAME.fullmatch, filled)) and any(
        _USUAL_WORD.search(cell) and not cell[-1].isdigit() for cell in filled
    )


def _mapping(columns: dict[str, str]) -> str:
    return f"under [input]: fields = {{ {', '.join(f'{name} = {column}' for name, column in columns.items())} }}"

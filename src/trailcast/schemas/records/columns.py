"""A format's fields, taken from some records as columns of text."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from math import isfinite
from typing import Any, Protocol, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from trailcast.schemas.formats.format import Format, Path, Place, dig

Values: TypeAlias = Sequence[Any] | pa.Array
RawColumns: TypeAlias = dict[str, list[pa.Array]]
"""For each field, a column from each of its places that holds anything. Times may be numbers; the rest is text."""

# Stand-ins for values that are not text. They are control characters, which no field may hold.
WRONG_TYPE = "\x00"
NOT_UTF8 = "\x01"

TIME_FIELDS = ("timestamp", "stated_time")
_NEVER_BOOLEAN = frozenset({"user_id", "anonymous_id", "session_id", "event_id", "action", "url", "event", "topic"})
_TEXT, _WHOLE = pa.string(), pa.int64()


class Records(Protocol):
    def __len__(self) -> int: ...

    def values(self, path: Path) -> Values | None:
        """What each record holds at a path, or None if none holds anything."""


class Rows:
    """Records that come as named columns. Names match whatever their case and punctuation, so `User ID` is
    `user_id`, and a warehouse's `context_page_url` is `context.page.url`."""

    def __init__(self, columns: Mapping[str, Values], count: int) -> None:
        self._exact = columns
        self._loose = {loose_name(name): values for name, values in reversed(list(columns.items()))}
        self._count = count

    def __len__(self) -> int:
        return self._count

    def values(self, path: Path) -> Values | None:
        for depth in range(len(path), 0, -1):
            name = ".".join(path[:depth])
            column = self._exact.get(name, self._loose.get(loose_name(name)))
            if column is not None:
                return _inside(column, path[depth:])
        return None


def loose_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def raw_columns(records: Records, format: Format) -> RawColumns:
    columns: RawColumns = {}
    for field, places in format.fields.items():
        for place in places:
            values = records.values(place.path)
            if values is not None:
                columns.setdefault(field, []).append(_column(_picked(values, place), field))
    return columns


def _inside(column: Values, path: Path) -> Values | None:
    if not path:
        return column
    if isinstance(column, pa.StructArray):
        return _inside(pc.struct_field(column, path[0]), path[1:]) if path[0] in column.type.names else None
    return [dig(value, path) for value in _as_list(column)]


def _as_list(values: Values) -> Sequence[Any]:
    return values.to_pylist() if isinstance(values, pa.Array) else values


def _picked(values: Values, place: Place) -> Values:
    pick = place.pick
    return values if pick is None else [None if value is None else pick(value) for value in _as_list(values)]


def _column(values: Values, field: str) -> pa.Array:
    try:
        column = values if isinstance(values, pa.Array) else _uniform(values)
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        kind = column.type
        if kind == _TEXT or (field in TIME_FIELDS and (kind == _WHOLE or pa.types.is_timestamp(kind))):
            return column
        if not (pa.types.is_floating(kind) or pa.types.is_boolean(kind) or pa.types.is_decimal(kind)):
            return column.cast(_TEXT)
    except (pa.ArrowException, OverflowError):
        pass  # mixed or odd values, each of which is judged alone
    return pa.array([_as_text(value, field) for value in _as_list(values)], _TEXT)


def _uniform(values: Sequence[Any]) -> pa.Array:
    # Asked for whole numbers, Arrow would cut the fraction off a float that comes later.
    return pa.array(values, _WHOLE if type(values[0]) is int and set(map(type, values)) == {int} else _TEXT)


def _as_text(value: Any, field: str) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return WRONG_TYPE if field in _NEVER_BOOLEAN else str(value).lower()
    if isinstance(value, float | Decimal) and not isfinite(value):
        return None  # how data frames write a missing number
    if isinstance(value, int | float | Decimal):
        return str(int(value) if value == int(value) else value)
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return NOT_UTF8
    return WRONG_TYPE

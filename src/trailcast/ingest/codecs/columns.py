"""`FieldSource`, which is what a codec provides, and the conversion of its values to columns of text."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import lru_cache
from math import isfinite
from string import digits
from typing import Any, Protocol, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from trailcast.ingest.codecs.lenient_json import unpacked
from trailcast.ingest.formats.format import ANY_VERSION, KeyPath, Place, dig

Values: TypeAlias = Sequence[Any] | pa.Array

# Stand-ins for values that are not text. They are control characters, which no field may hold.
WRONG_TYPE = "\x00"
NOT_UTF8 = "\x01"

TIME_FIELDS = ("timestamp", "stated_time")
_NEVER_BOOLEAN = frozenset({"action", "url", "event", "topic", "item", "first_item"})
_TEXT, _WHOLE = pa.string(), pa.int64()


class FieldSource(Protocol):
    """A batch of records whose values can be read by key path, one column at a time."""

    def __len__(self) -> int: ...

    def holds(self, path: KeyPath) -> bool:
        """Whether any record may hold something at a path."""

    def values(self, path: KeyPath) -> Values:
        """Return each record's value at a path, or null where it has none. Call this only if `holds(path)`."""


class Rows:
    """A `FieldSource` over named columns. Names match whatever their case and punctuation, so `User ID` is
    `user_id`, and a warehouse's `context_page_url` is `context.page.url`."""

    def __init__(self, columns: Iterable[tuple[str, Values]], count: int) -> None:
        self._exact: dict[str, Values] = {}
        self._loose: dict[str, Values] = {}
        for name, values in columns:
            self._exact.setdefault(name, values)
            self._loose.setdefault(loose_name(name), values)
        self._count = count
        self._parsed: dict[int, Values] = {}

    def __len__(self) -> int:
        return self._count

    def holds(self, path: KeyPath) -> bool:
        return self._column_of(path) is not None

    def values(self, path: KeyPath) -> Values:
        column, rest = self._column_of(path) or ((), ())
        if rest and not isinstance(column, pa.StructArray):  # many paths lead into one column of JSON
            if id(column) not in self._parsed:
                self._parsed[id(column)] = list(map(unpacked, _as_list(column)))
            column = self._parsed[id(column)]
        return _inside(column, rest)

    def _column_of(self, path: KeyPath) -> tuple[Values, KeyPath] | None:
        """The column in which a path begins, and the rest of the path."""
        if path[0].endswith(ANY_VERSION) and path[0] not in self._exact:
            versions = [each for name, each in self._loose.items() if name.rstrip(digits) == loose_name(path[0])]
            if versions:
                self._exact[path[0]] = versions[0] if len(versions) == 1 else _first_of_each_row(versions)
        for depth in range(len(path), 0, -1):
            name = ".".join(path[:depth])
            column = self._exact.get(name, self._loose.get(loose_name(name)))
            if column is not None:
                return column, path[depth:]
        return None


class TableRows:
    """A table's rows as dicts, made only for the few that are asked for."""

    def __init__(self, rows: pa.RecordBatch) -> None:
        self._columns = list(zip(rows.column_names, rows.columns, strict=True))

    def __getitem__(self, row: int) -> dict[str, Any]:
        return {name: _plain(column[row]) for name, column in self._columns}


def _first_of_each_row(columns: list[Values]) -> Values:
    """An empty cell may be an empty list or a word for null, as each warehouse spells those."""
    return [next(filter(None, map(unpacked, row)), None) for row in zip(*map(_as_list, columns), strict=True)]


def _plain(cell: pa.Scalar) -> Any:
    return _decoded((cell.cast(_TEXT) if pa.types.is_temporal(cell.type) else cell).as_py())


@lru_cache(4096)
def loose_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def raw_column(values: Values, place: Place, field: str) -> pa.Array:
    """Apply a place's `pick` to its values, and convert them to text. Times may stay integers or timestamps."""
    if (pick := place.pick) is not None:
        if isinstance(values, pa.StringArray | pa.BinaryArray):  # such as a type of event, of which there are few
            encoded = values.dictionary_encode("encode")
            return raw_column(list(map(_decoded, encoded.dictionary.to_pylist())), place, field).take(encoded.indices)
        values = [None if value is None else pick(value) for value in _as_list(values)]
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
    return pa.array([value if type(value) is str else _as_text(value, field) for value in _as_list(values)], _TEXT)


def _decoded(cell: str | bytes | None) -> str | None:
    return cell.decode(errors="replace") if isinstance(cell, bytes) else cell


def _inside(column: Values, path: KeyPath) -> Values:
    if not path:
        return column
    if isinstance(column, pa.StructArray):
        is_known = path[0] in column.type.names
        return _inside(pc.struct_field(column, path[0]), path[1:]) if is_known else pa.nulls(len(column))
    return [dig(value, path) for value in _as_list(column)]


def _as_list(values: Values) -> Sequence[Any]:
    if isinstance(values, pa.MapArray):
        return [pairs and dict(pairs) for pairs in values.to_pylist()]
    return values.to_pylist() if isinstance(values, pa.Array) else values


def _uniform(values: Sequence[Any]) -> pa.Array:
    # Asked for whole numbers, Arrow would cut the fraction off a float that comes later.
    return pa.array(values, _WHOLE if type(values[0]) is int and set(map(type, values)) == {int} else _TEXT)


def _as_text(value: Any, field: str) -> str | None:
    if value is None:
        return None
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

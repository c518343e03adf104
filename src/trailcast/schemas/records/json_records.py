"""JSON records, parsed straight into the few fields that a format reads. The rest of each record is skipped."""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import iadd
from typing import Any

import msgspec
from msgspec.structs import astuple

from trailcast.schemas.formats.format import Format, Path, dig
from trailcast.schemas.records.columns import Values

PARSE_ERRORS = (msgspec.MsgspecError, ValueError, RecursionError)
_NOT_AN_OBJECT = str | int | float | bool | list[msgspec.Raw] | None
_NOT_NULL = str | int | float | bool | list[Any] | dict[str, Any]


class Shape:
    """The keys that are wanted from an object, as a struct type."""

    def __init__(self, paths: Iterable[Path], required: str | None = None, absent: Sequence[str] = ()) -> None:
        tails: dict[str, list[Path]] = {key: [()] for key in (*absent, *filter(None, [required]))}
        for key, *tail in paths:
            tails.setdefault(key, []).append(tuple(tail))
        self.keys = tuple(tails)
        self.inner = {key: Shape(paths) for key, paths in tails.items() if all(paths)}
        fields = [
            (f"key{index}", _NOT_NULL) if key == required else (f"key{index}", self._type_of(key, absent), None)
            for index, key in enumerate(self.keys)
        ]
        names = {f"key{index}": key for index, key in enumerate(self.keys)}
        self.struct: Any = msgspec.defstruct("Record", fields, rename=names, kw_only=True, gc=False)

    def _type_of(self, key: str, absent: Sequence[str]) -> Any:
        if key in absent:
            return None
        return self.inner[key].struct | _NOT_AN_OBJECT if key in self.inner else Any

    def columns(self, structs: Sequence[Any], prefix: Path = ()) -> dict[Path, Sequence[Any]]:
        """The values at each path that is filled in any of the structs."""
        columns: dict[Path, Sequence[Any]] = {}
        # One flat list and its slices cost much less than `zip`, and give the garbage collector nothing to do.
        flat: list[Any] = reduce(iadd, map(astuple, structs), [])
        blank = [None] * len(structs)
        for index, key in enumerate(self.keys):
            values = flat[index :: len(self.keys)]
            if values == blank:
                continue
            if shape := self.inner.get(key):
                struct, empty = shape.struct, shape.struct()
                columns |= shape.columns([item if type(item) is struct else empty for item in values], (*prefix, key))
            else:
                columns[(*prefix, key)] = values
        return columns


class JsonRecords:
    def __init__(self, shape: Shape, structs: Sequence[Any]) -> None:
        self._columns = shape.columns(structs)
        self._count = len(structs)

    def __len__(self) -> int:
        return self._count

    def values(self, path: Path) -> Values | None:
        found = self._columns.get(path)
        if found is None and len(path) > 1:
            # An object that another field wants whole was parsed whole.
            for depth in range(1, len(path)):
                if outer := self._columns.get(path[:depth]):
                    return [dig(value, path[depth:]) for value in outer]
        return found


class JsonParser:
    """Parses records of one format. It refuses any that lack the key `required`, or have one of the keys `absent`."""

    def __init__(self, format: Format, required: str | None = None, absent: Sequence[str] = ()) -> None:
        self.format = format
        self._shape = Shape((place.path for places in format.fields.values() for place in places), required, absent)
        self._decode = msgspec.json.Decoder(self._shape.struct).decode

    def parse(self, values: Sequence[bytes]) -> tuple[JsonRecords | None, dict[int, Exception]]:
        """The records that it took, and the error of each one that it refused."""
        structs: list[Any] = []
        refused: dict[int, Exception] = {}
        waiting = iter(values)
        while len(structs) + len(refused) < len(values):
            try:
                structs.extend(map(self._decode, waiting))  # keeps what came before an error
            except PARSE_ERRORS as error:
                refused[len(structs) + len(refused)] = error.with_traceback(None)
        return JsonRecords(self._shape, structs) if structs else None, refused

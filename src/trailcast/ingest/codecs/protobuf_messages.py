"""Converts Protobuf messages to the values that the same events would hold as JSON.

The library's `MessageToDict` takes twice as long, leaves out a `false` unless it also writes every id of 0, and
raises at an `Any` of an unknown type.
"""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, TypeAlias

from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor
from google.protobuf.message_factory import GetMessageClass

from trailcast.ingest.codecs.datums import decimal_of

Converter: TypeAlias = Callable[[Any], Any]

_SEGMENT_NAMES = {"messageId", "anonymousId", "type"}
_UNSET_ENDINGS = ("UNSPECIFIED", "UNKNOWN", "UNSET")


class MessageConverters:
    """Makes the converters for one type of record and for the messages inside it, each when it is first needed.

    proto3 cannot tell an unset field from one that holds its default, unless the field is `optional`. Such a field is
    left out if it is a string or, without `keeps_zeros`, a number, so that an unset id is not one shared by everyone.
    """

    def __init__(self, root: Descriptor, keeps_zeros: bool) -> None:
        self._pool, self._keeps_zeros = root.file.pool, keeps_zeros
        json_names = {field.json_name for field in root.fields}
        is_segment = json_names >= _SEGMENT_NAMES and "action" not in json_names
        self._name_of = attrgetter("json_name" if is_segment else "name")
        self._converters = _WELL_KNOWN | {"google.protobuf.Any": self._unpack}

    def of(self, kind: Descriptor) -> Converter:
        if kind.full_name not in self._converters:
            is_wrapper = kind.file.name == "google/protobuf/wrappers.proto"
            self._converters[kind.full_name] = attrgetter("value") if is_wrapper else self._of_fields(kind)
        return self._converters[kind.full_name]

    def _of_fields(self, kind: Descriptor) -> Converter:
        defaults = {self._name_of(each): value for each in kind.fields if (value := self._default(each)) is not None}
        # It is filled as fields are met, since a message may contain its own type.
        plan: dict[FieldDescriptor, tuple[str, Converter | None]] = {}

        def convert(message: Any) -> dict[str, Any]:
            record = defaults.copy()
            for field, value in message.ListFields():
                if (step := plan.get(field)) is None:
                    step = plan[field] = self._name_of(field), self._of_field(field)
                name, convert_value = step
                record[name] = convert_value(value) if convert_value else value
            return record

        return convert

    def _of_field(self, field: FieldDescriptor) -> Converter | None:
        """Return None for a field whose value needs no conversion."""
        if field.message_type and field.message_type.GetOptions().map_entry:
            each = self._of_field(field.message_type.fields_by_name["value"]) or (lambda value: value)
            return lambda entries: {str(key): each(entries[key]) for key in entries}
        one = self.of(field.message_type) if field.message_type else _of_enum(field.enum_type)
        if field.is_repeated:
            return (lambda values: list(map(one, values))) if one else list
        return one

    def _default(self, field: FieldDescriptor) -> Any:
        """Return what a field stands for when it is not on the wire, or None if it is then missing."""
        if field.has_presence or field.is_repeated:
            return None
        if name_of := _of_enum(field.enum_type):
            return name_of(0)
        is_kept = field.type == field.TYPE_BOOL or (self._keeps_zeros and field.default_value == 0)
        return field.default_value if is_kept else None

    def _unpack(self, packed: Any) -> Any:
        """An `Any` becomes the message that it holds, if the schema or one of its references has that type."""
        try:
            kind = self._pool.FindMessageTypeByName(packed.type_url.rpartition("/")[2])
        except KeyError:
            return None
        return self.of(kind)(GetMessageClass(kind).FromString(packed.value))


def _of_enum(kind: EnumDescriptor | None) -> Converter | None:
    if kind is None:
        return None
    names: dict[int, str | None] = {value.number: value.name for value in reversed(kind.values)}
    if (names.get(0) or "").upper().endswith(_UNSET_ENDINGS):
        names[0] = None
    return lambda number: names.get(number, number)


def _timestamp(time: Any) -> int | str:
    """Return milliseconds since the epoch, as text if they would not fit in the 64 bits of a JSON encoder's integer."""
    milliseconds: int = time.seconds * 1000 + time.nanos // 10**6
    return milliseconds if abs(milliseconds) < 2**63 else str(milliseconds)


def _struct(struct: Any) -> dict[str, Any]:
    fields = struct.fields
    return {name: _value(fields[name]) for name in fields}


def _list(values: Any) -> list[Any]:
    return list(map(_value, values.values))


def _value(value: Any) -> Any:
    match kind := value.WhichOneof("kind"):
        case "string_value" | "bool_value":
            return getattr(value, kind)
        case "number_value":  # it is always a double, even for an id
            number = value.number_value
            return int(number) if number.is_integer() and abs(number) <= 2**53 else number
        case "struct_value":
            return _struct(value.struct_value)
        case "list_value":
            return _list(value.list_value)
    return None


_WELL_KNOWN: dict[str, Converter] = {
    "google.protobuf.Timestamp": _timestamp,
    "google.protobuf.Duration": lambda span: span.seconds + span.nanos / 10**9,
    "google.protobuf.Struct": _struct,
    "google.protobuf.ListValue": _list,
    "google.protobuf.Value": _value,
    "confluent.type.Decimal": lambda number: decimal_of(number.value, number.scale),
}

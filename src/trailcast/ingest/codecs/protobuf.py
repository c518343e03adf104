"""Turns Protobuf records in Confluent's framing into JSON, with the protobuf library and the writer's schema."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module

from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from trailcast.ingest.codecs.datums import PayloadError, SchemaError, to_json
from trailcast.ingest.codecs.protobuf_messages import Converter, MessageConverters

_BUILT_IN = {
    "google.protobuf": "any source_context type api descriptor duration empty field_mask struct timestamp wrappers",
    "google.type": "calendar_period color date datetime dayofweek expr fraction latlng money month postal_address "
    "quaternion timeofday",
    "confluent_kafka.schema_registry.confluent": "meta type.decimal",
}
_MAX_INDEXES = 32
_BAD_INDEXES = "its message indexes name no message of that schema"


class ProtobufCodec:
    """Reads the messages of the last of `files`. Each file must come after those that it imports."""

    def __init__(self, files: Sequence[FileDescriptorProto], keeps_zeros: bool = False) -> None:
        self._pool, self._file, self._keeps_zeros = DescriptorPool(), files[-1], keeps_zeros
        self._readers: dict[tuple[int, ...], tuple[type[Message], Converter]] = {}
        try:
            for file in files:
                self._pool.Add(file)
        except TypeError as error:
            raise SchemaError(f"it is not a valid Protobuf schema ({error})") from None

    def __call__(self, payload: bytes) -> bytes:
        indexes, start = ((0,), 1) if payload[:1] == b"\0" else _message_indexes(payload)
        kind, convert = self._readers.get(indexes) or self._add_reader(indexes)
        try:
            return to_json(convert(kind.FromString(payload[start:])))
        except (DecodeError, RecursionError):
            raise PayloadError("it is cut short, nested too deeply, or not Protobuf of that schema") from None

    def _add_reader(self, indexes: tuple[int, ...]) -> tuple[type[Message], Converter]:
        messages: Sequence[DescriptorProto] = self._file.message_type
        names = [self._file.package] if self._file.package else []
        for index in indexes:
            if index >= len(messages):
                raise PayloadError(_BAD_INDEXES)
            names.append(messages[index].name)
            messages = messages[index].nested_type
        root = self._pool.FindMessageTypeByName(".".join(names))
        self._readers[indexes] = GetMessageClass(root), MessageConverters(root, self._keeps_zeros).of(root)
        return self._readers[indexes]


@cache
def built_in_files() -> dict[str, FileDescriptorProto]:
    """Return the files that a registry's schemas may import without a reference, each after its own imports."""
    modules = (import_module(f"{package}.{name}_pb2") for package, names in _BUILT_IN.items() for name in names.split())
    return {each.DESCRIPTOR.name: FileDescriptorProto.FromString(each.DESCRIPTOR.serialized_pb) for each in modules}


def _message_indexes(payload: bytes) -> tuple[tuple[int, ...], int]:
    r"""Read the path to the record's type among its file's messages, and return it with the bytes that it takes.

    The path is a count and that many indexes, each a zigzag varint.

    >>> _message_indexes(b"\x04\x02\x00...")
    ((1, 0), 3)
    """
    numbers, number, shift = [], 0, 0
    for end, byte in enumerate(payload[: 2 * _MAX_INDEXES], start=1):
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            if number & 1:  # it is negative
                break
            numbers.append(number >> 1)
            number = shift = 0
            if len(numbers) > numbers[0]:
                return tuple(numbers[1:]) or (0,), end
    raise PayloadError(_BAD_INDEXES)

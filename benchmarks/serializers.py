"""Writes JSON events as Avro or Protobuf, with confluent-kafka's serializers and a schema inferred from the events."""

from collections.abc import Sequence
from typing import Any

import orjson
import pyarrow as pa
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto
from google.protobuf.message_factory import GetMessages

Event = dict[str, Any]

_AVRO_TYPES = {pa.string(): "string", pa.int64(): "long", pa.float64(): "double", pa.bool_(): "boolean"}
_PROTOBUF_TYPES = {pa.int64(): "TYPE_INT64", pa.float64(): "TYPE_DOUBLE", pa.bool_(): "TYPE_BOOL"}
_OPTIONS = {"subject.name.strategy.type": "TOPIC"}


def as_avro(events: Sequence[Event], registry: str, topic: str) -> list[bytes]:
    """Every field is a union with null, as Kafka Connect makes them, which is the slower kind to read."""
    schema = orjson.dumps(_avro_type(pa.infer_type(events), "Event")).decode()
    serialize = AvroSerializer(SchemaRegistryClient({"url": registry}), schema, conf=_OPTIONS)
    context = SerializationContext(topic, MessageField.VALUE)
    return [serialize(event, context) for event in events]


def as_protobuf(events: Sequence[Event], registry: str, topic: str) -> list[bytes]:
    root = _message_type(pa.infer_type(events), "Event")
    kind = GetMessages([FileDescriptorProto(name="event.proto", syntax="proto3", message_type=[root])])["Event"]
    serialize = ProtobufSerializer(kind, SchemaRegistryClient({"url": registry}), _OPTIONS)
    context = SerializationContext(topic, MessageField.VALUE)
    return [serialize(kind(**event), context) for event in events]


def _avro_type(kind: pa.DataType, name: str) -> Any:
    if not pa.types.is_struct(kind):
        return _AVRO_TYPES.get(kind, "string")
    fields = [{"name": each.name, "type": ["null", _avro_type(each.type, f"{name}_{each.name}")]} for each in kind]
    return {"type": "record", "name": name, "fields": fields}


def _message_type(kind: pa.StructType, name: str) -> DescriptorProto:
    message = DescriptorProto(name=name)
    for number, each in enumerate(kind, start=1):
        field = message.field.add(name=each.name, number=number, label=FieldDescriptorProto.LABEL_OPTIONAL)
        if pa.types.is_struct(each.type):
            message.nested_type.append(inner := _message_type(each.type, f"{name}_{each.name}"))
            field.type, field.type_name = FieldDescriptorProto.TYPE_MESSAGE, inner.name
        else:
            field.type = FieldDescriptorProto.Type.Value(_PROTOBUF_TYPES.get(each.type, "TYPE_STRING"))
            if each.type in _PROTOBUF_TYPES:  # it is `optional`, so that a 0 arrives as it does in JSON
                field.proto3_optional, field.oneof_index = True, len(message.oneof_decl)
                message.oneof_decl.add(name=f"_{each.name}")
    return message

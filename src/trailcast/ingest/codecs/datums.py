"""What the Avro and Protobuf codecs share: their errors, and how a decoded record is written as JSON."""

from decimal import Decimal
from typing import Any

import orjson

from trailcast.ingest.verdicts import MAX_RECORD_BYTES

_MAX_DECIMAL_BYTES = 64  # the time to convert one grows with the square of its length


class PayloadError(Exception):
    """A payload does not follow its schema. The message never quotes it, since it may be personal."""


class SchemaError(Exception):
    """No codec can be made for a schema."""


def to_json(datum: Any) -> bytes:
    r"""Encode a decoded record. NaN becomes null, and bytes become text if they are text, or else hexadecimal.

    >>> to_json([float("nan"), b"ann", b"\x00\xff"])
    b'[null,"ann","00ff"]'
    """
    try:
        encoded = orjson.dumps(datum, _as_text)
    except orjson.JSONEncodeError:
        raise PayloadError("it is nested too deeply") from None
    if len(encoded) > MAX_RECORD_BYTES:
        raise PayloadError(f"it has {len(encoded):,} bytes as JSON; the limit is {MAX_RECORD_BYTES:,}")
    return encoded


def decimal_of(unscaled: bytes, scale: int) -> orjson.Fragment | None:
    r"""Make a JSON number of a decimal, as both Avro and Confluent's Protobuf type hold one.

    >>> to_json(decimal_of(b"\x07\xcf", 2))
    b'19.99'
    """
    if len(unscaled) > _MAX_DECIMAL_BYTES:
        return None
    return orjson.Fragment(str(Decimal(f"{int.from_bytes(unscaled, signed=True)}e{-scale}")))


def _as_text(value: bytes) -> str:
    text = value.decode(errors="surrogateescape")
    return text if text.isprintable() else value.hex()

"""The keys of the `users` table. They hold only hashes, so that no id appears in a RocksDB or changelog key."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from trailcast.kernels.arrays import Keys, Records
from trailcast.kernels.keys import keys_of
from trailcast.kernels.partitioner import kafka_hash_of

PREFIX = b"\xfe"
"""Starts every key. No UTF-8 text starts with it, so these sort after the raw ids of format 1."""
USER_KEY = np.dtype(
    [
        ("prefix", "u1"),
        ("kafka_hash", "<i4"),  # of the device's id, which gives its shard for any number of shards
        ("device", "<i8"),
        ("guest", "<i8"),  # a known user who is not the device's owner, or 0
    ]
)


def user_keys_of(devices: pa.Array, guests: Keys | int = 0) -> Records:
    keys = np.empty(len(devices), USER_KEY)
    keys["prefix"], keys["kafka_hash"] = PREFIX[0], kafka_hash_of(devices)
    keys["device"], keys["guest"] = keys_of(devices), guests
    return keys


def key_of_device(device: str) -> bytes:
    """Return the key of the row for a device and its owner.

    >>> len(key := key_of_device("ann@shop.example")), b"ann" in key
    (21, False)
    """
    return as_bytes(user_keys_of(pa.array([device])))[0]


def as_bytes(keys: Records) -> list[bytes]:
    as_list: list[bytes] = keys.view(f"V{USER_KEY.itemsize}").tolist()
    return as_list


def from_bytes(keys: Sequence[bytes]) -> Records:
    return np.frombuffer(b"".join(keys), USER_KEY)


def device_of(key: bytes) -> int:
    """The `device` of one key, at less cost than `from_bytes`."""
    return int.from_bytes(key[5:13], "little", signed=True)

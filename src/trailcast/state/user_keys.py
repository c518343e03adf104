"""The keys of the `users` table. They hold only hashes, so that no id appears in a RocksDB or changelog key.

Besides a row for each visitor, the table holds two indexes by known user, and the sessions that are open.
"""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import pyarrow as pa

from trailcast.kernels.arrays import Keys, Records
from trailcast.kernels.keys import keys_of
from trailcast.kernels.partitioner import kafka_hash_of
from trailcast.schemas.events import Events

Person = TypeVar("Person", int, Keys)

PREFIX = b"\xfe"
"""Starts every visitor's key. No UTF-8 text starts with it, so these sort after the raw ids of format 1."""
USER_KEY = np.dtype(
    [
        ("prefix", "u1"),
        ("kafka_hash", "<i4"),  # of the device's id, which gives its shard for any number of shards
        ("device", "<i8"),
        ("guest", "<i8"),  # a known user who is not the device's owner, or 0
    ]
)
OWNED = b"\xffo"
"""Then a known user's key and the key of one of their rows. It lies on that row's shard, and has no value."""
PERSON = b"\xffp"
"""Then a known user's key. It lies on their home shard, and names the device that they used last."""
SESSION = b"\xffs"
"""Then a visitor's key and the key of one of their sessions that is open."""
PARKED = b"\xffw"
"""Then a number. It holds events of a worker's that wait for a profile."""
_KEY_BYTES = 8


def user_keys_of(devices: pa.Array, guests: Keys | int = 0) -> Records:
    keys = np.empty(len(devices), USER_KEY)
    keys["prefix"], keys["kafka_hash"] = PREFIX[0], kafka_hash_of(devices)
    keys["device"], keys["guest"] = keys_of(devices), guests
    return keys


def devices_of(events: Events) -> Records:
    """The key of each event's device: the one that it has joined, or else its visitor's."""
    keys, joined = user_keys_of(events["visitor"]), events["joined_device"]
    if joined.null_count < len(events):
        keys[np.asarray(joined.is_valid())] = from_bytes(joined.drop_null().to_pylist())
    return keys


def key_of_device(device: str) -> bytes:
    """Return the key of the row for a device and its owner.

    >>> len(key := key_of_device("ann@shop.example")), b"ann" in key
    (21, False)
    """
    return as_bytes(user_keys_of(pa.array([device])))[0]


def key_of_guest(device: bytes, person: int) -> bytes:
    return without_guest(device) + packed(person)


def without_guest(key: bytes) -> bytes:
    """The start that the keys of all a device's rows share."""
    return key[:-_KEY_BYTES]


def owned_key(owner: int, row_key: bytes = b"") -> bytes:
    return OWNED + packed(owner) + row_key


def person_key(person: int) -> bytes:
    return PERSON + packed(person)


def person_in(key: bytes) -> int:
    return int.from_bytes(key.removeprefix(PERSON), "little", signed=True)


def home_of(person: Person, shards: int) -> Person:
    """The shard that indexes a known user. Every key is odd, so its lowest bits are left out."""
    return (person >> 8) % shards


def shard_of_key(key: bytes, shards: int) -> int:
    """The shard on which any row of the table belongs."""
    if key.startswith(PERSON):
        return home_of(person_in(key), shards)
    visitor = key[len(OWNED) + _KEY_BYTES :] if key.startswith(OWNED) else key.removeprefix(SESSION)
    return int.from_bytes(visitor[1:5], "little") % shards


def packed(key: int) -> bytes:
    return key.to_bytes(_KEY_BYTES, "little", signed=True)


def as_bytes(keys: Records) -> list[bytes]:
    as_list: list[bytes] = keys.view(f"V{keys.dtype.itemsize}").tolist()
    return as_list


def from_bytes(keys: Sequence[bytes]) -> Records:
    return np.frombuffer(b"".join(keys), USER_KEY)

"""Which shard a visitor belongs to: the partition that Kafka's Java client gives to the same key."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trailcast.kernels.compiling import compiled, inner
from trailcast.kernels.text import Text, text_of

SEED = 0x9747B28C
MULTIPLIER = 0x5BD1E995
LOW_32_BITS = 0xFFFFFFFF


def shard_of(visitors: pa.StringArray | pa.BinaryArray, shards: int) -> NDArray[np.int32]:
    """Return the shard of each visitor id.

    >>> shard_of(pa.array(["21", "foobar", "abc"]), 1000).tolist()
    [340, 166, 107]
    """
    return kafka_hash_of(visitors) % np.int32(shards)


def kafka_hash_of(keys: pa.StringArray | pa.BinaryArray) -> NDArray[np.int32]:
    """Return each key's MurmurHash2 (Appleby) with Kafka's seed, and with the sign bit cleared as Kafka does."""
    hashes = np.empty(len(keys), np.int32)
    _hash_all(text_of(keys), hashes)
    return hashes


@compiled
def _hash_all(keys: Text, hashes: NDArray[np.int32]) -> None:
    for row in range(len(hashes)):
        hashes[row] = _murmur2(keys.data, keys.offsets[row], keys.offsets[row + 1]) & 0x7FFFFFFF


@inner
def _murmur2(text: NDArray[np.uint8], start: int, end: int) -> int:
    digest = SEED ^ (end - start)
    tail = end - (end - start) % 4
    for position in range(start, tail, 4):
        word = _scramble(_little_endian(text, position, position + 4))
        digest = _scramble(digest) ^ _scramble(word ^ (word >> 24))
    if tail < end:
        digest = _scramble(digest ^ _little_endian(text, tail, end))
    digest = _scramble(digest ^ (digest >> 13))
    return digest ^ (digest >> 15)


@inner
def _scramble(value: int) -> int:
    return (value * MULTIPLIER) & LOW_32_BITS


@inner
def _little_endian(text: NDArray[np.uint8], start: int, end: int) -> int:
    word = 0
    for position in range(start, end):
        word += int(text[position]) << (8 * (position - start))
    return word

"""One visitor's state, and its stored form."""

import struct
from itertools import pairwise

import numpy as np

from trailcast.kernels.arrays import Ints, Records
from trailcast.kernels.compiling import compiled
from trailcast.kernels.lanes import WIDTH
from trailcast.models.drift.detector import USER as INTERESTS
from trailcast.models.trail import TRAIL

STRAGGLER_STEPS = 4
PARKED_SESSIONS = 2

VISIT = np.dtype(
    [
        ("last_time", "i8"),
        ("owner", "i8"),  # the known user, once there is one
        ("named", "i8"),  # the session's id, if it was given one
        ("started", "i8"),
        ("step_times", "i8", STRAGGLER_STEPS),  # of the latest steps, newest first
        ("guess", "i8"),  # the last prediction's first choice
        ("first_order_guess", "i8"),
        ("events", "i8"),
        ("late_events", "i4"),
        ("streak", "i4"),  # steps since the last long silence, whatever their sessions
        ("fingerprints", "i8", WIDTH),  # of the latest events, to know a duplicate by
        ("parked", "i8", (PARKED_SESSIONS, 4)),  # sessions that may yet go on: named, started, last time, last action
    ],
    align=True,
)
VISITOR = np.dtype([("visit", VISIT), ("trail", TRAIL), ("interests", INTERESTS)], align=True)

# Most of a visitor's 8-byte words are 0. Stored are the first two, a bitmap of the others, and those that are not 0.
_HEADER = struct.Struct("<qq")
_HEADER_WORDS = 2
_WORDS = VISITOR.itemsize // 8
_BITMAP_WORDS = -(-_WORDS // 64)
_AT_ONCE = 512  # so that their bytes stay in the processor's cache


def last_time_and_owner(stored: bytes) -> tuple[int, int]:
    return _HEADER.unpack_from(stored)


def pack(visitors: Records, slots: Ints) -> list[bytes]:
    packed, stored = np.empty(min(len(slots), _AT_ONCE) * (_WORDS + _BITMAP_WORDS), np.int64), []
    for first in range(0, len(slots), _AT_ONCE):
        part = slots[first : first + _AT_ONCE]
        ends = np.zeros(len(part) + 1, np.int64)
        _pack(_words(visitors), part, packed, ends)
        data = packed[: ends[-1]].tobytes()
        stored += [data[start:end] for start, end in pairwise((8 * ends).tolist())]
    return stored


def unpack(stored: list[bytes], visitors: Records, slots: Ints) -> None:
    _unpack(np.frombuffer(b"".join(stored), np.int64), _words(visitors), slots)


def _words(visitors: Records) -> Ints:
    return visitors.view(np.int64).reshape(-1, _WORDS)


@compiled
def _pack(words: Ints, slots: Ints, packed: Ints, ends: Ints) -> None:
    for index, slot in enumerate(slots):
        bitmap = ends[index] + _HEADER_WORDS
        packed[bitmap - 2], packed[bitmap - 1] = words[slot, 0], words[slot, 1]
        end = bitmap + _BITMAP_WORDS
        for block in range(_BITMAP_WORDS):
            bits = 0
            for column in range(max(64 * block, _HEADER_WORDS), min(64 * block + 64, _WORDS)):
                present = int(words[slot, column] != 0)
                packed[end] = words[slot, column]
                bits |= present << (column & 63)
                end += present
            packed[bitmap + block] = bits
        ends[index + 1] = end


@compiled
def _unpack(packed: Ints, words: Ints, slots: Ints) -> None:
    start = 0
    for slot in slots:
        words[slot, 0], words[slot, 1] = packed[start], packed[start + 1]
        bitmap = start + _HEADER_WORDS
        start = bitmap + _BITMAP_WORDS
        for column in range(_HEADER_WORDS, _WORDS):
            present = (packed[bitmap + (column >> 6)] >> (column & 63)) & 1
            words[slot, column] = packed[start - 1 + present] * present
            start += present

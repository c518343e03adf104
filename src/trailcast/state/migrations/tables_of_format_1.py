"""From the tables of format 1 (release 75ac723) to those of format 2."""

from collections.abc import Iterator, Mapping
from itertools import islice, takewhile

import numpy as np
import pyarrow as pa

from trailcast.kernels.keys import keys_of
from trailcast.state import blobs, journal, name_ledger, user_keys
from trailcast.state.name_ledger import NAMES
from trailcast.state.people import Entry
from trailcast.state.rows import EVENT_COUNT_KEY, Row, StoredState
from trailcast.state.user_rows import UserLayout, last_time_and_owner

_USERS_AT_ONCE = 20_000
_GUEST_SEPARATOR = b"\xff"
_SECTION_OF_PREFIX = {"predictor": "next_action", "intent": "intent", "drift": "drift"}

# A user's row, with its fields under the names that they have in format 2. The gap in the first section held the
# guesses for live accuracy, which is measured afresh in each process.
_VISIT = np.dtype(
    {
        "names": [
            "last_time",
            "owner",
            "named",
            "started",
            "step_times",
            "events",
            "late_events",
            "streak",
            "fingerprints",
            "parked",
        ],
        "formats": ["i8", "i8", "i8", "i8", "4i8", "i8", "i4", "i4", "32i8", "(2,4)i8"],
        "offsets": [0, 8, 16, 24, 32, 80, 88, 92, 96, 352],
    }
)
_TRAIL = np.dtype(
    [
        ("history", "i8", 32),
        ("topics", "u1", 32),
        ("topic", "i8"),
        ("contexts", "i8", 10),
        ("fits", "f4", 4),
        ("seen", "i8", 8),
        ("length", "i4"),
        ("pause", "f4"),
        ("behaviour", "i4"),
        ("behaviours", "i4"),
    ]
)
_DRIFT = np.dtype(
    [
        ("length", "i4"),
        ("lasting_total", "f4"),
        ("lasting_topics", "i8", 12),
        ("lasting_weights", "f4", 12),
        ("steps", "u4", 64),
        ("background", "u1", 6),
        ("lot", "u2"),
        ("path", "i8", 16),
        ("score", "f4"),
        ("crest", "f4"),
        ("quiet_until", "i8"),
        ("alerted", "i4"),
        ("deviation", "f4"),
        ("forward", "f4", (2, 3, 6)),
        ("gradual_odds", "f4"),
        ("segments", "f4", 32),
    ],
    align=True,
)
_LAYOUT = UserLayout(
    np.dtype([("visit", _VISIT), ("trail", _TRAIL), ("drift", _DRIFT)]), {"visit": 1, "trail": 1, "drift": 1}
)


def upgrade_model(rows: Mapping[bytes, bytes]) -> list[Row]:
    # Format 1 kept no count of events, so the count of steps stands in for it.
    names = journal.Contents(NAMES, rows)
    steps = sum(int(name_ledger.columns(entries).steps.sum()) for entries in (*names.pages(), *names.deltas()))
    changes: list[Row] = [(EVENT_COUNT_KEY, b"%d" % steps), *_LAYOUT.rows_to_store()]
    # Writing a blob anew also deletes the pieces that it left behind when it shrank.
    for name in sorted({key.rpartition(b"/")[0] for key in rows if key.startswith(b"fitted/")}):
        changes += blobs.to_rows(name, blobs.from_rows(name, rows) or {}, rows)
    if old := blobs.from_rows(b"learned", rows):
        learned = {f"{section}/version": np.array(1) for section in _SECTION_OF_PREFIX.values()}
        learned["experience"] = old.pop("events")
        del old["drift.sample"]  # visitors' histories, which must not outlive them
        for key, array in old.items():
            prefix, _, rest = key.partition(".")
            learned[f"{_SECTION_OF_PREFIX[prefix]}/{rest}"] = array
        changes += blobs.to_rows(b"learned", learned, rows)
    return changes


def upgrade_users(store: StoredState) -> Iterator[list[Row]]:
    """Rekey users by hash. Format 1's keys were raw ids: the device's, then for a guest a separator and the user's."""
    start = b""
    while True:
        rows = takewhile(lambda row: row[0] < user_keys.PREFIX, store.items("users", start=start))
        if not (old := list(islice(rows, _USERS_AT_ONCE))):
            return
        devices, _, guests = zip(*(key.partition(_GUEST_SEPARATOR) for key, _ in old), strict=True)
        keys = user_keys.user_keys_of(pa.array(devices, pa.binary()), keys_of(pa.array(guests, pa.binary())))
        new = list(zip(user_keys.as_bytes(keys), (_with_layout(value) for _, value in old), strict=True))
        yield [*new, *_indexed(new, keys["device"].tolist(), store), *((key, None) for key, _ in old)]
        start = old[-1][0]


def _indexed(users: list[tuple[bytes, bytes]], devices: list[int], store: StoredState) -> list[Row]:
    """Format 1 had no index by known user. An entry for a person may belong on another shard."""
    owned, latest = list[Row](), dict[bytes, Entry]()
    for (key, value), device in zip(users, devices, strict=True):
        time, owner = last_time_and_owner(value)
        if owner not in (0, device):
            owned.append((user_keys.owned_key(owner, key), b""))
            person, entry = user_keys.person_key(owner), Entry(time, user_keys.key_of_guest(key, 0))
            stored = store.get("users", person)
            latest[person] = max(entry, latest.get(person, entry), Entry.of(stored) if stored else entry)
    return owned + [(person, entry.to_bytes()) for person, entry in latest.items()]


def _with_layout(value: bytes) -> bytes:
    """Add the layout's id to a value, and restore the two header words that format 1 left out of the bitmap."""
    header, bitmap, words = (
        value[:16],
        value[16 : 16 + 8 * _LAYOUT.bitmap_words],
        value[16 + 8 * _LAYOUT.bitmap_words :],
    )
    return header + _LAYOUT.id.to_bytes(8, "little") + bytes([bitmap[0] | 0b11]) + bitmap[1:] + header + words

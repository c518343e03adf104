"""State that release 75ac723 stored, in format 1, after it had learned `HISTORY` with its default settings.

`replay` is a replay's folder. `deployment` has one shard, has also learned `GUEST_HISTORY`, and holds its worker's
folder and the last record of each key in its changelogs.
"""

import tarfile
from pathlib import Path

START = 1_798_761_600_000


def clicks(steps):
    """Twenty visitors in turn, each in one session, who keep to a topic of their own but for every third step."""
    return [
        {
            "user_id": f"visitor-{user}",
            "event_id": f"{user}-{step}",
            "timestamp": START + 10_000 * step + user,
            "action": f"page-{(page := (user % 4) * 3 + step * step % 3 if step % 3 else (user + step) % 12)}",
            "topic": f"topic-{page // 3}",
        }
        for step in steps
        for user in range(20)
    ]


HISTORY, FUTURE = clicks(range(50)), clicks(range(50, 70))
PREFIX = "format-1"

_ON_A_SHARED_DEVICE = [
    {"anonymous_id": "tablet", "user_id": user, "event_id": action, "action": action, "timestamp": START + 500_000 + at}
    for at, (user, action) in enumerate([("ann", "ann-1"), ("bob", "bob-1"), ("bob", "bob-2"), ("bob", "bob-3")])
]
GUEST_HISTORY, GUEST_FUTURE = _ON_A_SHARED_DEVICE[:3], _ON_A_SHARED_DEVICE[3:]


def unpack(name, folder):
    with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder

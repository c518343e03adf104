"""Decides which open sessions have ended, and writes their records."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import UNSET

from trailcast.kernels.arrays import Flags, Ints, Records
from trailcast.schemas.outputs import Session, to_json
from trailcast.state.open_sessions import EndedSessions

_GRACE_MS = 5000
"""How long a live stream must have been quiet before the wall clock may end a session."""


class Horizon(NamedTuple):
    """How far the input is known to have been processed."""

    event_time: float = math.inf
    """The shards' clocks count up to this time."""
    backlog_time: float = math.inf
    """No source that still has events to give is earlier than this."""
    measured_at: float = -math.inf
    """The wall-clock time at which that held."""


def are_due(sessions: Records, clocks: Ints, horizon: Horizon, gap: int) -> Flags:
    """A session ends when its shard's events have passed its deadline or, on a quiet stream, when the wall clock has.

    Events that were old when they came are being filled in from the past, so they need a whole gap of real silence.
    """
    deadlines, seen_at = sessions["deadline"], sessions["seen_at"]
    is_due = deadlines < np.minimum(clocks, horizon.event_time)[sessions["shard"]]
    if horizon.measured_at > 0:
        deadlines = np.minimum(deadlines, seen_at + gap)  # a clock that is far ahead holds no session open
        silence = np.where(seen_at - deadlines < gap, min(_GRACE_MS, gap), gap)
        is_due |= (deadlines < min(horizon.backlog_time, horizon.measured_at)) & (
            seen_at + silence < horizon.measured_at
        )
    return np.asarray(is_due)


def session_records(ended: EndedSessions, goals: Sequence[str]) -> list[bytes]:
    by_bits = [[goal for bit, goal in enumerate(goals) if bits >> bit & 1] for bits in range(1 << len(goals))]
    numbers = ended.sessions[["started", "ended", "steps", "goals", "is_abandoned"]].tolist()
    return [
        to_json(
            Session(
                user_id=user,
                anonymous_id=device or UNSET,
                session_id=session,
                started=started,
                ended=last,
                steps=steps,
                goals=by_bits[bits % len(by_bits)],
                cart=cart or [],
                abandoned=bool(is_abandoned),
            )
        )
        for (user, device, session, cart), (started, last, steps, bits, is_abandoned) in zip(
            ended.texts.tolist(), numbers, strict=True
        )
    ]

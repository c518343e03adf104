"""Carries a person's profile between shards. A handover is two rows among forwarded events, so each keeps its time.

The first asks the shard of the device that was left. Its answer brings the profile to the shard of the next device.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from trailcast.kernels.arrays import Flags
from trailcast.kernels.keys import keys_of
from trailcast.pipeline.pipeline import Pipeline
from trailcast.schemas.events import Events, with_column
from trailcast.state.people import Move

FIELDS = (pa.field("next_device", pa.binary()), pa.field("profile", pa.binary()))
"""The columns that forwarded events gain. A row that has a `next_device` is no event."""


def with_fields(events: Events) -> Events:
    for field in FIELDS:
        events = events.append_column(field, pa.nulls(len(events), field.type))
    return events


def are_handovers(events: Events) -> Flags:
    return np.asarray(events["next_device"].is_valid())


def requests_for(events: Events, moves: Sequence[Move]) -> Events:
    rows = events.take(pa.array([move.row for move in moves], pa.int64()))
    rows = with_column(rows, "joined_device", pa.array([move.left for move in moves], pa.binary()))
    return with_column(rows, "next_device", pa.array([move.came_to for move in moves], pa.binary()))


def answers_to(handovers: Events, pipeline: Pipeline) -> Events:
    """Answer those that are requests, if the person has a profile on the device."""
    rows = handovers.filter(handovers["profile"].is_null())
    asked = keys_of(rows["user_id"]).tolist(), rows["joined_device"].to_pylist(), rows["timestamp"].to_pylist()
    profiles = pa.array(list(map(pipeline.profiles.of, *asked)), pa.binary())
    rows = with_column(with_column(rows, "profile", profiles), "joined_device", rows["next_device"])
    return rows.filter(profiles.is_valid())


def inherit(handovers: Events, pipeline: Pipeline, shards: Sequence[int]) -> None:
    """Apply those that are answers, unless their person has been forgotten since."""
    people, times = keys_of(handovers["user_id"]), handovers["timestamp"].to_numpy()
    for row in np.flatnonzero(handovers["profile"].is_valid()).tolist():
        if not pipeline.shards[shards[row]].erasure.are_forgotten(people[row : row + 1], times[row : row + 1])[0]:
            device, profile = (handovers[name][row].as_py() for name in ("next_device", "profile"))
            pipeline.profiles.inherit(int(people[row]), device, profile)

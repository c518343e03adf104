"""The rows by which a person's profile goes from shard to shard. They travel among events, in time order.

A *request* goes to the shard of the device that was left, and a *promise* to that of the next one, whose later events
wait behind it. The *answer* to the request brings the profile, and takes the promise's place. A *purchase* tells a
device of an order that it did not see.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trailcast.kernels.arrays import Ints
from trailcast.kernels.keys import keys_of
from trailcast.pipeline.pipeline import Pipeline
from trailcast.schemas.events import Events, with_column
from trailcast.state.people import Joined
from trailcast.state.user_keys import shard_of_key

EVENT, REQUEST, PROMISE, ANSWER, PURCHASE = range(5)
FIELDS = (pa.field("kind", pa.int8()), pa.field("next_device", pa.binary()), pa.field("profile", pa.binary()))
"""The columns that forwarded events gain. All are null in an event."""


def with_fields(events: Events) -> Events:
    for field in FIELDS if FIELDS[0].name not in events.column_names else ():
        events = events.append_column(field, pa.nulls(len(events), field.type))
    return events


def has_handovers(events: Events) -> bool:
    return FIELDS[0].name in events.column_names and events["kind"].null_count < len(events)


def kinds_of(rows: Events) -> Ints:
    return np.asarray(rows["kind"].fill_null(EVENT))


def rows_for(joined: Joined) -> Events:
    """Make the requests, promises and purchases. Nothing waits for a profile that may not exist."""
    fields: list[tuple[int, int, bytes, bytes | None, bytes | None]] = [
        *((move.row, REQUEST, move.left, move.came_to, None if move.is_guess else b"") for move in joined.moves),
        *((move.row, PROMISE, move.came_to, move.came_to, None) for move in joined.moves if not move.is_guess),
        *((purchase.row, PURCHASE, purchase.device, None, None) for purchase in joined.purchases),
    ]
    rows = joined.events.take(pa.array([each[0] for each in fields], pa.int64()))
    names = ("kind", "joined_device", "next_device", "profile")
    columns = {name: [each[index] for each in fields] for index, name in enumerate(names, start=1)}
    for name, values in columns.items():
        rows = with_column(rows, name, pa.array(values, rows.schema.field(name).type))
    return with_column(rows, "timestamp", pc.subtract(rows["timestamp"], 1))  # just before the event that moved


def answers_to(requests: Events, pipeline: Pipeline) -> Events:
    """Answer with each profile. An empty one is sent only if it was promised."""
    asked = (
        keys_of(requests["user_id"]).tolist(),
        *(requests[name].to_pylist() for name in ("joined_device", "timestamp")),
    )
    profiles = pa.array(list(map(pipeline.profiles.of, *asked)), pa.binary())
    rows = with_column(requests, "profile", pc.coalesce(profiles, requests["profile"]))
    rows = with_column(rows, "kind", pa.array(np.full(len(rows), ANSWER, np.int8)))
    return with_column(rows, "joined_device", rows["next_device"]).filter(rows["profile"].is_valid())


def inherit(answers: Events, pipeline: Pipeline) -> None:
    """Apply the profiles, unless their person has been forgotten since."""
    people, times = keys_of(answers["user_id"]), answers["timestamp"].to_numpy()
    for row in np.flatnonzero(pc.binary_length(answers["profile"])).tolist():
        device, profile = (answers[name][row].as_py() for name in ("next_device", "profile"))
        erasure = pipeline.shards[shard_of_key(device, pipeline.users.shard_count)].erasure
        if not erasure.are_forgotten(people[row : row + 1], times[row : row + 1])[0]:
            pipeline.profiles.inherit(int(people[row]), device, profile)

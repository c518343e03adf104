"""Carries a person's profile from one device's row to another's."""

import numpy as np

from trailcast.kernels.arrays import Record
from trailcast.models.trail import inherit_history
from trailcast.pipeline.model import Model
from trailcast.state.user_keys import from_bytes, shard_of_key
from trailcast.state.users import Users


class Profiles:
    def __init__(self, model: Model, users: Users, lifetime: int) -> None:
        self._model, self._users, self._lifetime = model, users, lifetime

    def of(self, person: int, device: bytes, time: int) -> bytes | None:
        """The person's row on a device as it is stored, or None if they have none that is still alive."""
        state = self._users.peek_person(device, person)
        if state is None or not state["visit"]["events"] or state["visit"]["last_time"] < time - self._lifetime:
            return None
        return self._users.layout.pack(np.array([state]), np.zeros(1, np.int64))[0]

    def inherit(self, person: int, device: bytes, profile: bytes) -> None:
        """Give the person's row on a device what `of` returned for their last one, unless another release did that."""
        users, shard = self._users, shard_of_key(device, self._users.shard_count)
        if users.layout.is_layout_of(profile):
            (slot,) = users.slots_for(from_bytes([device]).copy(), np.array([shard]), np.array([person]))
            self._merge(users.rows[slot], users.layout.unpacked([profile], users.stores[shard])[0])

    def _merge(self, row: Record, other: Record) -> None:
        own, others = (each["visit"]["events"] + each["visit"]["inherited_events"] for each in (row, other))
        row["visit"]["inherited_events"] += max(others - own, 0)
        inherit_history(row["trail"], other["trail"])
        for name, component in self._model.components.items():
            if component.user_state is not None:
                component.inherit(row[name], other[name], is_richer=others >= own)

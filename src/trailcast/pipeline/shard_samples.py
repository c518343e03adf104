"""Stores with each shard what the components have sampled from its events, and erases people from that."""

from collections.abc import Iterable, Mapping

import numpy as np

from trailcast.kernels.arrays import Arrays, Records, copy_matching
from trailcast.pipeline.model import Model
from trailcast.pipeline.shard import Shard
from trailcast.state import blobs
from trailcast.state.rows import StoredState
from trailcast.state.user_keys import from_bytes

SAMPLES = b"samples"


class ShardSamples:
    """A shard's clock is stored beside its samples, since it decides when the examples among them are due."""

    def __init__(self, model: Model, clocks: Records) -> None:
        self._components, self._clocks = model.components, clocks
        self._due, self._emptied = set[int](), set[int]()

    def restore(self, index: int, store: StoredState) -> None:
        if stored := blobs.from_rows(SAMPLES, dict(store.items("model", SAMPLES))):
            copy_matching(stored["clock"], self._clocks[index : index + 1])
            for name, component in self._components.items():
                section = blobs.section_of(stored, name)
                if section.pop("version", None) == component.version:
                    component.restore_shard(index, section)

    def forget(self, index: int, shard: Shard, row_keys: Iterable[bytes]) -> None:
        """Erase the visitors of these rows from memory, and empty the stored copy with the next checkpoint.

        Writing it afresh would hold up predictions, so that is left to the next save.
        """
        if len(visitors := from_bytes(list(row_keys))["device"]):
            for component in self._components.values():
                component.forget_visitors(index, visitors)
            readers = self._clocks["visitors"][index]
            readers[np.isin(readers, visitors)] = 0
            shard.keep_blob(SAMPLES, {})
            self._emptied.add(index)

    def save(self, shards: Mapping[int, Shard], *, are_due: bool, final: bool) -> None:
        """Hand their samples to the shards that are due: to one at each checkpoint, so that none takes long."""
        if are_due or final:
            self._due |= shards.keys() if are_due else self._emptied
        for index in sorted(self._due & shards.keys())[: None if final else 1]:
            shards[index].keep_blob(SAMPLES, self._arrays_of(index))
            self._due.remove(index)
            self._emptied.discard(index)

    def _arrays_of(self, index: int) -> Arrays:
        arrays = {"clock": self._clocks[index : index + 1].copy()}
        for name, component in self._components.items():
            if section := component.checkpoint_shard(index):
                arrays |= blobs.as_section(name, section | {"version": np.array(component.version)})
        return arrays

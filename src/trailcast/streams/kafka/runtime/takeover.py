"""Takes a shard over: fences whoever wrote it last, recovers its state, and names its new writer."""

import asyncio
from collections.abc import Callable

from kafka import TopicPartition

from trailcast.errors import TrailcastError
from trailcast.state.migrations.tables import changes_to_upgrade
from trailcast.state.rows import Changes, Row
from trailcast.state.store import Store
from trailcast.state.user_keys import PERSON
from trailcast.streams.kafka.admin.topics import KafkaNames
from trailcast.streams.kafka.changelog import restore
from trailcast.streams.kafka.changelog.checkpoint import CHECKPOINT_KEY, ShardCheckpoint, decode_checkpoint
from trailcast.streams.kafka.changelog.shared_model import SharedModel
from trailcast.streams.kafka.client.cluster import EARLIEST, LATEST
from trailcast.streams.kafka.client.producer import Producer
from trailcast.streams.kafka.client.writer import Writer
from trailcast.streams.kafka.repartition import inbox
from trailcast.streams.kafka.runtime.shard_input import Deployment

LEADER = 0
"""The owner of this shard does the jobs that only one worker may do, such as refitting."""


class Fences:
    """Fences other workers' producers. No transactional id is reused, so one fencing covers all that it wrote."""

    def __init__(self, deployment: Deployment) -> None:
        self._settings = deployment.settings
        self._fenced: set[str] = set()
        self._fencing = asyncio.Lock()

    async def fence(self, transactional_id: str) -> None:
        async with self._fencing:
            if transactional_id not in self._fenced:
                async with Producer(self._settings, transactional_id):
                    self._fenced.add(transactional_id)


class OwnedShard:
    def __init__(self, deployment: Deployment, shared: SharedModel, index: int, store: Store) -> None:
        self._deployment, self._shared, self.index, self.store = deployment, shared, index, store
        self._names = KafkaNames(deployment.settings.kafka.prefix)
        self._changelogs = [TopicPartition(topic, index) for topic in self._names.changelogs]
        self._saved_checkpoint: Row | None = None

    async def take_over(self, writer: Writer, fences: Fences, on_progress: Callable[[], None]) -> None:
        """Take the shard over, in the steps of docs/exactness.md."""
        deployment = self._deployment
        # 1. Open the shard's own transactional id, so that no earlier takeover can still succeed.
        async with Writer(deployment.settings, deployment.cluster, [self._names.shard_id(self.index)]) as claimant:
            # 2. Fence the last writer.
            await self._shared.catch_up([self.index])
            self.last_writers = self._known_checkpoint().writers
            for transactional_id in self.last_writers:
                await fences.fence(transactional_id)
            # 3. Only then read what it had committed, and upgrade that if an earlier release wrote it.
            await self._restore(on_progress)
            for changes in changes_to_upgrade(self.store):
                self._send_entries_home(changes, claimant)
                claimant.send_changes({self.index: changes})
                await claimant.commit()
                self.write(changes, claimant)
                on_progress()
            if self.index != LEADER:
                await self._shared.wait_for_id_key()
            # 4. Name the new writer, for the next owner to fence.
            self.checkpoint.writers = list(writer.ids)
            claimant.send_changes({self.index: Changes(model=[self.checkpoint.row])})
            await claimant.commit()

    def add_checkpoint(self, changes: Changes) -> None:
        if (row := self.checkpoint.row) != self._saved_checkpoint:
            changes.model.append(row)
            self._saved_checkpoint = row

    def write(self, changes: Changes, writer: Writer) -> None:
        """Copy what a writer has committed to RocksDB."""
        if changes.users or changes.model:
            self._bookmark.advance({each: writer.ends[each] for each in self._changelogs if each in writer.ends})
            changes.local.append(self._bookmark.row)
            self.store.write(changes)

    def _send_entries_home(self, changes: Changes, writer: Writer) -> None:
        """Move the index entries that an upgrade has made from its changes to the inboxes of their home shards."""
        entries = [(key, value) for key, value in changes.users if key.startswith(PERSON) and value]
        changes.users = [row for row in changes.users if not row[0].startswith(PERSON)]
        writer.send(self._names.inbox, inbox.pack_entries(entries, self._deployment.shards))

    def _known_checkpoint(self) -> ShardCheckpoint:
        return self._shared.checkpoints.get(self.index) or ShardCheckpoint()

    async def _restore(self, on_progress: Callable[[], None]) -> None:
        cluster = self._deployment.cluster
        starts, ends = (
            await cluster.offsets(self._changelogs, EARLIEST),
            await cluster.offsets(self._changelogs, LATEST),
        )
        await self._shared.catch_up([self.index])
        spans = {partition: range(starts[partition], ends[partition]) for partition in self._changelogs}
        known = self._known_checkpoint()
        self._bookmark = await restore.restore(cluster, self.store, spans, known.lineage, on_progress)
        stored = self.store.get("model", CHECKPOINT_KEY)
        if not stored and next(self.store.items("users"), None):
            raise TrailcastError(
                f"topic {self._names.model_changelog} has lost shard {self.index}, but {self._names.users_changelog} "
                "still has its users: start anew with another kafka.prefix"
            )
        self.checkpoint = decode_checkpoint(stored) if stored else known

"""The shards that a worker runs on one model, through any number of rebalances. A failure ends them all."""

import asyncio
import logging
import time
from collections import deque
from contextlib import AsyncExitStack, ExitStack

from trailcast.agents.faust_app import Assignment
from trailcast.agents.state_folder import StateFolder
from trailcast.agents.topology import Topology
from trailcast.agents.waiting import background, until
from trailcast.config import Settings
from trailcast.streams.files.catalogue import load_catalogue
from trailcast.streams.kafka.admin.topics import KafkaNames
from trailcast.streams.kafka.catalogue import CatalogueFollower
from trailcast.streams.kafka.changelog.shared_model import SharedModel
from trailcast.streams.kafka.client.cluster import Cluster
from trailcast.streams.kafka.registry.gate import Outage, schema_gate
from trailcast.streams.kafka.runtime.shard_input import Deployment
from trailcast.streams.kafka.runtime.task import Task

log = logging.getLogger(__name__)


class WorkerRuntime:
    def __init__(
        self, settings: Settings, shards: int, topology: Topology, folder: StateFolder, alerts: deque[bytes]
    ) -> None:
        self._topology, self._folder, self._alerts = topology, folder, alerts
        cluster = Cluster(settings.kafka, [*settings.kafka.inputs, *KafkaNames(settings.kafka.prefix).own])
        self.shared = SharedModel(settings, cluster)
        self._deployment = Deployment(settings, shards, cluster, self.shared.checkpoints, schema_gate(settings.kafka))
        self._catalogue: CatalogueFollower | None = None
        self.assignment: Assignment | None = None
        self._unassigned_since: float | None = None
        self._last_task: Task | None = None
        self.task: Task | None = None
        """The task that runs the current assignment's shards."""
        self.is_loaded = False

    @property
    def registry_outage(self) -> Outage | None:
        gates = (self._deployment.schemas, self._catalogue.schemas if self._catalogue else None)
        return next((gate.outage for gate in gates if gate and gate.outage), None)

    @property
    def waiting_for(self) -> str | None:
        if outage := self.registry_outage:
            return f"a schema ({outage.cause})"
        if not self.is_loaded:
            return "the model to load"
        if self.assignment is None or self.assignment.revoked.is_set():
            return "the group to assign shards"
        is_recovered = self.task and self.task.inputs.keys() == self.assignment.shards
        return None if is_recovered else "its shards to recover"

    @property
    def silence(self) -> float:
        """The longest time that any part has gone without progress, in seconds."""
        following = max(self.shared.silence, self._catalogue.silence if self._catalogue else 0)
        if self._unassigned_since is not None:
            return max(following, time.monotonic() - self._unassigned_since)
        return max(following, self.task.silence if self.task else 0)

    async def run(self, stop: asyncio.Event) -> None:
        async with AsyncExitStack() as stack:
            if not await until(stop, stack.enter_async_context(self._deployment.cluster)):
                return
            await stack.enter_async_context(self.shared.reader)
            # Loading comes before joining, so that the other workers go on meanwhile.
            if not await until(stop, self.shared.load()):
                return
            if not await until(stop, self._load_catalogue(stack)):
                return
            self.is_loaded, self._unassigned_since = True, time.monotonic()
            if not await until(stop, self._topology.app.join()):
                return
            async with background(self.shared.follow(self._topology.follow_shared_model), self._follow_catalogue()):
                while await until(stop, waiting := asyncio.ensure_future(self._topology.app.assignment())):
                    await self._serve(waiting.result(), stop)

    async def _load_catalogue(self, stack: AsyncExitStack) -> None:
        """Read all of the catalogue, so that not even the first prediction offers what is unavailable."""
        settings, catalogue = self.shared.model.settings, self.shared.model.site.catalogue
        if topic := settings.kafka.catalogue:
            self._catalogue = CatalogueFollower(settings, topic, catalogue)
            await stack.enter_async_context(self._catalogue)
            await self._catalogue.load(self.shared.note_activity)
        else:
            await asyncio.to_thread(load_catalogue, catalogue, settings.input)

    async def _follow_catalogue(self) -> None:
        if self._catalogue:
            await self._catalogue.follow(self._topology.follow_catalogue)

    async def _serve(self, assignment: Assignment, stop: asyncio.Event) -> None:
        log.info("assigned", extra={"shards": sorted(assignment.shards)})
        self.assignment, self._unassigned_since = assignment, None
        async with assignment.in_use, background(_propagate(stop, assignment.revoked)), AsyncExitStack() as resources:
            task = self.task = Task(self._deployment, self.shared, self._alerts)
            if self._last_task:
                task.succeed(self._last_task, assignment.shards)
            self._last_task = task
            stores = resources.enter_context(ExitStack())
            resources.callback(setattr, self, "task", None)
            resources.callback(assignment.revoked.set)  # after a failure too, so that a refit is given up
            if await until(assignment.revoked, resources.enter_async_context(task)):
                async with asyncio.TaskGroup() as group:
                    group.create_task(
                        task.run(assignment.revoked, self._topology.process_clicks, self._topology.erase_users)
                    )
                    for shard in sorted(assignment.shards):
                        group.create_task(until(assignment.revoked, self._recover(task, shard, stores)))
        self._unassigned_since = time.monotonic()

    async def _recover(self, task: Task, shard: int, stores: ExitStack) -> None:
        started = time.monotonic()
        await task.add_shard(shard, stores.enter_context(self._folder.store(shard)))
        log.info("recovered", extra={"shard": shard, "seconds": round(time.monotonic() - started, 2)})


async def _propagate(source: asyncio.Event, target: asyncio.Event) -> None:
    await source.wait()
    target.set()

"""The Faust app: group membership, the agent that processes fetches, and timers.

All that reaches inside Faust is here. Its own fetching, offsets, producer and tables stay off, since they lose and
repeat events and cost far more than the model (docs/exactness.md).
"""

import asyncio
import contextlib
import logging
import weakref
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import faust
from aiokafka.errors import KafkaError
from faust.app.base import BootStrategy
from faust.types import TP, StreamT
from mode.threads import WorkerThread

from trailcast.errors import TrailcastError
from trailcast.schemas.settings import Settings
from trailcast.streams.kafka.clients import faust_credentials
from trailcast.streams.kafka.task import Task
from trailcast.streams.kafka.topics import Names

_HEARTBEAT_SECONDS = 0.5  # workers learn of a rebalance from their heartbeat
_NEVER_SECONDS = 1e9


@dataclass
class Assignment:
    """The shards that the group has given this worker, until the next rebalance."""

    shards: frozenset[int]
    revoked: asyncio.Event = field(default_factory=asyncio.Event)
    in_use: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held while the shards run. The rebalance waits for it, so that they can commit first."""


class _Services(BootStrategy):
    def server(self) -> list[Any]:
        return [self.app.consumer, self.app.agents]


class _DaemonThread(WorkerThread):
    """For Faust's consumer, which would hold up the exit for as long as a broker does not answer."""

    def start(self) -> None:
        self.daemon = True
        super().start()


class App(faust.App):
    """The group subscribes to the inbox alone: whoever is assigned partition n of it owns shard n."""

    BootStrategy = _Services
    logger = logging.getLogger("faust.app")

    def __init__(self, settings: Settings, url: str) -> None:
        self._inbox = Names(settings.kafka.prefix).inbox
        self._session_timeout = settings.worker.session_timeout_seconds
        super().__init__(
            Names(settings.kafka.prefix).group,
            broker=[f"kafka://{server}" for server in settings.kafka.servers],
            broker_client_id=settings.kafka.prefix,
            broker_credentials=faust_credentials(settings.kafka),
            broker_heartbeat_interval=min(_HEARTBEAT_SECONDS, self._session_timeout / 4),
            broker_session_timeout=self._session_timeout,
            broker_rebalance_timeout=2 * self._session_timeout,
            broker_request_timeout=2 * self._session_timeout + 10,
            broker_max_poll_interval=_NEVER_SECONDS,
            canonical_url=url,
            consumer_auto_offset_reset="latest",
            stream_wait_empty=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
            loop=asyncio.get_running_loop(),
        )
        self.assignor.replicas = 0  # Faust uses its sticky assignor only if the settings ask for standbys
        self._current: Assignment | None = None
        self._is_assigned = asyncio.Event()
        self._fetches = self.channel()
        self.agent(self._fetches, name="process_fetches")(process_fetches)

    async def deliver(self, task: Task) -> None:
        """Have the agent process what has been fetched."""
        done = self.loop.create_future()
        # Faust keeps its last item, which would keep a discarded model in memory beside the new one.
        await self._fetches.put((weakref.proxy(task), done))  # type: ignore[arg-type]
        await done

    def every(self, seconds: float, action: Callable[[], Awaitable[None]]) -> None:
        self.timer(seconds, traced=False)(action)

    async def join(self) -> None:
        """Join the group; or join it again, to learn for certain which shards are ours."""
        if self.started:
            self._revoke()
            await self._in_consumer_thread(lambda consumer: consumer._coordinator.request_rejoin())
        else:
            self._consumer_thread.Worker = _DaemonThread
            self.flow_control.resume()
            await self.start()
            await self.consumer.subscribe([self._inbox])

    async def assignment(self) -> Assignment:
        while self._current is None:
            await self._is_assigned.wait()
        return self._current

    async def check(self) -> None:
        """Raise what went wrong in the background. Faust would leave the worker alive and idle."""
        if self.crash_reason:
            raise TrailcastError(f"Faust stopped: {self.crash_reason!r}")
        if self.consumer.started and self._consumer_thread._consumer:
            try:
                await self._in_consumer_thread(lambda consumer: consumer._coordinator.check_errors())
            except KafkaError as error:
                raise TrailcastError(f"cannot be a member of the group {self.conf.id}: {error}") from None

    def owners(self) -> dict[int, str]:
        """The address of each shard's worker, as of the last rebalance."""
        workers = self.assignor.external_topics_metadata().items()  # type: ignore[attr-defined]
        return {shard: url for url, topics in workers for shard in topics.get(self._inbox, ())}

    @property
    def _consumer_thread(self) -> Any:
        return self.consumer._thread  # type: ignore[attr-defined]

    async def _in_consumer_thread(self, action: Callable[[Any], None]) -> None:
        await self._consumer_thread.call_thread(action, self._consumer_thread._consumer)

    def _revoke(self) -> Assignment | None:
        revoked, self._current = self._current, None
        self._is_assigned.clear()
        if revoked:
            revoked.revoked.set()
        return revoked

    async def _on_partitions_revoked(self, revoked: Iterable[TP]) -> None:
        if assignment := self._revoke():
            # A shard that cannot commit in time will be fenced instead.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._session_timeout), assignment.in_use:
                    pass

    async def _on_partitions_assigned(self, assigned: Iterable[TP], generation_id: int = 0) -> None:
        self._revoke()
        self._current = Assignment(frozenset(partition.partition for partition in assigned))
        self._is_assigned.set()

    def _create_directories(self) -> None:
        """Faust keeps nothing on disk here."""


async def process_fetches(fetches: StreamT[Any]) -> None:
    """The agent. One item is all that a task has fetched, and a failure goes back to that task."""
    async for task, done in fetches:
        if not done.cancelled():
            try:
                done.set_result(task.process())
            except Exception as error:
                done.set_exception(error)

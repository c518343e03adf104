"""One transactional producer. Only this module reaches inside aiokafka's."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from aiokafka import AIOKafkaProducer, TopicPartition, errors
from aiokafka.producer import sender
from aiokafka.producer.transaction_manager import TransactionManager

from trailcast.errors import TrailcastError
from trailcast.schemas.settings.kafka import KafkaSettings
from trailcast.streams.kafka.clients import aiokafka_options
from trailcast.streams.kafka.record_batch import RecordBatch

# A transaction cannot begin until the broker has finished the last. aiokafka would ask again only after 20 ms.
sender.BACKOFF_OVERRIDE = 0.005

TIMEOUT_SECONDS = 45
"""Generous, because a dead worker's transaction ends as soon as it is fenced."""
_RETRY_MS = 10
_ABORT_SECONDS = 1
_TOO_LARGE = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)
_FORBIDDEN = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
)


class _Transactions(TransactionManager):  # type: ignore[misc]
    def increment_sequence_number(self, tp: TopicPartition, increment: int) -> None:
        """After 2**31 records Kafka counts on from zero. aiokafka would go negative, and be refused."""
        self._sequence_numbers[tp] = (self._sequence_numbers[tp] + increment) % 2**31


class Producer:
    """Entering it fences the last with the same id, and aborts what that left open. After any failure, leave it."""

    def __init__(self, settings: KafkaSettings, transactional_id: str, timeout_seconds: int = TIMEOUT_SECONDS) -> None:
        self._producer = AIOKafkaProducer(
            client_id=settings.prefix,
            transactional_id=transactional_id,
            transaction_timeout_ms=timeout_seconds * 1000,
            retry_backoff_ms=_RETRY_MS,
            **aiokafka_options(settings),
        )
        self._transactions = self._producer._txn_manager
        self._transactions.__class__ = _Transactions
        self.unconfirmed: list[tuple[TopicPartition, int, asyncio.Future[Any]]] = []

    async def __aenter__(self) -> Self:
        try:
            await self._producer.start()
        except BaseException as error:
            await self.__aexit__(type(error), error)
            raise
        return self

    async def __aexit__(self, _: object, error: BaseException | None, *__: object) -> None:
        await self._close()
        if error:
            explain_refusal(error)

    async def count_partitions(self, topics: Sequence[str]) -> dict[str, int]:
        await self._producer.client.set_topics(topics)
        return {topic: len(await self._producer.partitions_for(topic)) for topic in topics}

    @property
    def is_open(self) -> bool:
        return bool(self._transactions.is_in_transaction())

    async def begin(self, partitions: Iterable[TopicPartition] = ()) -> None:
        """Open a transaction, unless one is open. It must then be committed, even if it stays empty.

        A partition must be announced before it is written. Doing so now for these spares round trips later.
        """
        self._raise_failure()
        if not self.is_open:
            await self._producer.begin_transaction()
            for partition in partitions:
                self._transactions.maybe_add_partition_to_txn(partition)

    async def send(self, unsent: Mapping[TopicPartition, deque[RecordBatch]]) -> None:
        """Take the batches. That waits while earlier ones for the same partition have not left."""
        while waiting := [(partition, batches) for partition, batches in unsent.items() if batches]:
            await self.begin()
            for partition, batches in waiting:
                batch = batches.popleft()
                sent = await self._producer.send_batch(batch, partition.topic, partition=partition.partition)
                self.unconfirmed.append((partition, batch.record_count(), sent))

    async def confirm(self) -> dict[TopicPartition, int]:
        """Wait until the broker has every record, and return the offset after the last in each partition."""
        ends = {}
        for partition, count, sent in self.unconfirmed:
            try:
                first = (await self._unless_failed(sent)).offset
            except _TOO_LARGE:
                raise TrailcastError(
                    f"topic {partition.topic} refuses a batch as too large: its max.message.bytes must be 1 MB or more"
                ) from None
            if first >= 0:  # the broker may have forgotten where a repeated batch went
                ends[partition] = first + count
        self.unconfirmed = []
        return ends

    async def commit(self, group: str, offsets: Mapping[TopicPartition, int] | None) -> None:
        await self.begin()
        if offsets:
            await self._producer.send_offsets_to_transaction(dict(offsets), group)
        await self.confirm()  # aiokafka would commit even after a failed send
        self._raise_failure()
        await self._producer.commit_transaction()

    async def _unless_failed(self, sent: asyncio.Future[Any]) -> Any:
        """A send is never answered if its partition could not join the transaction."""
        if not sent.done():
            ended = self._transactions.wait_for_transaction_end()
            await asyncio.wait([sent, ended], return_when=asyncio.FIRST_COMPLETED)
            self._raise_failure()
        return await sent

    def _raise_failure(self) -> None:
        """aiokafka would only complain that there is no transaction."""
        if (ended := self._transactions.wait_for_transaction_end()) and ended.done():
            ended.result()

    async def _close(self) -> None:
        """`AIOKafkaProducer.stop` would wait for ever on a broker that is gone."""
        if self.is_open:  # so that readers need not wait for its timeout
            with contextlib.suppress(errors.KafkaError, TimeoutError):
                await asyncio.wait_for(self._producer.abort_transaction(), _ABORT_SECONDS)
        self._producer._closed = True
        while (task := self._producer._sender.sender_task) and task.cancel():
            await asyncio.sleep(0)
        await self._producer.client.close()


def explain_refusal(error: BaseException) -> None:
    """Raise a missing permission as the user's mistake: trying again would not help."""
    if isinstance(error, _FORBIDDEN):
        raise TrailcastError(f"Kafka refused: {error}. `trailcast topics` lists the ACLs") from None

"""One transactional producer of librdkafka's, with its blocking calls kept off the event loop."""

from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import repeat
from typing import NamedTuple, Self, TypeVar

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException, Message
from kafka import TopicPartition

from trailcast.config import Settings
from trailcast.errors import TrailcastError
from trailcast.streams.kafka.admin.topics import MAX_BATCH_BYTES
from trailcast.streams.kafka.client.errors import explain_refusal, passing_failure
from trailcast.streams.kafka.client.options import librdkafka_options, off_loop, unless_stuck

Result = TypeVar("Result")

TIMEOUT_SECONDS = 45
"""The transaction timeout can be long, because a dead worker's transaction ends as soon as it is fenced."""
_CALL_SECONDS = 1.0
"""A blocking call is made again and again with this timeout, so that it can be given up."""
_HURRY_SECONDS = 0.1
_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
_EXPIRED = (KafkaError.INVALID_PRODUCER_ID_MAPPING, KafkaError.UNKNOWN_PRODUCER_ID)
_OPTIONS = {
    "linger.ms": 100,  # large batches halve the CPU of librdkafka's thread in a backlog, and `hurry` spares live events
    "message.max.bytes": MAX_BATCH_BYTES,
    "batch.size": MAX_BATCH_BYTES,
    "batch.num.messages": 100_000,
    "retry.backoff.ms": 20,
    # A transaction's size is bounded by its time, so the queue needs no bound of its own.
    "queue.buffering.max.messages": 0,
    "queue.buffering.max.kbytes": 2**31 - 1,
}


class PartitionBatch(NamedTuple):
    """Records for one partition."""

    partition: TopicPartition
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]


class GroupOffsets(NamedTuple):
    offsets: Mapping[TopicPartition, int]
    group_metadata: object


class Producer:
    """Entering it fences the last producer with the same id, and aborts any transaction that was left open.

    Brokers forget an id that has long been idle, and with it any fencing. The producer then takes its id anew, and
    goes on only if `check_ownership` does not raise. After any other failure, it must not be used again.
    """

    def __init__(
        self,
        settings: Settings,
        transactional_id: str,
        timeout_seconds: int = TIMEOUT_SECONDS,
        check_ownership: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self._options = librdkafka_options(settings.kafka) | _OPTIONS
        self._options["transactional.id"] = transactional_id
        self._options["transaction.timeout.ms"] = timeout_seconds * 1000
        self._options["compression.type"] = settings.worker.compression
        self._check_ownership = check_ownership
        self._is_open = self._has_confirmed = False
        self._reports = _Reports()
        self._unconfirmed: list[PartitionBatch] = []

    async def __aenter__(self) -> Self:
        self._producer = await off_loop(confluent_kafka.Producer, self._options)
        try:
            await _until_answered(self._producer.init_transactions)
        except BaseException as error:
            await self.__aexit__(type(error), error)
            raise
        return self

    async def __aexit__(self, _: object, error: BaseException | None, *__: object) -> None:
        if self._is_open:  # abort it, so that readers need not wait for the transaction's timeout
            with suppress(KafkaException):
                await _call(self._producer.abort_transaction)
        del self._producer  # `close` would wait for a broker that is gone
        if error:
            explain_refusal(error)

    def send(self, batch: PartitionBatch) -> None:
        """Add records to the transaction, which begins with the first. A failure shows in `confirm`."""
        self._unconfirmed.append(batch)
        (topic, index), produce = batch.partition, self._producer.produce
        try:
            self._begin()
            with _unwrapping_fatal_errors():
                self._producer.poll(0)  # this frees the delivered records, so that new ones can reuse their memory
            deque(map(produce, repeat(topic), batch.values[:-1], batch.keys, repeat(index)), maxlen=0)
            produce(topic, batch.values[-1], batch.keys[-1], index, self._reports.note)
        except KafkaException as failure:
            self._reports.note_failure(topic, failure.args[0])

    def hurry(self) -> None:
        """Start sending the queued records now, without waiting for delivery. A failure shows in `confirm`."""

        def flush(producer: confluent_kafka.Producer) -> None:
            with suppress(KafkaException), _unwrapping_fatal_errors():
                producer.flush(_HURRY_SECONDS)

        if self._unconfirmed:
            off_loop(flush, self._producer)

    async def confirm(self, offsets: GroupOffsets | None = None) -> dict[TopicPartition, int]:
        """Wait until the broker has every record, and return the offset after the last in each partition."""
        try:
            await self._flush(offsets)
        except KafkaException as failure:
            if failure.args[0].code() not in _EXPIRED or self._has_confirmed or not self._check_ownership:
                raise
            await _until_answered(self._producer.abort_transaction)
            await self._check_ownership()
            batches, self._unconfirmed, self._is_open, self._reports = self._unconfirmed, [], False, _Reports()
            for batch in batches:
                self.send(batch)
            await self._flush(offsets)
        self._has_confirmed |= bool(self._unconfirmed or offsets)
        self._unconfirmed = []
        return self._reports.ends

    async def commit(self) -> None:
        """Commit the open transaction, if there is one. Call `confirm` first."""
        if self._is_open:
            await _until_answered(self._producer.commit_transaction)
        self._is_open = self._has_confirmed = False
        self._reports = _Reports()

    def _begin(self) -> None:
        if not self._is_open:
            self._producer.begin_transaction()
            self._is_open = True

    async def _flush(self, offsets: GroupOffsets | None) -> None:
        while await _call(self._producer.flush):
            pass
        if self._reports.failures:
            raise self._first_cause()
        if offsets and offsets.offsets:
            self._begin()
            positions = [
                confluent_kafka.TopicPartition(topic, index, at) for (topic, index), at in offsets.offsets.items()
            ]
            await _until_answered(
                partial(self._producer.send_offsets_to_transaction, positions, offsets.group_metadata)
            )

    def _first_cause(self) -> Exception:
        """Find the error that made all later records fail. librdkafka repeats it when asked to begin again."""
        topic, cause = next(iter(self._reports.failures.items()))
        try:
            self._producer.begin_transaction()
        except KafkaException as refusal:
            cause = cause if refusal.args[0].code() == KafkaError._STATE else refusal.args[0]
        if cause.code() not in _TOO_LARGE:
            return KafkaException(cause)
        topic = next(
            (each.partition.topic for each in self._unconfirmed if f" {each.partition.topic} " in cause.str()), topic
        )
        return TrailcastError(f"topic {topic} refuses a batch as too large: its max.message.bytes must be 1 MB or more")


class _Reports:
    """Keeps the delivery report of each batch's last record. Records arrive in order, so it stands for the batch."""

    def __init__(self) -> None:
        self.ends: dict[TopicPartition, int] = {}
        self.failures: dict[str, KafkaError] = {}

    def note(self, error: KafkaError | None, message: Message) -> None:
        if error is not None:
            self.note_failure(message.topic() or "", error)
        elif (offset := message.offset()) is not None and offset >= 0:  # a repeated batch may not get one
            self.ends[TopicPartition(message.topic(), message.partition())] = offset + 1

    def note_failure(self, topic: str, error: KafkaError) -> None:
        self.failures.setdefault(topic, error)


@contextmanager
def _unwrapping_fatal_errors() -> Iterator[None]:
    """Recover the fatal error that confluent-kafka turns into a `SystemError` while it serves delivery reports."""
    try:
        yield
    except SystemError as wrapper:
        cause = wrapper.__cause__
        raise cause if isinstance(cause, KafkaException) else passing_failure("a producer has been fenced") from None


async def _call(call: Callable[[float], Result]) -> Result:
    with _unwrapping_fatal_errors():
        return await unless_stuck(off_loop(call, _CALL_SECONDS), getattr(call, "func", call).__name__)


async def _until_answered(call: Callable[[float], None]) -> None:
    while True:
        try:
            return await _call(call)
        except KafkaException as failure:
            if not failure.args[0].retriable():
                raise

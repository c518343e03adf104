"""The least that a Python worker can do: consume, parse, and produce a record of a prediction's size.

Given a size of 0, it sends the event back.
"""

import asyncio
import json
import sys

import orjson
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord


async def answer(producer: AIOKafkaProducer, sink: str, records: list[ConsumerRecord], output: bytes) -> None:
    batch = producer.create_batch()
    for record in records:
        orjson.loads(record.value)
        while batch.append(key=record.key, value=output or record.value, timestamp=None) is None:
            await producer.send_batch(batch, sink, partition=record.partition)
            batch = producer.create_batch()
    await producer.send_batch(batch, sink, partition=records[0].partition)


async def main(broker: str, name: str, source: str, sink: str, output_bytes: int, **_: object) -> None:
    consumer = AIOKafkaConsumer(
        source,
        bootstrap_servers=broker,
        group_id=name,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        auto_commit_interval_ms=500,
    )
    async with consumer, AIOKafkaProducer(bootstrap_servers=broker, max_batch_size=512 << 10) as producer:
        while True:
            for records in (await consumer.getmany(timeout_ms=1000)).values():
                await answer(producer, sink, records, b"x" * output_bytes)


if __name__ == "__main__":
    asyncio.run(main(**json.loads(sys.argv[1])))

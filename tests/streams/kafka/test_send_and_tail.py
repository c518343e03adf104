"""`send` and `tail`, each checked against another client library."""

import json
from threading import Thread

import pytest
from click.testing import CliRunner
from confluent_kafka import Consumer, Producer, TopicPartition
from kafka.partitioner.default import murmur2

from tests.kafka_support import Broker, admin_client, free_port
from trailcast.cli.main import main
from trailcast.config.kafka import KafkaSettings
from trailcast.errors import TrailcastError
from trailcast.streams.kafka.sending import send_records
from trailcast.streams.kafka.tailing import committed_values


@pytest.fixture
def settings(broker, prefix):
    return KafkaSettings(broker=broker.address, prefix=prefix, inputs=(f"{prefix}-clicks",))


@pytest.fixture
def run(broker, prefix):
    environment = {"TRAILCAST_KAFKA_PREFIX": prefix, "TRAILCAST_KAFKA_INPUTS": f"{prefix}-clicks"}
    return lambda *arguments: CliRunner().invoke(main, [*arguments, "--broker", broker.address], env=environment)


@pytest.fixture
def transactions(run, broker, prefix):
    """Writes committed 0 to 4, five aborted records, committed 5 to 9, and leaves a last transaction open."""
    assert run("topics", "--create").exit_code == 0
    producer = Producer({"bootstrap.servers": broker.address, "transactional.id": prefix})
    producer.init_transactions(60)
    commit, abort = producer.commit_transaction, producer.abort_transaction
    for values, finish in ((range(5), commit), ([-1] * 5, abort), (range(5, 10), commit), ([-2], producer.flush)):
        producer.begin_transaction()
        for value in values:
            producer.produce(f"{prefix}.predictions", str(value), partition=value % 2)
        producer.flush()
        finish()
    return producer


def read(settings, count):
    consumer = Consumer({"bootstrap.servers": settings.broker, "group.id": settings.prefix})
    consumer.assign([TopicPartition(settings.inputs[0], partition, 0) for partition in range(6)])
    messages = consumer.consume(count, timeout=30)
    consumer.close()
    return messages


def test_send_keeps_each_visitors_order_on_their_own_partition(run, settings, tmp_path):
    path = tmp_path / "clicks.csv"
    rows = [f"ü{n % 50},page-{n},{1_700_000_000 + n}" for n in range(10_000)]
    path.write_text("\n".join(["user_id,action,timestamp", *rows]), encoding="utf-8")
    assert run("send", str(path)).output == f"Sent 10,000 records to {settings.inputs[0]}\n"

    paths = {}
    for message in read(settings, 10_000):
        assert message.partition() == (murmur2(message.key()) & 0x7FFFFFFF) % 6
        paths.setdefault(message.key().decode(), []).append(json.loads(message.value())["action"])
    assert paths == {f"ü{user}": [f"page-{n}" for n in range(user, 10_000, 50)] for user in range(50)}


def test_records_without_a_key_are_sent_too(settings):
    assert send_records([[(None, b"{}")], []], settings) == 1
    assert [(message.key(), message.value()) for message in read(settings, 1)] == [(None, b"{}")]


@pytest.mark.parametrize(("count", "size"), [(1, 2 << 20), (30, 3000)], ids=["by the client", "by the topic"])
def test_what_the_broker_refuses_stops_send(settings, count, size):
    with admin_client(settings) as admin:
        admin.create_topics({settings.inputs[0]: {"configs": {"max.message.bytes": "2000"}}}, wait_for_metadata=True)
    batches = [[(b"a", b"{}")], [(b"b", b"x" * size)] * count, [(b"c", b"{}")]]
    with pytest.raises(TrailcastError, match=rf"stopped after 1 records.* {count} more .*TooLarge"):
        send_records(batches, settings)


def test_a_batch_that_is_too_large_for_the_topic_is_sent_in_pieces(settings):
    with admin_client(settings) as admin:
        admin.create_topics({settings.inputs[0]: {"configs": {"max.message.bytes": "2000"}}}, wait_for_metadata=True)
    values = [b"%0100d" % number for number in range(200)]
    assert send_records([[(b"a", value) for value in values]], settings) == 200
    assert [
        value for batch in committed_values(settings.inputs[0], 6, settings, until_end=True) for value in batch
    ] == values


def test_a_refusal_among_accepted_batches_is_counted(settings):
    small = [(b"a", b"x" * 1000)] * 300
    with pytest.raises(TrailcastError, match="TooLarge") as raised:
        send_records([[*small, (b"a", b"x" * (2 << 20)), *small]], settings)
    written = sum(map(len, committed_values(settings.inputs[0], 6, settings, until_end=True)))
    assert f"after {written} records" in str(raised.value)


def test_send_loses_and_repeats_nothing_when_the_broker_is_killed(kafka_installed, tmp_path):
    def batches():
        for start in range(0, 3000, 1000):
            if start == 1000:
                broker.kill()
                restarting.start()
            yield [(b"a", b"%d" % number) for number in range(start, start + 1000)]

    with Broker(tmp_path) as broker:
        settings, restarting = KafkaSettings(broker=broker.address), Thread(target=broker.start)
        assert send_records(batches(), settings) == 3000
        restarting.join()
        values = [value for batch in committed_values("clicks", 6, settings, until_end=True) for value in batch]
    assert list(map(int, values)) == list(range(3000))


def test_tail_prints_only_what_is_committed(run, transactions):
    assert sorted(map(int, run("tail", "predictions", "-n", "10").stdout.split())) == list(range(10))
    assert sorted(map(int, run("tail", "predictions", "--until-end").stdout.split())) == list(range(10))
    transactions.abort_transaction()
    assert len(run("tail", "predictions", "--until-end").stdout.split()) == 10
    assert len(run("tail", "predictions", "-n", "3").stdout.split()) == 3


@pytest.mark.parametrize("codec", ["gzip", "snappy", "zstd"])
def test_tail_reads_what_workers_compress(run, broker, prefix, codec):
    run("topics", "--create")
    producer = Producer({"bootstrap.servers": broker.address, "compression.type": codec})
    producer.produce(f"{prefix}.drift", "a" * 5000)
    producer.flush()
    assert run("tail", "drift", "--until-end").output == "a" * 5000 + "\n"


def test_tail_can_start_at_the_end(settings, transactions):
    batches = committed_values(f"{settings.prefix}.predictions", 2, settings, only_new=True)
    assert next(batches) == []
    transactions.commit_transaction()
    assert next(filter(None, batches)) == [b"-2"]
    batches.close()


def test_tail_of_a_missing_or_empty_topic(run):
    assert "there is no topic" in run("tail", "drift", "--until-end").stderr
    assert run("topics").exit_code == 1
    run("topics", "--create")
    result = run("tail", "drift", "--until-end")
    assert (result.exit_code, result.output) == (0, "")


def test_topics_points_out_personal_records_kept_for_ever(run, settings):
    with admin_client(settings) as admin:
        admin.create_topics({f"{settings.prefix}.inbox": {"configs": {"retention.ms": "-1"}}}, wait_for_metadata=True)
    assert ".inbox: exists, but with retention.ms=-1" in run("topics", "--create").stdout


@pytest.mark.parametrize("command", [["tail", "drift"], ["topics"]])
def test_an_unreachable_broker_is_one_line(command):
    address = f"127.0.0.1:{free_port()}"
    environment = {"TRAILCAST_KAFKA_CONNECT_TIMEOUT_SECONDS": "0.3"}
    result = CliRunner().invoke(main, [*command, "--broker", address], env=environment)
    assert result.exit_code == 1
    assert result.stderr.startswith(f"Error: cannot reach Kafka at {address}")
    assert result.stderr.count("\n") == 1

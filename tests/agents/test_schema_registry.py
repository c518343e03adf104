"""Avro and Protobuf through real workers."""

import json

import orjson

from benchmarks.serializers import as_avro, as_protobuf
from tests.registry_support import CLICK, avro_bytes, framed, record_schema
from tests.worker_support import Deployment, shop_clicks, wait_until


def send(deployment, values, topic=None, keys=None, **options):
    producer = deployment.producer()
    for value, key in zip(values, keys or [None] * len(values), strict=True):
        producer.produce(topic or deployment.clicks, value, key, **options)
    assert producer.flush(30) == 0


def avro_click(schema_id, action, schema=CLICK, **more):
    return framed(schema_id, avro_bytes(schema, {"user_id": "ann", "action": action} | more))


def test_avro_and_protobuf_give_the_predictions_of_json(broker, compiled, registry, prefix, tmp_path):
    clicks, predictions = shop_clicks(1000), []
    topics = {"json": list(map(orjson.dumps, clicks))}
    topics |= {"avro": as_avro(clicks, registry.url, "avro"), "protobuf": as_protobuf(clicks, registry.url, "protobuf")}
    for name, values in topics.items():
        with Deployment(broker.address, f"{prefix}-{name}", tmp_path) as deployment:
            deployment.create_topic(deployment.clicks, 1)
            send(deployment, values)
            deployment.start(name, *[f"--schema-registry={registry.url}"] * (name != "json"))
            predictions.append(deployment.read("predictions", len(clicks)))
    assert predictions[0][-1]["next"]
    assert predictions[0] == predictions[1] == predictions[2]


def test_a_worker_waits_for_the_registry_and_rejects_nothing(deployment, registry):
    deployment.settings |= {"kafka_schema_registry": registry.url}
    deployment.create_topic(deployment.clicks, 1)
    wider = record_schema(user_id="string", action="string", item="long")
    first, second = registry.add(CLICK), registry.add(wider)
    send(deployment, [avro_click(first, "a")])
    worker = deployment.start(worker_stall_seconds=4, worker_give_up_seconds=6)
    deployment.read("predictions", 1)

    registry.failure = 503
    guid = b"\1" + bytes.fromhex(registry.schemas[0]["guid"].replace("-", ""))
    send(deployment, [avro_click(first, "b"), avro_click(second, "c", wider, item=7), avro_click(99, "lost")])
    send(deployment, [avro_click(first, "cut")[:-1], avro_click(first, "d")])
    send(deployment, [avro_click(first, "e")[5:]], headers={"__value_schema_id": guid})
    [stalled] = wait_until(lambda: worker.logged("stalled"), "the stall", 30)
    assert stalled["cause"] == f"the schema registry at {registry.url}: it answers with status 503"
    wait_until(lambda: len(registry.requests) > 8, "more tries than worker.give_up_seconds has room for", 30)
    assert not worker.is_ready()
    assert len(worker.logged("waiting for the schema registry")) == 1
    assert (len(deployment.read("predictions")), deployment.read("rejected")) == (2, [])
    worker.stop()  # it commits, and so would skip any record that it had taken

    worker = deployment.start()
    wait_until(lambda: worker.logged("waiting for the schema registry"), "the next worker to wait", 60)
    registry.failure = None
    predictions = deployment.read("predictions", 5)
    assert [(each["action"], each["item"]) for each in predictions] == [(a, "7" if a == "c" else None) for a in "abcde"]
    unknown, cut = deployment.read("rejected", 2)
    assert (unknown["source"]["offset"], unknown["record"], cut["source"]["offset"]) == (3, None, 4)
    assert "schema 99 " in unknown["reason"]
    assert "schema 1: it is cut short" in cut["reason"]
    worker.ready()

    shown = map(json.loads, deployment.run("inspect", "--topic", deployment.clicks, "--json").stdout.splitlines())
    assert [each.get("action") or each["rejected"] for each in shown] == [
        *"abc",
        unknown["reason"],
        cut["reason"],
        *"de",
    ]


def test_without_a_registry_a_worker_stops_rather_than_reject_a_topic(deployment):
    deployment.create_topic(deployment.clicks, 1)
    send(deployment, [avro_click(1, "home")] * 100)
    assert "up to offset 99. Set kafka.schema_registry" in deployment.start().failure()
    assert deployment.read("rejected") == []


def test_a_catalogue_with_framed_keys_and_values_and_clicks_with_framed_keys(deployment, registry):
    topic = f"{deployment.prefix}-items"
    deployment.settings |= {"kafka_schema_registry": registry.url, "kafka_catalogue": topic}
    deployment.create_topic(deployment.clicks, 2)
    deployment.create_topic(topic, 1, **{"cleanup.policy": "compact"})
    text, struct = registry.add('"string"'), registry.add(record_schema(sku="string"))
    stock = registry.add('syntax = "proto3"; message Stock { int32 stock = 1; }', schemaType="PROTOBUF")
    some, none = framed(stock, b"\0\x08\5"), framed(stock, b"\0")
    rows = [("cap", some), ("sock", some), ("belt", some), ("boot", some), ("sock", none), ("belt", None)]
    rows.append(("boot", framed(99, b"")))
    keys = [framed(struct if row % 2 else text, avro_bytes("string", name)) for row, (name, _) in enumerate(rows)]
    send(deployment, [value for _, value in rows], topic, keys)
    timed = record_schema(user_id="string", action="string", item="string", timestamp="long")
    for partition, times in enumerate([(2, 4), (1, 3)]):
        views = [avro_click(registry.add(timed), f"at-{time}", timed, item="hat", timestamp=time) for time in times]
        send(deployment, views, keys=[framed(text, b"\6ann")] * 2, partition=partition)

    registry.failure = 500
    worker = deployment.start()
    wait_until(lambda: worker.logged("waiting for the schema registry"), "the worker to wait", 60)
    registry.failure = None
    predictions = deployment.read("predictions", 4)
    assert [each["action"] for each in predictions] == ["at-1", "at-2", "at-3", "at-4"]
    assert {entry["item"] for entry in predictions[0]["next_items"]} == {"cap", "boot"}
    [skipped] = worker.logged("skipped a bad catalogue record")
    assert (skipped["offset"], "schema 99 " in skipped["reason"]) == (6, True)

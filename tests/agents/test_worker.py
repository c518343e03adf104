"""Whole workers on a real broker."""

import random
import shutil
import time
from datetime import UTC, datetime

import msgspec
import orjson
import psutil
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import NewPartitions

from tests.worker_support import click, ids_of, shop_clicks, transitions_of, wait_until
from trailcast.schemas.metrics import Metrics

HOUR = 3_600_000


def replay(deployment, clicks):
    """The state folder of a replay of these clicks."""
    file, state = deployment.folder / "clicks.jsonl", deployment.folder / "replayed"
    file.write_bytes(b"\n".join(map(orjson.dumps, clicks)))
    result = deployment.run("replay", file, "--out", deployment.folder / "out", "--state", state)
    assert result.returncode == 0, result.stderr
    return state


def test_one_partition_end_to_end(deployment):
    clicks = shop_clicks(6000)
    deployment.create_topic(deployment.clicks, 1)
    deployment.produce(clicks[:3000], key=None)
    upstream = deployment.producer(**{"transactional.id": f"{deployment.prefix}-upstream"})
    upstream.init_transactions()
    upstream.begin_transaction()
    deployment.produce([click("ghost", "aborted", 1)], producer=upstream)
    upstream.abort_transaction()
    deployment.produce([{"user_id": "no action"}, clicks[2999]])

    worker = deployment.start().ready()
    assert ids_of(deployment.read("predictions", 3000)) == ids_of(clicks[:3000])
    assert [record["source"]["offset"] for record in deployment.read("rejected", 1)] == [3002]
    assert deployment.read("contexts", 1)[0]["communities"]
    wait_until(lambda: worker.metric("trailcast_dropped_total", reason="duplicate") == 1)
    assert (worker.metric("trailcast_rejected_total"), worker.metric("trailcast_lag_records")) == (1, 0)
    wait_until(
        lambda: any(shard["totals"]["predictions"] == 3000 for shard in deployment.read("metrics", 1)[-1]["shards"])
    )
    assert 0 < msgspec.convert(deployment.read("metrics")[-1], Metrics).model["top1"] < 1
    assert "in use by another process" in deployment.start().failure()
    worker.stop()

    deployment.produce(clicks[3000:])
    worker = deployment.start().ready()
    predictions = deployment.read("predictions", 6000)
    worker.stop()
    assert [record["event_id"] for record in predictions] == [click["event_id"] for click in clicks]
    assert (
        deployment.counts()
        == deployment.printed_counts("--state", replay(deployment, clicks))
        == transitions_of(clicks)
    )
    (group,) = deployment.admin.list_consumer_group_offsets(
        [ConsumerGroupTopicPartitions(f"{deployment.prefix}.workers", [TopicPartition(deployment.clicks, 0)])]
    ).values()
    assert group.result().topic_partitions[0].offset == 6004


def test_an_unkeyed_backlog_gives_the_counts_of_a_replay(deployment):
    """Each partition is filled in turn, so reading them as they come would be hours out of order."""
    clicks, chooser = shop_clicks(30_000), random.Random(0)
    deployment.create_topic(deployment.clicks, 6)
    partitions = [chooser.randrange(6) for _ in clicks]
    for partition in range(6):
        own = [click for click, chosen in zip(clicks, partitions, strict=True) if chosen == partition]
        deployment.produce(own, key=None, partition=partition)
    deployment.start("a")
    deployment.start("b")
    assert ids_of(deployment.read("predictions", len(clicks))) == ids_of(clicks)
    assert deployment.counts() == transitions_of(clicks)

    straggler = clicks[0] | {"event_id": "straggler"}
    deployment.produce([straggler], key=None)
    assert ids_of(deployment.read("predictions", len(clicks) + 1))["straggler"] == 1
    wait_until(lambda: deployment.total("trailcast_late_events_total") == 1)


def test_several_topics_other_keys_and_added_partitions(deployment):
    clicks, web, app = shop_clicks(6000), deployment.clicks, f"{deployment.prefix}-app"
    deployment.create_topic(web, 2)
    deployment.create_topic(app, 5)

    def produce(part):
        deployment.produce(part[0::2], topic=web)
        deployment.produce(part[1::2], topic=app, key="action")

    produce(clicks[:3000])
    worker = deployment.start(kafka_inputs=f"{web},{app}", worker_idle_limit_ms=200)
    deployment.read("predictions", 3000)
    worker.stop()
    deployment.admin.create_partitions([NewPartitions(web, 3)])[web].result()
    wait_until(lambda: len(deployment.admin.list_topics(web).topics[web].partitions) == 3)
    produce(clicks[3000:])
    deployment.start(kafka_inputs=f"{web},{app}", worker_idle_limit_ms=200)
    assert ids_of(deployment.read("predictions", 6000)) == ids_of(clicks)
    assert deployment.counts() == transitions_of(clicks)

    deployment.admin.create_partitions([NewPartitions(app, 6)])[app].result()
    wait_until(lambda: len(deployment.admin.list_topics(app).topics[app].partitions) == 6)
    last = clicks[-1]
    deployment.produce(
        [last | {"event_id": "new", "action": "new", "timestamp": last["timestamp"] + 1}], topic=app, partition=5
    )
    deployment.read("predictions", 6001)
    assert deployment.counts()[last["action"], "new"] == 1


def test_workers_share_one_model_and_outlive_the_leader(deployment):
    deployment.create_topic(deployment.clicks, 2)
    workers = [
        deployment.start(name, worker_session_timeout_seconds=6, worker_refit_interval_seconds=1) for name in "ab"
    ]
    wait_until(lambda: all(worker.is_ready() and worker.metric("trailcast_shards") == 1 for worker in workers))
    leader, survivor = sorted(workers, key=lambda worker: worker.logged("assigned")[-1]["shards"])

    # Only one visitor, so only one worker, sees this path.
    deployment.produce([click("teacher", action, time) for time, action in enumerate(["door", "hall"] * 10, 1)])
    wait_until(lambda: all(worker.metric("trailcast_model_actions") == 2 for worker in workers))
    deployment.produce([click(f"pupil-{index}", "door", 100) for index in range(20)])
    pupils = [record for record in deployment.read("predictions", 40) if record["user_id"] != "teacher"]
    assert {record["next"][0]["action"] for record in pupils} == {"hall"}

    clicks = shop_clicks(4000)
    deployment.produce(clicks[:2000])
    deployment.read("contexts", 1)
    leader.kill()
    deployment.produce(clicks[2000:])
    deployment.read("predictions", 4040)
    wait_until(lambda: deployment.read("contexts")[-1]["events"] == 4040, "the new leader's communities")
    revisions = [record["revision"] for record in deployment.read("contexts")]
    assert revisions == sorted(revisions)
    assert survivor.metric("trailcast_rebuilds_total") == 0


def test_start_from_and_old_alerts(deployment):
    clicks, now = shop_clicks(16_000), int(time.time() * 1000)
    deployment.create_topic(deployment.clicks, 2)
    deployment.produce(clicks[:1000], timestamp=now - 3 * HOUR)
    deployment.produce(clicks[1000:10_000], timestamp=now - HOUR)
    start = datetime.fromtimestamp((now - 2 * HOUR) / 1000, UTC).isoformat()
    worker = deployment.start("worker", "--start-from", start)
    assert ids_of(deployment.read("predictions", 9000)) == ids_of(clicks[1000:10_000])
    wait_until(lambda: worker.metric("trailcast_withheld_alerts_total") > 0)
    assert deployment.read("drift") == []

    deployment.produce(clicks[10_000:])
    assert ids_of(deployment.read("drift", 1)).keys() <= ids_of(clicks[10_000:]).keys()


def test_a_seeded_deployment_goes_on_where_the_history_ends(deployment):
    clicks = shop_clicks(6000)
    state = replay(deployment, clicks[:4000])
    deployment.create_topic(deployment.clicks, 3)
    assert deployment.run("seed", "--state", state).returncode == 0
    deployment.produce(clicks[3000:])
    worker = deployment.start()
    assert ids_of(deployment.read("predictions", 2000)) == ids_of(clicks[4000:])
    wait_until(lambda: worker.metric("trailcast_dropped_total", reason="history") == 1000)
    assert deployment.counts() == transitions_of(clicks)
    assert "already has state" in deployment.run("seed", "--state", state).stderr


def test_forgetting_erases_the_user_from_the_changelog(deployment):
    deployment.create_topic(deployment.clicks, 2)
    deployment.produce([click(user, "home", int(time.time() * 1000)) for user in ("ann", "bob")])
    worker = deployment.start()
    deployment.read("predictions", 2)
    assert deployment.run("forget", "ann", "--broker", deployment.address).returncode == 0
    wait_until(lambda: [line["erased"] for line in worker.logged("forgetting users")] in ([0, 1], [1, 0]))
    worker.stop()

    shutil.rmtree(worker.state)
    deployment.produce([click(user, "cart", int(time.time() * 1000)) for user in ("ann", "bob")])
    deployment.start()
    deployment.read("predictions", 4)
    assert deployment.counts() == {("home", "cart"): 1}


def test_a_refused_batch_ends_the_worker_and_commits_nothing(deployment):
    deployment.create_topic(deployment.clicks, 1)
    worker = deployment.start().ready()
    deployment.configure_topic(f"{deployment.prefix}.predictions", "max.message.bytes", 300)
    time.sleep(0.5)  # the broker learns of it from the controller's log
    deployment.produce(shop_clicks(100))
    assert "predictions refuses a batch as too large" in worker.failure()
    assert not deployment.counts()

    assert "predictions has max.message.bytes=300" in deployment.start().failure()
    assert "predictions has max.message.bytes=300" in deployment.run("topics").stderr


def test_a_failed_group_join_ends_the_worker(deployment):
    """Brokers refuse so short a session."""
    assert "cannot be a member of the group" in deployment.start(worker_session_timeout_seconds=1).failure()


def test_conflicting_settings_and_a_lost_changelog_are_refused(deployment):
    deployment.create_topic(deployment.clicks, 1)
    deployment.produce([click("ann", "home", 1)])
    worker = deployment.start()
    deployment.read("predictions", 1)
    worker.stop()
    assert "made with model.predictor = 'mixture'" in deployment.start(model_predictor="first-order").failure()

    topic = f"{deployment.prefix}.model-changelog"
    deployment.admin.delete_topics([topic])[topic].result()
    assert f"{topic} has lost shard 0" in deployment.start().failure()


def test_a_refit_that_overruns_is_given_up_and_the_next_succeeds(deployment):
    worker = deployment.start(kafka_shards=1, model_refit_limit_seconds=10, worker_refit_interval_seconds=0.5).ready()
    clicks = shop_clicks(3000)
    deployment.produce(clicks[:1000])
    revisions = len(deployment.read("contexts", 1))
    (refitter,) = [
        child for child in psutil.Process(worker.process.pid).children() if "spawn_main" in str(child.cmdline())
    ]
    refitter.suspend()
    deployment.produce(clicks[1000:2000])
    deployment.read("predictions", 2000)
    wait_until(lambda: worker.metric("trailcast_model_failed_refits") == 1)
    deployment.produce(clicks[2000:])
    wait_until(lambda: deployment.read("contexts", revisions + 1)[-1]["events"] == 3000)
    assert worker.log.read_text().count("refit_limit_seconds") == 1
    assert not refitter.is_running()

    children = psutil.Process(worker.process.pid).children()
    worker.kill()
    wait_until(lambda: not any(child.is_running() and child.status() != "zombie" for child in children), patience=30)


def test_a_real_catalogue_is_answered_in_full_while_refits_go_on(deployment, shared_data):
    worker = deployment.start().ready()
    assert deployment.run("send", shared_data / "diginetica.csv.gz").returncode == 0
    predictions = ids_of(deployment.read("predictions", 982_961))
    assert (len(predictions), predictions.total()) == (982_961, 982_961)
    wait_until(lambda: deployment.read("contexts", 1)[-1]["events"] > 900_000, "a refit near the end")
    contexts = deployment.read("contexts", 3)
    assert [each["revision"] for each in contexts] == list(range(1, len(contexts) + 1))
    assert worker.metric("trailcast_model_failed_refits") == 0

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.kafka_support import admin_client
from tests.worker_support import wait_until
from trailcast.config.kafka import KafkaSettings
from trailcast.errors import TrailcastError
from trailcast.streams.kafka.admin.requirements import needed_acls
from trailcast.streams.kafka.admin.topics import (
    KafkaNames,
    ensure_topics,
    partition_counts,
    topic_configs,
    wanted_topics,
)


@pytest.fixture
def settings(broker, prefix):
    return KafkaSettings(broker=broker.address, prefix=prefix, inputs=(f"{prefix}-clicks",))


@pytest.fixture
def admin(settings):
    with admin_client(settings) as client:
        yield client


def make(admin, name, partitions, configs=None):
    admin.create_topics({name: {"num_partitions": partitions, "configs": configs or {}}}, wait_for_metadata=True)


def test_an_empty_cluster_gets_every_topic(settings, admin):
    names = KafkaNames(settings.prefix)
    assert ensure_topics(settings) == 6
    counts = partition_counts(admin, [*settings.inputs, *names.sharded, *names.outputs])
    assert sorted(counts.values()) == [1, 1, 1, 6, 6, 6, 6, 6, 6, 6]
    assert topic_configs(admin, names.users_changelog)["max.compaction.lag.ms"] == "86400000"
    assert topic_configs(admin, names.model_changelog)["min.compaction.lag.ms"] == "300000"
    assert topic_configs(admin, names.inbox)["retention.ms"] == "604800000"


def test_a_catalogue_needs_a_compacted_topic_that_workers_only_read():
    settings = KafkaSettings(catalogue="items")
    [topic] = [topic for topic in wanted_topics(settings, 6, 3) if topic.name == "items"]
    assert topic.configs["cleanup.policy"] == "compact"
    assert [acl.operations for acl in needed_acls(settings) if "items" in acl.names] == [("Read", "DescribeConfigs")]


def test_shards_follow_the_input_once_and_then_stay(settings, admin):
    make(admin, settings.inputs[0], 2)
    assert ensure_topics(settings) == 2
    admin.create_partitions({settings.inputs[0]: 3})
    assert ensure_topics(settings) == 2
    with pytest.raises(TrailcastError, match=r"kafka.shards is 3, but this deployment has 2.*new kafka.prefix"):
        ensure_topics(settings.model_copy(update={"shards": 3}))


def test_the_setting_wins_over_the_input(settings, admin):
    make(admin, settings.inputs[0], 2)
    assert ensure_topics(settings.model_copy(update={"shards": 1})) == 1


def test_workers_that_start_together_agree(settings):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ensure_topics, [settings] * 4)) == [6] * 4


def test_unequal_changelogs_are_refused(settings, admin):
    for count, name in enumerate(KafkaNames(settings.prefix).changelogs, start=1):
        make(admin, name, count)
    with pytest.raises(TrailcastError, match=r"users-changelog has 1, .*model-changelog has 2"):
        ensure_topics(settings)


@pytest.mark.parametrize("policy", ["delete", "compact,delete"])
def test_a_changelog_that_expires_is_refused(settings, admin, policy):
    make(admin, KafkaNames(settings.prefix).users_changelog, 1, {"cleanup.policy": policy})
    with pytest.raises(TrailcastError, match="would delete state"):
        ensure_topics(settings)


def test_an_output_cannot_be_an_input(settings):
    with pytest.raises(TrailcastError, match="own topics"):
        ensure_topics(settings.model_copy(update={"inputs": (KafkaNames(settings.prefix).predictions,)}))


def test_the_brokers_reason_for_refusing_a_topic_is_shown(settings):
    with pytest.raises(TrailcastError, match=r"cannot create topic .*replication factor"):
        ensure_topics(settings.model_copy(update={"replication_factor": 3}))


@pytest.mark.parametrize(("replicas", "in_sync"), [(1, "1"), (2, "1"), (3, "2"), (5, "3")])
def test_a_commit_reaches_most_copies_while_one_may_be_down(replicas, in_sync):
    assert {topic.configs["min.insync.replicas"] for topic in wanted_topics(KafkaSettings(), 6, replicas)} == {in_sync}


def test_own_topics_get_clean_elections_and_the_chosen_compression_even_if_they_exist(settings, admin):
    names = KafkaNames(settings.prefix)
    for name in (names.inbox, settings.inputs[0]):
        make(admin, name, 1, {"unclean.leader.election.enable": "true"})
    ensure_topics(settings.model_copy(update={"internal_compression": "gzip"}))
    wait_until(lambda: topic_configs(admin, names.inbox)["compression.type"] == "gzip")
    assert {topic_configs(admin, name)["unclean.leader.election.enable"] for name in names.own} == {"false"}
    assert topic_configs(admin, names.predictions)["compression.type"] == "producer"
    assert topic_configs(admin, settings.inputs[0])["unclean.leader.election.enable"] == "true"

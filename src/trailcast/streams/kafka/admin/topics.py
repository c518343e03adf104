"""The topics that a deployment needs: their names and settings, and how they are checked and created."""

import logging
import secrets
from collections.abc import Iterable
from dataclasses import dataclass

from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource

from trailcast.config.kafka import KafkaSettings
from trailcast.errors import TrailcastError
from trailcast.streams.kafka.admin.connection import administer

log = logging.getLogger(__name__)

DEFAULT_SHARDS = 6
SAFE_REPLICAS = 3
MINUTE_MS = 60_000
DAY_MS = 24 * 60 * MINUTE_MS
MAX_BATCH_BYTES = 1_000_000
"""The largest batch that a worker sends. Brokers allow a little more by default."""

TOMBSTONE_MS = 7 * DAY_MS
"""How long a changelog remembers a deletion. A local copy that is older may have missed one."""

CHANGELOG = {
    "cleanup.policy": "compact",
    # The newest segment is never compacted, so a small one keeps the topic near the size of the state.
    "segment.bytes": str(50 << 20),
    # However quiet the topic, what was overwritten or erased is gone from the brokers after this long.
    "max.compaction.lag.ms": str(DAY_MS),
    "delete.retention.ms": str(TOMBSTONE_MS),
}
# Peers follow every change to the model, so none may be compacted away before they have read it.
MODEL_CHANGELOG = CHANGELOG | {"min.compaction.lag.ms": str(5 * MINUTE_MS)}
# A removed item is offered by its traffic again once its tombstone is gone, so that must outlast the item's lifetime.
CATALOGUE = CHANGELOG | {"delete.retention.ms": str(90 * DAY_MS)}
_ENFORCED = ("unclean.leader.election.enable", "compression.type")


class KafkaNames:
    """What trailcast owns on the cluster.

    >>> KafkaNames("shop").drift, KafkaNames("shop").shard_id(2)
    ('shop.drift', 'shop.shard-2')
    """

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.predictions = f"{prefix}.predictions"
        self.sessions = f"{prefix}.sessions"
        self.drift = f"{prefix}.drift"
        self.contexts = f"{prefix}.contexts"
        self.metrics = f"{prefix}.metrics"
        self.rejected = f"{prefix}.rejected"
        self.inbox = f"{prefix}.inbox"
        self.users_changelog = f"{prefix}.users-changelog"
        self.model_changelog = f"{prefix}.model-changelog"
        self.group = f"{prefix}.workers"
        self.writer_ids = f"{prefix}.writer-*"
        self.changelogs = (self.users_changelog, self.model_changelog)
        self.sharded = (self.inbox, *self.changelogs)
        self.outputs = (self.predictions, self.sessions, self.drift, self.contexts, self.metrics, self.rejected)
        self.own = (*self.sharded, *self.outputs)

    def shard_id(self, shard: int) -> str:
        """The transactional id under which a shard is taken over."""
        return f"{self.prefix}.shard-{shard}"

    def new_writer_ids(self) -> list[str]:
        """Make two new transactional ids, for all that a worker writes until the next rebalance."""
        return [self.writer_ids.replace("*", secrets.token_hex(8)) for _ in range(2)]


@dataclass(frozen=True)
class KafkaTopic:
    """A topic as trailcast would create it."""

    name: str
    partitions: int
    replicas: int
    configs: dict[str, str]


@dataclass(frozen=True)
class TopicLayout:
    """What a deployment needs, and how much of that the cluster has."""

    shards: int
    topics: list[KafkaTopic]
    existing: dict[str, int]
    """The partition count of each of these topics that exists."""

    @property
    def missing(self) -> list[KafkaTopic]:
        return [topic for topic in self.topics if topic.name not in self.existing]


def ensure_topics(settings: KafkaSettings) -> int:
    """Create what is missing, refuse what is unsafe, and return the number of shards."""
    inbox = KafkaNames(settings.prefix).inbox

    def ensure(admin: KafkaAdminClient) -> int:
        # Of several workers that start together, the one that creates the inbox decides the number of shards.
        create(admin, [topic for topic in survey(admin, settings).missing if topic.name == inbox])
        create(admin, survey(admin, settings).missing)
        if (layout := survey(admin, settings)).missing:
            raise errors.StaleMetadata(f"a broker has not heard of topic {layout.missing[0].name} yet")
        check_configs(admin, settings, layout)
        _bring_up_to_date(admin, settings, layout)
        if settings.catalogue and (risk := catalogue_risk(admin, settings.catalogue)):
            log.warning(f"the catalogue's topic {settings.catalogue} exists, but {risk}")
        return layout.shards

    return administer(settings, ensure)


def ensure_input(settings: KafkaSettings) -> int:
    """Create the first input topic if it is missing, and return its partition count."""
    name = settings.inputs[0]

    def ensure(admin: KafkaAdminClient) -> int:
        if not partition_counts(admin, [name]):
            create(admin, [topic for topic in survey(admin, settings).missing if topic.name == name])
        if name not in (counts := partition_counts(admin, [name])):
            raise errors.StaleMetadata(f"a broker has not heard of topic {name} yet")
        return counts[name]

    return administer(settings, ensure)


def count_partitions(settings: KafkaSettings, topic: str) -> int | None:
    """Return the topic's partition count, or None if it does not exist."""
    return administer(settings, lambda admin: partition_counts(admin, [topic]).get(topic))


def survey(admin: KafkaAdminClient, settings: KafkaSettings) -> TopicLayout:
    names = KafkaNames(settings.prefix)
    if clash := set(names.own) & set(settings.inputs):
        raise TrailcastError(f"{clash.pop()} is one of trailcast's own topics, so it cannot be in kafka.inputs")
    if settings.catalogue in names.own:
        raise TrailcastError(f"{settings.catalogue} is one of trailcast's own topics, so it cannot be kafka.catalogue")
    existing = partition_counts(admin, [*settings.site_topics, *names.own])
    shards = _count_shards(settings, existing)
    return TopicLayout(shards, wanted_topics(settings, shards, replication_factor(admin, settings)), existing)


def wanted_topics(settings: KafkaSettings, shards: int, replicas: int) -> list[KafkaTopic]:
    names = KafkaNames(settings.prefix)
    retention_ms = round(settings.retention_days * DAY_MS)
    # Kafka deletes whole segments, so a record outlives its retention by up to one segment's age.
    expiring = {"cleanup.policy": "delete", "retention.ms": str(retention_ms), "segment.ms": str(DAY_MS)}
    codec = settings.internal_compression
    compressed = {"compression.type": "producer" if codec == "none" else codec}
    shapes = {
        **dict.fromkeys((*settings.inputs, names.predictions, names.sessions, names.drift), (shards, expiring)),
        **dict.fromkeys((names.contexts, names.metrics, names.rejected), (1, expiring)),
        names.inbox: (shards, expiring | compressed),
        names.users_changelog: (shards, CHANGELOG | compressed),
        names.model_changelog: (shards, MODEL_CHANGELOG | compressed),
    }
    if settings.catalogue:
        shapes[settings.catalogue] = (1, CATALOGUE)
    # With three copies, a commit reaches two of them, and one broker may be down.
    durable = {"min.insync.replicas": str(replicas // 2 + 1 if replicas > 2 else 1)}
    durable["unclean.leader.election.enable"] = "false"  # electing a lagging replica would lose commits
    return [KafkaTopic(name, partitions, replicas, configs | durable) for name, (partitions, configs) in shapes.items()]


def replication_factor(admin: KafkaAdminClient, settings: KafkaSettings) -> int:
    """Use the setting, or else up to `SAFE_REPLICAS`. A listed broker counts even if it is down, as it will return."""
    return settings.replication_factor or min(SAFE_REPLICAS, len(admin.describe_cluster()["brokers"]))


def partition_counts(admin: KafkaAdminClient, topics: Iterable[str]) -> dict[str, int]:
    """The partition count of each of these topics that exists."""
    counts = {}
    for topic in admin.describe_topics(list(topics)):
        error = errors.for_code(topic["error_code"])
        if error is errors.TopicAuthorizationFailedError:
            raise TrailcastError(f"not allowed to describe topic {topic['name']}: `trailcast topics` lists the ACLs")
        if topic["partitions"]:
            counts[topic["name"]] = len(topic["partitions"])
    return counts


def create(admin: KafkaAdminClient, topics: list[KafkaTopic]) -> None:
    """Create these topics, unless someone else just has, and wait until they can be used."""
    if not topics:
        return
    request = {
        topic.name: {"num_partitions": topic.partitions, "replication_factor": topic.replicas, "configs": topic.configs}
        for topic in topics
    }
    for result in admin.create_topics(request, raise_errors=False)["topics"]:
        error = errors.for_code(result["error_code"])
        if error in (errors.RequestTimedOutError, errors.NotControllerError):
            raise error(result["name"])
        if error not in (errors.NoError, errors.TopicAlreadyExistsError):
            raise TrailcastError(
                f"cannot create topic {result['name']}: {result['error_message'] or error.message} "
                "(`trailcast topics` lists what an administrator must create)"
            )
    admin.wait_for_topics(list(request), timeout_ms=30_000)


def check_configs(admin: KafkaAdminClient, settings: KafkaSettings, layout: TopicLayout) -> None:
    """Refuse a topic that would refuse a worker's batches, or a changelog from which Kafka would delete live state."""
    names = KafkaNames(settings.prefix)
    for name in filter(layout.existing.__contains__, names.own):
        configs = topic_configs(admin, name)
        if name in names.changelogs and (policy := configs.get("cleanup.policy")) != "compact":
            raise TrailcastError(
                f"topic {name} has cleanup.policy={policy}, so Kafka would delete state: set it to compact"
            )
        if (size := int(configs.get("max.message.bytes") or MAX_BATCH_BYTES)) < MAX_BATCH_BYTES:
            raise TrailcastError(
                f"topic {name} has max.message.bytes={size}, so it would refuse a worker's batches: "
                f"set it to {MAX_BATCH_BYTES} or more"
            )


def catalogue_risk(admin: KafkaAdminClient, name: str) -> str | None:
    """Say why Kafka may delete items from the catalogue's topic, or return None if it will not."""
    try:
        policy = topic_configs(admin, name).get("cleanup.policy")
    except TrailcastError:
        return "its settings may not be read, so it is not known to be compacted"
    if policy != "compact":
        return f"with cleanup.policy={policy}, so Kafka will delete items that are not sent again: set it to compact"
    return None


def _bring_up_to_date(admin: KafkaAdminClient, settings: KafkaSettings, layout: TopicLayout) -> None:
    """Give trailcast's own topics the settings in `_ENFORCED`, or say which to give them if that is not allowed."""
    for topic in layout.topics:
        actual = topic_configs(admin, topic.name) if topic.name not in settings.site_topics else {}
        wanted = {
            key: value for key, value in topic.configs.items() if key in _ENFORCED and actual.get(key, value) != value
        }
        if wanted:
            results = admin.alter_configs(
                [ConfigResource("TOPIC", topic.name, wanted)], raise_on_unknown=False, incremental=True
            )
            if (result := results["topic"][topic.name]) != "OK":
                changes = ", ".join(f"{key}={value}" for key, value in wanted.items())
                log.warning(f"cannot set {changes} on topic {topic.name}, so ask an administrator to: {result}")


def topic_configs(admin: KafkaAdminClient, name: str) -> dict[str, str]:
    described = admin.describe_configs([ConfigResource("TOPIC", name)], config_filter="all")
    configs = {key: config["value"] for key, config in described["topic"][name].items()}
    if not configs:  # kafka-python drops the error
        raise TrailcastError(f"not allowed to read the settings of topic {name}: `trailcast topics` lists the ACLs")
    return configs


def _count_shards(settings: KafkaSettings, existing: dict[str, int]) -> int:
    fixed = {name: existing[name] for name in KafkaNames(settings.prefix).sharded if name in existing}
    if not fixed:
        return settings.shards or existing.get(settings.inputs[0], DEFAULT_SHARDS)
    way_out = "The number of shards cannot change: for another number, start a deployment with a new kafka.prefix"
    shards = min(fixed.values())
    if max(fixed.values()) != shards:
        counts = ", ".join(f"{name} has {count}" for name, count in fixed.items())
        raise TrailcastError(
            f"these topics need equal partition counts, but {counts}. If no worker has run yet, delete them. {way_out}"
        )
    if settings.shards not in (None, shards):
        raise TrailcastError(f"kafka.shards is {settings.shards}, but this deployment has {shards}. {way_out}")
    return shards

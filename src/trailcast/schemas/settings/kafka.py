"""`[kafka]`: the cluster, and the names that trailcast uses on it."""

from trailcast.schemas.settings.section import Section


class KafkaSettings(Section):
    broker: str = "localhost:9092"
    """One or more `HOST:PORT`, separated by commas."""
    inputs: tuple[str, ...] = ("clicks",)
    """The topics that hold the events."""
    prefix: str = "trailcast"
    """Starts the name of every topic, group and transactional id that trailcast owns."""

"""`trailcast tail`"""

import sys
from collections.abc import Iterable
from pathlib import Path

import click

from trailcast.cli.options import broker_option, config_option
from trailcast.errors import TrailcastError


@click.command()
@click.argument("output", type=click.Choice(["predictions", "sessions", "drift", "contexts", "metrics", "rejected"]))
@broker_option
@click.option("--new", "only_new", is_flag=True, help="Start at the end of the topic, not at its beginning.")
@click.option("--until-end", is_flag=True, help="Stop after the records that are there now.")
@click.option("-n", "--limit", type=click.IntRange(min=1), metavar="N", help="Stop after N records.")
@config_option
def tail(
    output: str, broker: str | None, only_new: bool, until_end: bool, limit: int | None, config: Path | None
) -> None:
    """Print an output topic's committed records as JSON Lines, and follow it."""
    from trailcast.config import load_settings
    from trailcast.streams.kafka.admin.topics import KafkaNames
    from trailcast.streams.kafka.tailing import committed_values, wait_for_topic

    settings = load_settings(config, kafka={"broker": broker}).kafka
    topic = getattr(KafkaNames(settings.prefix), output)

    def on_missing() -> None:
        if until_end:
            raise TrailcastError(f"there is no topic {topic} at {settings.broker}: has a worker run there?")
        click.echo(f"Waiting for a worker to create {topic}", err=True)

    partitions = wait_for_topic(topic, settings, on_missing)
    _print(committed_values(topic, partitions, settings, only_new=only_new, until_end=until_end), limit or sys.maxsize)


def _print(batches: Iterable[list[bytes]], limit: int) -> None:
    for values in filter(None, batches):
        click.echo(b"\n".join(values[:limit]))
        limit -= len(values)
        if limit <= 0:
            return

"""`trailcast seed`."""

from datetime import UTC, datetime
from pathlib import Path

import click

from trailcast.cli.options import FOLDER, broker_option, config_option


@click.command()
@click.option("--state", type=FOLDER, required=True, help="The state folder of a replay.")
@broker_option
@config_option
def seed(state: Path, broker: str | None, config: Path | None) -> None:
    """Start a new deployment from what a replay has learned."""
    from trailcast.config import load_settings
    from trailcast.streams.kafka.changelog.seed import seed_deployment

    settings = load_settings(config, kafka={"broker": broker})
    end = datetime.fromtimestamp(seed_deployment(settings, state) / 1000, UTC).isoformat(timespec="milliseconds")
    click.echo(f"Seeded {settings.kafka.prefix}. Its workers will drop events up to {end}, which the history covers.")

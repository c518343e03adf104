"""`trailcast topics`"""

from pathlib import Path

import click

from trailcast.cli.options import broker_option, config_option


@click.command()
@click.option("--create", is_flag=True, help="Create the topics that are missing.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for provisioning tools.")
@broker_option
@config_option
def topics(create: bool, as_json: bool, broker: str | None, config: Path | None) -> None:
    """List and check the topics, group, transactional ids and ACLs that a deployment needs.

    The list is printed even without access to the cluster. The exit status is 0 only if every topic is ready.
    """
    from trailcast.config import load_settings
    from trailcast.errors import TrailcastError
    from trailcast.streams.kafka.admin.requirements import assess

    requirements = assess(load_settings(config, kafka={"broker": broker}).kafka, create=create)
    click.echo(requirements.as_json() if as_json else requirements.as_text())
    if requirements.problem:
        raise TrailcastError(requirements.problem)

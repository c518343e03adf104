"""Arguments and options that several commands share."""

from pathlib import Path

import click

FOLDER = click.Path(file_okay=False, path_type=Path)

files_argument = click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
config_option = click.option(
    "--config", type=click.Path(path_type=Path), envvar="TRAILCAST_CONFIG", help="A TOML file of settings."
)
catalogue_option = click.option(
    "--catalogue", type=click.Path(path_type=Path), metavar="FILE", help="The site's items, and which are available."
)
broker_option = click.option("--broker", metavar="HOST:PORT", help="The Kafka cluster.")
schema_registry_option = click.option(
    "--schema-registry", metavar="URL", help="The schema registry, for topics of Avro or Protobuf."
)
port_option = click.option("--port", type=int, help="The port for the dashboard, the API and the probes.")


def require_one_place(state: Path | None, broker: str | None) -> None:
    if state and broker:
        raise click.UsageError("Give --state or --broker, not both.")

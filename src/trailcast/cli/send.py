"""`trailcast send`"""

from pathlib import Path

import click

from trailcast.cli.options import broker_option, config_option, files_argument


@click.command()
@files_argument
@broker_option
@click.option("--topic", metavar="NAME", help="The topic to write to, if not the first input topic.")
@config_option
def send(files: tuple[Path, ...], broker: str | None, topic: str | None, config: Path | None) -> None:
    """Produce the events in files to the input topic, keyed by visitor."""
    from trailcast.config import load_settings
    from trailcast.streams.files import native_records
    from trailcast.streams.kafka.sending import send_records

    settings = load_settings(config, kafka={"broker": broker, "inputs": topic})
    sent = send_records(native_records(files, settings.input), settings.kafka)
    click.echo(f"Sent {sent:,} records to {settings.kafka.inputs[0]}")

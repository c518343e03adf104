"""`trailcast demo`."""

from pathlib import Path

import click

from trailcast.cli.options import config_option, port_option


@click.command()
@click.option(
    "--seconds",
    type=click.FloatRange(0, min_open=True),
    metavar="N",
    help="Stop after this long, not counting a compile.",
)
@port_option
@config_option
def demo(seconds: float | None, port: int | None, config: Path | None) -> None:
    """Watch the pipeline learn a simulated shop, with no broker.

    Of the settings, it uses only those under [http].
    """
    import asyncio

    from trailcast.config import load_settings
    from trailcast.demo.run import run_demo

    asyncio.run(run_demo(load_settings(config, http={"port": port}).http, seconds))

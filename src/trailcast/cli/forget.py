"""`trailcast forget`."""

from pathlib import Path
from typing import TextIO

import click

from trailcast.cli.options import FOLDER, broker_option, config_option, require_one_place
from trailcast.errors import TrailcastError


@click.command()
@click.argument("ids", metavar="USER_ID...", nargs=-1)
@click.option(
    "--from-file", type=click.File(encoding="utf-8-sig"), help="A file with one id on each line; - for stdin."
)
@click.option("--state", type=FOLDER, help="The state folder of a replay.")
@broker_option
@config_option
def forget(
    ids: tuple[str, ...], from_file: TextIO | None, state: Path | None, broker: str | None, config: Path | None
) -> None:
    """Erase people: their profile, background and session, on each of their devices."""
    require_one_place(state, broker)
    if not (people := [name for line in (*ids, *(from_file or ())) if (name := line.strip())]):
        raise click.UsageError("Give at least one id, or --from-file.")
    from trailcast.config import load_settings
    from trailcast.state import folders
    from trailcast.streams.local import LocalRun

    if state is None:
        from trailcast.streams.kafka.repartition.inbox import request_forget

        request_forget(load_settings(config, kafka={"broker": broker}).kafka, people)
        click.echo(f"Asked every shard to erase {len(people):,} id(s). Each does so as soon as a worker runs it.")
    elif folders.is_workers(state):
        raise TrailcastError(f"{state} is a worker's copy of the changelog, which would bring them back: use --broker")
    else:
        with LocalRun(load_settings(config), folders.existing_store(state)) as run:
            erased = run.forget(people)
        click.echo(f"Erased {erased:,} profile(s) for {len(people):,} id(s).")

"""`trailcast counts`."""

import csv
import sys
from pathlib import Path

import click

from trailcast.cli.options import FOLDER, broker_option, config_option, require_one_place

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


@click.command()
@click.option("--state", type=FOLDER, help="The state folder of a replay, or of a worker that has stopped.")
@broker_option
@config_option
def counts(state: Path | None, broker: str | None, config: Path | None) -> None:
    """Print the first-order transition counts as CSV.

    A name that a spreadsheet would run as a formula is written with an apostrophe in front.
    """
    require_one_place(state, broker)
    from trailcast.config import load_settings
    from trailcast.state.counts import transition_counts

    if state:
        from trailcast.state import folders

        tables = folders.read_model_tables(state)
    else:
        from trailcast.streams.kafka.changelog import restore

        tables = restore.read_model_tables(load_settings(config, kafka={"broker": broker}).kafka)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(("from", "to", "count"))
    writer.writerows((_as_text(source), _as_text(target), count) for source, target, count in transition_counts(tables))


def _as_text(name: str) -> str:
    return f"'{name}" if name.startswith(_FORMULA_STARTS) else name

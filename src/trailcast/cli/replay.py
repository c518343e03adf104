"""`trailcast replay`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from trailcast.cli.options import FOLDER, catalogue_option, config_option, files_argument
from trailcast.evaluation.collapse import collapse_warning

if TYPE_CHECKING:
    from trailcast.streams.replay import Summary


@click.command()
@files_argument
@click.option("--out", type=FOLDER, required=True, help="Where to write predictions, sessions, drift and rejects.")
@click.option("--state", type=FOLDER, help="Keep what is learned here, and go on from it next time.")
@click.option("--top", type=int, help="How many next actions to list.  [default: 5]")
@catalogue_option
@config_option
def replay(
    files: tuple[Path, ...], out: Path, state: Path | None, top: int | None, catalogue: Path | None, config: Path | None
) -> None:
    """Run the pipeline on files, with no broker."""
    from rich.console import Console
    from rich.progress import Progress

    from trailcast.config import load_settings
    from trailcast.streams.replay import replay as run

    settings, console = load_settings(config, input={"catalogue": catalogue}, model={"top": top}), Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Reading", total=1)

        def show(share: float, so_far: "Summary") -> None:
            bar.update(task, completed=share, description=f"{so_far.events:,} events")

        summary = run(files, out, settings, state, show)
    for path in summary.known_files:
        click.echo(f"Skipped {path}: the state has learned it already.")
    if len(summary.known_files) < len(files):
        click.echo("\n".join(_lines(summary, out)))


def _lines(summary: "Summary", out: Path) -> Iterator[str]:
    if summary.resumed:
        yield "Resumed an unfinished replay. These figures are for the rest of it."
    speed = summary.events / summary.seconds
    yield f"events       {summary.events:,} in {summary.seconds:.1f} s ({speed:,.0f} a second)"
    yield f"predictions  {summary.predictions:,}" + (f" ({summary.late:,} for late events)" if summary.late else "")
    yield f"rejected     {_by_reason(summary.rejects)}"
    yield f"dropped      {_by_reason(summary.drops)}"
    abandoned = f" ({summary.abandoned:,} with an abandoned cart)" if summary.abandoned else ""
    yield f"sessions     {summary.sessions:,} ended{abandoned}"
    yield f"drift alerts {summary.alerts:,}"
    yield from _accuracy(summary)
    if failed := summary.statistics["failed_refits"]:
        yield f"refits       {failed:,} failed, and left the last fit in use"
    yield f"written to   {out}"


def _accuracy(summary: "Summary") -> Iterator[str]:
    figures = summary.statistics

    def guessed(prefix: str, what: str) -> str:
        top1, scored, baseline = (figures[prefix + name] for name in ("top1", "scored", "first_order_top1"))
        return f"{top1:.1%} of {scored:,} next {what} guessed (first-order model: {baseline:.1%})"

    if figures["scored"]:
        yield f"accuracy     {guessed('', 'clicks')}"
    if items := figures["items"]:
        result = guessed("item_", "items") if figures["item_scored"] else "no move from one item to another"
        yield f"items        {result}, among {items:,}"
    if warning := collapse_warning(summary.action_traffic, has_items=bool(items)):
        yield f"note         {warning}"


def _by_reason(counts: Counter[str]) -> str:
    reasons = ", ".join(f"{reason} {count:,}" for reason, count in counts.most_common())
    return f"{counts.total():,} ({reasons})" if counts else "0"

"""`trailcast inspect`"""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trailcast.cli.options import broker_option, config_option

if TYPE_CHECKING:
    from trailcast.streams.samples import Sample

_COLUMNS = ("record", "user", "time", "action", "topic", "behaviour")


@click.command()
@click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path(path_type=Path))
@broker_option
@click.option("--topic", metavar="NAME", help="The topic to read, if not the input topics.")
@click.option("-n", "--limit", type=click.IntRange(min=1), default=20, metavar="N", help="Read N records of each.")
@click.option("--json", "as_json", is_flag=True, help="Print every field, as JSON Lines.")
@config_option
def inspect(
    files: tuple[Path, ...], broker: str | None, topic: str | None, limit: int, as_json: bool, config: Path | None
) -> None:
    """Show how the first records of files or topics would be read. Nothing is changed."""
    if bool(files) == bool(broker or topic):
        raise click.UsageError("Name either some files, or a topic with --broker or --topic.")

    import orjson

    from trailcast.config import load_settings
    from trailcast.streams.samples import file_samples, topic_samples

    settings = load_settings(config, kafka={"broker": broker, "inputs": topic})
    sources = {str(path): file_samples(path, settings) for path in files}
    for name, samples in (sources or {name: topic_samples(name, settings) for name in settings.kafka.inputs}).items():
        outcomes = list(_outcomes(islice(samples, limit), settings.input.all_behaviours))
        if as_json:
            click.echo(b"".join(orjson.dumps(outcome) + b"\n" for outcome in outcomes), nl=False)
        else:
            _print_table(name, outcomes)


def _outcomes(samples: Iterable["Sample"], behaviours: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    import orjson

    for place, decoded in samples:
        for event in decoded.events.to_pylist():
            fields = {name.removeprefix("context:"): value for name, value in event.items() if value is not None}
            yield fields | {"record": place, "behaviour": behaviours[event["behaviour"]]}
        for rejected in decoded.rejected:
            yield {"record": place, "rejected": orjson.loads(rejected)["reason"]}
        for reason in decoded.drops.elements():
            yield {"record": place, "dropped": reason}


def _print_table(name: str, outcomes: list[dict[str, Any]]) -> None:
    """Print a plain table. It is never cut to the terminal's width, since the point is to see values whole."""
    rows = [_COLUMNS, *map(_cells, outcomes)]
    widths = [max(len(row[column]) for row in rows if column < len(row) - 1) for column in range(len(_COLUMNS) - 1)]
    click.secho(name, bold=True)
    for *cells, last in rows:
        click.echo("  ".join([*map(str.ljust, cells, widths), last]))
    rejected, dropped = (sum(key in outcome for outcome in outcomes) for key in ("rejected", "dropped"))
    click.echo(f"{len(outcomes) - rejected - dropped} accepted, {rejected} rejected, {dropped} dropped\n")


def _cells(outcome: dict[str, Any]) -> tuple[str, ...]:
    for verdict, colour in (("rejected", "red"), ("dropped", "yellow")):
        if verdict in outcome:
            return outcome["record"], click.style(f"{verdict}: {outcome[verdict]}", colour)
    moment = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=outcome["timestamp"])
    return (
        outcome["record"],
        outcome.get("user_id", outcome["visitor"]),
        f"{moment:%Y-%m-%dT%H:%M:%SZ}" if outcome["timestamp"] else "none",
        outcome["action"],
        outcome["topic"],
        outcome["behaviour"] + ("" if outcome["navigation"] else " (not a step)"),
    )

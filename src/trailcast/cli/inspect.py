"""`trailcast inspect`"""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trailcast.cli.options import broker_option, config_option, schema_registry_option
from trailcast.evaluation.collapse import collapse_warning

if TYPE_CHECKING:
    from trailcast.streams.samples import Sample

_INTERNAL = ("page_type", "view", "sequence", "content_key", "removes", "product_ids")


@click.command()
@click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path(path_type=Path))
@broker_option
@schema_registry_option
@click.option("--topic", metavar="NAME", help="The topic to read, if not the input topics.")
@click.option("-n", "--limit", type=click.IntRange(min=1), default=20, metavar="N", help="Read N records of each.")
@click.option("--json", "as_json", is_flag=True, help="Print every field, as JSON Lines.")
@config_option
def inspect(
    files: tuple[Path, ...],
    broker: str | None,
    schema_registry: str | None,
    topic: str | None,
    limit: int,
    as_json: bool,
    config: Path | None,
) -> None:
    """Show how the first records of files or topics would be read. Nothing is changed."""
    if bool(files) == bool(broker or topic):
        raise click.UsageError("Name either some files, or a topic with --broker or --topic.")

    import orjson

    from trailcast.config import load_settings
    from trailcast.streams.samples import file_samples, topic_samples

    settings = load_settings(config, kafka={"broker": broker, "inputs": topic, "schema_registry": schema_registry})
    sources = {str(path): file_samples(path, settings) for path in files}
    for name, samples in (sources or {name: topic_samples(name, settings) for name in settings.kafka.inputs}).items():
        outcomes = list(_outcomes(islice(samples, limit), settings.input.all_behaviours))
        if as_json:
            click.echo(b"".join(orjson.dumps(outcome) + b"\n" for outcome in outcomes), nl=False)
        else:
            _print_table(name, outcomes)


def _outcomes(samples: Iterable["Sample"], behaviours: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    import orjson

    from trailcast.schemas.events import PRODUCT_VIEW

    for place, decoded in samples:
        for event in decoded.events.to_pylist():
            fields = {name.removeprefix("context:"): value for name, value in event.items() if value is not None}
            fields |= {"record": place, "behaviour": behaviours[event["behaviour"]]}
            for name in [name for name in fields if name == "value" or name.startswith("number:")]:
                fields[name.removeprefix("number:")] = float(f"{fields.pop(name):.7g}")  # 32 bits hold no more digits
            if event["view"] & PRODUCT_VIEW:
                fields["product_view"] = True
            if event["removes"]:
                fields["removes_from_cart"] = True
            yield {name: value for name, value in fields.items() if name not in _INTERNAL}
        for rejected in decoded.rejected:
            yield {"record": place, "rejected": orjson.loads(rejected)["reason"]}
        for reason in decoded.drops.elements():
            yield {"record": place, "dropped": reason}


def _print_table(name: str, outcomes: list[dict[str, Any]]) -> None:
    """Print a plain table. It is never cut to the terminal's width, since the point is to see values whole."""
    events = [outcome for outcome in outcomes if "action" in outcome]
    has_sites = len({event["site"] for event in events if "site" in event}) > 1
    has_items = any("item" in event for event in events)
    fields = [*["site"] * has_sites, "action", *["item"] * has_items, "topic"]
    header = ("record", "user", "time", *fields, "behaviour")
    rows = [header, *(_cells(outcome, fields) for outcome in outcomes)]
    widths = [max(len(row[column]) for row in rows if column < len(row) - 1) for column in range(len(header) - 1)]
    click.secho(name, bold=True)
    for *cells, last in rows:
        click.echo("  ".join([*map(str.ljust, cells, widths), last]))
    rejected, dropped = (sum(key in outcome for outcome in outcomes) for key in ("rejected", "dropped"))
    click.echo(f"{len(events)} accepted, {rejected} rejected, {dropped} dropped")
    click.echo("\n".join(_variety(events)) + "\n")


def _variety(events: list[dict[str, Any]]) -> Iterator[str]:
    steps = Counter(event["action"] for event in events if event["navigation"])
    # A page call has its URL as its item, which is no second item if a product view names the page's product.
    product_pages = {event.get("url") for event in events if "product_view" in event}
    items = {event["item"] for event in events if "item" in event} - product_pages
    yield f"{len(steps)} distinct action{'s' * (len(steps) != 1)}, {len(items)} item{'s' * (len(items) != 1)}"
    if warning := collapse_warning(steps.values(), has_items=bool(items)):
        yield warning


def _cells(outcome: dict[str, Any], fields: list[str]) -> tuple[str, ...]:
    for verdict, colour in (("rejected", "red"), ("dropped", "yellow")):
        if verdict in outcome:
            return outcome["record"], click.style(f"{verdict}: {outcome[verdict]}", colour)
    moment = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=outcome["timestamp"])
    return (
        outcome["record"],
        outcome.get("user_id", outcome["visitor"]),
        f"{moment:%Y-%m-%dT%H:%M:%SZ}" if outcome["timestamp"] else "none",
        *(outcome.get(field, "") for field in fields),
        outcome["behaviour"]
        + " (product view)" * ("product_view" in outcome)
        + " (not a step)" * (not outcome["navigation"]),
    )

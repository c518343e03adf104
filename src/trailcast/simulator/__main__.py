"""`python -m trailcast.simulator`: write a simulated shop's events to a file."""

from collections.abc import Callable
from dataclasses import fields
from itertools import chain
from pathlib import Path
from typing import Any

import click
import duckdb
import pyarrow as pa

from trailcast.errors import TrailcastError
from trailcast.simulator.shop import Shop

_FORMATS = {".csv": "csv", ".jsonl": "json", ".parquet": "parquet"}


def write(shop: Shop, path: Path, truth: bool = False) -> None:
    """The name gives the format: .csv, .jsonl (either with .gz or not) or .parquet."""
    suffix = Path(path.name.removesuffix(".gz")).suffix
    if suffix not in _FORMATS:
        raise TrailcastError(f"{path}: the name must end in one of {', '.join(_FORMATS)}")
    batches = (batch for table in shop.tables(truth) for batch in table.to_batches())
    first = next(batches)
    with duckdb.connect(config={"threads": 1}) as database:
        database.register("events", pa.RecordBatchReader.from_batches(first.schema, chain([first], batches)))
        database.execute(f"COPY events TO ? (FORMAT {_FORMATS[suffix]})", [str(path)])


def _shop_options(command: Callable[..., None]) -> Callable[..., None]:
    for field in reversed(fields(Shop)):
        if field.name != "endless":
            flag = "--" + field.name.replace("_", "-")
            command = click.option(flag, default=field.default, show_default=True)(command)
    return command


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--truth", is_flag=True, help="Add the columns that say what was planted.")
@_shop_options
def main(file: Path, truth: bool, **shop: Any) -> None:
    """Write a simulated shop's events to FILE: .csv, .jsonl (either with .gz or not) or .parquet."""
    try:
        write(Shop(**shop), file, truth)
    except (TrailcastError, duckdb.IOException) as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()

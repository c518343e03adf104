"""Results as Markdown."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print each row as soon as it is measured."""
    print(f"\n## {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(f'{cell:,}' if isinstance(cell, int) else str(cell) for cell in row)} |", flush=True)


def spread(values: Iterable[float], digits: int = 0) -> str:
    """The median, and the range of the repeats.

    >>> spread([1200, 1000, 1100]), spread([0.25], digits=2)
    ('1,100 (1,000 to 1,200)', '0.25')
    """
    ordered = sorted(values)
    middle, low, high = (f"{value:,.{digits}f}" for value in (median(ordered), ordered[0], ordered[-1]))
    return middle if len(ordered) == 1 else f"{middle} ({low} to {high})"


def folder_bytes(folder: Path, pattern: str = "**/*") -> int:
    total = 0
    for file in folder.glob(pattern):
        with suppress(FileNotFoundError):  # RocksDB may be compacting
            total += file.stat().st_size
    return total

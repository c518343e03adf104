"""The `trailcast` command."""

import atexit
import gc
import os
from importlib import import_module
from typing import Any

import click

from trailcast.errors import TrailcastError

COMMANDS = ("demo", "replay", "evaluate", "inspect", "worker", "send", "tail", "topics", "seed", "counts", "forget")


class Commands(click.Group):
    """Finds each command in the module of its name, and shows a user's mistake as one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"trailcast.cli.{cmd_name}"), cmd_name) if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when a reader such as `head` has had enough
        except (TrailcastError, OSError) as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="trailcast")
def main() -> None:
    """Predict each visitor's next click, and notice when their interests change."""
    # The matrices are too small to gain from several threads, and OpenBLAS's idle threads waste CPU by spinning.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Nulls take no bytes in Avro, so a tiny record can ask for a long array of them. fastavro would allow ten million.
    os.environ.setdefault("FASTAVRO_MAX_ZERO_BYTE_ITEMS", "1000")
    # Imports and batches make many objects, hardly any in a cycle. Collecting among them only costs time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Freeing a large block raises glibc's mmap threshold, so that batches reuse memory instead of mapping it afresh.
    bytes(30 * 2**20)

"""`trailcast worker`."""

import asyncio
import gc
import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from trailcast.cli.options import FOLDER, broker_option, config_option, port_option, schema_registry_option

if TYPE_CHECKING:
    from trailcast.agents.worker import Worker

log = logging.getLogger(__name__)

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_EXIT_SECONDS = 3


@click.command()
@broker_option
@schema_registry_option
@click.option("--state", type=FOLDER, required=True, help="A folder of this worker's own, for its copy of the state.")
@port_option
@click.option("--start-from", metavar="TIME", help="Where a new deployment starts: ISO 8601, or since the epoch.")
@config_option
def worker(
    broker: str | None,
    schema_registry: str | None,
    state: Path,
    port: int | None,
    start_from: str | None,
    config: Path | None,
) -> None:
    """Run one worker on Kafka. Start more to scale out."""
    for number in _STOP_SIGNALS:  # there is nothing to commit yet, and a compile cannot be interrupted
        signal.signal(number, lambda *_: os._exit(0))
    from trailcast.agents.logs import log_as_json
    from trailcast.agents.state_folder import StateFolder
    from trailcast.agents.worker import Worker
    from trailcast.config import load_settings
    from trailcast.streams.kafka.admin.topics import ensure_topics

    kafka = {"broker": broker, "schema_registry": schema_registry}
    settings = load_settings(config, kafka=kafka, http={"port": port}, worker={"start_from": start_from})
    log_as_json(settings.worker.log_level)
    with exiting_despite_stuck_threads(), StateFolder(state) as folder:
        asyncio.run(_serve(Worker(settings, ensure_topics(settings.kafka), folder)))


@contextmanager
def exiting_despite_stuck_threads() -> Iterator[None]:
    """Python waits for its threads at exit, and one that is stuck in librdkafka would keep a restart from coming."""
    status = 1
    try:
        yield
        status = 0
    finally:
        timer = threading.Timer(_EXIT_SECONDS, os._exit, [status])
        timer.daemon = True
        timer.start()


async def _serve(worker: "Worker") -> None:
    from trailcast.web.dashboard import dashboard
    from trailcast.web.probes import probe_routes
    from trailcast.web.server import serving
    from trailcast.web.worker_backend import WorkerBackend

    http, probes = worker.settings.http, probe_routes(lambda: worker.status, worker.metrics)
    async with dashboard(http, WorkerBackend(worker)) as pages, serving(http, [*pages, *probes]) as port:
        url = http.url_for_peers(port)
        await asyncio.to_thread(_compile, worker)
        log.info("started", extra={"url": url, "shards": worker.shards})
        for number in _STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, worker.stop)
        await worker.run(url)
    log.info("stopped")


def _compile(worker: "Worker") -> None:
    """Before joining the group, so that no shard waits for it."""
    import numpy as np

    from trailcast.pipeline.warm_up import warm_up
    from trailcast.streams.kafka.repartition.watermarks import watermark_of

    warm_up(worker.settings)
    watermark_of(np.zeros(1, np.int64))
    # What exists now lasts, so no later collection need pause to look at it.
    gc.collect()
    gc.freeze()

"""The agent that turns clicks into predictions and alerts."""

from typing import Any

from faust.types import StreamT

from trailcast.agents.calls import awaited


async def process_clicks(calls: StreamT[Any]) -> None:
    """One item is a `Task` with all that it has fetched, since Faust costs more for an item than a prediction does."""
    async for call in awaited(calls):
        with call as task:
            task.process()

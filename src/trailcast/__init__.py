"""Predicts each visitor's next click, and notices when their interests change."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trailcast.api import Trailcast

__all__ = ["Trailcast"]


def __getattr__(name: str) -> Any:
    """Import the models only when they are asked for, so that the command line starts quickly."""
    if name != "Trailcast":
        raise AttributeError(name)
    from trailcast.api import Trailcast

    return Trailcast

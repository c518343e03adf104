"""The predictors by the names that the settings use."""

from trailcast.models.predictors.base import Predictor
from trailcast.models.predictors.mixture import Mixture


def make_predictor(name: str, context: int) -> Predictor:
    """`context` is the one whose categories get models of their own. The mixture weighs every context."""
    return {"mixture": Mixture}[name]()

"""The predictors by the names that the settings use."""

from collections.abc import Callable

from trailcast.models.markov.ctw import ContextTreeWeighting
from trailcast.models.markov.first_order import FirstOrder
from trailcast.models.markov.predictor import Predictor
from trailcast.models.markov.pst import SuffixTree
from trailcast.models.ranking.mixture import Mixture

PAPER_PREDICTORS: dict[str, Callable[[int], Predictor]] = {
    "first-order": FirstOrder,
    "ctw": ContextTreeWeighting,
    "pst": SuffixTree,
}


def make_predictor(name: str, context: int) -> Predictor:
    """`context` is the one whose categories get models of their own. The mixture weighs every context."""
    return Mixture() if name == "mixture" else PAPER_PREDICTORS[name](context)

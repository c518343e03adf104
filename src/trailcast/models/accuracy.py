"""Live accuracy: how often a prediction's first choice was the visitor's next step."""

import numpy as np

from trailcast.kernels.arrays import Ints, Records
from trailcast.kernels.compiling import compiled
from trailcast.models.component import Batch, Component, TopK
from trailcast.models.site import Site
from trailcast.models.trail import Steps

_SCORED, _HITS, _FIRST_ORDER_HITS = range(3)
_RECENT_STEPS = 20_000
"""The time constant of the recent figures, in scored steps. Longer is steadier, and shows a change later."""


class Accuracy(Component):
    """Measures the top-1 accuracy of the predictor and of a first-order baseline, both overall and recently."""

    name = "accuracy"
    user_state = np.dtype([("guess", "i8"), ("first_order_guess", "i8")])
    """The first choices of the visitor's last prediction."""

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._totals = np.zeros(3, np.int64)
        self._recent = np.zeros(3)

    def step(self, batch: Batch, users: Records) -> None:
        sums = np.zeros(3, np.int64)
        _score(users, batch.clicks.user, batch.steps, batch.top_k, sums)
        self._totals += sums
        self._recent = self._recent * np.exp(-sums[_SCORED] / _RECENT_STEPS) + sums

    def statistics(self) -> dict[str, float]:
        overall, recent = (sums / max(sums[_SCORED], 1) for sums in (self._totals, self._recent))
        return {
            "scored": int(self._totals[_SCORED]),
            "top1": float(overall[_HITS]),
            "first_order_top1": float(overall[_FIRST_ORDER_HITS]),
            "recent_top1": float(recent[_HITS]),
            "recent_first_order_top1": float(recent[_FIRST_ORDER_HITS]),
        }


@compiled
def _score(visitors: Records, slots: Ints, steps: Steps, top_k: TopK, sums: Ints) -> None:
    for event, slot in enumerate(slots):
        visit = visitors[slot]
        if steps.moved[event] and steps.before[event].length > 0:
            sums[_SCORED] += 1
            sums[_HITS] += visit.guess == steps.after[event].history[0]
            sums[_FIRST_ORDER_HITS] += visit.first_order_guess == steps.after[event].history[0]
        visit.guess, visit.first_order_guess = top_k.actions[event, 0], top_k.first_order[event]

"""The component that predicts the next action, by whichever predictor the settings name."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from trailcast.errors import TrailcastError
from trailcast.kernels.arrays import Arrays, Keys, Records
from trailcast.kernels.keys import keys_of
from trailcast.models.component import Batch, Component, Job, TopK
from trailcast.models.contexts.usefulness import Usefulness
from trailcast.models.markov.ctw import ContextTreeWeighting
from trailcast.models.markov.first_order import FirstOrder
from trailcast.models.markov.predictor import ALL_SESSIONS, OBSERVED_CHANGES, Predictor, SharedCounts
from trailcast.models.markov.pst import SuffixTree
from trailcast.models.ranking.mixture import Mixture
from trailcast.models.site import Site
from trailcast.models.trail import MAX_CONTEXTS, Steps

PAPER_PREDICTORS: dict[str, Callable[[int], Predictor]] = {
    "first-order": FirstOrder,
    "ctw": ContextTreeWeighting,
    "pst": SuffixTree,
}

_CHUNK = 1024
"""The events between two checks for room. More spread the cost of a check; fewer keep their changes in CPU cache."""


class NextActionModel(Component):
    name, version = "next_action", 2

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        settings = site.settings.model
        self._context = _index_of_context(settings.context, site.context_names)
        self._context_keys = keys_of(pa.array(site.context_names))
        # The paper's predictors have a model for each category of one context. The mixture weighs every context.
        is_mixture = settings.predictor == "mixture"
        self.predictor = Mixture() if is_mixture else PAPER_PREDICTORS[settings.predictor](self._context)
        self.usefulness = Usefulness()

    def step(self, batch: Batch, users: Records) -> None:
        batch.top_k = self.predict(batch.steps, self.site.settings.model.top, batch.record_changes)

    def predict(self, steps: Steps, top: int, record_changes: Callable[[Records], None] | None = None) -> TopK:
        """Learn each step, then list the `top` likeliest actions after it."""
        site, top_k = self.site, TopK.empty(len(steps.after), top)
        for start in range(0, len(steps.after), _CHUNK):
            part, room = slice(start, start + _CHUNK), _CHUNK * (OBSERVED_CHANGES + self.predictor.max_changes)
            counts, guesses = site.counts.with_room_for(room), self.usefulness.with_room_for(_CHUNK * MAX_CONTEXTS)
            shared = SharedCounts(
                counts, site.names.arrays, guesses, self._context_keys, site.settings.model.min_visitors
            )
            self.predictor.step(shared, steps.part(part), TopK._make(column[part] for column in top_k))
            assert counts.progress[1] <= room, "the predictor has noted more than its max_changes"
            if record_changes:
                record_changes(counts.log[: counts.progress[1]])
        return top_k

    def category_of(self, trails: Records) -> Keys:
        """Each session's category in the context that the settings choose."""
        return np.where(self._context == ALL_SESSIONS, 0, trails["contexts"][:, self._context])

    def checkpoint(self) -> Arrays:
        return self.predictor.checkpoint()

    def restore(self, stored: Arrays) -> None:
        self.predictor.restore(stored)

    def refit(self) -> Job | None:
        """Fade the contexts' usefulness scores. There is no job to return, because the predictor learns online."""
        self.usefulness.forget_old_steps()
        return None


def _index_of_context(name: str, contexts: tuple[str, ...]) -> int:
    if name != "none" and name not in contexts:
        raise TrailcastError(f"bad setting model.context: {name!r} is not one of none, {', '.join(contexts)}")
    return ALL_SESSIONS if name == "none" else contexts.index(name)

"""The first-order Markov model (FOMM): the next action depends on the last one alone."""

from trailcast.compiled import compiled, inner
from trailcast.models.arrays import Record
from trailcast.models.counts import first_order_row, row_of
from trailcast.models.predictors.base import Knowledge, Offers, observe, offer
from trailcast.models.predictors.suffixes import Tree, TreePredictor, find_path, listed_chances, predicts
from trailcast.models.trail import Steps


class FirstOrder(TreePredictor):
    def step(self, knowledge: Knowledge, steps: Steps, offers: Offers) -> None:
        _step(self.tree, knowledge, steps, offers)


@inner
def shortest_suffix(tree: Tree, knowledge: Knowledge, trail: Record) -> Record:
    """The first row of the tree's path or, if the category has never left this action, the global model's."""
    is_known = row_of(knowledge.counts, tree.path[0]).listed > 0
    return row_of(knowledge.counts, tree.path[0] if is_known else first_order_row(trail.history[0]))


@compiled
def _step(tree: Tree, knowledge: Knowledge, steps: Steps, offers: Offers) -> None:
    for event in range(len(steps.after)):
        trail = steps.after[event]
        if steps.moved[event]:
            observe(knowledge, steps, event)
        if predicts(trail, offers):
            find_path(tree, knowledge, trail)
            chances = listed_chances(tree, shortest_suffix(tree, knowledge, trail))
            offer(knowledge, tree.candidates.actions, chances, trail, offers, event)

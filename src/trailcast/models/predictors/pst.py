"""The probabilistic suffix tree (PST) of Ron, Singer and Tishby, "The power of amnesia" (1996).

A longer suffix is worth remembering if it is frequent, and makes some action clearly likelier than its parent does.
The longest such suffix of the session predicts. Every suffix is counted, and the test is made on the way down, so
the tree needs no rebuilding as counts arrive. Unlike the original, suffixes of one action always pass.
"""

from trailcast.compiled import compiled, inner
from trailcast.models.arrays import Record
from trailcast.models.counts import Counts, row_of, weight_of
from trailcast.models.predictors.base import Knowledge, Offers, observe, offer
from trailcast.models.predictors.first_order import shortest_suffix
from trailcast.models.predictors.suffixes import (
    Tree,
    TreePredictor,
    find_path,
    learns,
    listed_chances,
    note_path,
    predicts,
)
from trailcast.models.trail import Steps

MIN_VISITS = 40
MIN_PROBABILITY = 0.07
"""Any successor this likely is among those that its row lists."""
MIN_RATIO = 1.05


class SuffixTree(TreePredictor):
    def step(self, knowledge: Knowledge, steps: Steps, offers: Offers) -> None:
        _step(self.tree, knowledge, steps, offers)


@compiled
def _step(tree: Tree, knowledge: Knowledge, steps: Steps, offers: Offers) -> None:
    for event in range(len(steps.after)):
        trail = steps.after[event]
        if learns(steps, event):
            note_path(tree, knowledge.counts, find_path(tree, knowledge, steps.before[event]), steps, event)
        if steps.moved[event]:
            observe(knowledge, steps, event)
        if predicts(trail, offers):
            chances = listed_chances(tree, _longest_suffix(tree, knowledge, trail))
            offer(knowledge, tree.candidates.actions, chances, trail, offers, event)


@inner
def _longest_suffix(tree: Tree, knowledge: Knowledge, trail: Record) -> Record:
    counts = knowledge.counts
    for level in range(find_path(tree, knowledge, trail) - 1, 0, -1):
        row = row_of(counts, tree.path[level])
        if row.total >= MIN_VISITS and _differs(counts, row, row_of(counts, tree.path[level - 1])):
            return row
    return shortest_suffix(tree, knowledge, trail)


@inner
def _differs(counts: Counts, row: Record, parent: Record) -> bool:
    for place in range(row.listed):
        chance = row.weights[place] / row.total
        if chance < MIN_PROBABILITY:
            break
        if chance * parent.total >= MIN_RATIO * weight_of(counts, parent, row.actions[place]):
            return True
    return False

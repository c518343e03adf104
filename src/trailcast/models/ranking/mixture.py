"""The default predictor: a small network, trained as events arrive, that weighs many Markov models at once.

A prediction retrieves a few candidates and then ranks them. `markov.rows` says what is counted, and
`retrieval.candidates` chooses the candidates. `site_features` and `session_features` describe each one, `network` turns
the features into probabilities, and `calibration` corrects those. The same code serves actions and items.
"""

from typing import NamedTuple

import numpy as np

from trailcast.kernels.arrays import Arrays, Floats, Ints, Key, Keys, Record, copy_matching
from trailcast.kernels.compiling import compiled, inner
from trailcast.kernels.lanes import Lanes, first_equal, largest, store, total
from trailcast.models.component import TopK
from trailcast.models.markov import rows
from trailcast.models.markov.counts import Counts, first_order_row, row_of
from trailcast.models.markov.predictor import SharedCounts, fill_top_k, observe, observe_page
from trailcast.models.names import ITEMS
from trailcast.models.ranking.calibration import calibrated, new_record, note_outcome
from trailcast.models.ranking.features import Feature, Features, fill_situation
from trailcast.models.ranking.network import Network, forward, new_network, train
from trailcast.models.ranking.session_features import describe_session, describe_situation
from trailcast.models.ranking.site_features import describe_site
from trailcast.models.retrieval.candidates import choose_candidates, new_item_for
from trailcast.models.retrieval.offers import url_of
from trailcast.models.retrieval.shortlist import OTHER, load, matches, used_lanes
from trailcast.models.retrieval.sources import anticipate, find_rows
from trailcast.models.trail import Steps

# Training costs more than predicting, so the network learns from every step only at first. After each `_YOUTH` steps it
# skips one more between examples, until it takes one in `_SPARSEST_EXAMPLES`. After an action with few successors it
# soon has little left to learn. On a large catalogue it goes on gaining, so there it skips fewer.
_YOUTH = 100_000
_SPARSEST_EXAMPLES, _SPARSEST_IN_A_CATALOGUE = 8, 2


class _Parts(NamedTuple):
    network: Network
    features: Features
    outcomes: Floats
    steps_seen: Ints


class Mixture:
    max_changes = rows.MAX_CHANGES

    def __init__(self) -> None:
        self._parts = _Parts(new_network(), Features.empty(), new_record(), np.zeros(1, np.int64))

    def step(self, shared: SharedCounts, steps: Steps, top_k: TopK) -> None:
        _step(self._parts, shared, steps, top_k)

    def checkpoint(self) -> Arrays:
        return self._parts.network.named() | {"outcomes": self._parts.outcomes, "steps_seen": self._parts.steps_seen}

    def restore(self, stored: Arrays) -> None:
        self._parts.network.restore(stored)
        copy_matching(stored["outcomes"], self._parts.outcomes)
        copy_matching(stored["steps_seen"], self._parts.steps_seen)


@compiled
def _step(parts: _Parts, shared: SharedCounts, steps: Steps, top_k: TopK) -> None:
    network, candidates, whole = parts.network, parts.features.candidates, shared.names.whole[0]
    for event in range(len(steps.after)):
        anticipate(shared, steps, min(event + 1, len(steps.after) - 1), parts.features.sources)
        before, after = steps.before[event], steps.after[event]
        whole.hour = steps.hour[event] or whole.hour
        # A list of items is wanted before the first one too.
        is_predicted = steps.moved[event] and (before.length > 0 or shared.names.level == ITEMS)
        is_example = is_predicted and _is_example(parts.steps_seen, shared.counts, before, steps.weight[event])
        # The training pass and the real prediction share one loop, so that their inlined code is compiled once.
        for is_real in range(0 if is_example else 1, 2):
            if is_real:
                _count(shared, steps, event)
            trail = after if is_real else before
            chosen = _describe(shared, trail, parts.features)
            chances = forward(network, network.averages if is_real else network.weights, parts.features, chosen, trail)
            if is_real:
                chances = calibrated(parts.outcomes, _faded(chances, parts.features), used_lanes(candidates))
                fill_top_k(shared, candidates, chances, after, top_k, event)
                _explore(shared, candidates, chances, after, top_k, event)
            else:
                _learn(parts, before, chances, after.history[0], steps.weight[event])


@inner
def _count(shared: SharedCounts, steps: Steps, event: int) -> None:
    before, action = steps.before[event], steps.after[event].history[0]
    if steps.moved[event]:
        rows.note_step(shared.counts, shared.names.level, before, action, steps.weight[event])
        observe(shared, steps, event)
    if steps.page[event] != 0:
        observe_page(shared, steps, event)


@inner
def _describe(shared: SharedCounts, trail: Record, features: Features) -> int:
    """Choose the candidates, fill in their features, and return how many there are."""
    find_rows(shared, trail, features.sources)
    chosen = choose_candidates(shared, trail, features.sources, features.walk, features.shortlist)
    store(features.situation, 0, fill_situation(0))
    describe_site(shared, features, chosen)
    describe_session(trail, features)
    describe_situation(trail, features)
    return chosen


@inner
def _faded(chances: Lanes, features: Features) -> Lanes:
    """Move the chances of what may be gone to `OTHER`. A network that has never seen an item go would not."""
    kept = chances * load(features.survival, 0)
    return kept + load(features.by_candidate, Feature.IS_OTHER) * total(chances - kept)


@inner
def _explore(shared: SharedCounts, candidates: Keys, chances: Lanes, trail: Record, top_k: TopK, event: int) -> None:
    """Give the last place to a new item, which could otherwise never get its first visit."""
    items, new_item = top_k.actions[event], new_item_for(shared, trail)
    is_missing = new_item != 0 and len(items) > 1 and items[-1] != 0
    for item in items:
        is_missing &= item != new_item
    if is_missing:
        chance = min(total(chances * matches(candidates, new_item)), top_k.probabilities[event, -1])
        items[-1], top_k.probabilities[event, -1] = new_item, chance
        top_k.urls[event, -1] = url_of(shared.rules, shared.names, trail, new_item)


@inner
def _learn(parts: _Parts, trail: Record, chances: Lanes, action: Key, weight: float) -> None:
    is_taken = matches(parts.features.candidates, action)
    claimed = largest(chances * used_lanes(parts.features.candidates))
    note_outcome(parts.outcomes, claimed, total(chances * is_taken) >= claimed)
    train(
        parts.network, parts.features, trail, chances, min(first_equal(is_taken, 1), OTHER), weight, parts.steps_seen[0]
    )


@inner
def _is_example(steps_seen: Ints, counts: Counts, trail: Record, weight: float) -> bool:
    if weight < 0.1:
        return False
    steps_seen[0] += 1
    is_settled = rows.is_settled(row_of(counts, first_order_row(trail.history[0])))
    sparsest = _SPARSEST_EXAMPLES if is_settled else _SPARSEST_IN_A_CATALOGUE
    return bool(steps_seen[0] % min(1 + steps_seen[0] // _YOUTH, sparsest) == 0)

"""The protocol of a next-action predictor, and the steps that all predictors share.

A predictor's compiled loop takes the events in order. For each it notes what it wants counted, calls `observe`, chooses
up to `CANDIDATES` candidates, and passes their probabilities to `fill_top_k`.
"""

from typing import NamedTuple, Protocol

from trailcast.kernels.arrays import Arrays, Key, Keys, Record
from trailcast.kernels.compiling import inner
from trailcast.kernels.lanes import Lanes, first_equal, largest
from trailcast.models.circumstances import CIRCUMSTANCE_CHANGES, note_circumstances
from trailcast.models.component import TopK
from trailcast.models.contexts.usefulness import GuessCounts, score_guesses
from trailcast.models.links import page_link, vote
from trailcast.models.markov.counts import Counts, apply_noted, category_row, first_order_row, note, row_of
from trailcast.models.markov.rows import departures_row, is_busy, popular_row
from trailcast.models.names import ACTIONS, ITEM, PRODUCT_PAGE, Names, entry_of, pass_steps, visit
from trailcast.models.retrieval.offers import OfferRules, may_offer, url_of
from trailcast.models.retrieval.shortlist import CANDIDATES, matches, only_lane
from trailcast.models.trail import MAX_CONTEXTS, Steps

OBSERVED_CHANGES = 3 + MAX_CONTEXTS + CIRCUMSTANCE_CHANGES
"""The most changes to the counts that `observe` notes for one step."""
ALL_SESSIONS = -1
"""The context in which every session is alike."""


class SharedCounts(NamedTuple):
    """The tables and settings that every predictor's compiled loop is given."""

    counts: Counts
    names: Names
    scores: GuessCounts
    contexts: Keys
    """The key of each context's name."""
    rules: OfferRules


class Predictor(Protocol):
    max_changes: int
    """The most changes to the counts that it notes for one step, besides those of `observe`."""

    def checkpoint(self) -> Arrays:
        """What it has learned outside the counts."""

    def restore(self, stored: Arrays) -> None: ...

    def step(self, shared: SharedCounts, steps: Steps, top_k: TopK) -> None:
        """For each event in turn, learn the step that it took, then fill its row of `top_k`."""


@inner
def context_row(shared: SharedCounts, trail: Record, context: int) -> Key:
    """The first-order row of the session's category."""
    return category_row(shared.contexts[context], trail.contexts[context], trail.history[0])


@inner
def observe(shared: SharedCounts, steps: Steps, event: int) -> None:
    """Learn a step's circumstances, popularity and first-order counts, and apply all that was noted."""
    before, after, weight = steps.before[event], steps.after[event], steps.weight[event]
    counts, action, is_action = shared.counts, after.history[0], shared.names.level == ACTIONS
    if is_action:
        note_circumstances(counts, shared.names, before, after, weight)
    pass_steps(shared.names.whole[0], weight)
    entry = entry_of(shared.names, action)
    if entry.key != 0:
        visit(shared.names, entry, weight)
        entry.topic, entry.site, entry.kind = after.topic, after.site or entry.site, 0 if is_action else ITEM
        entry.hour = shared.names.whole[0].hour
        entry.visitor_bitmap |= steps.visitor_bit[event]
    note(counts, popular_row(shared.names.level, after.site), action, 1, weight)
    if before.length > 0:
        note(counts, first_order_row(before.history[0]), action, 1, weight)
        if is_action and before.site not in (0, after.site):
            note(counts, departures_row(before.site), action, 1, weight)
        if is_action or is_busy(row_of(counts, first_order_row(before.history[0]))):
            _note_contexts(shared, before, action, weight)
    apply_noted(counts)


@inner
def _note_contexts(shared: SharedCounts, before: Record, action: Key, weight: float) -> None:
    shared_hit = row_of(shared.counts, first_order_row(before.history[0])).actions[0] == action
    for context in range(MAX_CONTEXTS):
        if before.contexts[context] != 0:
            own_row = context_row(shared, before, context)
            guess = row_of(shared.counts, own_row).actions[0]
            own_hit = guess == action if guess != 0 else shared_hit
            score_guesses(shared.scores, context, before.contexts[context], own_hit, shared_hit)
            note(shared.counts, own_row, action, 1, weight)


@inner
def observe_page(shared: SharedCounts, steps: Steps, event: int) -> None:
    """Learn where a product is viewed. From now on the URL is no item of its own."""
    trail, page = steps.after[event], entry_of(shared.names, steps.page[event])
    if page.key != 0:
        page.kind = PRODUCT_PAGE
        page.visitor_bitmap |= steps.page_visitor_bit[event]
        vote(shared.rules.links, page_link(trail.history[0], trail.site), page.key, 1)


@inner
def fill_top_k(shared: SharedCounts, candidates: Keys, chances: Lanes, trail: Record, top_k: TopK, event: int) -> None:
    """Write the likeliest of the candidates that may be offered to the event's row of `top_k`."""
    first_order = row_of(shared.counts, first_order_row(trail.history[0]))
    for place in range(first_order.listed):
        if may_offer(shared.rules, shared.counts, shared.names, trail, first_order.actions[place]):
            top_k.first_order[event] = first_order.actions[place]
            break
    chances = chances - 2 * matches(candidates, 0)
    listed, has_urls = 0, top_k.urls.shape[1] > 0
    current_url = url_of(shared.rules, shared.names, trail, trail.history[0]) if has_urls and trail.length > 0 else 0
    while listed < top_k.actions.shape[1]:
        chance = largest(chances)
        lane = first_equal(chances, chance)
        if chance < 0 or lane == CANDIDATES:
            break
        chances -= 2 * only_lane(lane)
        if may_offer(shared.rules, shared.counts, shared.names, trail, candidates[lane]):
            url = url_of(shared.rules, shared.names, trail, candidates[lane]) if has_urls else 0
            if url == 0 or url != current_url:  # another variant on the open page is nowhere to go
                top_k.actions[event, listed], top_k.probabilities[event, listed] = candidates[lane], chance
                top_k.urls[event, listed : listed + 1] = url
                listed += 1

"""The protocol of a next-action predictor, and the steps that all predictors share.

A predictor's compiled loop takes the events in order. For each it notes what it wants counted, calls `observe`, chooses
up to `CANDIDATES` candidates, and passes their probabilities to `fill_top_k`.
"""

from typing import NamedTuple, Protocol

from trailcast.kernels.arrays import Arrays, Key, Keys, Record
from trailcast.kernels.compiling import inner
from trailcast.kernels.lanes import Lanes, first_equal, largest, occurrences
from trailcast.models.circumstances import CIRCUMSTANCE_CHANGES, note_circumstances
from trailcast.models.component import TopK
from trailcast.models.contexts.usefulness import GuessCounts, score_guesses
from trailcast.models.markov.counts import Counts, apply_noted, category_row, first_order_row, note, row_of
from trailcast.models.names import Names, entry_of, pass_steps, visit, visitors_of
from trailcast.models.retrieval.shortlist import CANDIDATES, matches
from trailcast.models.trail import MAX_CONTEXTS, Steps

OBSERVED_CHANGES = 1 + MAX_CONTEXTS + CIRCUMSTANCE_CHANGES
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
    min_visitors: int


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
    counts, action = shared.counts, after.history[0]
    note_circumstances(counts, shared.names, before, after, weight)
    pass_steps(shared.names.site[0], weight)
    visit(shared.names, action, after.topic, steps.visitor_bit[event], weight)
    if before.length > 0:
        shared_row = first_order_row(before.history[0])
        shared_hit = row_of(counts, shared_row).actions[0] == action
        note(counts, shared_row, action, 1, weight)
        for context in range(MAX_CONTEXTS):
            if before.contexts[context] != 0:
                own_row = context_row(shared, before, context)
                guess = row_of(counts, own_row).actions[0]
                own_hit = guess == action if guess != 0 else shared_hit
                score_guesses(shared.scores, context, before.contexts[context], own_hit, shared_hit)
                note(counts, own_row, action, 1, weight)
    apply_noted(counts)


@inner
def fill_top_k(shared: SharedCounts, candidates: Keys, chances: Lanes, trail: Record, top_k: TopK, event: int) -> None:
    """Write the likeliest candidates to the event's row of `top_k`.

    An action that few visitors have taken may be a private link, so it is listed only for one whose history holds it.
    """
    top_k.first_order[event] = row_of(shared.counts, first_order_row(trail.history[0])).actions[0]
    chances = chances - 2 * matches(candidates, 0)
    listed = 0
    while listed < top_k.actions.shape[1]:
        chance = largest(chances)
        lane = first_equal(chances, chance)
        if chance < 0 or lane == CANDIDATES:
            break
        action = candidates[lane]
        chances -= 2 * matches(candidates, action)
        visitors = visitors_of(entry_of(shared.names, action))
        if visitors >= shared.min_visitors or (visitors > 0 and occurrences(trail.history, action) > 0):
            top_k.actions[event, listed], top_k.probabilities[event, listed] = action, chance
            listed += 1

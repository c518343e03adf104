"""The default predictor: a small network, trained as events arrive, that weighs many Markov models at once.

`rows` says what is counted, and `sources` what is read. `site` and `session` gather the `evidence` for each candidate
action, `network` turns it into probabilities, and `calibration` keeps those honest.
"""

from typing import NamedTuple

import numpy as np

from trailcast.compiled import compiled, inner
from trailcast.models.arrays import Arrays, Floats, Ints, Key, Record
from trailcast.models.lanes import Lanes, fill, first_equal, largest, matches, store, total
from trailcast.models.predictors.base import Knowledge, Offers, observe, offer
from trailcast.models.predictors.mixture.calibration import calibrated, new_record, note_outcome
from trailcast.models.predictors.mixture.evidence import Evidence
from trailcast.models.predictors.mixture.network import Network, forward, new_network, train
from trailcast.models.predictors.mixture.rows import note_step
from trailcast.models.predictors.mixture.session import describe_session, describe_situation
from trailcast.models.predictors.mixture.site import describe_site
from trailcast.models.predictors.mixture.sources import anticipate, choose_candidates, find_rows
from trailcast.models.predictors.shortlist import OTHER
from trailcast.models.trail import Steps

# Training repeats the prediction and costs more again. A young network takes every step, a mature one a sample.
_YOUTH = 100_000
_RAREST_LESSON = 8


class _Parts(NamedTuple):
    network: Network
    evidence: Evidence
    outcomes: Floats
    steps_seen: Ints


class Mixture:
    def __init__(self) -> None:
        self._parts = _Parts(new_network(), Evidence.empty(), new_record(), np.zeros(1, np.int64))

    def step(self, knowledge: Knowledge, steps: Steps, offers: Offers) -> None:
        _step(self._parts, knowledge, steps, offers)

    def learned(self) -> Arrays:
        network = self._parts.network
        return {
            "weights": network.weights,
            "averages": network.averages,
            "tastes": network.tastes,
            "squares": network.squares,
            "outcomes": self._parts.outcomes,
            "steps_seen": self._parts.steps_seen,
        }

    def restore(self, learned: Arrays) -> None:
        for name, array in self.learned().items():
            array[:] = learned[name]


@compiled
def _step(parts: _Parts, knowledge: Knowledge, steps: Steps, offers: Offers) -> None:
    network, candidates = parts.network, parts.evidence.candidates
    for event in range(len(steps.after)):
        anticipate(knowledge, steps, min(event + 1, len(steps.after) - 1), parts.evidence.sources)
        before, after = steps.before[event], steps.after[event]
        is_lesson = steps.moved[event] and before.length > 0 and _is_lesson(parts.steps_seen, steps.weight[event])
        # One loop for both predictions, the lesson's and the real one, so that their code is compiled once.
        for is_real in range(0 if is_lesson else 1, 2):
            if is_real and steps.moved[event]:
                note_step(knowledge.counts, before, after, steps.weight[event])
                observe(knowledge, steps, event)
            trail = after if is_real else before
            chosen = _describe(knowledge, trail, parts.evidence)
            chances = forward(network, network.averages if is_real else network.weights, parts.evidence, chosen, trail)
            if is_real:
                chances = calibrated(parts.outcomes, chances, 1 - matches(candidates, 0))
                offer(knowledge, candidates, chances, after, offers, event)
            else:
                _learn(parts, before, chances, after.history[0], steps.weight[event])


@inner
def _describe(knowledge: Knowledge, trail: Record, evidence: Evidence) -> int:
    find_rows(knowledge, trail, evidence.sources)
    chosen = choose_candidates(knowledge.counts, trail, evidence.sources, evidence.shortlist)
    store(evidence.situation, 0, fill(0))
    describe_site(knowledge, evidence)
    describe_session(trail, evidence)
    describe_situation(trail, evidence)
    return chosen


@inner
def _learn(parts: _Parts, trail: Record, chances: Lanes, action: Key, weight: float) -> None:
    is_taken = matches(parts.evidence.candidates, action)
    claimed = largest(chances * (1 - matches(parts.evidence.candidates, 0)))
    note_outcome(parts.outcomes, claimed, total(chances * is_taken) >= claimed)
    train(parts.network, parts.evidence, trail, chances, min(first_equal(is_taken, 1), OTHER), weight)


@inner
def _is_lesson(steps_seen: Ints, weight: float) -> bool:
    if weight < 0.1:
        return False
    steps_seen[0] += 1
    return bool(steps_seen[0] % min(1 + steps_seen[0] // _YOUTH, _RAREST_LESSON) == 0)

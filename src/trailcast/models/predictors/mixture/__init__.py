"""The default predictor: a small network, trained as events arrive, that weighs many Markov models at once.

`rows` says what is counted, `features` turns counts and the session into evidence for each candidate action,
and `network` turns the evidence into probabilities.
"""

from typing import NamedTuple

import numpy as np

from trailcast.compiled import compiled, inner
from trailcast.models.arrays import Arrays, Ints, Record
from trailcast.models.lanes import Lanes, first_equal, matches
from trailcast.models.predictors.base import Knowledge, Offers, observe, offer
from trailcast.models.predictors.mixture.features import Evidence, describe, new_evidence
from trailcast.models.predictors.mixture.network import Network, forward, new_network, train
from trailcast.models.predictors.mixture.rows import note_step
from trailcast.models.predictors.shortlist import OTHER
from trailcast.models.trail import Steps

# Training repeats the prediction and costs more again. A young network takes every step, a mature one a sample.
_YOUTH = 100_000
_RAREST_LESSON = 8


class _Parts(NamedTuple):
    network: Network
    evidence: Evidence
    steps_seen: Ints


class Mixture:
    def __init__(self) -> None:
        self._parts = _Parts(new_network(), new_evidence(), np.zeros(1, np.int64))

    def step(self, knowledge: Knowledge, steps: Steps, offers: Offers) -> None:
        _step(self._parts, knowledge, steps, offers)

    def learned(self) -> Arrays:
        network = self._parts.network
        return {"weights": network.weights, "squares": network.squares, "steps_seen": self._parts.steps_seen}

    def restore(self, learned: Arrays) -> None:
        for name, array in self.learned().items():
            array[:] = learned[name]


@compiled
def _step(parts: _Parts, knowledge: Knowledge, steps: Steps, offers: Offers) -> None:
    for event in range(len(steps.after)):
        before, after = steps.before[event], steps.after[event]
        is_lesson = steps.moved[event] and before.length > 0 and _is_lesson(parts.steps_seen, steps.weight[event])
        # One loop for both predictions, the lesson's and the real one, so that their code is compiled once.
        for is_real in range(0 if is_lesson else 1, 2):
            if is_real and steps.moved[event]:
                note_step(knowledge.counts, before, after, steps.weight[event])
                observe(knowledge, steps, event, offers)
            chances = _predict(parts, knowledge, after if is_real else before)
            if is_real:
                offer(knowledge, parts.evidence.candidates, chances, after, offers, event)
            else:
                taken = min(first_equal(matches(parts.evidence.candidates, after.history[0]), 1), OTHER)
                train(parts.network, parts.evidence, chances, taken, steps.weight[event])


@inner
def _predict(parts: _Parts, knowledge: Knowledge, trail: Record) -> Lanes:
    describe(knowledge, trail, parts.evidence)
    return forward(parts.network, parts.evidence)


@inner
def _is_lesson(steps_seen: Ints, weight: float) -> bool:
    if weight < 0.1:
        return False
    steps_seen[0] += 1
    return bool(steps_seen[0] % min(1 + steps_seen[0] // _YOUTH, _RAREST_LESSON) == 0)

"""A hidden semi-Markov model with explicit durations, λ = (π, A, B, P), in the form of Yu (2010).

Unlike a hidden Markov model, it learns how long each state lasts: P gives each state a distribution of durations.

The forward variable α(i, d) is the chance of being in state i with d more observations to come from it. A sequence
starts with a fresh state and may end at any point of one.
"""

import numpy as np
from numpy.typing import NDArray

from trailcast.kernels.arrays import Floats, Record, Records
from trailcast.kernels.compiling import compiled, inner

# More states and durations fit richer behaviour, but slow every step and enlarge every visitor's state. The forward and
# backward passes are written out for three states, and `two_hsmms.symbol_of` fixes the number of symbols.
STATES, DURATIONS, SYMBOLS = 3, 6, 48
END = -1
"""Fills a row of symbols after its sequence has ended."""

HSMM = np.dtype(
    [
        ("initial", np.float32, STATES),
        ("transition", np.float32, (STATES, STATES)),
        ("emission", np.float32, (STATES, SYMBOLS)),
        ("duration", np.float32, (STATES, DURATIONS)),
    ]
)
_PARTS = ("initial", "transition", "emission", "duration")
_PRIOR_COUNT = 0.1
"""The pseudo-count of every parameter. More keeps a rare symbol from swinging the score, and blurs the model."""


def from_counts(counts: Records) -> Records:
    """The models that these expected counts make likeliest, under a weak prior. No state follows itself."""
    models = np.zeros(counts.shape, HSMM)
    for part in _PARTS:
        table = (counts[part] + _PRIOR_COUNT) * (1 - np.eye(STATES) if part == "transition" else 1)
        models[part] = table / table.sum(axis=-1, keepdims=True)
    return models


def fit(start: Records, sequences: NDArray[np.int8], rounds: int) -> Records:
    """Improve a model, held in an array of one, by expectation-maximisation over rows of symbols.

    Here each state starts out favouring one symbol, and learns how long that symbol's runs are.

    >>> counts = np.zeros(1, HSMM)
    >>> counts["emission"][0, :, :STATES] = 10 * np.eye(STATES)
    >>> model = fit(from_counts(counts), np.tile(np.int8([0, 0, 0, 1, 1, 2]), (20, 4)), rounds=5)
    >>> (model["duration"][0].argmax(axis=1) + 1).tolist()
    [3, 2, 1]
    """
    model = start
    for _ in range(rounds):
        model = from_counts(_expect(model, sequences)[0])
    return model


def log_likelihoods(model: Records, sequences: NDArray[np.int8]) -> Floats:
    """The log-probability of each symbol given those before it; 0 after a sequence's end."""
    chances = np.ones(sequences.shape, np.float32)
    _forward(model, sequences, np.zeros((len(sequences), STATES, DURATIONS), np.float32), chances)
    return np.log(chances)


@inner
def advance(model: Record, forward: Floats, symbol: int) -> float:
    """Filter one symbol in place, and return its probability. All zeros stand for the start of a sequence."""
    ending = (forward[0, 0], forward[1, 0], forward[2, 0])
    fresh = ending[0] + ending[1] + ending[2] == 0
    probability = np.float32(0)
    for state in range(STATES):
        entering = model.initial[state] if fresh else np.float32(0)
        for source in range(STATES):
            entering += ending[source] * model.transition[source, state]
        for left in range(DURATIONS):
            staying = forward[state, left + 1] if left + 1 < DURATIONS else np.float32(0)
            forward[state, left] = (staying + entering * model.duration[state, left]) * model.emission[state, symbol]
            probability += forward[state, left]
    for state in range(STATES):
        for left in range(DURATIONS):
            forward[state, left] /= probability
    return probability  # type: ignore[return-value]


def _expect(model: Records, sequences: NDArray[np.int8]) -> tuple[Records, Floats]:
    counts, probabilities = np.zeros(1, HSMM), np.ones(sequences.shape, np.float32)
    trellis = np.zeros((sequences.shape[1] + 1, STATES, DURATIONS), np.float32)
    _forward_backward(model, sequences, trellis, np.zeros((2, STATES, DURATIONS), np.float32), counts, probabilities)
    return counts, probabilities


@compiled
def _forward(model: Records, sequences: NDArray[np.int8], forward: Floats, chances: Floats) -> None:
    for time in range(sequences.shape[1]):
        for row in range(len(sequences)):
            if sequences[row, time] != END:
                chances[row, time] = advance(model[0], forward[row], sequences[row, time])


@compiled
def _forward_backward(
    model: Records, sequences: NDArray[np.int8], trellis: Floats, backward: Floats, counts: Records, chances: Floats
) -> None:
    for row in range(len(sequences)):
        symbols, length = sequences[row], 0
        while length < len(symbols) and symbols[length] != END:
            for state in range(STATES):
                for left in range(DURATIONS):
                    trellis[length + 1, state, left] = trellis[length, state, left]
                    backward[0, state, left] = backward[1, state, left] = 1
            chances[row, length] = advance(model[0], trellis[length + 1], symbols[length])
            length += 1
        for time in range(length - 1, -1, -1):
            later, earlier = backward[time & 1], backward[~time & 1]
            _retreat(model[0], trellis[time], symbols[time], chances[row, time], later, earlier, counts[0])


@inner
def _retreat(
    model: Record, before: Floats, symbol: int, chance: float, later: Floats, earlier: Floats, counts: Record
) -> None:
    """Move the backward variables back over one symbol, and add its expected counts for EM."""
    fresh = before[0, 0] + before[1, 0] + before[2, 0] == 0
    for state in range(STATES):
        earlier[state, 0] = 0
    for state in range(STATES):
        emitted = model.emission[state, symbol] / chance
        entering = model.initial[state] if fresh else np.float32(0)
        for source in range(STATES):
            entering += before[source, 0] * model.transition[source, state]
        onward = staying = np.float32(0)
        for left in range(DURATIONS):
            lasting = model.duration[state, left] * emitted * later[state, left]
            counts.duration[state, left] += entering * lasting
            onward += lasting
            if left > 0:
                earlier[state, left] = emitted * later[state, left - 1]
                staying += before[state, left] * earlier[state, left]
        counts.emission[state, symbol] += staying + entering * onward
        counts.initial[state] += entering * onward if fresh else np.float32(0)
        for source in range(STATES):
            earlier[source, 0] += model.transition[source, state] * onward
            counts.transition[source, state] += before[source, 0] * model.transition[source, state] * onward

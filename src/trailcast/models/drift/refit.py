"""Refits all of the drift models, in the background, from a sample of histories that raised no alert."""

import numpy as np

from trailcast.kernels.arrays import Arrays, Floats, Records
from trailcast.models.drift import background, gradual, network, steps, threshold, two_hsmms
from trailcast.models.drift.features import DriftFeature
from trailcast.models.drift.history import HISTORY
from trailcast.models.drift.score import HALVES, Scorer, first_fit, scorer_from, stored_form
from trailcast.models.drift.segments import HORIZON
from trailcast.models.drift.splices import make_splices, peak_scores, replay
from trailcast.models.drift.topic_model import fit_topics

FEWEST_HISTORIES = 16
"""The histories that a refit needs. Fewer replace the fixed weights sooner, and with noisier ones."""
_PAIRS_A_HISTORY, _MOST_PAIRS = 4, 1500
"""These bound the splices made from each half of the sample. More train better, and take more time and memory."""
# The splices that test a new fit, and the steps scored before each to warm the score up. More of either measure its
# catch more truly, and make a refit slower.
_TRIAL_PAIRS, _TRIAL_LEAD = 128, 12


def refit(last: Arrays, histories: Records, sets: Records, edition: int) -> Arrays:
    """The new fit, in its stored form."""
    random = np.random.default_rng(edition)
    # Cross-fitting: each half is replayed with the other's topic model, because live steps are unseen data too.
    halves = np.array_split(histories[np.argsort(histories["lot"], kind="stable")], HALVES)
    held_out = [fit_topics(half["steps"]) for half in reversed(halves)]
    scorers = [scorer_from(last | topics, sets) for topics in held_out]
    models = _learn_from_splices(last, halves, scorers, random)
    models["gradual"] = gradual.refit(halves, [scorer.topics for scorer in scorers], random)
    caught = _trial(halves[0], scorer_from(held_out[0] | models, sets), random)
    return stored_form(fit_topics(histories["steps"]) | models | {"caught": caught, "edition": np.array([edition])})


def rehearse_refit() -> None:
    """Refit on a few made-up histories, so that every compiled part is ready."""
    histories = np.zeros(FEWEST_HISTORIES, HISTORY)
    histories["length"], histories["steps"] = gradual.MIN_STEPS, steps.pack(1 << 40, steps.NEW_SESSION, 1)
    refit(first_fit(), histories, background.empty_sets(), 0)


def _learn_from_splices(
    last: Arrays, halves: list[Records], scorers: list[Scorer], random: np.random.Generator
) -> Arrays:
    """Train a network on each half, and calibrate it on the other."""
    pairs = min(_PAIRS_A_HISTORY * len(halves[0]), _MOST_PAIRS)
    splices = [make_splices(half, pairs, random) for half in halves]
    features, symbols, groups = zip(*map(replay, splices, halves, scorers), strict=True)
    spliced = np.tile([False, True], HALVES * pairs)
    hsmms, deviations = two_hsmms.refit(scorers[0].hsmms, np.concatenate(symbols), np.concatenate(groups), spliced)
    for own, deviation in zip(features, np.split(deviations, HALVES), strict=True):
        own[:, DriftFeature.HSMM_DEVIATION] = deviation
    examples = [network.Examples(own, each.length) for own, each in zip(features, splices, strict=True)]
    clarity = threshold.clarity(last["caught"])
    networks = [network.train(*pair, clarity, random) for pair in zip(last["networks"], examples, strict=True)]
    scales = [network.calibrate(*pair, clarity) / HALVES for pair in zip(networks, reversed(examples), strict=True)]
    return {"hsmms": hsmms, "networks": np.array(networks), "scales": np.array(scales, np.float32)}


def _trial(histories: Records, scorer: Scorer, random: np.random.Generator) -> Floats:
    """The share of fresh splices whose score reaches each of the threshold's levels."""
    # A shorter history leaves no room for a splice that reaches the horizon, so it would understate the catch.
    long = histories[histories["length"] >= 2 * HORIZON]
    histories = long if len(long) >= FEWEST_HISTORIES else histories
    splices = make_splices(histories, _TRIAL_PAIRS, random, shortest=HORIZON)
    peaks = peak_scores(splices, histories, scorer, _TRIAL_LEAD)
    return np.asarray((peaks[:, None] >= threshold.LEVELS).mean(axis=0, dtype=np.float32))

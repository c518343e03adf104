"""The background refit: from a sample of histories that were judged normal, to all of the fitted models."""

import numpy as np

from trailcast.models.arrays import Arrays, Records
from trailcast.models.drift import erosion, segments, threshold, two_hsmms
from trailcast.models.drift.clues import CLUES, HSMM_DEVIATION
from trailcast.models.drift.score import scorer_from
from trailcast.models.drift.splices import make_splices, replay
from trailcast.models.drift.topics import fit_topics
from trailcast.models.lanes import WIDTH
from trailcast.models.table import aligned_zeros

FEWEST_HISTORIES = 16
_MOST_PAIRS = 1500
_PAIRS_FROM_A_HISTORY = 2
_TRIAL_PAIRS = 200


def refit(last: Arrays, histories: Records, sets: Records, edition: int) -> Arrays:
    random = np.random.default_rng(edition)
    # Each half is replayed with what the other says of the topics, as live steps are new to the models too.
    halves = np.array_split(histories[np.argsort(histories["lot"], kind="stable")], 2)
    held_out = [fit_topics(half["steps"]) for half in reversed(halves)]
    pairs = min(_PAIRS_FROM_A_HISTORY * len(halves[0]), _MOST_PAIRS)
    clues = aligned_zeros((2, 2 * pairs, CLUES, WIDTH), np.float32)
    splices = [make_splices(half, pairs, random) for half in halves]
    scorers = [scorer_from(last | topics, sets) for topics in held_out]
    replays = list(map(replay, splices, halves, scorers, clues))
    lengths, spliced = np.concatenate([part.length for part in splices]), np.tile([False, True], 2 * pairs)
    symbols, groups = (
        np.concatenate([part.symbols for part in replays]),
        np.concatenate([part.group for part in replays]),
    )

    examples = clues.reshape(-1, CLUES, WIDTH)
    hsmms, examples[:, HSMM_DEVIATION] = two_hsmms.refit(scorers[0].hsmms, symbols, groups, spliced)
    models = {
        "hsmms": hsmms.view(np.float32),
        "network": segments.train(last["network"], examples, lengths, spliced, random),
        "erosion": erosion.refit(last["erosion"], halves[0], scorers[0].topics, random),
    }
    trial = make_splices(halves[0], min(pairs, _TRIAL_PAIRS), random)
    peaks = replay(trial, halves[0], scorer_from(held_out[0] | models, sets), examples, 16).peak[1::2]
    caught = (peaks[:, None] >= threshold.LEVELS).mean(axis=0, dtype=np.float32)
    return fit_topics(histories["steps"]) | models | {"caught": caught, "edition": np.array([edition])}

"""From the components' arrays in format 1 (release 75ac723), where weights went by position, to their version 2."""

import numpy as np

from trailcast.kernels.arrays import Arrays, by_name

_FEATURES = """
    MARKOV ORDER_1 ORDER_2 ORDER_3 ORDER_4 COUNT LATELY POPULARITY TRENDING INTO AFTER_TOPIC NEAR_LAST NEAR_PREVIOUS
    NEAR_EARLIER IS_OTHER IS_LAST IS_PREVIOUS IS_SEEN TIMES_SEEN SEEN_LATELY SEEN_IN_PAST FOLLOWED_LAST
    FOLLOWED_PAIR PRECEDED_LAST AFTER_PREVIOUS SAME_TOPIC TOPIC_SHARE IN_COMMUNITY IN_CLUSTER IN_COUNTRY
    IN_CONTINENT IN_FURTHER_CONTEXTS
""".split()
_SITUATION = """
    BIAS IS_FIRST IS_SECOND HAS_TOPIC REPEATED WENT_BACK BEHAVIOUR_0 BEHAVIOUR_1 BEHAVIOUR_2 BEHAVIOUR_3 LENGTH
    PAUSE REVISITS RUN ORDER_1_TOTAL ORDER_2_TOTAL ORDER_3_TOTAL ORDER_4_TOTAL ORDER_5_TOTAL ORDER_1_BREADTH
    ORDER_2_BREADTH ORDER_3_BREADTH ORDER_4_BREADTH ORDER_5_BREADTH NEAR_TOTAL COMMUNITY_TOTAL CLUSTER_TOTAL
    RANDOM_TOTAL COUNTRY_TOTAL
""".split()
_DRIFT_WEIGHTS = """
    NEW_INTEREST NEW_ARRIVALS NEW_HABIT NEW_AKIN NEW_RECENCY NEW_RESTLESS NEW_UNSEEN OLD_INTEREST OLD_ARRIVALS
    OLD_HABIT OLD_AKIN OLD_RECENCY OLD_RESTLESS OLD_UNSEEN CONSTANT HSMM_DEVIATION NEW_LENGTH OLD_LENGTH FIRST_STEP
    JOIN RETURN NEW_SESSION_SINCE REPEATS POPULARITY SUCCESSION SESSION_START DELIBERATE PEERS LASTING_AKIN DWELL
    DWELL_ON_UNSEEN ATTENTION_ON_UNSEEN LAST_UNSEEN PACE OUTPUT
""".split()
_OVERLAPS = """
    CONSTANT WITH_HALF WITH_ALL OF_THEMES MOST_POSSIBLE DEPTH SIGNIFICANCE
""".split()

_SET = np.dtype([("topics", "i8", 32), ("weights", "f4", 32), ("total", "f4")], align=True)
_CALIBRATION = np.dtype(
    [
        ("threshold", "f8"),
        ("events_per_alert", "f8"),
        ("allowed", "f8"),
        ("crossings", "f8", 256),
        ("events", "i8"),
        ("edition", "i8"),
        ("caught", "f8", 256),
    ]
)
_HSMM = np.dtype(
    [("initial", "f4", 3), ("transition", "f4", (3, 3)), ("emission", "f4", (3, 48)), ("duration", "f4", (3, 6))]
)
_PAIR = np.dtype([("stable", _HSMM), ("drifted", _HSMM), ("reference", "f4")])


def name_mixture_weights(old: Arrays) -> Arrays:
    """Each copy of the weights was one matrix: 32 rows for the features, 32 for the situation, and two more."""
    if not old:  # the paper's predictors have none
        return old
    new = {"embeddings": old["tastes"], "outcomes": old["outcomes"], "steps_seen": old["steps_seen"]}
    for copy in ("weights", "averages", "squares"):
        new[f"{copy}.features"] = by_name(old[copy][:32], _FEATURES)
        new[f"{copy}.situation"] = by_name(old[copy][32 : 32 + len(_SITUATION)], _SITUATION)
        new[f"{copy}.direct"], new[f"{copy}.output"] = by_name(old[copy][64], _FEATURES), old[copy][65]
    return new


def start_squares_at_one(old: Arrays) -> Arrays:
    """Add 1 to AdaGrad's sums of squares. Format 1 started them at 0, and added the 1 at each use."""
    return {outcome: cells + np.array([0, 1], np.float32) for outcome, cells in old.items()}


def name_drift_fields(old: Arrays) -> Arrays:
    """Give their dtypes to the drift arrays that format 1 stored as raw bytes."""
    dtypes = {"sets": _SET, "calibration": _CALIBRATION, "sampled": np.dtype("i8")}
    return old | {name: old[name].view(dtype) for name, dtype in dtypes.items()}


def name_drift_weights(old: Arrays) -> Arrays:
    new = dict(old)
    new["theme_shares"], new["hsmms"] = new.pop("tastes"), old["hsmms"].view(_PAIR)
    # Two copies of the one network, each counted by half, give the same score.
    new["networks"] = np.array([new.pop("network")] * 2).view([(name, "f4") for name in _DRIFT_WEIGHTS])
    new["reach"] = new["loyalty"] = np.full_like(old["popularity"], 0.5)  # no stored weight uses them
    new["scales"] = np.full(2, 0.5, np.float32)
    new["gradual"] = new.pop("erosion").view([(name, "f4") for name in _OVERLAPS])
    return new

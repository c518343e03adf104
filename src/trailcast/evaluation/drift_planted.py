"""`python -m trailcast.evaluation.drift_planted`: how the drift detector does on the simulator's planted changes."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from trailcast.config import Settings
from trailcast.evaluation.drift import caught, detect
from trailcast.evaluation.drift_splices import WATCHED_EVENTS
from trailcast.ingest.decoder import Decoder
from trailcast.ingest.origin import FileOrigin
from trailcast.schemas.events import BACKGROUND_CATEGORIES, BACKGROUND_NUMBERS, Events
from trailcast.simulator import Shop

SUDDEN = Shop(users=2000, visits=20, change_share=0.5)
GRADUAL = Shop(users=1000, visits=30, change_share=0.5, change_visits=10)


@dataclass(frozen=True)
class Detection:
    alerted_within_20: float
    alerted_by_the_end: float
    """The shares of changed users who got an alert within 20 events of the change, and at any time after it."""
    caught_within_20: float
    """The share of changed users whose score, within 20 events, passes the level that 5% of unchanged users pass."""
    events_between_false_alerts: float


def events_of(table: pa.Table) -> Events:
    return Decoder(Settings().input, b"simulator").decode_table(table, FileOrigin("shop", range(len(table)))).events


def measure(table: pa.Table) -> Detection:
    """Run the pipeline, with default settings, over a table from `Shop.table(truth=True)`, and score its alerts."""
    scores, alerts = detect(events_of(table), Settings())
    raised, changed = np.isin(np.arange(len(table)), list(alerts)), table["changed"].to_numpy() > 0
    users = table["user_id"].combine_chunks().dictionary_encode().indices.to_numpy()
    histories = np.split(np.argsort(users, kind="stable"), np.cumsum(np.bincount(users))[:-1])
    changes = [rows[changed[rows].argmax() :] for rows in histories if changed[rows].any()]
    unchanged = [rows for rows in histories if not changed[rows].any()]
    peaks, quiet_peaks = (
        np.array([np.fmax.reduce(scores[rows[:WATCHED_EVENTS]], initial=-np.inf) for rows in spans])
        for spans in (changes, [rows[len(rows) // 2 :] for rows in unchanged])
    )
    quiet = np.concatenate(unchanged)
    return Detection(
        alerted_within_20=float(np.mean([raised[rows[:WATCHED_EVENTS]].any() for rows in changes])),
        alerted_by_the_end=float(np.mean([raised[rows].any() for rows in changes])),
        caught_within_20=caught(peaks, quiet_peaks, 0.05),
        events_between_false_alerts=float(len(quiet) / max(raised[quiet].sum(), 1)),
    )


def main() -> None:
    sudden = SUDDEN.table(truth=True)
    ticks = pa.array(SUDDEN.start + np.arange(len(sudden)))
    cases = {
        "sudden": sudden,
        "sudden, no pauses": sudden.drop_columns("timestamp").append_column("timestamp", ticks),
        "sudden, no behaviours": sudden.drop_columns("behaviour"),
        "sudden, no background": sudden.drop_columns([*BACKGROUND_CATEGORIES, *BACKGROUND_NUMBERS]),
        "sudden, 3,000 topics": replace(SUDDEN, topics=3000, actions=20_000).table(truth=True),
        "gradual": GRADUAL.table(truth=True),
    }
    for name, table in cases.items():
        print(f"{name}:", *(f"{field} {value:.3f}" for field, value in vars(measure(table)).items()), flush=True)


if __name__ == "__main__":
    main()

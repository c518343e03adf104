from dataclasses import replace

import numpy as np
import pyarrow as pa

from trailcast.config import Settings
from trailcast.evaluation.drift import detect
from trailcast.evaluation.drift_planted import GRADUAL, SUDDEN, events_of, measure
from trailcast.simulator import Shop

# Weights on each of fifteen visits, after the paper's Table 2.
TABLE_2 = {
    "clothing": [34, 34, 27, 22, 23, 31, 28, 19, 20, 19, 24, 26, 26, 23, 24],
    "ornaments": [23, 26, 20, 10, 8, 7, 2, 0, 0, 0, 0, 0, 0, 0, 0],
    "beauty": [0, 0, 0, 9, 13, 16, 16, 9, 3, 2, 0, 0, 0, 0, 0],
    "baby": [0, 0, 0, 0, 0, 0, 0, 0, 1, 10, 13, 26, 29, 37, 54],
    "sports": [0, 0, 0, 0, 5, 9, 13, 16, 12, 15, 12, 17, 23, 30, 35],
    "amusement": [19, 26, 25, 16, 10, 7, 0, 0, 0, 0, 0, 0, 0, 0, 0],
}


def name_the_change(*alerts):
    before, after = ({each["topic"] for alert in alerts for each in alert[side]} for side in ("before", "after"))
    return {"clothing", "ornaments", "amusement"} <= before and {"baby", "sports"} <= after


def test_sudden_changes_are_alerted_soon_and_unchanged_users_at_the_configured_rate():
    detection = measure(SUDDEN.table(truth=True))
    assert detection.alerted_within_20 >= 0.9
    assert 200 < detection.events_between_false_alerts < 800


def test_gradual_changes_are_alerted_by_the_end():
    detection = measure(replace(GRADUAL, users=400).table(truth=True))
    assert detection.alerted_by_the_end >= 0.8
    assert 200 < detection.events_between_false_alerts < 800


def test_a_new_parent_in_the_shop_gets_an_alert_that_names_the_change():
    _, alerts = detect(events_of(Shop(users=100, visits=30, new_parent=True).table()), Settings())
    assert any(name_the_change(alert) for alert in alerts.values() if alert["user_id"] == "u0")


def test_a_lone_user_who_follows_table_2_gets_alerts_that_name_the_change():
    clicks = 100
    random, visits = np.random.default_rng(0), np.transpose(list(TABLE_2.values()))
    topics = np.concatenate([random.choice(list(TABLE_2), clicks, p=visit / visit.sum()) for visit in visits])
    numbers = np.arange(len(topics))
    times = Shop().start + numbers // clicks * 86_400_000 + numbers * 10_000
    table = pa.table({"user_id": ["ann"] * len(topics), "action": topics, "timestamp": times})
    assert name_the_change(*detect(events_of(table), Settings())[1].values())

from dataclasses import replace

import numpy as np
import pytest

from tests import drift_support
from tests.drift_support import by_name, new_users
from trailcast.config import Settings
from trailcast.evaluation.drift import detect
from trailcast.evaluation.drift_planted import GRADUAL, SUDDEN, events_of, measure
from trailcast.simulator import Shop

# Table 2 of Xu (2014): one user's weights on each of fifteen visits. Its maternal-infant is the shop's baby, its
# ornament is ornaments, and its digital is empty throughout.
TABLE_2 = {
    "clothing": [3.44, 3.43, 2.65, 2.21, 2.32, 3.11, 2.76, 1.94, 2.02, 1.88, 2.36, 2.58, 2.61, 2.29, 2.39],
    "ornaments": [2.31, 2.62, 1.98, 0.96, 0.83, 0.72, 0.2, 0, 0, 0, 0, 0, 0, 0, 0],
    "hairdressing": [0, 0, 0, 0.86, 1.32, 1.56, 1.63, 0.94, 0.32, 0.18, 0, 0, 0, 0, 0],
    "household": [0, 0, 0, 0, 0, 0, 0, 0, 0.2, 0.3, 0.4, 0.4, 0.3, 0.4, 0.4],
    "baby": [0, 0, 0, 0, 0, 0, 0.03, 0.04, 0.05, 0.98, 1.32, 2.63, 2.91, 3.67, 5.41],
    "food": [0.36, 0.36, 0.52, 0, 1.33, 0, 0, 1.89, 1.75, 0, 1.98, 0, 0.43, 0, 0.96],
    "sports": [0, 0, 0, 0, 0.53, 0.92, 1.31, 1.62, 1.18, 1.53, 1.21, 1.67, 2.28, 3.02, 3.52],
    "amusement": [1.89, 2.64, 2.53, 1.62, 0.98, 0.67, 0, 0, 0, 0, 0, 0, 0, 0, 0],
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


@pytest.mark.parametrize(("clicks", "named_in_full"), [(10, 0.7), (100, 0.95)])
def test_a_lone_user_who_follows_table_2_gets_alerts_that_name_the_change(clicks, named_in_full):
    """The paper speaks both of 150 pages and of 100 samples a visit. The clicks are drawn, so there are 40 users."""
    visits, pause = np.transpose(list(TABLE_2.values())), np.where(np.arange(15 * clicks) % clicks, 10, -1)
    outcomes = []
    for random in np.random.default_rng(0).spawn(40):
        topics = np.concatenate([random.choice(list(TABLE_2), clicks, p=visit / visit.sum()) for visit in visits])
        alerts = drift_support.run(drift_support.detector(), new_users(), drift_support.clicks(topics, pause=pause))[1]
        outcomes.append([{side: main_topics(getattr(each, side)) for side in ("before", "after")} for each in alerts])
    assert np.mean([bool(alerts) for alerts in outcomes]) >= 0.95
    assert np.mean([name_the_change(*alerts) for alerts in outcomes]) >= named_in_full


def main_topics(weights):
    return [{"topic": topic} for topic in by_name(weights[:5], TABLE_2)]

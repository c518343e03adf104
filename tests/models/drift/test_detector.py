import math
import pickle
from collections import Counter

import numpy as np
import pytest

from tests.drift_support import by_name, clicks, crowd, detector, new_users, part, run, step
from trailcast.models.drift import threshold

USERS, REFITS = 100, (4000, 8000, 12_000)
CHANGE = "abc" * 20 + "xyz" * 40


@pytest.fixture(scope="module")
def stream():
    return crowd(USERS, 150)


@pytest.fixture(scope="module")
def whole(stream):
    return run(detector(), new_users(USERS), stream, refits=REFITS)


@pytest.mark.parametrize("name", ["default", "hsmm", "sliding-window", "gradual-forgetting"])
def test_there_is_no_score_until_t0_and_a_change_raises_it(name):
    scores, _ = run(detector(detector=name, min_steps=30), new_users(), clicks(CHANGE))
    assert np.isnan(scores[:30]).all()
    assert scores[60:75].max() > scores[30:60].max() + 3


def test_one_change_gives_one_alert_and_then_the_profile_settles():
    model, users = detector(), new_users()
    _, [alert] = run(model, users, clicks(CHANGE))
    assert 60 < alert.row < 80
    assert set(list(by_name(alert.before, "abcxyz"))[:3]) == set("abc")
    assert set(list(by_name(alert.after, "abcxyz"))[:3]) == set("xyz")
    assert set(by_name(model.interests(users[0]), "abcxyz")) == set("xyz")


def test_an_excursion_leaves_the_profile_as_it_was():
    model, users = detector(), new_users()
    _, alerts = run(model, users, clicks("abc" * 40 + "xyz" * 5 + "abc" * 10))
    assert len(alerts) <= 1
    assert set(list(by_name(model.interests(users[0]), "abcxyz"))[:3]) == set("abc")
    assert users[0]["length"] == 165


@pytest.mark.parametrize(("hours", "alerts"), [(0, 2), (1, 2), (3, 1)])
def test_a_cooldown_silences_a_second_change(hours, alerts):
    assert len(run(detector(cooldown_hours=hours), new_users(), clicks(CHANGE + "klm" * 10))[1]) == alerts


def test_some_topics_are_never_named():
    model, users = detector(never_named=("a", "x")), new_users()
    _, [alert] = run(model, users, clicks(CHANGE))
    assert set(by_name(alert.before + alert.after + model.interests(users[0]), "abcxyz")) == set("bcyz")


def test_a_late_event_is_answered_and_changes_nothing():
    model, users = detector(), new_users()
    scores, _ = run(model, users, clicks("abc" * 10))
    before = users.tobytes(), pickle.dumps(model.checkpoint())
    assert step(model, clicks("x", teaches=False, age=30), users).scores[0] == scores[-1]
    assert (users.tobytes(), pickle.dumps(model.checkpoint())) == before


def test_a_short_visit_leaves_little_to_store():
    users = new_users()
    step(detector(), clicks("abc"), users)
    stored = np.zeros(users.shape, users.dtype)  # a plain copy leaves the padding between fields unset
    stored[:] = users
    assert np.count_nonzero(stored.view(np.int64)) <= 8


def test_results_depend_neither_on_batches_nor_on_later_events(stream, whole):
    cuts = np.random.default_rng(0).integers(1, 13_000, 50).tolist()
    scores, alerts = run(detector(), new_users(USERS), part(stream, 0, 13_000), cuts, REFITS)
    np.testing.assert_array_equal(scores, whole[0][:13_000])
    assert alerts == [alert for alert in whole[1] if alert.row < 13_000] != []


@pytest.mark.parametrize("restores_first", [False, True])
def test_another_process_goes_on_exactly_from_what_was_saved_until_it_refits(stream, whole, restores_first):
    first, second, users = detector(), detector(), new_users(USERS)
    run(first, users, part(stream, 0, 8000), refits=REFITS[:1])
    fitted = pickle.loads(pickle.dumps(first.refit()))()
    first.adopt(fitted)
    run(first, users, part(stream, 8000, 9000))
    if not restores_first:
        second.adopt(fitted)
    second.restore(first.checkpoint())
    second.adopt(fitted)
    second.add_shard(0, 1, [users])
    assert len(second.sample.histories) > 0.9 * USERS
    scores, alerts = run(second, users, part(stream, 9000, REFITS[-1]))
    np.testing.assert_array_equal(scores, whole[0][9000 : REFITS[-1]])
    expected = [alert.row for alert in whole[1] if 9000 <= alert.row < REFITS[-1]]
    assert [alert.row + 9000 for alert in alerts] == expected != []


def test_a_refit_waits_for_new_histories(stream):
    model = detector()
    assert model.refit() is None
    run(model, new_users(USERS), part(stream, 0, 4000), refits=[4000])
    assert model.refit() is None


@pytest.mark.parametrize("topics", [1, 50_000])
def test_scores_are_finite_whatever_the_number_of_topics(topics):
    names = np.random.default_rng(0).integers(topics, size=12_000).astype(str)
    stream = clicks(names, np.arange(12_000) % 50, pause=-1, age=np.inf)
    scores, alerts = run(detector(), new_users(50), stream, refits=[3000, 9000])
    assert np.isfinite(scores[1000:]).all()
    assert len(alerts) < 12_000 / 100


@pytest.mark.parametrize("events", [100, 400])
def test_the_threshold_finds_the_configured_rate(events):
    model = detector(events_between_false_alerts=events)
    _, alerts = run(model, new_users(200), crowd(200, 300), refits=[8000, 18_000, 40_000])
    assert events / 2 < 200 * 300 / len(alerts) < events * 2


def test_the_threshold_does_not_take_clear_changes_for_false_alerts():
    def calibrated(changes):
        calibration = threshold.first_calibration(400).view(np.recarray)
        caught = np.clip((20 - threshold.LEVELS) / 10, 0, 1)
        threshold.adopt(calibration, 1, caught)
        calibration.allowed, calibration.events = 100, -1
        calibration.crossings = 100 * np.exp(4 - threshold.LEVELS) + changes * caught
        threshold.observe(calibration[0], new_users().view(np.recarray)[0], counts=True)
        return calibration.threshold[0]

    assert 3.5 < calibrated(0) <= 4
    assert calibrated(500) == calibrated(0)


def test_the_threshold_stays_up_while_all_visitors_are_new():
    model = detector()
    _, alerts = run(model, new_users(200), crowd(200, 28), refits=[5000])
    assert model.checkpoint()["calibration"]["threshold"] >= 1
    assert len(alerts) <= 1


def hellinger(topics):
    new, old = Counter(topics[-15:]), Counter(topics[:-15])
    return 1 - sum(math.sqrt(new[topic] / 15 * old[topic] / old.total()) for topic in new)


def cosine(topics):
    ages = np.arange(len(topics))[::-1]
    quick, slow = np.bincount(topics, 0.9**ages), np.bincount(topics, 0.98**ages * (ages >= 8))
    return 1 - quick @ slow / np.linalg.norm(quick) / np.linalg.norm(slow)


@pytest.mark.parametrize(("name", "distance"), [("sliding-window", hellinger), ("gradual-forgetting", cosine)])
def test_the_baselines_equal_their_definitions(name, distance):
    topics = np.random.default_rng(0).integers(6, size=60)
    model = detector(detector=name, events_between_false_alerts=10**9)
    scores, _ = run(model, new_users(), clicks(topics.astype(str)))
    np.testing.assert_allclose(scores[20:] / 16, [distance(topics[:end]) for end in range(21, 61)], atol=1e-5)

import numpy as np

from tests.drift_support import clicks, crowd, detector, new_users, step
from trailcast.models.drift import steps
from trailcast.models.drift.splices import make_splices
from trailcast.models.drift.topic_model import fit_topics


def test_a_splice_s_time_on_page_matches_its_pauses_as_a_real_path_s_does():
    model = detector(events_between_false_alerts=10**9)
    step(model, crowd(20, 60), new_users(20))
    splices = make_splices(model.sample.histories, 50, np.random.default_rng(0))
    for segment, length in zip(splices.steps, splices.length, strict=True):
        seconds = np.array([-1, 0, 2, 5, 12, 30, 75, 200])[steps.pause(segment[:length])]
        expected = 1 + 0.5 * (seconds[1:] >= 30) + 0.5 * (seconds[1:] >= 75)
        np.testing.assert_array_equal(steps.attention(segment[: length - 1]), expected)


def test_a_topic_s_reach_and_loyalty():
    model, users = detector(), new_users(40)
    for user in range(40):  # all keep to one topic, and half pass through another at first
        step(model, clicks("b" * (user % 2) + "a" * 19, user), users)
    fitted = fit_topics(users["steps"])
    np.testing.assert_allclose(fitted["reach"][1:], [1, 0.5], atol=0.02)
    np.testing.assert_allclose(fitted["loyalty"][1:], [1, 0], atol=0.12)

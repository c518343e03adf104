import numpy as np
import pytest
from pydantic import ValidationError

from tests.drift_support import by_name, clicks, detector, new_users, step
from trailcast.config.drift import DriftSettings
from trailcast.kernels.keys import key_of
from trailcast.models.drift import background

CLICK, SCROLL, BOOKMARK, SAVE, CART, BUY = range(6)
BEHAVIOUR_ONLY = {"theta_background": 0, "theta_behaviour": 1, "theta_path": 0}


def interests_after(stream, names, age=0, **settings):
    model, users = detector(**settings), new_users()
    step(model, stream, users)
    return by_name(model.interests(users[0], age), names)


def test_the_weights_follow_the_formula():
    weights = interests_after(clicks("ab", behaviour=[BUY, CLICK]), "ab")
    # With no background, its θ of 0.1 is shared out.
    a = (0.6 * 5 / 6 + 0.3 * 0.85 / 1.85) / 0.9
    assert weights == pytest.approx({"a": a, "b": 1 - a})


def test_scrolls_and_time_on_page_add_to_the_step_that_they_follow():
    stream = clicks("aabc", behaviour=[CLICK, SCROLL, CLICK, CLICK], navigation=[1, 0, 1, 1], pause=[-1, 1, 1, 100])
    assert interests_after(stream, "abc", **BEHAVIOUR_ONLY) == pytest.approx(
        {"a": 1.5 / 4.5, "b": 2 / 4.5, "c": 1 / 4.5}
    )


def test_behaviour_weights_can_be_set():
    stream = clicks("ab", behaviour=[SAVE, CLICK])
    assert interests_after(stream, "ab", behaviour_weights={"save": 7}, **BEHAVIOUR_ONLY)["a"] == pytest.approx(7 / 8)


def test_a_profile_outlasts_sessions_and_a_flood_of_passing_topics():
    topics = [topic for number in range(150) for topic in ("a", f"passing {number}")]
    weights = interests_after(clicks(topics, pause=-1), topics, **BEHAVIOUR_ONLY)
    assert weights["a"] == pytest.approx(0.5, abs=0.02)


def test_earlier_weights_leave_out_the_latest_steps():
    assert interests_after(clicks("aabb"), "ab", age=2) == {"a": pytest.approx(1)}
    assert interests_after(clicks("aabb"), "ab", age=4) == {}


def test_a_new_user_starts_from_what_similar_users_read():
    model, users = detector(), new_users(203)
    young = np.repeat(np.arange(200) % 2 == 0, 2)
    step(
        model,
        clicks(np.where(young, "games", "garden"), np.repeat(np.arange(200), 2), age=np.where(young, 20, 44)),
        users,
    )
    step(model, clicks(["home"] * 3, [200, 201, 202], age=[19, 31, 46]), users)
    games, garden = np.transpose(
        [
            [by_name(model.interests(user), ["games", "garden", "home"]).get(topic, 0) for topic in ("games", "garden")]
            for user in users[200:]
        ]
    )
    assert games[0] > games[1] > games[2] == 0
    assert garden[2] > garden[1] > garden[0] == 0
    assert games + garden == pytest.approx([0.1] * 3)


def test_a_background_is_kept_when_later_events_lack_it():
    model, users = detector(), new_users(2)
    step(model, clicks("aa", 0, region=key_of("north")), users)
    step(model, clicks("bb", 1, region=[key_of("north"), 0]), users)
    assert "a" in by_name(model.interests(users[1]), "ab")


@pytest.mark.parametrize("field", range(6))
def test_memberships_sum_to_one(field):
    for code in range(1, 64 if field < 4 else 256):
        sets, degrees = zip(*(background.membership(code, field, side) for side in range(2)), strict=True)
        assert sum(degrees) == pytest.approx(1)
        assert all(which // 64 == field for which in sets)


def test_the_thetas_must_sum_to_one():
    with pytest.raises(ValidationError, match="sum to 1"):
        DriftSettings(theta_path=0.5)

import numpy as np
import pytest

from tests.drift_support import by_name, clicks, detector, new_users, run

CHANGE = "abc" * 20 + "xyz" * 20


@pytest.mark.parametrize("move", [10, 62, 72, 100])
def test_a_move_to_another_device_changes_no_score_and_no_alert(move):
    expected, [alert] = run(detector(), new_users(), clicks(CHANGE))
    model, users = detector(), new_users(2)
    first, early = run(model, users, clicks(CHANGE[:move]))
    model.inherit(users[1], users[0], is_richer=True)
    second, late = run(model, users, clicks(CHANGE[move:], user=1, start=60_000 * move))
    np.testing.assert_array_equal(np.concatenate([first, second]), expected)
    assert [each._replace(row=0) for each in early + late] == [alert._replace(row=0)]


@pytest.mark.parametrize(("own", "others"), [("xyz" * 7, "abc" * 20), ("abc" * 20, "xyz" * 7)])
def test_two_histories_add_up_and_raise_no_alert(own, others):
    model, users = detector(theta_background=0, theta_behaviour=1, theta_path=0), new_users(2)
    run(model, users, clicks(others))
    run(model, users, clicks(own, user=1, start=10**9))
    model.inherit(users[1], users[0], is_richer=len(others) > len(own))
    weights = by_name(model.interests(users[1]), "abcxyz")
    assert weights == pytest.approx(dict.fromkeys("abc", 20 / 81) | dict.fromkeys("xyz", 7 / 81), abs=0.01)
    assert run(model, users, clicks("abc" * 10, user=1, start=2 * 10**9))[1] == []


def test_a_return_to_the_first_device_counts_nothing_twice():
    model, users = detector(), new_users(2)
    run(model, users, clicks("abc" * 5))
    model.inherit(users[1], users[0], is_richer=True)
    run(model, users, clicks("xyz", user=1))
    model.inherit(users[0], users[1], is_richer=True)
    assert model.interests(users[0]) == model.interests(users[1])


def test_forgetting_a_person_who_has_moved_empties_the_sample_of_them_alone():
    model, users = detector(), new_users(3)
    run(model, users, clicks("klm" * 10, user=2, start=5))
    strangers = model.sample.histories.tobytes()
    run(model, users, clicks("abc" * 60))
    run(model, users, clicks("xyz" * 30, user=1, start=10**9))
    model.inherit(users[1], users[0], is_richer=True)
    run(model, users, clicks("abc" * 30, user=1, start=2 * 10**9))
    model.forget(users[0])
    model.forget(users[1])
    assert model.sample.histories.tobytes() == strangers != b""
    model.drop_shard(0)
    assert not model.sample.words.any()

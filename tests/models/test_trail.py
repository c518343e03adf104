import numpy as np
import pytest

from trailcast.kernels.keys import key_of
from trailcast.models.trail import HISTORY, TRAIL, begin_session, extend, seen_long_ago


@pytest.mark.parametrize("steps", [HISTORY, HISTORY + 3])
def test_the_filter_holds_what_has_left_the_history_in_this_session_only(steps):
    trail, actions = np.zeros(1, TRAIL).view(np.recarray)[0], [key_of(f"page {page}") for page in range(steps + 1)]
    extend(trail, actions[0], actions[0])
    begin_session(trail)
    for action in actions[1:]:
        extend(trail, action, action)
    assert [action for action in actions if seen_long_ago(trail, action)] == actions[1 : 1 + steps - HISTORY]

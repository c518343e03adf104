"""What every predictor in the settings must do. A new one is tested by being listed there."""

from typing import get_args

import numpy as np
import pytest

from tests.predictor_support import Site, random_sessions
from trailcast.config.model import ModelSettings
from trailcast.models.markov.counts import CountChanges

pytestmark = pytest.mark.parametrize("predictor", get_args(ModelSettings.model_fields["predictor"].annotation))


def best(chances):
    return next(iter(chances))


def test_it_offers_nothing_before_it_has_seen_anything(predictor):
    assert Site(predictor).predict("ab") == {}


def test_it_learns_a_cycle(predictor):
    site = Site(predictor)
    site.learn(["abcabcab"] * 200)
    assert [best(site.predict(path)) for path in ("a", "ab", "abc")] == ["b", "c", "a"]
    assert site.predict("ab")["c"] > 0.9


@pytest.mark.parametrize("actions", ["abc", [chr(0x100 + code) for code in range(60)]])
def test_offers_are_distinct_probabilities_best_first(predictor, actions):
    offers = Site(predictor, "country", top=30).learn(random_sessions(0, 300, actions), "PL")
    assert np.all(np.diff(offers.probabilities) <= 0)
    assert offers.probabilities.min() >= 0
    assert offers.probabilities.sum(axis=1).max() <= 1.001
    assert all(len(set(row[row != 0])) == np.count_nonzero(row) for row in offers.actions)


def test_neither_batches_nor_later_events_nor_questions_change_a_prediction(predictor):
    sessions, site = random_sessions(1, 200), Site(predictor)
    parts = [site.learn(sessions[:70])]
    site.predict("abc")
    parts.append(site.learn(sessions[70:150]))
    chances = np.concatenate([part.probabilities for part in parts])
    np.testing.assert_array_equal(chances, Site(predictor).learn(sessions).probabilities[: len(chances)])


def test_its_changes_and_what_it_learned_rebuild_it(predictor):
    site, copy, log = Site(predictor), Site(predictor), []
    site.learn(random_sessions(2, 150), record_changes=lambda changes: log.append(changes.copy()))
    for change in np.concatenate(log):
        copy.model.site.counts.absorb(
            CountChanges(*(np.array([change[name]]) for name in CountChanges._fields)), new=True
        )
    copy.model.site.names = site.model.site.names
    copy.model.next_action.restore(site.model.next_action.checkpoint())
    for path in ("a", "cb", "abca"):
        assert copy.predict(path) == pytest.approx(site.predict(path), abs=1e-3)


def test_each_category_gets_its_own_answer(predictor):
    site = Site(predictor, "country")
    for _ in range(150):
        site.learn(["ab"] * 3, "PL")
        site.learn(["ac"] * 2, "DE")
    assert [best(site.predict("a", country)) for country in ("PL", "DE")] == ["b", "c"]


def test_a_new_category_is_answered_from_all_sessions(predictor):
    site = Site(predictor, "country")
    site.learn(["ab"] * 200, "PL")
    assert best(site.predict("a", "NZ")) == best(site.predict("a")) == "b"


def test_only_a_first_order_model_forgets_the_step_before_last(predictor):
    site = Site(predictor)
    site.learn(["axb", "axb", "cxd"] * 300)
    assert best(site.predict("cx")) == ("b" if predictor == "first-order" else "d")

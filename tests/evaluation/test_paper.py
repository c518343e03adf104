"""The paper's protocol must find what the simulator plants, and nothing else."""

import numpy as np
import pytest

from trailcast.config import Settings
from trailcast.evaluation.paper import run_protocol
from trailcast.evaluation.recording import Log, log_of, record, with_model
from trailcast.evaluation.split import Splitter, sample_paths
from trailcast.ingest.decoder import Decoder
from trailcast.ingest.origin import FileOrigin
from trailcast.simulator import Shop
from trailcast.simulator.pages import EXPERT_TOOLS

SETTINGS = with_model(Settings(), predictor="first-order")
PREDICTORS = ["first-order", "ctw", "pst"]


def protocol_on(shop):
    table = shop.table()
    batches = [Decoder(SETTINGS.input).decode_table(table, FileOrigin("shop", range(len(table)))).events]
    return run_protocol(log_of(batches, record(batches, SETTINGS), SETTINGS), SETTINGS, 10_000, 10, 0, print)


def log_of_sessions(sessions):
    session = np.repeat(np.arange(len(sessions)), [len(actions) for actions in sessions])
    action = np.concatenate(sessions)
    zeros, names = np.zeros_like(action), {key: str(key) for key in action.tolist()}
    return Log(session, zeros, action, zeros, zeros == 0, np.zeros((len(action), 3), np.int64), names)


@pytest.fixture(scope="module")
def results():
    return protocol_on(Shop(users=3000, visits=1, actions=16))


def context(results, name):
    return next(context for context in results.contexts if context.name == name)


@pytest.mark.parametrize("name", ["community", "cluster"])
def test_the_planted_experts_are_found_and_help_all_three_predictors(results, name):
    found = context(results, name)
    assert found.helps == PREDICTORS
    experts = max(
        found.categories, key=lambda category: category.predictors["first-order"].improvement * category.share
    )
    assert set(experts.typical_actions) <= set(EXPERT_TOOLS)
    assert 0.2 < experts.share < 0.4


@pytest.mark.parametrize("name", ["country", "continent", "device", "random"])
def test_what_is_not_planted_gives_no_gain(results, name):
    assert context(results, name).helps == []


def test_geography_helps_once_it_is_planted():
    results = protocol_on(Shop(users=1000, visits=1, actions=16, country_effect=1.2))
    assert context(results, "country").helps == PREDICTORS
    assert context(results, "device").helps == []


def test_the_weighted_sum_is_equation_six(results):
    country = context(results, "country")
    assert sum(category.share for category in country.categories) == pytest.approx(1)
    weighted = sum(category.share * category.predictors["ctw"].local.mean for category in country.categories)
    assert country.weighted_sum["ctw"].local.mean == pytest.approx(weighted, abs=0.002)


def test_random_categories_halve_until_they_are_small_and_accuracy_falls(results):
    sizes = [split.sessions for split in results.random_splits]
    assert sizes == [sizes[0] // 2**halvings for halvings in range(len(sizes))]
    assert sizes[-1] < 100 <= sizes[-2]
    assert all(results.random_splits[-1].accuracy[name].mean < results.overall[name].mean for name in PREDICTORS)


def splitter_of(sessions):
    log, random = log_of_sessions(sessions), np.random.default_rng(0)
    splitter = Splitter(sample_paths(log, 1000, random), log.names, SETTINGS, random)
    splitter.split()
    return splitter


@pytest.mark.parametrize("predictor", PREDICTORS)
def test_nothing_is_learned_from_a_test_session(predictor):
    keys = np.random.default_rng(0).integers(1, 2**62, (100, 2))
    splitter = splitter_of([np.tile(pair, 10) for pair in keys])
    assert len(splitter.questions) == 20 * 19
    assert not splitter.hits(predictor).any()


def test_a_session_is_aligned_from_its_steps_so_far():
    a, b, c, d, e = np.random.default_rng(0).integers(1, 2**62, 5)
    splitter = splitter_of([[a, b, c, b, c, b, c, b]] * 150 + [[a, d, e, d, e]] * 50)
    first_steps = np.flatnonzero(splitter.paths.action == a)
    for found in splitter.categories.T[:2]:
        assert len(set(found[first_steps])) == 1
        assert found[first_steps[0] + 2] != found[first_steps[-1] + 2]


def test_a_few_sessions_are_not_judged():
    assert run_protocol(log_of_sessions([[1, 2]] * 49 + [[3]] * 99), SETTINGS, 1000, 10, 0, print) is None

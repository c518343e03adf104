from collections import Counter, defaultdict
from itertools import combinations, pairwise

import numba
import numpy as np
import pytest

from tests.pipeline_support import click, feed
from trailcast.config import Settings
from trailcast.kernels.keys import key_of, keys_of
from trailcast.models.contexts.agglomeration import agglomerate, fit
from trailcast.models.contexts.clusters import Clusters, align
from trailcast.models.site import Site
from trailcast.models.trail import TRAIL, extend
from trailcast.pipeline import views
from trailcast.simulator import Shop


@numba.njit
def take_step(aligner, trail, action):
    extend(trail[0], action, action)
    return align(aligner, trail[0])


def walk(clusters, actions):
    trail = np.zeros(1, TRAIL)
    trail["fits"] = [0, 99, 0, 0]  # left by an earlier session
    return [take_step(clusters.aligner, trail, action) for action in actions]


def aligned(fitted, actions):
    clusters = Clusters(Site(Settings()))
    clusters.adopt(fitted)
    return walk(clusters, actions)


def expected_hits(counts, prior):
    """Equation 7 times the number of steps, for three actions, with four visits' worth of prior."""
    return sum(row.sum() * max(row + weights) / (row.sum() + 4) for row, weights in zip(counts, prior, strict=True))


@pytest.mark.parametrize("seed", range(5))
def test_each_merge_is_the_one_that_keeps_expected_accuracy_highest(seed):
    random = np.random.default_rng(seed)
    counts = random.exponential(2, (12, 3, 3)).astype(np.float32)
    prior = 4 * random.dirichlet([1, 1, 1], 3).astype(np.float32)
    groups = [[session] for session in range(12)]
    while len(groups) > 3:
        options = ([a + b] + [g for g in groups if g not in (a, b)] for a, b in combinations(groups, 2))
        groups = max(options, key=lambda option: sum(expected_hits(counts[g].sum(axis=0), prior) for g in option))
    found = agglomerate(counts.reshape(12, 9).T.copy(), np.array([0, 3, 6]), prior.ravel(), 3)
    assert sorted(np.flatnonzero(found == cluster).tolist() for cluster in range(3)) == sorted(map(sorted, groups))


@pytest.fixture(scope="module")
def visits():
    events, paths = Shop(users=1600, visits=1, actions=16).table(truth=True), defaultdict(list)
    actions = keys_of(events["action"].combine_chunks())
    for row, action in zip(events.select(["user_id", "expert"]).to_pylist(), actions, strict=True):
        paths[row["user_id"], row["expert"]].append(action)
    return [(path, expert) for (_, expert), path in paths.items() if len(path) > 4]


def test_clusters_separate_experts_from_novices(visits):
    fitted = fit([path for path, _ in visits[:400]], Clusters(Site(Settings())).fitted)
    members = defaultdict(Counter)
    for path, expert in visits[400:700]:
        members[aligned(fitted, path)[-1]][expert] += 1
    assert sum(max(kinds.values()) for kinds in members.values()) > 0.95 * 300


def test_the_experts_keep_their_cluster_through_a_refit(visits):
    first = fit([path for path, _ in visits[:400]], Clusters(Site(Settings())).fitted)
    second = fit([path for path, _ in visits[400:800]], first, seed=1)
    experts = [path for path, expert in visits[800:] if expert]
    assert np.mean([aligned(first, path)[-1] == aligned(second, path)[-1] for path in experts]) > 0.9


def test_clusters_follow_a_site_that_changes_entirely():
    before = fit([[1, 2, 1, 2]] * 40, Clusters(Site(Settings())).fitted)
    after = fit([[5, 6, 7, 6, 7]] * 20 + [[5, 7, 8, 7, 8]] * 20, before)
    assert aligned(after, [5, 6, 7])[-1] != aligned(after, [5, 7, 8])[-1]


def test_too_few_sessions_leave_sessions_without_a_cluster():
    assert aligned(fit([[1, 2], [3], []], Clusters(Site(Settings())).fitted), [1, 2]) == [0, 0]


def test_a_refit_learns_from_real_sessions_only_and_then_waits(run):
    clusters = run.model.clusters
    clusters.refit = lambda: None
    feed(run, [click(f"u{user}", action) for user in range(200) for action in "abc"])
    del clusters.refit
    views.predict_path(run.model, ["x", "y"])
    clusters.site.events = 600
    clusters.adopt(clusters.refit()())
    assert set(map(tuple, clusters.fitted["transitions"].tolist())) == set(pairwise([0, *map(key_of, "abc")]))
    clusters.site.events = 900
    assert clusters.refit() is None

"""The paper's predictors against their definitions, worked out the slow way."""

import math
from collections import Counter, defaultdict
from itertools import product

import pytest

from tests.predictor_support import Site, random_sessions
from trailcast.models.markov import ctw, pst
from trailcast.models.markov.counts import FADE, SLOW
from trailcast.models.markov.suffixes import MAX_DEPTH

START = "^"


def suffixes(path):
    return [(START + path)[-size:] for size in range(1, min(len(path) + 1, MAX_DEPTH) + 1)]


def transitions(sessions):
    return [(session[:step], session[step]) for session in sessions for step in range(1, len(session))]


def count(counts, path, action):
    for suffix in suffixes(path):
        for other in counts[suffix]:
            counts[suffix][other] *= math.exp(-FADE[SLOW])
        counts[suffix][action] += 1


def counted(sessions):
    counts = defaultdict(Counter)
    for path, action in transitions(sessions):
        count(counts, path, action)
    return counts


def chances(row):
    return {action: weight / (row.total() + 1) for action, weight in row.items()}


def test_first_order_by_hand():
    site = Site("first-order")
    site.learn(["abac", "ab", "ca"])
    assert site.predict("ca") == pytest.approx({"b": 2 / 4, "c": 1 / 4}, abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_pst_predicts_from_the_longest_suffix_that_a_batch_learner_would_keep(seed):
    sessions, site = random_sessions(seed, 500), Site("pst")
    site.learn(sessions)
    counts = counted(sessions)

    def is_kept(suffix):
        row, parent = counts[suffix], counts[suffix[1:]]
        return row.total() >= pst.MIN_VISITS and any(
            weight / row.total() >= max(pst.MIN_PROBABILITY, pst.MIN_RATIO * parent[action] / parent.total())
            for action, weight in row.items()
        )

    tree = {suffix for suffix in counts if len(suffix) == 1 or is_kept(suffix)}
    assert {1, 2} <= set(map(len, tree))
    assert len(tree) < len(counts) / 2
    for path, _ in transitions(sessions[:40]):
        longest = max(tree & set(suffixes(path)), key=len)
        assert site.predict(path) == pytest.approx(chances(counts[longest]), abs=1e-3)


def prunings(node):
    """Every way to cut the tree below a node, as its leaves and its prior probability."""
    if len(node) == MAX_DEPTH or node.startswith(START):
        return [([node], 1)]
    below = product(*(prunings(older + node) for older in "ab" + START))
    return [([node], 1 / 2)] + [
        ([leaf for leaves, _ in parts for leaf in leaves], math.prod(prior for _, prior in parts) / 2)
        for parts in below
    ]


def estimates(counts, path, action):
    estimate = (counts[path[-1]][action] + ctw.UNSEEN) / (counts[path[-1]].total() + 1)
    for suffix in suffixes(path):
        row = counts[suffix]
        estimate = (row[action] + ctw.PSEUDO_COUNTS * estimate) / (row.total() + ctw.PSEUDO_COUNTS)
        yield suffix, estimate


@pytest.mark.parametrize("seed", range(3))
def test_ctw_is_the_bayesian_average_of_every_pruning(seed):
    sessions, site = random_sessions(seed, 40, "ab"), Site("ctw")
    site.learn(sessions)
    counts, likelihood = defaultdict(Counter), defaultdict(lambda: 1.0)
    for path, action in transitions(sessions):
        for suffix, estimate in list(estimates(counts, path, action)):
            likelihood[suffix] *= estimate
        count(counts, path, action)
    for path in ("a", "ba", "abb", "baab", "bbaba"):
        trees = [
            (leaves, prior * math.prod(likelihood[leaf] for leaf in leaves)) for leaves, prior in prunings(path[-1])
        ]
        for action, chance in site.predict(path).items():
            by_node = dict(estimates(counts, path, action))
            average = sum(weight * by_node.get(leaf, 0) for leaves, weight in trees for leaf in leaves)
            assert chance == pytest.approx(average / sum(weight for _, weight in trees), abs=2e-4)
        assert len(trees) == 677
        assert site.predict(path)

"""What the default pipeline learns, on sites whose true answers are known."""

import random

import numpy as np
import pytest

from tests.pipeline_support import MINUTE, click, feed, path
from trailcast.config import load_settings
from trailcast.pipeline import views
from trailcast.streams.local import LocalRun


def visits(sessions, walk, first=0, **fields):
    """One session a minute, each of a new user."""
    numbers = range(first, first + sessions)
    return [record for user in numbers for record in path(f"u{user}", walk(), user * MINUTE, **fields)]


def chances(run, actions):
    return {option.action: option.probability for option in views.predict_path(run.model, actions)["next"]}


def two_halves(dice):
    """Most sessions stay among the novices' pages. Some cross over to the experts'."""
    walk = dice.choices("cde", k=5)
    return walk[:2] + dice.choices("abf", k=6) if dice.random() < 0.2 else walk


def test_probabilities_match_a_second_order_site(run):
    dice = random.Random(0)

    def walk():
        start = dice.choice("ab")
        return [start, "hub", dice.choices("xy", (0.8, 0.2) if start == "a" else (0.3, 0.7))[0]]

    feed(run, visits(4000, walk))
    assert chances(run, ["a", "hub"])["x"] == pytest.approx(0.8, abs=0.05)
    assert chances(run, ["b", "hub"])["x"] == pytest.approx(0.3, abs=0.05)


def test_it_follows_a_site_whose_links_change(run):
    dice = random.Random(0)
    feed(run, visits(5000, lambda: ["home", dice.choices(["sale", "help"], (9, 1))[0]]))
    assert chances(run, ["home"])["sale"] > 0.8
    feed(run, visits(150, lambda: ["home", dice.choices(["new", "help"], (9, 1))[0]], first=5000))
    assert chances(run, ["home"])["new"] > 0.5


def test_sessions_align_to_communities_as_in_the_papers_example(run):
    dice = random.Random(0)
    feed(run, visits(600, lambda: two_halves(dice)))
    found = views.contexts_of(run.model)
    novice, expert = found.communities
    assert (sorted(novice.actions), sorted(expert.actions)) == (list("cde"), list("abf"))
    assert found.modularity > 0.3
    for walk in ("ceabbbaa", "ceabbbcc"):
        answers = feed(run, path(walk, walk, 700 * MINUTE))
        assert [p["context"] for p in answers] == [novice.id] * 2 + [expert.id] * 6


def test_communities_keep_their_identity_and_old_traffic_leaves_the_graph(run):
    dice = random.Random(0)
    feed(run, visits(600, lambda: two_halves(dice)))
    before = {community.id: sorted(community.actions) for community in views.contexts_of(run.model).communities}
    feed(run, visits(7000, lambda: dice.choices(dice.choice(["ABC", "abf", "abf", "de"]), k=12), first=600))
    after = {community.id: sorted(community.actions) for community in views.contexts_of(run.model).communities}
    assert before.keys() < after.keys()
    assert all(set(after[name]) & set(actions) for name, actions in before.items())
    graph = views.graph_of(run.model, 100)
    gone = [node["action"] for node in graph["nodes"]].index("c")
    assert (
        max((edge["probability"] for edge in graph["edges"] if edge["target"] == gone != edge["source"]), default=0)
        < 0.05
    )


def test_accuracy_does_not_dip_when_every_community_is_replaced(run):
    dice = random.Random(0)

    def top1(first):
        records = visits(600, lambda: [dice.choice("ab"), "hub", dice.choice("xxxy"), "end"], first)
        answers = feed(run, records)
        return np.mean(
            [
                bool(p["next"]) and p["next"][0]["action"] == r["action"]
                for p, r in zip(answers, records[1:], strict=False)
            ]
        )

    top1(0)
    before, fitted = top1(600), run.model.communities.fitted
    run.pipeline.adopt(
        "communities", fitted | {"numbers": 100 + np.arange(len(fitted["numbers"])), "issued": np.array(200)}
    )
    assert top1(1200) > before - 0.015


def test_a_context_that_matters_is_used_and_reported_and_the_others_are_not(run):
    dice, records = random.Random(0), []
    for user in range(3000):
        country, device = dice.choice(["PL", "JP"]), dice.choice(["phone", "desktop"])
        page = dice.choices("xy", (4, 1) if country == "PL" else (1, 4))[0]
        records += path(f"u{user}", ["home", page], user * MINUTE, country=country, device=device)
    answers = feed(run, records)
    firsts = {(r["country"], p["next"][0]["action"]) for r, p in zip(records[-400::2], answers[-400::2], strict=True)}
    assert firsts == {("PL", "x"), ("JP", "y")}
    useful = {report.context: report.useful for report in views.contexts_of(run.model).usefulness}
    assert (useful["country"], useful["continent"], useful["device"], useful["random"]) == (True, True, False, False)


def test_leaving_and_goals_are_learned_from_how_sessions_turn_out():
    dice, records = random.Random(0), []
    for user in range(8000):
        walk = ["home"]
        if dice.random() < 0.7:
            walk += ["help"] if dice.random() < 0.5 else ["cart", "thanks" if dice.random() < 0.6 else "home"]
        behaviours = ["buy" if page == "thanks" else "click" for page in walk]
        records += [
            click(f"u{user}", page, user * MINUTE + at, behaviour=behaviours[at]) for at, page in enumerate(walk)
        ]
    with LocalRun(load_settings(model={"goals": ["buy", "help"]})) as run:
        feed(run, records)
        home, cart = views.predict_path(run.model, ["home"]), views.predict_path(run.model, ["home", "cart"])
    assert home["end_probability"] == pytest.approx(0.3, abs=0.05)
    assert home["goals"] == pytest.approx({"buy": 0.7 * 0.5 * 0.6, "help": 0.7 * 0.5}, abs=0.05)
    assert cart["end_probability"] < 0.05
    assert cart["goals"] == pytest.approx({"buy": 0.6, "help": 0}, abs=0.05)

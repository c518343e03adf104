"""The whole pipeline, on seeded logs of every awkward shape. `make test-bounds` runs these with bounds checks on."""

import random

import pytest

from tests.pipeline_support import SECOND, click, counts_of, feed, true_counts
from trailcast.config import load_settings
from trailcast.pipeline import views
from trailcast.streams.local import LocalRun

EVENTS = 2500


def sparse_catalogue(dice):
    return [dice.randrange(dice.choice([30, 40_000])) for _ in range(dice.randrange(1, 7))]


def chain(dice):
    start = dice.randrange(300)
    return range(start, start + dice.randrange(1, 9))


def star(dice):
    return [page for _ in range(dice.randrange(1, 5)) for page in (0, dice.randrange(1, 500))]


def one_action(dice):
    return [0] * dice.randrange(1, 120)


def one_user(dice):
    return [dice.randrange(50) for _ in range(EVENTS)]


def one_click_each(dice):
    return [dice.randrange(100)]


def all_ties(dice):
    """Each session goes once round a ring of pages that nobody else visits."""
    ring = dice.getrandbits(40) * 4
    return [ring, ring + 1, ring + 2, ring + 3, ring]


def long_histories(dice):
    return [int(dice.paretovariate(0.4)) for _ in range(dice.randrange(24, 130))]


SHAPES = [sparse_catalogue, chain, star, one_action, one_user, one_click_each, all_ties, long_histories]


def log_of(shape, seed):
    """Sessions that overlap. The seed also decides whether times tie, and whether events have topics and behaviours."""
    dice, records, user = random.Random(seed), [], 0
    pause, has_extras = [SECOND, 0, 20 * SECOND][seed % 3], seed % 2
    while len(records) < EVENTS:
        user += 1
        for step, page in enumerate(shape(dice)):
            extras = {"topic": f"t{dice.randrange(40)}", "behaviour": dice.choice(["click", "cart", "buy"])}
            extras |= {"country": dice.choice(["PL", "DE", "US"]), "device": "mobile", "age": dice.randrange(120)}
            at = (user + step) * pause
            records.append(click(f"u{user}", f"p{page}", at, event_id=f"{user}-{step}", **extras if has_extras else {}))
    return sorted(records, key=lambda record: record["timestamp"])


def check_answer(answer, actions):
    chances = [option["probability"] for option in answer["next"]]
    offered = [option["action"] for option in answer["next"]]
    assert len(set(offered)) == len(offered) > 0
    assert set(offered) <= actions
    assert chances == sorted(chances, reverse=True)
    assert all(0 <= chance <= 1 for chance in (*chances, sum(chances), answer["end_probability"]))
    assert 0 <= answer["goals"]["buy"] <= 1


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", SHAPES)
def test_each_event_is_answered_and_counted_once_across_a_restart(shape, seed, tmp_path):
    records, settings = log_of(shape, seed), load_settings(model={"top": [5, 30][seed // 2]})
    cut, answers = random.Random(seed).randrange(len(records)), []
    for part in (records[:cut], records[cut:]):
        with LocalRun(settings, tmp_path) as run:
            answers += feed(run, part)
            counts = counts_of(run)
            assert run.model.statistics()["failed_refits"] == 0
            assert views.predict_path(run.model, [records[0]["action"], "nowhere"])["unknown"] == ["nowhere"]
    assert [answer["event_id"] for answer in answers] == [record["event_id"] for record in records]
    assert counts == true_counts(records)
    actions = {record["action"] for record in records}
    for answer in answers:
        check_answer(answer, actions)
    assert run.model.revisions["communities"] == 6  # at 256, 384, 576, 864, 1,296 and 1,944 events


@pytest.mark.parametrize("shape", SHAPES)
def test_two_runs_agree(shape):
    records, runs = log_of(shape, 5), []
    for _ in range(2):
        with LocalRun(load_settings()) as run:
            runs.append((feed(run, records), views.contexts_of(run.model)))
    assert runs[0] == runs[1]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("predictor", "detector"), [("first-order", "hsmm"), ("pst", "sliding-window"), ("ctw", "gradual-forgetting")]
)
def test_the_papers_models_take_every_shape_too(shape, predictor, detector, tmp_path):
    records = log_of(shape, 7)
    with LocalRun(load_settings(model={"predictor": predictor}, drift={"detector": detector}), tmp_path) as run:
        assert len(feed(run, records)) == len(records)
        assert counts_of(run) == true_counts(records)
        assert run.model.statistics()["failed_refits"] == 0

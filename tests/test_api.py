import json
import re
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import numpy as np
import pytest

from trailcast.api import Trailcast
from trailcast.config import Settings
from trailcast.errors import TrailcastError
from trailcast.simulator import Shop
from trailcast.simulator.__main__ import write
from trailcast.streams.replay import replay

SHOP = Shop(users=100, visits=3, actions=16)


@pytest.fixture(scope="module")
def events():
    return SHOP.table()


def test_dicts_tables_and_files_get_the_predictions_of_a_replay(events, tmp_path):
    write(SHOP, tmp_path / "shop.csv")
    replay([tmp_path / "shop.csv"], tmp_path, Settings())
    expected = list(map(json.loads, (tmp_path / "predictions.jsonl").read_text().splitlines()))
    for given in (iter(events.to_pylist()), events, duckdb.from_arrow(events)):
        with Trailcast() as site:
            assert site.learn(given).predictions == expected
    with Trailcast() as site:
        assert site.learn_files(tmp_path / "shop.csv", predictions=True).predictions == expected


def test_state_outlives_the_object(events, tmp_path):
    with Trailcast(tmp_path, model={"predictor": "ctw"}) as site:
        site.learn(events)
        visitor, outlook = site.visitor("u7"), site.predict(["home", "category"])
    with Trailcast(str(tmp_path), model={"predictor": "ctw"}) as site:
        assert site.visitor("u7")["path"] == visitor["path"]
        assert site.predict(["home", "category"])["next"][0] == pytest.approx(outlook["next"][0], abs=0.01)
        assert site.contexts()["communities"]
        assert site.visitor("stranger") is None


def test_events_given_one_at_a_time_are_not_duplicates():
    with Trailcast() as site:
        assert [site.learn({"user_id": 7, "action": "home"}).accepted for _ in range(3)] == [1, 1, 1]
        assert site.visitor(7)["path"] == ["home"] * 3


def test_python_values_are_understood_and_bad_events_are_reported():
    event = {"user_id": np.int64(7), "action": "home", "timestamp": datetime(2026, 1, 1, tzinfo=UTC)}
    with Trailcast() as site:
        learned = site.learn([event, {"user_id": 7}, 3])
    assert [(found["user_id"], found["timestamp"]) for found in learned.predictions] == [("7", 1_767_225_600_000)]
    assert [record["source"]["line"] for record in learned.rejected] == [1, 2]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda site: site.learn("clicks.csv"), "call learn_files"),
        (lambda site: site.learn_files("missing.csv"), "missing.csv"),
        (lambda site: site.predict("home"), "list of one or more"),
        (lambda site: site.save(), "nowhere to save"),
        (lambda site: [site.close(), site.statistics()], "closed"),
        (lambda site: Trailcast(model={"tpo": 3}), "model.tpo"),
        (lambda site: Trailcast(modle={"top": 3}), "modle"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with Trailcast() as site, pytest.raises(TrailcastError, match=message):
        mistake(site)


def test_the_manual_runs(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[1] / "docs/python.md").read_text()
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), names)
    assert names["outlook"]["next"][0]["action"] == "compare"

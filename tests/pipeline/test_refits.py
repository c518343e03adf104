import threading

import numpy as np
import pytest

from tests.pipeline_support import click, feed, random_walks
from tests.worker_support import wait_until
from trailcast.config import Settings, load_settings
from trailcast.models.contexts import communities
from trailcast.pipeline import views
from trailcast.streams.local import LocalRun


def spin(*_):
    while True:
        pass


def diverge(graph, previous):
    return previous | {"modularity": np.array(np.nan)}


@pytest.mark.parametrize(
    ("fault", "cause"), [(spin, "refit_limit_seconds"), (lambda *_: 1 / 0, "ZeroDivisionError"), (diverge, "finite")]
)
def test_a_refit_that_goes_wrong_leaves_the_last_fit_and_does_not_stop_the_next(fault, cause, monkeypatch, caplog):
    records = random_walks(1200, 30)
    with LocalRun(load_settings(model={"refit_limit_seconds": 2})) as run:
        feed(run, records[:500])
        before = views.contexts_of(run.model)
        assert before.revision == 2
        with monkeypatch.context() as patch:
            patch.setattr(communities, "detect", fault)
            assert len(feed(run, records[500:1000])) == 500
        after = views.contexts_of(run.model)
        assert (after.revision, after.communities) == (before.revision, before.communities)
        assert run.model.revisions["clusters"] > 0
        assert run.model.statistics()["failed_refits"] == 2
        (said,) = [line for line in caplog.messages if "refit" in line]
        assert "communities" in said
        assert cause in said
        wait_until(lambda: all(each.name != "trailcast-refit" for each in threading.enumerate()), patience=10)

        feed(run, records[1000:1500])
        assert run.model.revisions["communities"] == 3


@pytest.mark.parametrize("cut", [576, 700, 1500])
def test_a_restart_moves_neither_the_count_of_events_nor_the_refits(cut, tmp_path):
    steps = random_walks(600, 30)
    scrolls = [
        click(step["user_id"], "page-0", behaviour="scroll") | {"timestamp": step["timestamp"]} for step in steps
    ]
    records = [record for pair in zip(steps, scrolls, strict=True) for record in pair][:2500]
    with LocalRun(Settings()) as unbroken:
        feed(unbroken, records)
    for part in (records[:cut], records[cut:], []):
        with LocalRun(Settings(), tmp_path) as run:
            feed(run, part)
    assert run.model.events == unbroken.model.events == 2500
    assert run.model.revisions["communities"] == unbroken.model.revisions["communities"]

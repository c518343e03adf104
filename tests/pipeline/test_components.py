"""What every component must do. One that is listed in `COMPONENTS` is tested here, with no further code."""

import pickle
import zlib
from itertools import pairwise

import numpy as np
import pytest

from tests.pipeline_support import click, feed
from tests.worker_support import shop_clicks
from trailcast.config import Settings
from trailcast.errors import TrailcastError
from trailcast.models.component import Component
from trailcast.pipeline import views
from trailcast.pipeline.components import COMPONENTS
from trailcast.pipeline.model import Model
from trailcast.state.sections import STEPS
from trailcast.streams.local import LocalRun

CLICKS = shop_clicks(3000)
each_component = pytest.mark.parametrize("name", [kind.name for kind in COMPONENTS])


def digests(arrays):
    return {name: zlib.crc32(array.tobytes()) for name, array in arrays.items()}


def assert_same(first, second):
    assert digests(first) == digests(second)


def learned_by(run, name):
    return run.model.components[name].checkpoint()


@pytest.fixture(scope="module")
def whole():
    with LocalRun(Settings()) as run:
        run.answers = feed(run, CLICKS)
        yield run


@pytest.fixture(scope="module")
def in_pieces():
    cuts = [0, *sorted(np.random.default_rng(0).choice(len(CLICKS), 60, replace=False)), len(CLICKS)]
    with LocalRun(Settings()) as run:
        run.answers = [each for start, end in pairwise(cuts) if end > start for each in feed(run, CLICKS[start:end])]
        yield run


@pytest.fixture(scope="module")
def stopped_and_reopened(tmp_path_factory):
    folder = tmp_path_factory.mktemp("state")
    with LocalRun(Settings(), folder) as stopped:
        feed(stopped, CLICKS)
    with LocalRun(Settings(), folder) as reopened:
        yield stopped, reopened


def test_names_are_unique():
    assert len({kind.name for kind in COMPONENTS}) == len(COMPONENTS)


def test_no_answer_depends_on_where_batches_are_cut(whole, in_pieces):
    assert whole.answers == in_pieces.answers


@each_component
def test_what_it_learns_does_not_depend_on_where_batches_are_cut(name, whole, in_pieces):
    assert_same(learned_by(whole, name), learned_by(in_pieces, name))


@each_component
def test_what_it_has_learned_survives_a_restart(name, stopped_and_reopened):
    stopped, reopened = stopped_and_reopened
    assert_same(learned_by(stopped, name), learned_by(reopened, name))
    assert stopped.model.revisions[name] == reopened.model.revisions[name]


@each_component
def test_its_refit_gives_the_same_in_another_process(name, run):
    feed(run, CLICKS)
    if not (job := run.model.components[name].refit()):
        pytest.skip("it has no refit")
    assert_same(pickle.loads(pickle.dumps(job))(), job())


@each_component
def test_warming_one_up_teaches_the_next_nothing(name):
    first = Model(Settings()).components[name]
    untaught = digests(first.checkpoint())
    first.warm_up()
    assert digests(Model(Settings()).components[name].checkpoint()) == untaught


class Depth(Component):
    name, user_state = "depth", np.dtype([("events", "i8")])

    def __init__(self, site):
        super().__init__(site)
        self.total, self.forgotten = np.zeros(1, np.int64), []

    def step(self, batch, users):
        batch.scores["depth"] = depths = np.zeros(len(batch.clicks.user), np.float32)
        for event, user in enumerate(batch.clicks.user):
            depths[event] = users["events"][user] = users["events"][user] + 1
        self.total += len(depths)

    def checkpoint(self):
        return {"total": self.total}

    def forget(self, user):
        self.forgotten.append(int(user["events"]))


class LaterDepth(Depth):
    version, user_state = 2, np.dtype([("spare", "i8", 3), ("events", "i8")])


@pytest.fixture
def register():
    released = list(COMPONENTS)

    def register(*kinds):
        COMPONENTS[:] = [*released, *kinds]

    yield register
    register()


def replay(folder, *actions, at):
    with LocalRun(Settings(), folder) as run:
        return run, feed(run, [click("ann", action, at + step) for step, action in enumerate(actions)])


def test_a_new_component_needs_only_its_registration(tmp_path, register):
    replay(tmp_path, "a", "b", at=0)
    register(Depth)
    assert [each["depth"] for each in replay(tmp_path, "c", "d", at=10)[1]] == [1, 2]
    with LocalRun(Settings(), tmp_path) as run:
        assert feed(run, [click("ann", "e", 20)])[0]["depth"] == 3
        assert views.visitor_of(run.pipeline, "ann")["path"] == list("abcde")
        run.forget(["ann"])
        assert (run.model.components["depth"].total, run.model.components["depth"].forgotten) == (3, [3])


def test_a_components_state_is_migrated_and_a_later_version_refused(tmp_path, register, monkeypatch):
    register(Depth)
    replay(tmp_path, "a", "b", at=0)
    register(LaterDepth)
    monkeypatch.setitem(STEPS, ("user", "depth", 1), lambda fields: {"events": fields["events"] * 10})
    monkeypatch.setitem(STEPS, ("learned", "depth", 1), lambda arrays: {"total": arrays["total"] * 100})
    run, (answer,) = replay(tmp_path, "c", at=10)
    assert (answer["depth"], run.model.components["depth"].total) == (21, 201)
    register(Depth)
    with pytest.raises(TrailcastError, match="depth has version 2"):
        LocalRun(Settings(), tmp_path)


def test_no_stored_key_or_value_names_a_person(run):
    feed(run, [click("ann@shop.example", "a", anonymous_id="device-of-ann")])
    run.save(final=True)
    stored = b"".join(key + value for table in ("users", "model") for key, value in run.store.items(table))
    assert len(list(run.store.items("users"))) == 1
    assert b"ann@shop" not in stored
    assert b"device-of" not in stored

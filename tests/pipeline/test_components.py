"""What every component must do. One that is listed in `COMPONENTS` is tested here, with no further code."""

import pickle
import zlib
from contextlib import ExitStack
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
from trailcast.pipeline.model import FITTED, Model
from trailcast.state.sections import STEPS
from trailcast.streams.local import LocalRun

CLICKS = shop_clicks(3000)
EARLIER, LATER = CLICKS[:2500], CLICKS[2500:]
VISITORS = sorted({each["user_id"] for each in CLICKS})


def defines(kind, method):
    return getattr(kind, method) is not getattr(Component, method)


def each_component_that(qualifies):
    return pytest.mark.parametrize("name", [kind.name for kind in COMPONENTS if qualifies(kind)])


each_component = each_component_that(lambda kind: True)
each_that_adopts = each_component_that(lambda kind: defines(kind, "adopt"))
each_with_user_state = each_component_that(lambda kind: kind.user_state is not None)


def digests(arrays):
    return {name: zlib.crc32(array.tobytes()) for name, array in arrays.items()}


def assert_same(first, second):
    assert digests(first) == digests(second)


def learned_by(run, name):
    return run.model.components[name].checkpoint()


def memory_of(component):
    """Digest all that a component holds, stored or not, apart from the site that all of them share."""
    return {name: zlib.crc32(pickle.dumps(held)) for name, held in vars(component).items() if name != "site"}


def stored_users(run, name):
    run.save()
    return np.concatenate([rows[name] for rows in run.pipeline.users.first_stored(0, len(VISITORS))])


def job_of(run, name):
    """Ask the class for a refit, since `unfitted` has switched off the instance's method."""
    component = run.model.components[name]
    return type(component).refit(component)


@pytest.fixture
def unfitted(tmp_path_factory):
    """Make runs that have seen the `EARLIER` clicks with their refits held back, so that every refit is due."""
    with ExitStack() as runs:

        def unfitted():
            run = runs.enter_context(LocalRun(Settings(), tmp_path_factory.mktemp("state")))
            for component in run.model.components.values():
                component.refit = lambda: None
            feed(run, EARLIER)
            return run

        yield unfitted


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


@each_component_that(lambda kind: defines(kind, "checkpoint_shard"))
def test_what_it_has_sampled_survives_a_restart_and_does_not_depend_on_batches(name, stopped_and_reopened, in_pieces):
    stopped, *others = (run.model.components[name].checkpoint_shard(0) for run in (*stopped_and_reopened, in_pieces))
    assert any(array.size for array in stopped.values())
    for other in others:
        assert_same(stopped, other)


def test_exactly_those_that_can_adopt_a_fit_offer_one(unfitted):
    run = unfitted()
    offering = [kind.name for kind in COMPONENTS if job_of(run, kind.name)]
    assert offering == [kind.name for kind in COMPONENTS if defines(kind, "adopt")]


@each_that_adopts
def test_its_refit_gives_the_same_later_and_in_another_process(name, unfitted):
    run = unfitted()
    job = job_of(run, name)
    sent = pickle.dumps(job)
    feed(run, LATER)
    assert_same(pickle.loads(sent)(), job())


@each_that_adopts
def test_its_fit_changes_the_answers_and_does_so_alike_on_every_worker(name, unfitted):
    leader, follower, left_out = unfitted(), unfitted(), unfitted()
    leader.pipeline.adopt(name, job_of(leader, name)())
    for key, value in leader.pipeline.checkpoint()[0].model:
        if key.startswith(FITTED):
            follower.model.follow(0, key, value)
    answers = feed(leader, LATER)
    assert answers == feed(follower, LATER)
    assert answers != feed(left_out, LATER)


@each_with_user_state
def test_it_is_told_to_forget_the_erased_visitors_state_and_no_other(name, run, monkeypatch):
    feed(run, CLICKS)
    component, before, told = run.model.components[name], stored_users(run, name), []
    forget = component.forget
    monkeypatch.setattr(component, "forget", lambda user: (told.append(user), forget(user)))
    assert run.forget(VISITORS[:1]) == len(told) == 1
    after = stored_users(run, name)
    assert any(np.array_equal(np.delete(before, row), after) for row in np.flatnonzero(before == told[0]))


@each_with_user_state
def test_it_forgets_what_it_copied_from_stored_visitors(name, run):
    feed(run, CLICKS)
    users = stored_users(run, name)
    given, never_given = (Model(Settings()).components[name] for _ in range(2))
    given.add_shard(0, 1, [users])
    never_given.add_shard(0, 1, [])
    for user in users:
        given.forget(user)
    assert memory_of(given) == memory_of(never_given)


@each_component
def test_once_every_visitor_is_forgotten_it_has_nothing_left_to_drop(name, run):
    feed(run, CLICKS)
    assert run.forget(VISITORS) == len(VISITORS)
    component = run.model.components[name]
    remembered = memory_of(component)
    component.drop_shard(0)
    assert memory_of(component) == remembered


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


def test_no_stored_key_names_a_person_nor_any_value_once_their_session_has_ended(run):
    feed(run, [click("ann@shop.example", "a", anonymous_id="device-of-ann")])
    run.save()
    assert not any(b"ann" in key for key, _ in run.store.items("users"))
    run.end_sessions(all_of_them=True)
    run.save(final=True)
    stored = b"".join(key + value for table in ("users", "model") for key, value in run.store.items(table))
    assert len(list(run.store.items("users"))) == 3
    assert b"ann@shop" not in stored
    assert b"device-of" not in stored

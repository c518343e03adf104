import random
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pytest

from tests.pipeline_support import DAY, NOW, batch, click, counts_in, feed, path, random_walks, true_counts
from trailcast.config import Settings
from trailcast.kernels.partitioner import shard_of
from trailcast.pipeline import views
from trailcast.pipeline.model import MissedChanges, Model
from trailcast.pipeline.pipeline import Pipeline
from trailcast.state import journal, seed
from trailcast.state.rows import MAX_VALUE_BYTES
from trailcast.state.store import Store
from trailcast.state.user_keys import PREFIX, from_bytes
from trailcast.streams.local import LocalRun


def open_shards(stores, count=1):
    pipeline = Pipeline(Model(Settings()), count)
    for index, store in stores.items():
        pipeline.model.load(index, dict(store.items("model")))
        pipeline.add_shard(index, store)
    return pipeline


def step(pipeline, records, count=1):
    """Predict those that belong to the pipeline's shards."""
    events = batch(records)
    shards = shard_of(events["visitor"], count).astype(np.int64)
    is_own = np.isin(shards, list(pipeline.shards))
    return pipeline.step(events.filter(is_own), shards[is_own], NOW)


def shard_of_user(name, count):
    return int(shard_of(pa.array([name]), count)[0])


def first_order(model, action):
    graph = views.graph_of(model, 1000)
    names = [node["action"] for node in graph["nodes"]]
    return {names[edge["target"]]: edge["probability"] for edge in graph["edges"] if names[edge["source"]] == action}


@pytest.fixture
def frequent_folds(monkeypatch):
    monkeypatch.setattr(journal, "_FOLD_AFTER_BYTES", (300_000, 300_000))


@pytest.mark.usefixtures("frequent_folds")
@pytest.mark.parametrize("dice", [random.Random(0), random.Random(1)])
def test_counts_are_exact_through_crashes_even_in_the_middle_of_a_fold(tmp_path, dice):
    records, done = random_walks(3000, 60), 0
    with Store(tmp_path) as store:
        pipeline = open_shards({0: store})
        while done < len(records):
            step(pipeline, records[done : done + 150])
            changes = pipeline.checkpoint()[0]
            if dice.random() < 0.1:
                pipeline = open_shards({0: store})
            else:
                store.write(changes)
                done += 150
        assert any(store.items("model", b"counts/page/"))
        assert counts_in(store) == true_counts(records)


@pytest.mark.usefixtures("frequent_folds")
def test_the_journal_follows_the_size_of_the_state_and_not_the_age_of_the_stream(tmp_path):
    with Store(tmp_path) as store:
        pipeline, sizes, written = open_shards({0: store}), [], 0
        for round_ in range(150):
            step(pipeline, random_walks(300, 4, seed=round_, steps=5))
            changes = pipeline.checkpoint()[0]
            store.write(changes)
            assert all(len(value or b"") <= MAX_VALUE_BYTES for _, value in changes.model)
            written += sum(len(value) for key, value in changes.model if value and key.startswith(b"counts/delta"))
            sizes.append(sum(len(value) for _, value in store.items("model", b"counts/")))
    assert max(sizes[100:]) < min(1.2 * max(sizes[:100]), written / 2)


def test_workers_that_follow_each_other_hold_one_model(tmp_path):
    records = random_walks(600, 20)
    with Store(tmp_path / "0") as first, Store(tmp_path / "1") as second, LocalRun(Settings()) as alone:
        stores = [first, second]
        shards = [open_shards({index: store}, 2) for index, store in enumerate(stores)]
        for start in range(0, len(records), 200):
            for name, job in shards[0].model.refit_jobs().items():
                shards[0].adopt(name, job())
            for index, shard in enumerate(shards):
                step(shard, records[start : start + 200], 2)
                stores[index].write(changes := shard.checkpoint()[index])
                for follower in shards:
                    for key, value in changes.model * 2:
                        follower.model.follow(index, key, value)
        feed(alone, records)
        assert counts_in(*stores) == true_counts(records)
        for shard in shards:
            assert first_order(shard.model, "page-3") == pytest.approx(first_order(alone.model, "page-3"), abs=0.002)
        assert views.contexts_of(shards[1].model).communities == views.contexts_of(shards[0].model).communities != []


@pytest.mark.usefixtures("frequent_folds")
def test_shards_may_be_grouped_anew_after_any_checkpoint(tmp_path):
    records, dice = random_walks(1500, 30), random.Random(0)
    with ExitStack() as stack:
        stores = [stack.enter_context(Store(tmp_path / str(index))) for index in range(4)]
        for start in range(0, len(records), 900):
            order, cut = dice.sample(range(4), 4), dice.randrange(1, 5)
            for group in filter(None, (order[:cut], order[cut:])):
                pipeline = open_shards({index: stores[index] for index in group}, 4)
                for part in range(start, min(start + 900, len(records)), 100):
                    step(pipeline, records[part : part + 100], 4)
                    for index, changes in pipeline.checkpoint().items():
                        stores[index].write(changes)
        assert counts_in(*stores) == true_counts(records)
        for index, store in enumerate(stores):
            assert set(from_bytes([key for key, _ in store.items("users", PREFIX)])["kafka_hash"] % 4) == {index}
            assert any(store.items("model", b"counts/"))


def test_shards_that_share_a_pipeline_keep_their_own_clocks_and_erasures(tmp_path):
    names = [f"user-{number}" for number in range(40)]
    ahead, behind = ([name for name in names if shard_of_user(name, 2) == shard] for shard in range(2))
    with Store(tmp_path / "0") as first, Store(tmp_path / "1") as second:
        pipeline = open_shards({0: first, 1: second}, 2)
        step(pipeline, [click(name, "a", -200 * DAY) for name in behind] + [click(name, "a") for name in ahead], 2)
        assert pipeline.forget(0, [ahead[0], behind[0]], NOW) == 1
        outputs = step(pipeline, [click(behind[0], "b", -200 * DAY + 1), click(ahead[0], "b", 1)], 2)
        assert (outputs.keys.to_pylist(), outputs.drops) == ([behind[0].encode()], {"forgotten": 1})
        assert views.visitor_of(pipeline, behind[0])["path"] == ["a", "b"]  # by the other clock, it had expired


def users_of(shard, count):
    return [name for number in range(99) if shard_of_user(name := f"user-{number}", 2) == shard][:count]


def worker_on(shard, stores):
    """As a worker starts: it loads every shard's model table, and runs its own."""
    pipeline = Pipeline(Model(Settings()), len(stores))
    for index, store in enumerate(stores):
        pipeline.model.load(index, dict(store.items("model")))
    pipeline.add_shard(shard, stores[shard])
    return pipeline


def save(pipeline, stores):
    for index, changes in pipeline.checkpoint(final=True).items():
        stores[index].write(changes)


def test_no_worker_brings_a_forgotten_history_back_into_the_drift_sample(tmp_path):
    (ann, bob), (cy,) = users_of(0, 2), users_of(1, 1)
    with Store(tmp_path / "0") as first, Store(tmp_path / "1") as second:
        owner = worker_on(0, stores := [first, second])
        step(owner, path(ann, "abcd" * 10) + path(bob, "efgh" * 9, at=1), 2)
        save(owner, stores)
        other = worker_on(1, stores)
        for shard, worker in enumerate((owner, other)):
            worker.forget(shard, [ann], NOW)
            step(worker, path(cy, "ab"), 2)
            save(worker, stores)
        assert len(other.model.drift.sample.histories) == 0
        assert worker_on(0, stores).model.drift.sample.histories["length"].tolist() == [36]

        owner.remove_shards(remember=())
        assert len(owner.model.drift.sample.histories) == 0


def test_a_new_worker_takes_the_weights_that_have_learned_most_and_counts_all_events(tmp_path):
    (ann,), (cy,) = users_of(0, 1), users_of(1, 1)
    with Store(tmp_path / "0") as first, Store(tmp_path / "1") as second:
        busy, quiet = (worker_on(shard, stores := [first, second]) for shard in range(2))
        step(busy, path(ann, "abcd" * 10), 2)
        save(busy, stores)
        for key, value in first.items("model"):
            quiet.model.follow(0, key, value)
        step(quiet, path(cy, "ab"), 2)
        save(quiet, stores)
        fresh = worker_on(0, stores).model
    assert fresh.next_action.checkpoint()["steps_seen"] == busy.model.next_action.checkpoint()["steps_seen"] == 39
    assert fresh.events == quiet.model.events == 42


def test_a_follower_notices_a_missing_delta(tmp_path):
    with Store(tmp_path) as store:
        pipeline = open_shards({0: store})
        for round_ in range(2):
            step(pipeline, random_walks(5, 5, seed=round_))
            store.write(changes := pipeline.checkpoint()[0])
    with pytest.raises(MissedChanges):
        Model(Settings()).follow(0, *next(row for row in changes.model if b"/delta/" in row[0]))


def test_a_replay_seeds_several_shards_with_its_counts_and_users(tmp_path):
    records = random_walks(500, 20)
    history, future = records[:1000], records[1000:]
    with LocalRun(Settings(), tmp_path / "replay") as run:
        feed(run, history)
    with ExitStack() as stack:
        source, *stores = (stack.enter_context(Store(tmp_path / name)) for name in ("replay", "0", "1", "2"))
        assert seed.history_end(source) == history[-1]["timestamp"]
        for index, changes in seed.split(source, 3):
            stores[index].write(changes)
        for index, store in enumerate(stores):
            pipeline = open_shards({index: store}, 3)
            step(pipeline, future, 3)
            store.write(pipeline.checkpoint()[index])
        assert counts_in(*stores) == true_counts(records)


def test_one_time_far_ahead_does_not_move_the_end_of_a_history(run):
    records = random_walks(20, 5)
    feed(run, [*records, click("odd", "a", 21 * DAY)])
    run.save()
    assert seed.history_end(run.store) == records[-1]["timestamp"]

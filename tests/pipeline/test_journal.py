import random
import zlib
from contextlib import ExitStack

import numpy as np
import pytest

from tests.pipeline_support import DAY, NOW, batch, click, counts_in, feed, random_walks, true_counts
from trailcast.pipeline import journal, seed, views
from trailcast.pipeline.model import MissedChanges, Model
from trailcast.pipeline.shard import Shard
from trailcast.schemas.settings import Settings
from trailcast.schemas.state import MAX_VALUE_BYTES
from trailcast.streams.local import LocalRun
from trailcast.streams.store import Store


def open_shard(store, index=0, count=1):
    model = Model(Settings())
    model.load(index, dict(store.items("model")))
    return Shard(model, store, index, count)


def shard_of(visitors, count):
    return np.array([zlib.crc32(visitor.encode()) % count for visitor in visitors.to_pylist()])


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
        shard = open_shard(store)
        while done < len(records):
            shard.step(batch(records[done : done + 150]), NOW)
            changes = shard.checkpoint()
            if dice.random() < 0.1:
                shard = open_shard(store)
            else:
                store.write(changes)
                done += 150
        assert any(store.items("model", b"counts/page/"))
        assert counts_in(store) == true_counts(records)


@pytest.mark.usefixtures("frequent_folds")
def test_the_journal_follows_the_size_of_the_state_and_not_the_age_of_the_stream(tmp_path):
    with Store(tmp_path) as store:
        shard, sizes, written = open_shard(store), [], 0
        for round_ in range(150):
            shard.step(batch(random_walks(300, 4, seed=round_, steps=5)), NOW)
            changes = shard.checkpoint()
            store.write(changes)
            assert all(len(value or b"") <= MAX_VALUE_BYTES for _, value in changes.model)
            written += sum(len(value) for key, value in changes.model if value and key.startswith(b"counts/delta"))
            sizes.append(sum(len(value) for _, value in store.items("model", b"counts/")))
    assert max(sizes[100:]) < min(1.2 * max(sizes[:100]), written / 2)


def test_workers_that_follow_each_other_hold_one_model(tmp_path):
    records = random_walks(600, 20)
    with Store(tmp_path / "0") as first, Store(tmp_path / "1") as second, LocalRun(Settings()) as alone:
        stores = [first, second]
        shards = [open_shard(store, index, 2) for index, store in enumerate(stores)]
        for start in range(0, len(records), 200):
            for name, job in shards[0].model.refit_jobs().items():
                shards[0].adopt(name, job())
            for shard in shards:
                own = [r for r in records[start : start + 200] if zlib.crc32(r["user_id"].encode()) % 2 == shard.index]
                shard.step(batch(own), NOW)
                stores[shard.index].write(changes := shard.checkpoint())
                for follower in shards:
                    for key, value in changes.model * 2:
                        follower.model.follow(shard.index, key, value)
        feed(alone, records)
        assert counts_in(*stores) == true_counts(records)
        for shard in shards:
            assert first_order(shard.model, "page-3") == pytest.approx(first_order(alone.model, "page-3"), abs=0.002)
        assert views.contexts_of(shards[1].model).communities == views.contexts_of(shards[0].model).communities != []


def test_a_follower_notices_a_missing_delta(tmp_path):
    with Store(tmp_path) as store:
        shard = open_shard(store)
        for round_ in range(2):
            shard.step(batch(random_walks(5, 5, seed=round_)), NOW)
            store.write(changes := shard.checkpoint())
    with pytest.raises(MissedChanges):
        Model(Settings()).follow(0, *changes.model[0])


def test_a_replay_seeds_several_shards_with_its_counts_and_users(tmp_path):
    records = random_walks(500, 20)
    history, future = records[:1000], records[1000:]
    with LocalRun(Settings(), tmp_path / "replay") as run:
        feed(run, history)
    with ExitStack() as stack:
        source, *stores = (stack.enter_context(Store(tmp_path / name)) for name in ("replay", "0", "1", "2"))
        assert seed.history_end(source) == history[-1]["timestamp"]
        for index, changes in seed.split(source, 3, shard_of):
            stores[index].write(changes)
        for index, store in enumerate(stores):
            shard = open_shard(store, index, 3)
            shard.step(batch([r for r in future if zlib.crc32(r["user_id"].encode()) % 3 == index]), NOW)
            store.write(shard.checkpoint())
        assert counts_in(*stores) == true_counts(records)


def test_one_time_far_ahead_does_not_move_the_end_of_a_history(run):
    records = random_walks(20, 5)
    feed(run, [*records, click("odd", "a", 21 * DAY)])
    run.save()
    assert seed.history_end(run.store) == records[-1]["timestamp"]

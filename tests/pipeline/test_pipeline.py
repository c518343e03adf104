import hashlib
import random
import time

import msgspec
import numpy as np
import pytest

from tests.pipeline_support import (
    DAY,
    NOW,
    START,
    batch,
    click,
    counts_in,
    counts_of,
    feed,
    path,
    predictions,
    random_walks,
    true_counts,
)
from trailcast.config import Settings, load_settings
from trailcast.errors import TrailcastError
from trailcast.kernels.keys import key_of
from trailcast.pipeline import views
from trailcast.pipeline.model import Model
from trailcast.pipeline.outputs import named_interests
from trailcast.schemas.outputs import Prediction
from trailcast.state import manifest
from trailcast.state.counts import successors_in
from trailcast.state.rows import FORMAT_VERSION, Changes
from trailcast.state.store import Store
from trailcast.state.user_keys import PREFIX, key_of_device
from trailcast.streams.local import LocalRun


def test_predictions_do_not_depend_on_where_batches_are_cut_or_on_later_events():
    records, dice = random_walks(800, 40), random.Random(0)
    with LocalRun(Settings()) as run:
        whole = feed(run, records)
    with LocalRun(Settings()) as run:
        pieces, start = [], 0
        while start < len(records) // 2:
            size = dice.choice([1, 7, 300])
            pieces += feed(run, records[start : start + size])
            start += size
    assert pieces == whole[: len(pieces)]


def test_users_who_leave_memory_come_back_the_same():
    records = random_walks(3000, 40)
    records = sorted(records, key=lambda record: int(record["event_id"].rpartition("-")[2]))  # all sessions at once
    results = []
    for users_mb in (2, 256):
        with LocalRun(load_settings(state={"users_mb": users_mb})) as run:
            results.append(
                [p for start in range(0, len(records), 500) for p in feed(run, records[start : start + 500])]
            )
            assert any(run.store.items("users", PREFIX)) == (users_mb == 2)
    assert results[0] == results[1]


@pytest.mark.parametrize("text", ['"quoted"', "back\\slash", "a\ttab", "<script>é漢🙂", "x" * 250])
def test_any_text_comes_back_in_valid_json(tmp_path, text):
    with LocalRun(load_settings(model={"goals": [text, "buy"]})) as run:
        records = path(text, [text, "b", text, "b"], session_id=text, anonymous_id=text, event_id=text)
        (outputs,) = run.process(batch(records))
    last = msgspec.json.decode(outputs.predictions[3].as_py(), type=Prediction)
    assert (last.user_id, last.anonymous_id, last.session_id, last.event_id) == (text,) * 4
    assert {option.action for option in last.next} == {text, "b"}
    assert list(last.goals) == [text, "buy"]


def test_written_probabilities_are_those_of_the_model(run):
    outputs = run.process(batch(random_walks(100, 10)))[-1]
    for written, chances in zip(predictions([outputs]), outputs.arrays.probabilities, strict=True):
        listed = [option["probability"] for option in written["next"]]
        assert listed == pytest.approx(chances[: len(listed)].tolist(), abs=1.1e-4)
        assert listed == sorted(listed, reverse=True)
        assert sum(listed) <= 1


def test_rocksdb_holds_counts_by_context_and_action(tmp_path):
    with LocalRun(Settings(), tmp_path) as run:
        feed(run, path("u", "abab", country="PL") + path("v", "ac", country="DE") + path("w", "ac", country="PL"))
    with Store(tmp_path) as store:
        rows = dict(store.items("model"))
        assert store.get("users", key_of_device("u"))
    assert successors_in(rows, "a") == {"b": 2, "c": 2}
    assert successors_in(rows, "a", "country", "PL") == {"b": 2, "c": 1}
    assert successors_in(rows, "a", "country", "DE") == {"c": 1}
    assert successors_in(rows, "a", "country", "FR") == {}


def test_a_restart_keeps_sessions_counts_and_learned_weights(tmp_path):
    records = random_walks(1500, 30)
    with LocalRun(Settings(), tmp_path) as run:
        feed(run, records[:4000])
        before = views.predict_path(run.model, ["page-1", "page-8"])
        weights, communities = (
            run.model.next_action.checkpoint()["weights.features"].copy(),
            views.contexts_of(run.model).communities,
        )
    with LocalRun(Settings(), tmp_path) as run:
        after = views.predict_path(run.model, ["page-1", "page-8"])
        assert (run.model.next_action.checkpoint()["weights.features"] == weights).all()
        assert views.contexts_of(run.model).communities == communities
        assert after["next"][0].probability == pytest.approx(before["next"][0].probability, abs=0.05)
        assert after["goals"] == before["goals"]
        feed(run, records[4000:])
        assert counts_of(run) == true_counts(records)


def test_memory_and_storage_stay_within_the_budget_on_an_endless_site(tmp_path):
    with LocalRun(load_settings(state={"model_mb": 32}), tmp_path) as run:
        for part in range(25):
            fresh = [f"new-{part}-{number}" for number in range(4000)]
            records = [
                record for user in range(400) for record in path(f"{part}-{user}", ["a", "b", *fresh[user::400]])
            ]
            feed(run, records)
            run.save()
        assert run.model.statistics()["model_bytes"] <= 33 * 2**20
        assert run.model.statistics()["actions"] < 100_000
        assert sum(len(value) for _, value in run.store.items("model")) < 40 * 2**20
        assert counts_in(run.store)["a", "b"] == 25 * 400
        assert views.predict_path(run.model, ["a"])["next"][0].action == "b"


def test_a_link_is_offered_to_others_only_once_several_have_taken_it(run):
    def visit(user, at):
        urls = ["https://shop.example/home", "https://shop.example/private-offer", "https://shop.example/home"]
        pages = [
            {
                "type": "page",
                "userId": user,
                "messageId": f"{user}{step}",
                "timestamp": START + at + step,
                "properties": {"url": url},
            }
            for step, url in enumerate(urls)
        ]
        return [any("private" in option["action"] for option in p["next"]) for p in feed(run, pages)]

    offered_at_first = [visit(f"u{user}", 10 * user)[0] for user in range(12)]
    assert offered_at_first[:5] == [False] * 5
    assert offered_at_first[-1]


def test_idle_users_are_erased(run):
    feed(run, path("gone", "ab") + path("recent", "ab", 50 * DAY))
    run.save()
    feed(run, [click(f"u{user}", "a", 100 * DAY) for user in range(10)])
    run.save()
    assert run.store.get("users", key_of_device("gone")) is None
    assert run.store.get("users", key_of_device("recent"))


def test_a_forgotten_person_is_gone_from_every_device_and_does_not_return(tmp_path):
    devices = path("ann", "ab", anonymous_id="phone") + path("bob", "ab", anonymous_id="tablet")
    with LocalRun(Settings(), tmp_path) as run:
        feed(run, path("ann", "ab") + devices + path("ann", "ab", anonymous_id="tablet"))
    with LocalRun(Settings(), tmp_path) as run:
        assert run.forget(["ann"]) == 3
    assert not any(b"phone" in file.read_bytes() for file in tmp_path.iterdir())
    with LocalRun(Settings(), tmp_path) as run:
        late = [
            click("ann", "c", 9),
            click(None, "c", 9, anonymous_id="phone"),
            click("ann", "c", 9, anonymous_id="pc"),
        ]
        assert run.process(batch(late))[0].drops == {"forgotten": 3}
        run.save()
        assert [key for key, _ in run.store.items("users", PREFIX)] == [key_of_device("tablet")]
        assert len(feed(run, [click("ann", "a") | {"timestamp": time.time_ns() // 10**6 + 1000}])) == 1


@pytest.mark.parametrize("others", [[], ["Adam", "zoe"], ["zoe"]])
def test_no_file_of_a_replays_folder_names_a_forgotten_person(others, tmp_path):
    name = "ann@shop.example"
    for records in ([click(user, "a") for user in (name, *others)], [click(name, "b", 1)]):
        with LocalRun(Settings(), tmp_path) as run:
            feed(run, records)
    with LocalRun(Settings(), tmp_path) as run:
        assert run.forget([name]) == 1
    for spelling in (name, name.encode().hex().upper()):  # RocksDB logs keys in hexadecimal
        assert [file.name for file in tmp_path.iterdir() if spelling.encode() in file.read_bytes()] == []


def test_forgetting_reaches_a_user_who_is_only_in_memory(run):
    feed(run, path("ann", "abcd" * 10, anonymous_id="phone"))
    assert len(run.model.drift.sample.histories) == 1
    assert run.pipeline.forget(0, ["ann"], NOW) == 1
    assert len(run.model.drift.sample.histories) == 0
    run.save()
    assert views.visitor_of(run.pipeline, "phone") is None


def test_state_is_refused_with_another_predictor_or_format(tmp_path):
    with LocalRun(Settings(), tmp_path) as run:
        feed(run, path("u", "ab"))
    with pytest.raises(TrailcastError, match=r"model\.predictor = 'mixture', not 'pst'"):
        LocalRun(load_settings(model={"predictor": "pst"}), tmp_path)
    with Store(tmp_path) as store:
        store.write(Changes(model=[(manifest.KEY, b'{"format": 99}')]))
    with pytest.raises(TrailcastError, match="format 99"):
        LocalRun(Settings(), tmp_path)


def test_the_stored_hashes_change_only_with_the_format_version():
    digest = hashlib.sha256(b"%d %s" % (key_of("search"), key_of_device("ann"))).hexdigest()[:12]
    assert (FORMAT_VERSION, digest) == (2, "89c4e4a78a09")


def test_an_event_before_the_next_checkpoint_does_not_bring_a_forgotten_profile_back(run):
    feed(run, path("ann", "ab") + path("bob", "ab"))
    run.save()
    run.pipeline.forget(0, ["ann", "bob"], NOW)
    feed(run, [click("ann", "late", 5), click("bob", "new", 500 * DAY)])
    run.save()
    assert [key for key, _ in run.store.items("users", PREFIX)] == [key_of_device("bob")]
    assert np.count_nonzero(run.pipeline.users.peek(key_of_device("bob"))["trail"]["history"]) == 1


def test_a_model_refuses_the_rows_of_another_predictor(tmp_path):
    with LocalRun(load_settings(model={"predictor": "first-order"}), tmp_path) as run:
        run.save(final=True)
        with pytest.raises(TrailcastError, match="predictor"):
            Model(Settings()).load(0, dict(run.store.items("model")))


def test_a_new_alert_rate_applies_to_old_state_and_an_idle_goal_is_kept(tmp_path):
    with LocalRun(load_settings(model={"goals": ["signup"]}), tmp_path) as run:
        run.model.intent.checkpoint()["goal signup"][:] = 1
    with LocalRun(strict := load_settings(drift={"events_between_false_alerts": 4000}), tmp_path) as run:
        assert (run.model.drift.checkpoint()["calibration"] == Model(strict).drift.checkpoint()["calibration"]).all()
    with LocalRun(load_settings(model={"goals": ["signup"]}), tmp_path) as run:
        assert run.model.intent.checkpoint()["goal signup"].all()


def test_a_private_link_is_not_named_as_an_interest(run):
    feed(run, [{"type": "page", "userId": "u", "properties": {"url": "https://shop.example/secret"}}])
    (link,) = run.model.site.names.busiest(1, 1)[0].tolist()
    feed(run, path("v", ["shoes"]))
    assert [each.topic for each in named_interests([(link, 0.6), (key_of("shoes"), 0.4)], run.model)] == ["shoes"]

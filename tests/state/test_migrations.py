from tests.format_1 import FUTURE, HISTORY, unpack
from tests.pipeline_support import counts_of, feed, true_counts
from trailcast.config import Settings
from trailcast.pipeline import views
from trailcast.state import blobs, manifest
from trailcast.state.rows import FORMAT_VERSION, Changes
from trailcast.state.store import Store
from trailcast.streams.local import LocalRun


def test_a_replays_folder_of_format_1_opens_whole_and_goes_on(tmp_path):
    with LocalRun(Settings(), unpack("replay", tmp_path)) as run:
        assert run.model.events == len(HISTORY)
        assert {name: count for name, count in run.model.revisions.items() if count} == {"communities": 4, "drift": 2}
        assert run.model.next_action.checkpoint()["steps_seen"] == len(HISTORY) - 20
        assert len(run.model.drift.sample.histories) == 20
        path = [click["action"] for click in HISTORY if click["user_id"] == "visitor-7"]
        assert views.visitor_of(run.pipeline, "visitor-7")["path"] == path[-32:]
    with LocalRun(Settings(), tmp_path) as run:
        feed(run, FUTURE)
        assert counts_of(run) == true_counts(HISTORY + FUTURE)
        assert run.model.events == len(HISTORY + FUTURE)


def test_the_first_checkpoint_drops_the_histories_and_stray_pieces_of_format_1(tmp_path):
    with Store(unpack("replay", tmp_path)) as store:
        assert "drift.sample" in blobs.from_rows(b"learned", dict(store.items("model")))
        store.write(Changes(model=[(b"learned/7", b"left behind")]))
    with LocalRun(Settings(), tmp_path) as run:
        run.save()
        rows = dict(run.store.items("model"))
    assert manifest.format_of(rows[manifest.KEY]) == FORMAT_VERSION
    assert not any("drift" in name and name.endswith("sample") for name in blobs.from_rows(b"learned", rows))
    assert b"learned/7" not in rows

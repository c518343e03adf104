import numpy as np

from trailcast.state import blobs


def test_a_blob_that_shrinks_leaves_no_piece_behind(run):
    noise, shard = np.random.default_rng(0).random(300_000), run.pipeline.shards[0]
    for arrays, pieces in (({"weights": noise}, 3), ({"weights": noise[:10]}, 1)):
        shard.keep_blob(b"blob", arrays)
        run.save()
        rows = dict(run.store.items("model", b"blob/"))
        assert len(rows) == pieces
        np.testing.assert_array_equal(blobs.from_rows(b"blob", rows)["weights"], arrays["weights"])

"""The main job on real shops' logs. For a long run: SLICES=200 pytest tests/test_public_data.py"""

import gzip
import os
import random
from functools import cache

import orjson
import pytest

from trailcast.config import Settings
from trailcast.streams.replay import replay

SHOPS = {"diginetica": 982_961, "yoochoose64": 557_248, "taobao": 39_288}
SLICES = int(os.environ.get("SLICES", 24))


@cache
def lines_of(path):
    return gzip.decompress(path.read_bytes()).splitlines(keepends=True)


def check_replay(path, lines, out):
    summary = replay([path], out, Settings())
    with (out / "predictions.jsonl").open("rb") as predictions:
        answered = [orjson.loads(line)["event_id"].encode() for line in predictions]
    assert sorted(answered) == sorted(line.partition(b",")[0] for line in lines)
    assert summary.statistics["failed_refits"] == 0
    assert summary.statistics["communities"] > 0
    return summary


@pytest.mark.timeout(300)
@pytest.mark.parametrize("seed", range(SLICES))
def test_any_slice_replays_to_its_end(seed, shared_data, tmp_path):
    dice, (header, *lines) = random.Random(seed), lines_of(shared_data / f"{list(SHOPS)[seed % len(SHOPS)]}.csv.gz")
    size = dice.randint(300, 3000)
    chosen = lines[(start := dice.randrange(len(lines) - size)) : start + size]
    (tmp_path / "slice.csv").write_bytes(b"".join([header, *chosen]))
    check_replay(tmp_path / "slice.csv", chosen, tmp_path / "out")


@pytest.mark.parametrize("shop", SHOPS)
def test_a_whole_log_gets_one_prediction_for_each_event(shop, shared_data, tmp_path):
    path = shared_data / f"{shop}.csv.gz"
    summary = check_replay(path, lines_of(path)[1:], tmp_path)
    assert summary.predictions == SHOPS[shop]
    assert summary.statistics["top1"] > summary.statistics["first_order_top1"]

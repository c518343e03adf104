"""The main job on real shops' logs. For a long run: SLICES=200 pytest tests/test_public_data.py"""

import gzip
import os
import random
from functools import cache

import numpy as np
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


def test_leaving_and_buying_are_ranked_well_and_without_bias(shared_data, tmp_path):
    replay([path := shared_data / "taobao.csv.gz"], tmp_path, Settings())
    answers = map(orjson.loads, (tmp_path / "predictions.jsonl").read_bytes().splitlines())
    said = {each["event_id"]: (each["end_probability"], each["goals"]["buy"]) for each in answers}
    log = [line.decode().strip().split(",") for line in lines_of(path)[1:]]
    later, chances, outcomes = {}, [], []
    for event, user, time, _, _, behaviour in reversed(log[int(0.7 * len(log)) :]):
        next_time, buys = later.get(user, (np.inf, False))
        leaves = next_time - int(time) > 1_800_000
        later[user] = int(time), (buys and not leaves) or behaviour == "buy"
        if int(time) < int(log[-1][2]) - 3 * 3_600_000:  # later sessions may have been cut short
            chances.append(said[event])
            outcomes.append((leaves, buys and not leaves))
    for chance, happened, least_auc in zip(np.array(chances).T, np.array(outcomes).T, (0.7, 0.69), strict=True):
        assert np.mean(chance[happened, None] > chance[~happened]) >= least_auc
        assert chance.mean() == pytest.approx(happened.mean(), abs=0.01)

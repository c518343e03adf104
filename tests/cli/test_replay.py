import csv
import io
import re
import signal
import subprocess
import sys

import orjson
import pytest
from click.testing import CliRunner

from tests.input_support import product_views
from tests.pipeline_support import path, random_walks, true_counts
from trailcast.cli.main import COMMANDS, main
from trailcast.state.store import Store
from trailcast.state.user_keys import PREFIX, key_of_device

RECORDS = random_walks(2500, 50)

# Dies as `kill -9` would, after predictions have been written that the state does not yet include.
KILLED_REPLAY = """
import os, sys
from pathlib import Path
from trailcast.config import Settings
from trailcast.streams import replay

def die(share, summary):
    if summary.predictions > 30_000:
        os.kill(os.getpid(), 9)

replay._BATCHES_PER_CHECKPOINT = 3
events, out, state = map(Path, sys.argv[1:])
replay.replay([events], out, Settings(), state, die)
"""


def trailcast(*arguments, code=0):
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def write(file, records):
    file.write_bytes(b"".join(orjson.dumps(record) + b"\n" for record in records))
    return file


def counts(state):
    rows = csv.DictReader(io.StringIO(trailcast("counts", "--state", state).stdout))
    return {(row["from"], row["to"]): int(row["count"]) for row in rows}


def lines(out, name="predictions"):
    return (out / f"{name}.jsonl").read_bytes().splitlines()


def test_half_a_file_gives_the_first_half_of_the_predictions_and_two_halves_the_same_counts(tmp_path):
    middle = len(RECORDS) // 2
    trailcast(
        "replay", write(tmp_path / "all.jsonl", RECORDS), "--out", tmp_path / "all", "--state", tmp_path / "whole"
    )
    for name, records in (("first", RECORDS[:middle]), ("second", RECORDS[middle:])):
        file = write(tmp_path / f"{name}.jsonl", records)
        trailcast("replay", file, "--out", tmp_path / name, "--state", tmp_path / "halves")
    assert len(lines(tmp_path / "all")) == len(RECORDS)
    assert lines(tmp_path / "first") == lines(tmp_path / "all")[:middle]
    assert counts(tmp_path / "halves") == counts(tmp_path / "whole") == true_counts(RECORDS)


def test_a_killed_replay_can_be_run_again_with_nothing_counted_or_written_twice(tmp_path):
    records, out, state = random_walks(12_000, 50), tmp_path / "out", tmp_path / "state"
    file = write(tmp_path / "events.jsonl", records)
    assert subprocess.run([sys.executable, "-c", KILLED_REPLAY, file, out, state]).returncode == -signal.SIGKILL
    other = write(tmp_path / "other.jsonl", RECORDS[:5])
    assert "unfinished replay" in trailcast("replay", other, "--out", out, "--state", state, code=1).stderr
    assert "Resumed" in trailcast("replay", file, "--out", out, "--state", state).stdout
    assert "Skipped" in trailcast("replay", file, "--out", out, "--state", state).stdout
    assert [orjson.loads(line)["event_id"] for line in lines(out)] == [record["event_id"] for record in records]
    assert counts(state) == true_counts(records)


def test_a_bad_record_is_rejected_with_its_place_and_the_rest_go_on(tmp_path):
    first, second = path("u", "ab")
    file = write(tmp_path / "events.jsonl", [first, {"user_id": "u"}, second])
    summary = trailcast("replay", file, "--out", tmp_path).stdout
    (rejected,) = map(orjson.loads, lines(tmp_path, "rejected"))
    assert "action" in rejected["reason"]
    assert rejected["source"]["line"] == 2
    assert len(lines(tmp_path)) == 2
    assert "rejected     1" in summary


def test_the_summary_has_items_and_says_when_a_few_actions_are_all_there_is(tmp_path):
    def summary(records):
        return trailcast("replay", write(tmp_path / "events.jsonl", records), "--out", tmp_path / "out").stdout

    shop = summary(product_views([(f"u{user}", item) for user in range(20) for item in "123"]))
    assert re.search(r"^items +9\d\.\d% of 4\d next items guessed .* among 3$", shop, re.MULTILINE)
    assert "One action makes up 100% of the steps" in shop
    assert "map `item`" not in shop
    assert "map `item` or `url`" in summary(path("u", "ab" * 10))
    assert not re.search("^(items|note) ", summary(RECORDS[:500]), re.MULTILINE)


def test_a_file_that_cannot_be_read_leaves_the_last_outputs_alone(tmp_path):
    trailcast("replay", write(tmp_path / "events.jsonl", path("u", "ab")), "--out", tmp_path)
    (tmp_path / "other.csv").write_text("user_id,colour\nu,red\n")
    trailcast("replay", tmp_path / "other.csv", "--out", tmp_path, code=1)
    assert len(lines(tmp_path)) == 2


def test_counts_stay_text_in_a_spreadsheet(tmp_path):
    file = write(tmp_path / "events.jsonl", path("u", ["=1+1", 'a,"b"']))
    trailcast("replay", file, "--out", tmp_path / "out", "--state", tmp_path / "state")
    assert counts(tmp_path / "state") == {("'=1+1", 'a,"b"'): 1}


def test_forget_takes_ids_and_a_list(tmp_path):
    file, state = write(tmp_path / "events.jsonl", [r for user in "uvw" for r in path(user, "ab")]), tmp_path / "state"
    trailcast("replay", file, "--out", tmp_path / "out", "--state", state)
    (tmp_path / "ids.txt").write_text("v\r\n\r\n")
    trailcast("forget", "u", "--from-file", tmp_path / "ids.txt", "--state", state)
    with Store(state) as store:
        assert [key for key, _ in store.items("users", PREFIX)] == [key_of_device("w")]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("replay missing.csv --out out", "missing.csv"),
        ("replay events.jsonl --out out --top 0", "model.top"),
        ("replay events.jsonl --out out --config typo.toml", "model.tpo: there is no such setting"),
        ("replay events.jsonl --out out --config missing.toml", "missing.toml"),
        ("replay events.jsonl --out out --state busy", "in use"),
        ("replay /dev/null --out out --state state", "not a regular file"),
        ("counts --state nowhere", "no trailcast state in nowhere"),
    ],
)
def test_a_mistake_gives_one_clear_line(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "events.jsonl", RECORDS[:5])
    (tmp_path / "typo.toml").write_text("[model]\ntpo = 3")
    with Store(tmp_path.joinpath("busy").relative_to(tmp_path)):
        (line,) = trailcast(*arguments.split(), code=1).stderr.splitlines()
    assert cause in line


def test_help_lists_every_command_without_loading_the_heavy_libraries():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "trailcast", "--help"], capture_output=True, text=True
    )
    assert all(f"  {command} " in result.stdout for command in COMMANDS)
    assert not any(library in result.stderr for library in ("numba", "numpy", "pyarrow", "faust"))

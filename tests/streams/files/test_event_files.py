import bz2
import csv
import gzip
import io
import json
import lzma
import os
import random
import re
import tomllib
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.input_support import (
    NOON,
    PAGE,
    URL,
    column,
    decode,
    ga4,
    log_line,
    native,
    read,
    snowplow,
    snowplow_tsv,
    without,
)
from tests.pipeline_support import DAY
from trailcast.config.input import InputSettings
from trailcast.errors import TrailcastError
from trailcast.streams.files import EventFiles, ordering, text

HEADER = "user_id,action,timestamp\n"
CSV = HEADER + f'007,café,{NOON}\nbob,"a, b",{NOON + 1}\n'
ROWS = [native(user_id="007", action="café"), native(user_id="bob", action="a, b", timestamp=NOON + 1)]
JSON_LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


@pytest.fixture
def write(tmp_path):
    def write(content, name="events"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 300)
    monkeypatch.setattr(ordering, "RUN_BYTES", 4000)
    monkeypatch.setattr(ordering, "BATCH_EVENTS", 7)


def assert_is_the_sample(result):
    assert result.rejected == []
    assert [{name: event[name] for name in ROWS[0]} for event in result.events] == ROWS


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.rstrip(),
        "Clicks, March\n\n" + CSV.replace("\n", "\n\n") + ",,\n",
        CSV.replace("\n", ",\n"),
        CSV.replace(HEADER, HEADER[:-1] + ",\n"),
        CSV.replace("bob", HEADER + "bob"),
        CSV.replace(",", ", ").replace(",  ", ", "),
        f"sep=;\nUser ID;Action;TimeStamp\n007; café ;{NOON}\nbob;a, b;{NOON + 1}\n",
        f"timestamp\tuser_id\taction\n{NOON}\t007\tcafé\n{NOON + 1}\tbob\ta, b\n",
        JSON_LINES,
        "\ufeff\n" + JSON_LINES.replace("\n", "\r\n \r\n"),
        json.dumps(ROWS),
        json.dumps(ROWS, indent=2),
        "[\n" + ",\n".join(map(json.dumps, ROWS)) + "\n]",
        "\n".join(json.dumps(row, indent=2) for row in ROWS),
    ],
)
def test_the_ways_a_file_is_saved(write, content):
    assert_is_the_sample(read(write(content)))


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        ("gz", gzip.compress),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        ("zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
        ("lz4", lambda data: pa.compress(data, "lz4", asbytes=True)),
    ],
)
def test_compressed(write, suffix, compress):
    assert_is_the_sample(read(write(compress(CSV.encode()), f"a.csv.{suffix}")))
    with pytest.raises(TrailcastError, match="cannot read"):
        read(write(compress(CSV.encode())[:-12], f"cut.csv.{suffix}"))


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings(write, encoding):
    assert_is_the_sample(read(write(CSV.encode(encoding)), encoding=encoding))


def test_a_pipe():
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as pipe:
        pipe.write(CSV.encode())
    with os.fdopen(reading):
        assert_is_the_sample(read(f"/dev/fd/{reading}"))


def test_parquet_with_typed_columns(tmp_path):
    times = pa.array([datetime.fromtimestamp(NOON / 1000, UTC), None, None], pa.timestamp("us", "Asia/Tokyo"))
    actions = pa.array(["a", "b", None]).dictionary_encode()
    pq.write_table(pa.table({"user_id": [7.0, 8.0, 9.0], "action": actions, "timestamp": times}), tmp_path / "a")
    result = read(tmp_path / "a")
    assert (column(result, "visitor"), column(result, "timestamp")) == (["7", "8"], [NOON, NOON])
    assert [(bad["reason"], bad["source"]["line"]) for bad in result.rejected] == [("action is missing", 3)]


def test_vendors_files(write, tmp_path):
    pq.write_table(pa.Table.from_pylist([ga4()]), tmp_path / "ga4.parquet")
    paths = [
        tmp_path / "ga4.parquet",
        write(snowplow_tsv() + b"\n", "enriched.tsv"),
        write(",".join(snowplow()).upper() + '\n"' + '","'.join(snowplow().values()) + '"', "warehouse.csv"),
        write(f"messageId,anonymousId,type,context_page_url,timestamp\nm,a,page,{URL},{NOON}", "segment.csv"),
        write(b"shop.example " + log_line(), "access.log"),
    ]
    result = read(*paths)
    assert (column(result, "action"), column(result, "timestamp")) == ([PAGE] * 5, [NOON] * 5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("who,page\na,b\n", r'no user_id and no action\. Its columns are: who, page\..*fields = \{ user_id = "COLUMN"'),
        ('{"user_id": "a", "page": "b"}\n', r"no action\. Its columns are: user_id, page\."),
        (HEADER + "a,b,03/04/2026 12:00\n", r"events:2: timestamp '03/04/2026 12:00'.*input\.time_format"),
        (CSV.encode("utf-16"), "input.encoding"),
        (b"PK\x03\x04", "workbook"),
        ('[\n{"user_id": "a",\n"action"}]', "events:2: the JSON"),
    ],
)
def test_a_file_that_cannot_be_understood(write, content, message):
    with pytest.raises(TrailcastError, match=message):
        read(write(content))


def test_a_missing_file_or_mapped_column(write, tmp_path):
    with pytest.raises(TrailcastError, match="no such file"):
        read(tmp_path / "absent.csv")
    with pytest.raises(TrailcastError, match="no topic"):
        read(write(CSV), fields={"topic": "categry"})


@pytest.mark.parametrize("content", ["", "\n", HEADER, "[]"])
def test_a_file_with_no_records(write, content):
    result = read(write(content))
    assert (result.events, result.rejected) == ([], [])


def test_a_bad_row_costs_only_its_own_line(write):
    rows = [
        b'a,1,"two\nlines"',
        b"b",
        b"c,\xe9,",
        b"d,2,,\xe9",
        b'e,3,"open',
        b"f,4,",
        b"g,5," + b"x" * 3_000_000,
        b"h,6,",
    ]
    result = read(write(b"user_id,action,note\n" + b"\n".join(rows)))
    assert column(result, "visitor") == ["a", "f", "h"]
    assert sorted(rejected["source"]["line"] for rejected in result.rejected) == [4, 5, 6, 7, 9]


def test_a_bad_json_line_costs_only_itself(write):
    result = read(write(b"\xff\xfe\n\n" + b"x" * 3_000_000 + b"\n" + JSON_LINES.encode() + b'{"user', "a.jsonl"))
    assert column(result, "visitor") == ["007", "bob"]
    assert [rejected["source"]["line"] for rejected in result.rejected] == [1, 3, 6]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("seed", range(5))
def test_quoted_cells_are_read_as_they_were_written(write, seed):
    chance, file, actions, lines = random.Random(seed), io.StringIO(), [], []
    writer = csv.writer(file, lineterminator=chance.choice(["\n", "\r\n"]))
    writer.writerow(["user_id", "action", "note"])
    for _ in range(300):
        actions.append("a" + "".join(chance.choices('b,";é', k=3)))
        lines.append(file.getvalue().count("\n") + 1)
        writer.writerow(["u", actions[-1], "".join(chance.choices('x,"\n', [30, 5, 5, 1], k=4))])
    result = read(write(file.getvalue()))
    assert column(result, "action") == actions
    assert [int(event_id.split("-")[1]) for event_id in column(result, "event_id")] == lines


@pytest.mark.usefixtures("small_blocks")
def test_a_json_document_larger_than_a_block(write):
    rows = [native(action=f"é{index}") for index in range(50)]
    result = read(write(json.dumps(rows, indent=1, ensure_ascii=False)))
    assert column(result, "action") == [row["action"] for row in rows]
    assert column(result, "event_id")[-1].endswith(f"-{2 + 49 * 5}")


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("order", ["shuffled", "sorted", "newest first"])
def test_files_are_merged_by_time_and_equal_times_keep_their_order(write, order):
    chance = random.Random(2)
    rows = [(f"u{index}", NOON + chance.randrange(40)) for index in range(900)]
    if order != "shuffled":
        rows.sort(key=lambda row: row[1], reverse=order == "newest first")
    parts = [rows[:500], rows[500:510], rows[510:]]
    paths = [write(HEADER + "".join(f"{u},a,{time}\n" for u, time in part), f"{len(part)}.csv") for part in parts]
    assert column(read(*paths), "visitor") == [user for user, _ in sorted(rows, key=lambda row: row[1])]


def test_batches_are_bounded_and_progress_ends_at_one(write):
    with EventFiles([write(HEADER + f"u,a,{NOON}\n" * 20_000)], InputSettings()) as files:
        sizes, progress = zip(*((len(decoded.events), files.progress) for decoded in files), strict=True)
    assert sizes == (8192, 8192, 3616)
    assert 0 < progress[0] < progress[1] < progress[2] == 1


def test_events_with_no_time_keep_their_place(write, caplog):
    paths = [write("user_id,action,event_time\nb,1,9\na,2,8\n", "b.csv"), write("user_id,action\nc,3\n", "a.csv")]
    assert column(read(*paths), "action") == ["1", "2", "3"]
    assert 'timestamp = "event_time"' in caplog.text
    assert column(read(write(HEADER + "a,1,20\na,2,\nb,3,10\n")), "action") == ["3", "1", "2"]


@pytest.mark.parametrize(("head", "row"), [(HEADER, "u{0},a,{0}\n"), ("", '{{"user_id": {0}, "action": "a"}}\n')])
def test_half_a_file_gives_half_its_events_and_ids_never_collide(write, head, row):
    rows = [row.format(index) for index in range(100)]
    whole, first, second = (
        write(head + "".join(part), name) for name, part in (("a", rows), ("b", rows[:50]), ("c", rows[50:]))
    )
    assert read(first).events == read(whole).events[:50]
    assert without(read(second).events, "record", "event_id") == without(read(whole).events[50:], "record", "event_id")
    assert len({*column(read(first), "event_id"), *column(read(second), "event_id")}) == 100
    assert len(set(column(read(first, whole), "event_id"))) == 150


@pytest.mark.parametrize("sample", [CSV, JSON_LINES, json.dumps(ROWS, indent=1)])
def test_no_damage_to_a_file_crashes_the_reader(write, sample):
    chance, read_through = random.Random(3), 0
    for _ in range(60):
        content = bytearray(sample.encode())
        for _ in range(3):
            at = chance.randrange(len(content))
            content[at : at + chance.randrange(2)] = chance.choice(
                [b"", b'"', b"\n", b"\r", b",", b"\0", b"\xff", b"["]
            )
        try:
            read(write(bytes(content)))
            read_through += 1
        except TrailcastError as error:
            assert "\n" not in str(error)  # noqa: PT017
    assert read_through > 3


@pytest.mark.parametrize(
    ("written", "times"),
    [
        (["46085.5", "46085.5001157407", "46086,5"], [NOON, NOON + 10_000, NOON + DAY]),
        (["20260304", "20260305"], [NOON - DAY // 2, NOON + DAY // 2]),
        (["04/03/2026 12:00", "24/03/2026 12:00"], [NOON, NOON + 20 * DAY]),
        (["3/14/26 12:00:00 PM"], [NOON + 10 * DAY]),
    ],
)
def test_the_advice_on_dates_works_when_followed(write, written, times):
    path = write("user_id;action;timestamp\n" + "".join(f"a;b;{time}\n" for time in written))
    with pytest.raises(TrailcastError, match="events:2: timestamp") as refusal:
        read(path)
    advised = re.search(r'time_format to "(.*?)"', str(refusal.value))[1]
    assert column(read(path, time_format=advised), "timestamp") == times


def test_seconds_that_count_from_zero_are_no_dates(write):
    assert column(read(write(HEADER + "a,b,46085.5\na,b,12\n")), "timestamp") == [12_000, 46_085_500]
    assert column(read(write(HEADER + "a,b,46085\n"), time_format="seconds"), "timestamp") == [46_085_000]


HEADERLESS = f'007,{NOON},café,0\nbob,{NOON + 1},"a, b",S\n'
POSITIONS = {"user_id": 1, "timestamp": 2, "action": 3}


@pytest.mark.parametrize(
    "content",
    [
        HEADERLESS,
        "\ufeffClicks\r\n\r\n" + HEADERLESS.replace("\n", "\r\n"),
        f"Clicks;;\n007;{NOON};café\n;;\nbob;{NOON + 1};a, b\n",
    ],
)
def test_a_table_with_no_header_is_mapped_by_position(write, content):
    assert_is_the_sample(read(write(content), fields=POSITIONS))


def test_positions_hold_on_kafka_too():
    assert_is_the_sample(decode(*HEADERLESS.encode().splitlines(), fields=POSITIONS))


@pytest.mark.parametrize("row", ["203.0.113.9,home", "ann@mail.example,home", "annabel,home", "user_77,page_9"])
def test_a_refusal_quotes_no_row_and_its_advice_works(write, row):
    with pytest.raises(TrailcastError, match="no header") as refusal:
        read(path := write(row + "\n"))
    assert row.partition(",")[0] not in str(refusal.value)
    fields = tomllib.loads(re.search(r"fields = \{.*?\}", str(refusal.value))[0])
    assert column(read(path, **fields), "action") == [row.partition(",")[2]]


def test_a_position_past_the_last_column(write):
    with pytest.raises(TrailcastError, match=r"no topic\. Its rows have 4 columns"):
        read(write(HEADERLESS), fields=POSITIONS | {"topic": 5})


@pytest.mark.parametrize("mapped", [{"item": "itemid"}, {"action": "itemid"}])
def test_a_table_of_named_events_keeps_its_items(write, mapped):
    rows = "".join(
        f"7,{name},{item}\n" for name, item in [("view", 5), ("view", 6), ("addtocart", 6), ("transaction", 6)]
    )
    fields = {"user_id": "visitorid", "event": "event"} | mapped
    result = read(write("visitorid,event,itemid\n" + rows), fields=fields)
    assert (column(result, *mapped), column(result, "behaviour")) == (["5", "6", "6", "6"], [0, 0, 4, 5])


def test_dates_and_times_in_columns_of_their_own(write):
    path = write("user_id,action,Day,Time\na,b,2026-03-04,12:00:00\n")
    assert column(read(path, fields={"date": "Day", "timestamp": "Time"}), "timestamp") == [NOON]

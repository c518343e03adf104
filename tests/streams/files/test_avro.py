import json
import subprocess
import zlib
from io import BytesIO

import fastavro
import pyarrow as pa
import pytest

from tests.input_support import column, read, without
from tests.registry_support import CLICK, avro_bytes, record_schema
from tests.worker_support import TRAILCAST
from trailcast.config.input import InputSettings
from trailcast.errors import TrailcastError
from trailcast.streams.files.avro import MAX_BLOCK_BYTES, read_avro
from trailcast.streams.files.catalogue import read_catalogue

SYNC = bytes(range(16))
CLICKS = [{"user_id": f"zoë{number % 7}", "action": f"page-{number}"} for number in range(300)]
ANN = avro_bytes(CLICK, {"user_id": "ann", "action": "home"})


def container(records, schema=CLICK, codec="null"):
    fastavro.writer(stream := BytesIO(), schema, records, codec, sync_interval=1000, sync_marker=SYNC)
    return stream.getvalue()


def block(count, data):
    return avro_bytes("long", count) + avro_bytes("bytes", data) + SYNC


def header(codec, schema=CLICK):
    metadata = {"avro.schema": json.dumps(schema), "avro.codec": codec}
    return b"Obj\1" + avro_bytes({"type": "map", "values": "string"}, metadata) + SYNC


def written(path, data):
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "bzip2", "xz"])
def test_a_container_gives_the_events_of_json_lines(tmp_path, codec):
    lines = written(tmp_path / "clicks.jsonl", "\n".join(map(json.dumps, CLICKS)).encode())
    events = read(written(tmp_path / "part-0", container(CLICKS, codec=codec))).events
    assert len(events) == len(CLICKS)
    assert without(events, "record", "event_id") == without(read(lines).events, "record", "event_id")


def test_zstandard_whatever_the_encoding_of_text_files(tmp_path):
    data = header("zstandard") + block(2, pa.compress(ANN * 2, "zstd", asbytes=True))
    assert column(read(written(tmp_path / "a.avro", data), encoding="utf-16"), "visitor") == ["ann", "ann"]


def test_a_bad_record_is_rejected_alone_by_its_number(tmp_path):
    data = header("null") + block(1, ANN) + block(3, b"\6\xffnn\2a" + b"\0\2a" + ANN)
    result = read(written(tmp_path / "a.avro", data))
    assert (len(result.events), result.rejects) == (2, {"unreadable": 1, "missing_user": 1})
    assert [each["source"]["line"] for each in result.rejected] == [2, 3]


def test_a_file_is_read_as_it_is_needed(tmp_path):
    file = BytesIO(header("null") + block(1000, ANN * 1000) * 200)
    assert next(read_avro(file, tmp_path)).numbers[0] == 1
    assert file.tell() < len(file.getvalue()) / 4


def test_a_file_that_is_cut_anywhere_but_between_blocks_says_where(tmp_path):
    start, one = header("null"), block(100, ANN * 100)
    data = start + one + one
    for end in range(4, len(data)):
        if end not in (len(start), len(start + one)):
            second = f"the block at byte {len(start + one):,}, after record 100"
            place = "its Avro header" if end < len(start) else second if end > len(start + one) else ".* record 0"
            with pytest.raises(TrailcastError, match=f"in {place}: the file is cut short"):
                list(read_avro(BytesIO(data[:end]), tmp_path))


@pytest.mark.parametrize(
    ("codec", "blocks", "words"),
    [
        ("brotli", lambda: b"", "codec 'brotli' is none of"),
        ("null", lambda: block(1, ANN)[:-1] + b"!", "sync marker"),
        ("null", lambda: block(2**60, ANN), "cannot hold"),
        ("null", lambda: block(2, ANN), "after record 1: it is cut short"),
        ("null", lambda: block(1, ANN * 2), "left over"),
        ("null", lambda: b"\2" + avro_bytes("long", 2**50), "over 64 MiB"),
        ("deflate", lambda: block(1, b"\xff" * 9), "invalid block"),
        ("zstandard", lambda: block(1, b"\xff" * 9), "ZSTD"),
        ("snappy", lambda: block(1, pa.compress(ANN, "snappy", asbytes=True) + bytes(4)), "checksum"),
        ("snappy", lambda: block(1, b"\xff\xff\xff\xff\x0f" + bytes(9)), "over 64 MiB"),
        ("deflate", lambda: block(1, zlib.compress(bytes(MAX_BLOCK_BYTES + 9), 1, -15)), "over 64 MiB"),
        ("zstandard", lambda: block(1, pa.compress(bytes(1 << 20), "zstd", asbytes=True) * 50_000), "over 64 MiB"),
    ],
)
def test_damage_and_bombs_stop_the_run(tmp_path, codec, blocks, words):
    with pytest.raises(TrailcastError, match=f"a.avro, in .*{words}"):
        read(written(tmp_path / "a.avro", header(codec) + blocks()))


def test_the_command_refuses_a_million_nulls_in_four_bytes(tmp_path):
    data = header("null", record_schema(nulls={"type": "array", "items": "null"}))
    path = written(tmp_path / "a.avro", data + block(1, avro_bytes("long", 10**6) + b"\0"))
    result = subprocess.run([*TRAILCAST, "inspect", path], capture_output=True, text=True)
    assert result.returncode == 1
    assert "not Avro of that schema" in result.stderr


def test_a_catalogue(tmp_path):
    data = container([{"sku": 1, "stock": 0}, {"sku": 2, "stock": 5}], record_schema(sku="long", stock="int"))
    [rows] = read_catalogue(written(tmp_path / "items.avro", data), InputSettings())
    assert rows.select(["item", "available"]).to_pydict() == {"item": ["1", "2"], "available": [False, True]}

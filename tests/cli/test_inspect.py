import orjson
from click.testing import CliRunner
from confluent_kafka import Producer

from tests.input_support import NOON, PAGE, as_bytes, ga4, log_line, native, segment, snowplow_tsv
from trailcast.cli.main import main


def inspect(*arguments):
    return CliRunner().invoke(main, ["inspect", *map(str, arguments)])


def test_a_file(tmp_path):
    path = tmp_path / "events.csv"
    path.write_text(f"user_id,action,timestamp,consent\nann,home,{NOON},\nbob,,,\ncy,home,,no\nshort\n" + "u,a,,\n" * 9)
    assert [" ".join(line.split()) for line in inspect(path, "-n", 4).stdout.splitlines()[2:-1]] == [
        "line 2 ann 2026-03-04T12:00:00Z home home click",
        "line 3 rejected: action is missing",
        "line 4 dropped: consent",
        "line 5 rejected: the header has 4 cells, but the row has 1",
        "1 accepted, 2 rejected, 1 dropped",
    ]


def test_a_topic_of_every_format(broker, prefix):
    producer = Producer({"bootstrap.servers": broker.address})
    for record in (native(), segment(), snowplow_tsv(), ga4(), log_line(), None):
        producer.produce(prefix, as_bytes(record), partition=0)
    assert producer.flush(60) == 0
    result = inspect("--broker", broker.address, "--topic", prefix, "--json")
    *events, tombstone = map(orjson.loads, result.stdout.splitlines())
    assert [event["action"] for event in events] == ["home", PAGE, PAGE, PAGE, "/product/:id"]
    assert tombstone == {"record": "0@5", "rejected": "the record is a tombstone"}
    assert "no topic" in inspect("--broker", broker.address, "--topic", f"{prefix}-absent").stderr


def test_mistakes(tmp_path):
    assert inspect().exit_code == 2
    missing = inspect(tmp_path / "absent.csv")
    assert (missing.exit_code, missing.stderr.count("\n")) == (1, 1)

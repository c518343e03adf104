"""The compiled scanner against the standard library."""

import json
import random

import pyarrow as pa
import pytest

from tests.input_support import decode
from trailcast.ingest.codecs.json_records import JsonParser
from trailcast.ingest.formats.format import Format, at
from trailcast.ingest.verdicts import MAX_DEPTH

PATHS = ("a", "ab", "país", "b.a", "b.c.d", "ab.a")
KEYS = ("a", "ab", "abc", "país", "b", "c", "d", "", 'q"')
TEXTS = ("", "x", "é", "€ and 😀", 'a"b\\c/d', "\b\f\n\r\t\x00\x1f\x7f", "\ud7ff\ue000\uffff\U0010ffff", "null")
NUMBERS = (0, -1, 7, 10**30, 1.5, -0.0, 1e-7, 2e22)
DAMAGE = (*(bytes([byte]) for byte in b'"\\{}[]:, 0-+.eEu\n\x00\xff'), b"", b"\\ud83d", b"\\udc00", b"\\u00G0", b"nul")
DAMAGE += (b"NaN", b"-NaN", b"-Infinity", b"Inf")
PARSER = JsonParser(Format({"field": at(*PATHS)}))


def any_value(dice, depth):
    kind = dice.randrange(6 if depth else 4)
    if kind == 4:
        return [any_value(dice, depth - 1) for _ in range(dice.randrange(3))]
    return any_object(dice, depth - 1) if kind == 5 else dice.choice((TEXTS, TEXTS, NUMBERS, (None, True, False))[kind])


def any_object(dice, depth=3):
    return {key: any_value(dice, depth) for key in dice.sample(KEYS, dice.randrange(len(KEYS)))}


def any_record(dice):
    text = json.dumps(any_object(dice), ensure_ascii=dice.random() < 0.5, indent=dice.choice((None, None, "\t")))
    return (text.replace("/", "\\/") if dice.random() < 0.3 else text).encode()


def is_an_object(record):
    try:
        return isinstance(json.loads(record.decode(errors="replace"), strict=False), dict)
    except ValueError:
        return False


def values_at(records, path):
    values = records.values(path) if records.holds(path) else [None] * len(records)
    return values.to_pylist() if isinstance(values, pa.Array) else values


def lookup(value, path):
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def whole_numbers_as_text(values):
    return [str(value) if type(value) is int else value for value in values]


@pytest.mark.parametrize("size", [1, 2, 100])
def test_it_finds_what_the_standard_library_finds(size):
    dice = random.Random(size)
    for _ in range(1000 // size):
        batch = [any_record(dice) for _ in range(size)]
        records = PARSER.parse(pa.array([b"sliced off", *batch])[1:])
        assert records.found.is_sound.all()
        for path in (tuple(path.split(".")) for path in PATHS):
            expected = [lookup(json.loads(record), path) for record in batch]
            assert whole_numbers_as_text(values_at(records, path)) == whole_numbers_as_text(expected)


def test_it_refuses_exactly_the_damaged_records_that_the_standard_library_refuses():
    dice, batch = random.Random(0), []
    for record in (any_record(dice) for _ in range(1000)):
        for place in (dice.randrange(len(record) + 1) for _ in range(20)):
            rest = dice.choice((record[place:], record[place + 1 :], record[place + 1 :], b""))
            batch.append(record[:place] + dice.choice(DAMAGE) + rest)
    expected = [index for index, record in enumerate(batch) if not is_an_object(record)]
    assert 0.3 < len(expected) / len(batch) < 0.9
    assert (~PARSER.parse(pa.array(batch)).found.is_sound).nonzero()[0].tolist() == expected


def test_a_repeated_key_replaces_all_that_it_held_unless_it_is_empty():
    records = PARSER.parse(pa.array([b'{"a": "x", "b": {"a": "y"}, "a": null, "b": {"c": {"d": "z"}}}']))
    assert [values_at(records, path) for path in (("a",), ("b", "a"), ("b", "c", "d"))] == [["x"], [None], ["z"]]


@pytest.mark.parametrize(("depth", "rejects"), [(MAX_DEPTH, {}), (MAX_DEPTH + 1, {"too_large": 1})])
def test_the_limit_of_nesting(depth, rejects):
    record = b'{"user_id": "u", "action": "a", "more": %s%s}' % (b"[" * (depth - 1), b"]" * (depth - 1))
    assert decode(record).rejects == rejects


def test_one_odd_value_leaves_the_rest_of_its_column_alone():
    ids = (b'"caf\\u00e9"', b'"caf\xe9"', b"7", b"8.0", b"-0", b"1e999")
    result = decode(*(b'{"user_id": %s, "action": "a"}' % each for each in ids))
    assert [event["user_id"] for event in result.events] == ["café", "7", "8", "0"]
    assert result.rejects == {"unreadable": 1, "missing_user": 1}

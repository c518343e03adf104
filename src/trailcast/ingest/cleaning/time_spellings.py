"""Reads one time, in whatever way it was written."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import product

from trailcast.config.input import InputSettings
from trailcast.ingest.cleaning.fields import NO_VALUE_WORDS
from trailcast.ingest.codecs.columns import WRONG_TYPE
from trailcast.ingest.rejected import quoted, shape_of
from trailcast.ingest.verdicts import Reject

NO_TIME = -1
SECOND = 1_000_000
LAST_TIME = 253_402_300_800 * SECOND - 1  # the end of the year 9999
UNIT_LIMITS = (10**11, 10**14, 10**17)
"""A number's size gives its unit: each limit is the year 5138 in one unit, and 1973 in the next."""
UNITS = ("s", "ms", "us", "ns")
MICROSECONDS_IN = {"s": (SECOND, 1), "ms": (1000, 1), "us": (1, 1), "ns": (1, 1000)}
PACKED_TIMES = range(19_700_101_000000, 21_000_101_000000)
"""As milliseconds these would lie after the year 2570, so they are YYYYMMDDhhmmss."""
ACCESS_LOG_FORMAT = "%d/%b/%Y:%H:%M:%S %z"
SPREADSHEET, SECONDS = "spreadsheet", "seconds"
"""The values of `input.time_format` that say what a small number counts."""

_EPOCH, _SPREADSHEET_EPOCH = datetime(1970, 1, 1, tzinfo=UTC), datetime(1899, 12, 30)
_MOST_DAYS = 2_958_465  # a spreadsheet's last day
_NUMBER = re.compile(r"\d{1,19}([.,]\d+)?|\d\.\d{9,}[eE]\+?\d\d?", re.ASCII)
_ROUNDED = re.compile(r"\d([.,]\d*)?[eE]\+?\d+")
_PART_AS_A_NUMBER = re.compile(r"\d{5} \d.*|.* 0[.,]\d+Z?")
_RESPELLINGS = (
    (re.compile(r"^/Date\((\d+)([+-]\d{4})?\)/$"), r"\1"),  # .NET
    (re.compile(r" ?(?:GMT|UTC)?([+-]\d\d:?\d\d)( \(.*| [\w+-]+( m=\S+)?|\[.*)$"), r" \1"),  # JavaScript, Go and Java
    (re.compile(r"GMT([+-]\d{4})$"), r"\1"),
    (re.compile(r"(?: ?(?:UTC|GMT)| Z|Z\[UTC\])( \d{4})?$"), r" +0000\1"),
)
_DATES = ("%Y/%m/%d", "%Y-%m-%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%a, %d %b %Y")
_CLOCKS = ("%H:%M:%S", "%H:%M:%S.%f", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S %z", "%H:%M:%S%z")
_CLEAR_FORMATS = (
    ACCESS_LOG_FORMAT,
    "%a %b %d %Y %H:%M:%S %z",
    *(f"{date} {clock}" for date, clock in product(_DATES, _CLOCKS)),
    *("%d/%b/%Y:%H:%M:%S.%f %z", "%d/%b/%Y:%H:%M:%S", "%a %b %d %H:%M:%S %z %Y", "%a %b %d %H:%M:%S %Y"),
)
_DAY_OR_MONTH_FIRST = re.compile(r"\d\d?([/.-])\d\d?\1(\d{4}|\d\d)(?!\d)(,? |T|$)")
_DATE_LIKE = re.compile(r"Invalid Date|([A-Za-z]{3,9},? )*\d{1,4}[-/. ]\w{1,9}[-/., ].*\d")
_BLANKS = frozenset({"", "none", "nat", "na", *map(str.lower, NO_VALUE_WORDS)})
_OUT_OF_RANGE = Reject("bad_timestamp", "timestamp is before 1970 or after 9999")


def parse_time(text: str | None, settings: InputSettings) -> int | Reject:
    """Return microseconds since 1970. A number's unit is inferred from its size, and a blank gives `NO_TIME`.

    >>> [parse_time(text, InputSettings()) for text in ("1798761600", "1798761600000123", "2027-01-01 01:00+01:00")]
    [1798761600000000, 1798761600000123, 1798761600000000]
    """
    text = given = (text or "").strip()[:100]
    if text.lower() in _BLANKS:
        return NO_TIME
    moment = _as_any(text, (settings.time_format,)) if settings.time_format else None
    for pattern, replacement in _RESPELLINGS:
        text = pattern.sub(replacement, text)
    if moment := moment or _moment(text, settings):
        time = (moment.replace(tzinfo=moment.tzinfo or settings.timezone or UTC) - _EPOCH) // timedelta(microseconds=1)
    elif _NUMBER.fullmatch(text):
        number = Decimal(text.replace(",", "."))
        times, over = MICROSECONDS_IN[UNITS[sum(number >= limit for limit in UNIT_LIMITS)]]
        time = int(number * times / over)
    else:
        return _unreadable(given)
    return time if 0 <= time <= LAST_TIME else _OUT_OF_RANGE


def _moment(text: str, settings: InputSettings) -> datetime | None:
    if _NUMBER.fullmatch(text):
        if settings.time_format == SPREADSHEET and (days := float(text.replace(",", "."))) < _MOST_DAYS:
            return _SPREADSHEET_EPOCH + timedelta(milliseconds=round(days * 86_400_000))
        return _as_any(text, ("%Y%m%d%H%M%S",)) if text.isdecimal() and int(text) in PACKED_TIMES else None
    with suppress(ValueError):
        return datetime.fromisoformat(re.sub(" (?=[+-])", "", text.upper()))
    return _as_any(text, _CLEAR_FORMATS) if ":" in text else None


def _as_any(text: str, formats: tuple[str, ...]) -> datetime | None:
    for format in formats:
        with suppress(ValueError):
            return datetime.strptime(text, format)
    return None


def _unreadable(text: str) -> Reject:
    if text == WRONG_TYPE:
        return Reject("wrong_type", "timestamp is neither text nor a number")
    if _ROUNDED.fullmatch(text):
        return Reject("bad_timestamp", f"timestamp {text!r} has lost digits, as in a spreadsheet; export it as text")
    if _PART_AS_A_NUMBER.fullmatch(text):
        return Reject("bad_timestamp", "the date or the time of day is a spreadsheet's number; export both as text")
    if formats := _formats_that_fit(text):
        problem = "may have the day or the month first; set input.time_format to " + " or ".join(formats)
    else:
        problem = "is neither ISO 8601 nor a time since 1970; input.time_format can describe it"
    # A mistaken mapping may have put an id here.
    return Reject("bad_timestamp", f"timestamp {quoted(text if _DATE_LIKE.match(text) else shape_of(text))} {problem}")


def _formats_that_fit(text: str) -> list[str]:
    if not (date := _DAY_OR_MONTH_FIRST.match(text)):
        return []
    mark, year, gap = date[1], "%Y" if len(date[2]) == 4 else "%y", date[3]
    formats = (
        mark.join([*order, year]) + gap + clock
        for order, clock in product((("%d", "%m"), ("%m", "%d")), _CLOCKS if gap else ("",))
    )
    return [f'"{format}"' for format in formats if _as_any(text, (format,))]

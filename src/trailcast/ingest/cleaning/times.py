"""Times, in whatever way they were written, as milliseconds since the epoch."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trailcast.config.input import InputSettings
from trailcast.ingest.cleaning.fields import NO_VALUE_WORDS, Fields
from trailcast.ingest.cleaning.text import Distinct, only
from trailcast.ingest.codecs.columns import WRONG_TYPE
from trailcast.ingest.rejected import quoted
from trailcast.ingest.verdicts import Reject, Verdicts

Times: TypeAlias = NDArray[np.int64]

NO_TIME = -1
LAST_TIME = 253_402_300_799_999  # the end of the year 9999
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)

# A number's size gives its unit: each limit is the year 5138 in one unit, and 1973 in the next.
_UNIT_LIMITS = np.array([10**11, 10**14, 10**17])
_TIMES, _OVER = np.array([1000, 1, 1, 1]), np.array([1, 1, 1000, 1_000_000])
_MS_IN_UNIT = {"s": (1000, 1), "ms": (1, 1), "us": (1, 1000), "ns": (1, 1_000_000)}
# As milliseconds these would lie after the year 2570, so they are YYYYMMDDhhmmss.
_PACKED_DATES = range(19_700_101_000000, 21_000_101_000000)

# In a column of up to this many rows, values are parsed one by one rather than grouped by spelling first.
_FEW = 32
_ISO = r"2[01]\d\d-(0[1-9]|1[0-2])-([0-2]\d|3[01])[T ]([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?"
_USUAL_SPELLINGS = (r"^\d{12,13}$", r"^\d{1,11}$", r"^\d{15,17}$", rf"^{_ISO}(Z|[+-]\d\d:\d\d)$", rf"^{_ISO}$")
_NUMBER = re.compile(r"\d{1,19}([.,]\d+)?|\d\.\d{9,}[eE]\+?\d\d?", re.ASCII)
_ROUNDED = re.compile(r"\d([.,]\d*)?[eE]\+?\d+")
_DAY_OR_MONTH_FIRST = re.compile(r"\d\d?[/-]\d\d?[/-]\d\d")
_ACCESS_LOG_FORMAT = "%d/%b/%Y:%H:%M:%S %z"
_CLEAR_FORMATS = tuple(
    f"{date} {clock}"
    for date in ("%Y/%m/%d", "%Y-%m-%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%a, %d %b %Y")
    for clock in ("%H:%M:%S", "%H:%M:%S.%f", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S %z")
)
_BLANKS = frozenset({"", "none", "nat", "na", *map(str.lower, NO_VALUE_WORDS)})
_OUT_OF_RANGE = Reject("bad_timestamp", "timestamp is before 1970 or after 9999")


class TimeReader:
    def __init__(self, settings: InputSettings) -> None:
        self._zone = settings.timezone
        self._format = settings.time_format

    def read(self, fields: Fields, name: str) -> Times:
        """Return a field's times, with `NO_TIME` where there is none. Only a bad `timestamp` rejects its row."""
        times = np.full(fields.rows, NO_TIME)
        missing = np.ones(fields.rows, bool)
        for column in fields.columns(name):
            verdicts = Verdicts(fields.rows)
            np.copyto(times, self._column(column, verdicts), where=missing)
            for row, reject in verdicts.rejects.items():
                if missing[row] and name == "timestamp":
                    fields.verdicts.reject(row, reject)
            if not (missing := times == NO_TIME).any():
                break
        return times

    def _column(self, column: pa.Array, verdicts: Verdicts) -> Times:
        """Arrow reads the usual spellings in bulk, and `parse` reads what is left."""
        if (alike := self._all_alike(column)) is not None:
            return alike
        text, times = column.cast(pa.string()), np.full(len(column), NO_TIME)
        for spelling in _USUAL_SPELLINGS if len(text) > _FEW else ():
            rows = pc.indices_nonzero(pc.match_substring_regex(text, spelling))
            if len(rows) and (alike := self._all_alike(text.take(rows))) is not None:
                times[rows.to_numpy()] = alike
        if (rest := only(times == NO_TIME, text)) is not None:
            parsed = Distinct(rest, self.parse)
            parsed.reject_in(verdicts)
            times = np.maximum(times, parsed.numbers(np.int64, lambda time: time if type(time) is int else NO_TIME))
        return times

    def _all_alike(self, column: pa.Array) -> Times | None:
        typed = self._typed(column) if pa.types.is_string(column.type) else column
        return None if typed is None else self._regular(typed)

    def _typed(self, column: pa.Array) -> pa.Array | None:
        """Cast text to integers or timestamps, or return None unless every value is written like the first."""
        first = column[0].as_py()
        if first and self._format is None:
            with suppress(pa.ArrowInvalid):
                if first.isdecimal():
                    return None if pc.ascii_is_decimal(column).false_count else column.cast(pa.int64())
                if first[4:5] == "-" and not first.endswith("C"):  # Arrow is slow to refuse BigQuery's " UTC"
                    zoned = first.endswith("Z") or "+" in first or "-" in first[10:]
                    return column.cast(pa.timestamp("ns", "UTC" if zoned else None))
        return None

    def _regular(self, column: pa.Array) -> Times | None:
        """Convert a column of integers or timestamps to milliseconds, or return None if it cannot be done in bulk."""
        is_time = pa.types.is_timestamp(column.type)
        if column.null_count or (self._zone and column.type.tz is None if is_time else self._format):
            return None
        numbers = column.view(pa.int64()).to_numpy()
        least, most = int(numbers.min()), int(numbers.max())
        if is_time:
            times, over = _MS_IN_UNIT[column.type.unit]
        else:
            unit, last_unit = _UNIT_LIMITS.searchsorted([least, most], "right")
            if unit != last_unit or (unit == 1 and most >= _PACKED_DATES.start):
                return None
            times, over = int(_TIMES[unit]), int(_OVER[unit])
        if least < 0 or most * times // over > LAST_TIME:
            return None
        milliseconds: Times = numbers * times if over == 1 else numbers // over
        return milliseconds

    def parse(self, text: str | None) -> int | Reject:
        """Parse one time into milliseconds. A number's unit is inferred from its size, and a blank gives `NO_TIME`.

        >>> parse = TimeReader(InputSettings()).parse
        >>> parse("1798761600"), parse("1798761600000123"), parse("2027-01-01 01:00+01:00")
        (1798761600000, 1798761600000, 1798761600000)
        """
        text = (text or "").strip()
        if text.lower() in _BLANKS:
            return NO_TIME
        if moment := self._moment(text[:100]):
            time = (moment.replace(tzinfo=moment.tzinfo or self._zone or UTC) - _EPOCH) // _MILLISECOND
        elif _NUMBER.fullmatch(text[:100]):
            number = Decimal(text[:100].replace(",", "."))
            unit = sum(number >= limit for limit in _UNIT_LIMITS.tolist())
            time = int(number * int(_TIMES[unit]) / int(_OVER[unit]))
        else:
            return _unreadable(text)
        return time if 0 <= time <= LAST_TIME else _OUT_OF_RANGE

    def _moment(self, text: str) -> datetime | None:
        if self._format and (moment := _as_any(text, (self._format,))):
            return moment
        if _NUMBER.fullmatch(text):
            packed = text.isdecimal() and int(text) in _PACKED_DATES
            return _as_any(text, ("%Y%m%d%H%M%S",)) if packed else None
        text = re.sub(" ?(UTC|GMT)$", " +0000", text) if text.endswith(("UTC", "GMT")) else text
        with suppress(ValueError):
            return datetime.fromisoformat(text.upper())
        return _as_any(text, (_ACCESS_LOG_FORMAT, *_CLEAR_FORMATS)) if ":" in text else None


def _as_any(text: str, formats: tuple[str, ...]) -> datetime | None:
    for format in formats:
        with suppress(ValueError):
            return datetime.strptime(text, format)
    return None


def _unreadable(text: str) -> Reject:
    if text == WRONG_TYPE:
        return Reject("wrong_type", "timestamp is neither text nor a number")
    if _ROUNDED.fullmatch(text):
        problem = "has lost digits, as happens in a spreadsheet; export it as text"
    elif _DAY_OR_MONTH_FIRST.match(text):
        problem = 'may have the day or the month first; set input.time_format, for example to "%d/%m/%Y %H:%M:%S"'
    else:
        problem = "is neither ISO 8601 nor a time since 1970; input.time_format can describe it"
    return Reject("bad_timestamp", f"timestamp {quoted(text)} {problem}")

"""A batch's times, as microseconds since the epoch."""

from bisect import bisect
from contextlib import suppress
from functools import partial
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trailcast.config.input import InputSettings
from trailcast.ingest.cleaning import time_spellings as spellings
from trailcast.ingest.cleaning.fields import Fields
from trailcast.ingest.cleaning.text import Distinct, only
from trailcast.ingest.cleaning.time_spellings import LAST_TIME, MICROSECONDS_IN, NO_TIME, SECOND
from trailcast.ingest.verdicts import Reject, Verdicts

Times: TypeAlias = NDArray[np.int64]

# In a column of up to this many rows, values are parsed one by one rather than grouped by spelling first.
_FEW = 32
_ISO = r"2[01]\d\d-(0[1-9]|1[0-2])-([0-2]\d|3[01])[T ]([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?"
_USUAL_SPELLINGS = (r"^\d{12,13}$", r"^\d{1,11}$", r"^\d{15,17}$", rf"^{_ISO}(Z|[+-]\d\d:\d\d)$", rf"^{_ISO}$")
_CLOCK = r"^\s*(\d\d?:|0[.,]\d)"
"""A spreadsheet may write a time of day as a fraction, which by itself would be read as 1970."""
_ACCESS_LOG_TIME = (
    r"^(([01]\d|2[0-8])/Feb|([0-2]\d|30)/(Apr|Jun|Sep|Nov)|\d\d/(Jan|Ma[ry]|Jul|Aug|Oct|Dec))/2\d{3}:.{14}$"
)
"""Arrow would take a day that a month lacks for one of the next month's."""
_DATES_OR_SECONDS = {
    range(25_569, 73_051): ("a spreadsheet's serial date", spellings.SPREADSHEET),
    range(1990_01_01, 2100_01_01): ("a date such as 20260304", "%Y%m%d"),
}
"""Dates up to 2100 that, read as seconds, would lie in 1970. Each has its name and its `input.time_format`."""
_END_OF_SMALL_TIMES = max(dates.stop for dates in _DATES_OR_SECONDS) * SECOND


class TimeReader:
    def __init__(self, settings: InputSettings) -> None:
        self._zone, self._format = settings.timezone, settings.time_format
        self._parse = partial(spellings.parse_time, settings=settings)
        self._counts_seconds = settings.time_format == spellings.SECONDS

    def read(self, fields: Fields, name: str) -> Times:
        """Return a field's times, with `NO_TIME` where there is none. Only a bad `timestamp` rejects its row."""
        times = np.full(fields.rows, NO_TIME)
        missing = np.ones(fields.rows, bool)
        dates = fields.optional("date") if name == "timestamp" else None
        for column in fields.columns(name):
            if dates is not None and pa.types.is_string(column.type):
                is_clock = pc.and_(dates.is_valid(), pc.match_substring_regex(column, _CLOCK))
                column = pc.if_else(
                    is_clock, pc.binary_join_element_wise(dates, pc.ascii_ltrim(column, " "), " "), column
                )
            verdicts = Verdicts(fields.rows)
            np.copyto(times, self._column(column, verdicts), where=missing)
            for row, reject in verdicts.rejects.items():
                if missing[row] and name == "timestamp":
                    fields.verdicts.reject(row, reject)
            if not (missing := times == NO_TIME).any():
                break
        if name == "timestamp" and not self._counts_seconds and times.min() < _END_OF_SMALL_TIMES:
            self._refuse_dates(times // SECOND, fields.verdicts)
        return times

    def _refuse_dates(self, seconds: Times, verdicts: Verdicts) -> None:
        """Reject numbers that may be dates, unless other small ones show that the source counts seconds from 0."""
        may_be = {dates: (dates.start <= seconds) & (seconds < dates.stop) for dates in _DATES_OR_SECONDS}
        is_small = (seconds > 0) & (seconds < _END_OF_SMALL_TIMES // SECOND)
        self._counts_seconds = bool((is_small & ~np.any(list(may_be.values()), axis=0)).any())
        for dates, (kind, format) in () if self._counts_seconds else _DATES_OR_SECONDS.items():
            reason = f'timestamp looks like {kind}; set input.time_format to "{format}", or to "seconds" if it is not'
            verdicts.give(Reject("bad_timestamp", reason), may_be[dates])

    def _column(self, column: pa.Array, verdicts: Verdicts) -> Times:
        """Arrow reads the usual spellings in bulk, and `parse_time` reads what is left."""
        if (alike := self._all_alike(column)) is not None:
            return alike
        text, times = column.cast(pa.string()), np.full(len(column), NO_TIME)
        for spelling in _USUAL_SPELLINGS if len(text) > _FEW else ():
            rows = pc.indices_nonzero(pc.match_substring_regex(text, spelling))
            if len(rows) and (alike := self._all_alike(text.take(rows))) is not None:
                times[rows.to_numpy()] = alike
        if (rest := only(times == NO_TIME, text)) is not None:
            parsed = Distinct(rest, self._parse)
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
                if first[2:3] == "/" and not pc.match_substring_regex(column, _ACCESS_LOG_TIME).false_count:
                    return pc.strptime(column, spellings.ACCESS_LOG_FORMAT, "s")
                if first[10:11] == "." and not pc.match_substring_regex(column, r"^\d{10}(\.\d{1,9})?$").false_count:
                    nanoseconds = pc.multiply(column.cast(pa.decimal128(19, 9)), pa.scalar(10**9, pa.decimal128(10)))
                    return nanoseconds.cast(pa.int64()).view(pa.timestamp("ns", "UTC"))
                if first[4:5] == "-" and not first.endswith("C"):  # Arrow is slow to refuse BigQuery's " UTC"
                    zoned = first.endswith("Z") or "+" in first or "-" in first[10:]
                    return column.cast(pa.timestamp("ns", "UTC" if zoned else None))
        return None

    def _regular(self, column: pa.Array) -> Times | None:
        """Convert a column of integers or timestamps, or return None if it cannot be done in bulk."""
        is_time = pa.types.is_timestamp(column.type)
        if column.null_count or (self._zone and column.type.tz is None if is_time else self._format):
            return None
        numbers = column.view(pa.int64()).to_numpy()
        least, most = int(numbers.min()), int(numbers.max())
        if is_time:
            unit = column.type.unit
        else:
            unit, last_unit = (spellings.UNITS[bisect(spellings.UNIT_LIMITS, each)] for each in (least, most))
            if unit != last_unit or (unit == "ms" and most >= spellings.PACKED_TIMES.start):
                return None
        times, over = MICROSECONDS_IN[unit]
        if least < 0 or most * times // over > LAST_TIME:
            return None
        microseconds: Times = numbers * times if over == 1 else numbers // over
        return microseconds

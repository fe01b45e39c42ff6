"""Dates as people write them, as seconds since 1970."""

from collections.abc import Iterable
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from thinned.data.cells.problems import Place, report_unread
from thinned.data.cells.spelling import Spelling
from thinned.data.cells.strings import as_strings, is_filled, matches, tidy

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_QUARTERS = (r"^(\d{{4}})[- ]?q{}$", r"^q{}[- ](\d{{4}})$")
DATE_LIKE = (
    r"\d[-/.]\d\d?[-/.]\d|^\d{4}-\d\d$|^\d{8}[t ]\d\d|\d年|^\d{4}[- ]?q[1-4]$|^q[1-4][- ]\d{4}$"
    rf"|{_MONTH}[a-z]*[-,./ ]+\d|\d{_MONTH}\d"
)
_ZONED = r"\d[T ]\d[\d:.]* ?[-+]\d[\d:]*$"
SERIAL = r"^[1-6]\d{4}([.,]\d+)?$"  # a spreadsheet's count of days, for the years 1927 to 2091
_SERIAL_OF_1970 = 25569
_CLEAR_DATES = ["%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%d.%m.%Y", "%d.%m.%y", "%d-%b-%Y", "%d-%b-%y", "%a %d %b %Y"]
_CLEAR_DATES += ["%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%A %B %d %Y", "%b %Y", "%B %Y"]
_CLEAR_DATES += ["%b-%Y", "%d%b%Y", "%d/%b/%Y"]
_LOG_STAMPS = ["%a %b %d %H:%M:%S %Y", "%a %b %d %H:%M:%S %z %Y", "%d/%b/%Y:%H:%M:%S %z", "%Y%m%d %H:%M:%S"]
_ORDERED_DATES = ["{}/{}/%Y", "{}/{}/%y", "{}-{}-%Y", "{}-{}-%y"]
_TIMES = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S %z"]


def to_seconds(values: pa.Array, spelling: Spelling, place: Place) -> np.ndarray:
    """A column of dates as seconds (in UTC where a zone is given), with NaN for gaps."""
    if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
        return _seconds(values.to_numpy(zero_copy_only=False))
    distinct = pc.dictionary_encode(as_strings(values), null_encoding="encode")
    text, rows = tidy(distinct.dictionary), distinct.indices.to_numpy()
    by_day, by_month = (dates[rows] for dates in read_dates(text))
    day_only, month_only = np.isnan(by_month) & ~np.isnan(by_day), np.isnan(by_day) & ~np.isnan(by_month)

    day_first = spelling.day_first
    if day_first is None and (day_only.any() or month_only.any()):
        day_first = bool(day_only.any())
    if day_first is None and (is_unclear := ~np.isnan(by_day) & (by_day != by_month)).any():
        cell = place.quote(values, is_unclear)
        raise ValueError(f"{cell} may have the day or the month first; say --day-first or --month-first")
    if (is_contrary := month_only if day_first else day_only).any():
        cell = place.quote(values, is_contrary)
        order = "day" if day_first else "month"
        raise ValueError(f"{cell} is no date with the {order} first, as expected; see --day-first and --month-first")
    seconds = by_day if day_first else by_month
    report_unread(seconds, text.take(rows), "date", spelling, place)
    return seconds


def read_dates(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Tidied text as seconds if the day comes before the month, and if it comes after."""
    for pattern, quarter in product(_QUARTERS, range(1, 5)) if matches(text, r"q[1-4]").any() else ():
        text = pc.replace_substring_regex(text, pattern.format(quarter), rf"\1-{3 * quarter - 2:02}")
    text = pc.utf8_upper(pc.replace_substring_regex(text, r",? +", " "))
    strings = text.to_numpy(zero_copy_only=False)
    present = is_filled(text)

    def fill(seconds: np.ndarray, formats: list[str]) -> np.ndarray:
        pending = np.flatnonzero(present & np.isnan(seconds))
        for form in formats:
            probe = strings[pending[:: len(pending) // 200 + 1]]  # spares a full pass for each format that isn't used
            if len(probe) and not np.isnan(parse(probe, form)).all():
                seconds[pending] = parse(strings[pending], form)
                pending = pending[np.isnan(seconds[pending])]
        return seconds

    def parse(strings: np.ndarray, form: str) -> np.ndarray:
        return _seconds(pd.to_datetime(strings, format=form, errors="coerce", utc=True).tz_localize(None).to_numpy())

    def with_times(dates: Iterable[str]) -> list[str]:
        return [date + time for date, time in product(dates, _TIMES)]

    # Times with a zone go apart, as pandas 2 lends a zone to the times after it that have none.
    clear, zoned = np.full(len(text), np.nan), matches(text, _ZONED)
    clear[zoned] = parse(strings[zoned], "ISO8601")
    clear = fill(clear, ["ISO8601", *with_times(_CLEAR_DATES), *_LOG_STAMPS])
    by_day = fill(clear.copy(), with_times(form.format("%d", "%m") for form in _ORDERED_DATES))
    by_month = fill(clear, with_times(form.format("%m", "%d") for form in _ORDERED_DATES))
    unread = np.flatnonzero(present & np.isnan(by_day) & np.isnan(by_month))
    serial = unread[matches(text.take(unread), SERIAL)]
    days = pc.replace_substring(text.take(serial), ",", ".").cast(pa.float64()).to_numpy() - _SERIAL_OF_1970
    by_day[serial] = by_month[serial] = np.round(days * 86400, 3)
    return by_day, by_month


def _seconds(dates: np.ndarray) -> np.ndarray:
    return (dates - np.datetime64(0, "s")) / np.timedelta64(1, "s")

"""Numbers and dates from text, for files and for string columns of frames alike. Columns may be chunked."""

import warnings
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from thinned.data.table import is_text

SAMPLE_SIZE = 2000
# Gaps among numbers and dates only: among categories, "None" and "NA" are answers.
GAP_WORDS = ["", "na", "n/a", "n.a.", "nan", "-nan", "nat", "<na>", "null", "none", "missing", "?", "-", "--", "."]
GAP_WORDS += ["\\n", "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"]
CODE = r"^\s*0\d+\s*$"  # 007 is a label, not seven

_TIDY_NUMBER = [
    (r"\x{2212}", "-"),
    (r"\s*[$€£¥₹]\s*|\s*%$", ""),
    (r"^\((.*)\)$", r"-\1"),  # accountants' negatives
    (r"^(.*\d)-$", r"-\1"),
    (r"^true$", "1"),
    (r"^false$", "0"),
]
_PLAIN = r"^[+-]?(\d+{0}?\d*|{0}\d+)(e[+-]?\d+)?$|^[+-]?inf(inity)?$"
_GROUPED = r"^[+-]?[1-9]\d{{0,2}}((,\d\d)*[{1} '’]\d{{3}})+({0}\d*)?$"
_OTHER_MARK = {".": ",", ",": "."}

_DATE_LIKE = r"\d[-/.]\d\d?[-/.]\d|^\d{4}-\d\d$|\d年|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-,. ]+\d"
_ZONED = r"\d[T ]\d[\d:.]* ?[-+]\d[\d:]*$"
_SERIAL = r"^[1-6]\d{4}([.,]\d+)?$"  # a spreadsheet's count of days, for the years 1927 to 2091
_SERIAL_OF_1970 = 25569
_CLEAR_DATES = ["%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%d.%m.%Y", "%d.%m.%y", "%d-%b-%Y", "%d-%b-%y", "%a %d %b %Y"]
_CLEAR_DATES += ["%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%A %B %d %Y", "%b %Y", "%B %Y"]
_ORDERED_DATES = ["{}/{}/%Y", "{}/{}/%y", "{}-{}-%Y", "{}-{}-%y"]
_TIMES = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S %z"]


class DataWarning(UserWarning):
    """Some values were not what their column led us to expect."""


class Spelling(NamedTuple):
    """How numbers and dates are written; None where that is unknown."""

    decimal: str | None = None
    day_first: bool | None = None

    def otherwise(self, fallback: "Spelling") -> "Spelling":
        day_first = fallback.day_first if self.day_first is None else self.day_first
        return Spelling(self.decimal or fallback.decimal, day_first)


class Survey(NamedTuple):
    """What a column seems to hold ("number", "date", "words" or "other"), and the spelling that its values prove."""

    kind: str
    spelling: Spelling = Spelling()


def survey(values: pa.Array) -> Survey:
    """Judge a column by its type or, if it is text, by a sample."""
    if pa.types.is_dictionary(values.type):
        return Survey("words")
    if pa.types.is_binary(values.type):
        try:
            as_strings(values)
        except pa.ArrowInvalid:  # hashes, pictures and other bytes that are no text
            return Survey("other")
        return Survey("words")
    if not is_text(values):
        is_date = pa.types.is_timestamp(values.type) or pa.types.is_date(values.type)
        is_number = pa.types.is_primitive(values.type) or pa.types.is_decimal(values.type)
        return Survey("date" if is_date else "number" if is_number else "other")

    text = _tidy(sample(values)).drop_null()
    if len(text) == 0 or has(text, CODE):
        return Survey("words")
    if pc.all(pc.ascii_is_decimal(text)).as_py():  # a short cut for wide tables of pixels or counts
        return Survey("number")
    by_point, by_comma = (~np.isnan(_read_numbers(text, mark)) for mark in ".,")
    if _nearly_all(by_point | by_comma, text):
        lead = by_point.sum() - by_comma.sum()
        return Survey("number", Spelling(decimal="." if lead > 0 else "," if lead < 0 else None))
    is_date_like = _matches(text, f"{_DATE_LIKE}|{_SERIAL}").mean() > 0.5
    if is_date_like and not has(text, r"^\d\.\d\.\d+$"):  # 1.2.10 is a version
        by_day, by_month = (~np.isnan(dates) for dates in _read_dates(text))
        if _nearly_all(by_day | by_month, text):
            lead = by_day.sum() - by_month.sum()
            return Survey("date", Spelling(day_first=bool(lead > 0) if lead else None))
    return Survey("words")


def consensus(surveys: Iterable[Survey]) -> Spelling:
    """The spelling on which a table's columns agree, for those that leave it open."""
    spellings = [found.spelling for found in surveys]
    decimals = {spelling.decimal for spelling in spellings} - {None}
    orders = {spelling.day_first for spelling in spellings} - {None}
    return Spelling(decimals.pop() if len(decimals) == 1 else None, orders.pop() if len(orders) == 1 else None)


def to_numbers(values: pa.Array, name: str, spelling: Spelling, first_row: int = 0) -> np.ndarray:
    """A column as numbers, with NaN for gaps. Stored numbers keep their dtype, to save a copy."""
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return values.to_numpy(zero_copy_only=False)
    if pa.types.is_duration(values.type):
        return values.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
    if pa.types.is_time(values.type):
        return values.cast(pa.time64("ns")).cast(pa.int64()).to_numpy(zero_copy_only=False) / 1e9
    if spelling.decimal == "." or not is_text(values):
        try:
            return values.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            pass  # not every value is a plain number

    text = _tidy(values)
    numbers = _read_numbers(text, (spelling.decimal or ".") if is_text(values) else ".")
    if spelling.decimal is None and is_text(values):
        unclear = ~np.isnan(by_comma := _read_numbers(text, ",")) & (by_comma != numbers)
        if unclear.any():
            cell = _first(unclear, values, name, first_row)
            raise ValueError(f"{cell} has a decimal mark or a thousands separator; say --decimal . or --decimal ,")
    _report_unread(numbers, text, name, "number", first_row)
    return numbers


def to_seconds(values: pa.Array, name: str, spelling: Spelling, first_row: int = 0) -> np.ndarray:
    """A column of dates as seconds since 1970 (in UTC where a zone is given), with NaN for gaps."""
    if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
        return _seconds(values.to_numpy(zero_copy_only=False))
    distinct = pc.dictionary_encode(as_strings(values), null_encoding="encode")
    text, rows = _tidy(distinct.dictionary), distinct.indices.to_numpy()
    by_day, by_month = (dates[rows] for dates in _read_dates(text))
    day_only, month_only = np.isnan(by_month) & ~np.isnan(by_day), np.isnan(by_day) & ~np.isnan(by_month)

    day_first = spelling.day_first
    if day_first is None and (day_only.any() or month_only.any()):
        day_first = bool(day_only.any())
    if day_first is None and (unclear := ~np.isnan(by_day) & (by_day != by_month)).any():
        cell = _first(unclear, values, name, first_row)
        raise ValueError(f"{cell} may have the day or the month first; say --day-first or --month-first")
    if (contrary := month_only if day_first else day_only).any():
        cell, order = _first(contrary, values, name, first_row), "day" if day_first else "month"
        raise ValueError(f"{cell} is no date with the {order} first, as expected; see --day-first and --month-first")
    seconds = by_day if day_first else by_month
    _report_unread(seconds, text.take(rows), name, "date", first_row)
    return seconds


def as_strings(values: pa.Array) -> pa.Array:
    """A column's values as text, in one piece."""
    text = values if values.type == pa.string() and isinstance(values, pa.Array) else values.cast(pa.large_string())
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def sample(values: pa.Array) -> pa.Array:
    """A fixed random choice of a column's values, without its nulls."""
    values = values.cast(pa.large_string()) if values.type == pa.string_view() else values  # views lack `take`
    values = values.drop_null() if values.null_count > len(values) / 2 else values
    if len(values) > SAMPLE_SIZE:
        values = values.take(np.sort(np.random.default_rng(0).choice(len(values), SAMPLE_SIZE, replace=False)))
    return as_strings(values).drop_null()


def has(text: pa.Array, pattern: str) -> bool:
    return bool(_matches(text, pattern).any())


def _matches(text: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def _nearly_all(readable: np.ndarray, text: pa.Array) -> bool:
    """A few slips among many different values are slips; "3+" beside 0, 1 and 2 is a category."""
    return bool(readable.all() or (readable.mean() >= 0.9 and len(pc.unique(text.filter(readable))) > 12))


def _tidy(values: pa.Array) -> pa.Array:
    text = as_strings(values)
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        text = pc.utf8_normalize(text, "NFKC")
    text = pc.ascii_lower(pc.ascii_trim_whitespace(text))
    return pc.if_else(pc.is_in(text, pa.array(GAP_WORDS)), None, text)


def _read_numbers(text: pa.Array, decimal: str) -> np.ndarray:
    def cast(text: pa.Array, readable: np.ndarray) -> np.ndarray:
        text = pc.if_else(readable, text, None)
        text = pc.replace_substring(text, ",", ".") if decimal == "," else text
        return text.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)

    marks = f"[{decimal}]", _OTHER_MARK[decimal]
    plain = _matches(text, _PLAIN.format(*marks))
    numbers = cast(text, plain)
    if (dressed := ~plain & text.is_valid().to_numpy(zero_copy_only=False)).any():
        rest = text.filter(dressed)
        for pattern, replacement in _TIDY_NUMBER:
            rest = pc.replace_substring_regex(rest, pattern, replacement)
        readable = _matches(rest, f"{_PLAIN}|{_GROUPED}".format(*marks))
        numbers[dressed] = cast(pc.replace_substring_regex(rest, f"[{marks[1]} '’]", ""), readable)
    return numbers


def _read_dates(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Seconds if the day comes before the month, and if it comes after."""
    text = pc.utf8_upper(pc.replace_substring_regex(text, r",? +", " "))
    strings = text.to_numpy(zero_copy_only=False)
    present = text.is_valid().to_numpy(zero_copy_only=False)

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
    clear, zoned = np.full(len(text), np.nan), _matches(text, _ZONED)
    clear[zoned] = parse(strings[zoned], "ISO8601")
    clear = fill(clear, ["ISO8601", *with_times(_CLEAR_DATES)])
    by_day = fill(clear.copy(), with_times(form.format("%d", "%m") for form in _ORDERED_DATES))
    by_month = fill(clear, with_times(form.format("%m", "%d") for form in _ORDERED_DATES))
    unread = np.flatnonzero(present & np.isnan(by_day) & np.isnan(by_month))
    serial = unread[_matches(text.take(unread), _SERIAL)]
    days = pc.replace_substring(text.take(serial), ",", ".").cast(pa.float64()).to_numpy() - _SERIAL_OF_1970
    by_day[serial] = by_month[serial] = np.round(days * 86400, 3)
    return by_day, by_month


def _seconds(dates: np.ndarray) -> np.ndarray:
    return (dates - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def _first(rows: np.ndarray, values: pa.Array, name: str, first_row: int) -> str:
    row = int(rows.argmax())
    return f"{str(values[row])[:40]!r} in column {name!r}, row {first_row + row},"


def _report_unread(parsed: np.ndarray, text: pa.Array, name: str, kind: str, first_row: int) -> None:
    unread = np.isnan(parsed) & text.is_valid().to_numpy(zero_copy_only=False)
    if not unread.any():
        return
    problem = f"{_first(unread, text, name, first_row)} is not a {kind}"
    if unread.sum() > (len(text) - text.null_count) / 2:
        raise ValueError(f"{problem}, nor are most others; see --column NAME=KIND and --decimal")
    warnings.warn(f"{problem}; {unread.sum()} such value(s) taken as gaps", DataWarning, stacklevel=2)

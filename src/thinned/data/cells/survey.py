"""Whether a column holds numbers, dates or words. A few odd cells never change the answer."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from thinned.data.cells.dates import DATE_LIKE, SERIAL, read_dates
from thinned.data.cells.numbers import Reading, find_unit, read_figures, read_numbers
from thinned.data.cells.spelling import Spelling
from thinned.data.cells.strings import as_strings, filled_sample, matches
from thinned.data.cells.units import DURATION
from thinned.data.table import is_text

FEW = 0.1  # the share of a column's cells that may be odd, whatever they are
_FEW_VALUES = 12  # so few numbers do as well as categories
_VERSION = r"^\d\.\d\.\d+$"  # 1.2.10 is no date


class Survey(NamedTuple):
    """What a column seems to hold, and the spelling that its values prove."""

    kind: Literal["number", "date", "words", "other"]
    spelling: Spelling = Spelling()


def survey(values: pa.Array) -> Survey:
    """Judge a column by its type or, if it is text, by a sample."""
    if not is_text(values):
        return _survey_type(values)
    text = filled_sample(values)
    if len(text) == 0 or are_codes(text):
        return Survey("words")
    if pc.all(pc.ascii_is_decimal(text)).as_py():  # a short cut for wide tables of pixels or counts
        return Survey("number")
    if not matches(text, r"\d|^true$|^false$").any():
        return Survey("words")
    by_point, by_comma = (~np.isnan(read_figures(text, mark)) for mark in ".,")
    if (by_point | by_comma).all():
        return Survey("number", Spelling(_decimal(by_point, by_comma)))
    return _survey_dates(text) or _survey_numbers(text)


def consensus(surveys: Iterable[Survey]) -> Spelling:
    """The spelling on which a table's columns agree, for those that leave it open."""
    spellings = [found.spelling for found in surveys]
    decimals = {spelling.decimal for spelling in spellings} - {None}
    orders = {spelling.day_first for spelling in spellings} - {None}
    return Spelling(decimals.pop() if len(decimals) == 1 else None, orders.pop() if len(orders) == 1 else None)


def are_codes(text: pa.Array) -> bool:
    """Whole numbers with leading zeros are labels: 007 is not seven. Among codes of one length, fewer show it."""
    share = matches(text, r"^0\d+$").mean()
    return bool(share > FEW or (share > FEW / 5 and len(pc.unique(pc.binary_length(text))) == 1))


def _survey_type(values: pa.Array) -> Survey:
    stored = values.type
    if pa.types.is_dictionary(stored):
        return Survey("words")
    if pa.types.is_binary(stored) or pa.types.is_large_binary(stored):
        try:
            as_strings(values)
        except pa.ArrowInvalid:  # hashes, pictures and other bytes that are no text
            return Survey("other")
        return Survey("words")
    if pa.types.is_timestamp(stored) or pa.types.is_date(stored):
        return Survey("date")
    if pa.types.is_duration(stored) or pa.types.is_time(stored):
        return Survey("number", Spelling(unit=DURATION))
    return Survey("number" if pa.types.is_primitive(stored) or pa.types.is_decimal(stored) else "other")


def _survey_dates(text: pa.Array) -> Survey | None:
    is_date_like = matches(text, DATE_LIKE)
    if is_date_like.mean() <= FEW or matches(text, _VERSION).mean() > FEW / 5:
        return None
    by_day, by_month = read_dates(pc.if_else(is_date_like | matches(text, SERIAL), text, None))
    gap_words = _gap_words(text, np.fmax(by_day, by_month))
    if gap_words is None:
        return None
    lead = np.isnan(by_month).sum() - np.isnan(by_day).sum()
    return Survey("date", Spelling(day_first=bool(lead > 0) if lead else None, gap_words=gap_words))


def _survey_numbers(text: pa.Array) -> Survey:
    unit = find_unit(text)
    by_point, by_comma = (read_numbers(text, mark, unit) for mark in ".,")
    decimal = _decimal(~np.isnan(by_point.numbers), ~np.isnan(by_comma.numbers))
    reading = by_comma if decimal == "," else by_point
    gap_words = _gap_words(text, reading.numbers)
    if gap_words is None or _merges_categories(text, reading):
        return Survey("words")
    return Survey("number", Spelling(decimal, None, unit, gap_words))


def _decimal(by_point: np.ndarray, by_comma: np.ndarray) -> str | None:
    """The mark with which more cells can be read."""
    lead = by_point.sum() - by_comma.sum()
    return "." if lead > 0 else "," if lead < 0 else None


def _gap_words(text: pa.Array, parsed: np.ndarray) -> tuple[str, ...] | None:
    """The words that recur among the values. None if the column does better as categories than with those as gaps."""
    is_odd = np.isnan(parsed)
    recurring = _recurring(text, is_odd)
    n_values = len(np.unique(parsed[~is_odd]))
    if n_values <= _FEW_VALUES:  # "more" beside 2 and 4 is an answer like them
        return () if is_odd.mean() <= FEW and not recurring else None
    n_slips = is_odd.sum() - sum(recurring.values())
    if n_values < 5 * len(recurring) or n_slips >= (~is_odd).sum():
        return None
    return tuple(sorted(recurring))


def _merges_categories(text: pa.Array, reading: Reading) -> bool:
    """Whether common answers such as 3a and 3b would become one number."""
    numbers = reading.numbers
    if len(np.unique(numbers[~np.isnan(numbers)])) > _FEW_VALUES:
        return False
    number_of = dict(zip(text.to_pylist(), numbers.tolist(), strict=True))
    marked = [number_of[cell] for cell in _recurring(text, reading.is_marked)]
    return len(set(marked)) < len(marked) or bool(np.isin(marked, numbers[~reading.is_marked]).any())


def _recurring(text: pa.Array, among: np.ndarray) -> dict[str, int]:
    """The cells that are too common to be slips, with their counts."""
    least = max(5, len(text) * FEW / 5)
    return {cell: count for cell, count in Counter(text.filter(among).to_pylist()).items() if count >= least}

"""Numbers as people write them: 1,234.5 and (12), but also 145 bhp, <1.0, 495.4 p and 2h 50m."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from thinned.data.cells import units
from thinned.data.cells.durations import PLAINLY_A_TIME, read_durations
from thinned.data.cells.problems import Place, report_unread, warn
from thinned.data.cells.spelling import Spelling
from thinned.data.cells.strings import is_filled, matches, tidy
from thinned.data.table import is_text

_REWRITES = [
    (r"\x{2212}", "-"),
    (r"\s*[$€£¥₹]\s*|\s*%$", ""),
    (r"^\((.*)\)$", r"-\1"),  # accountants' negatives
    (r"^(.*\d)-$", r"-\1"),
    (r"^true$", "1"),
    (r"^false$", "0"),
]
_PLAIN = r"^[+-]?(\d+{point}?\d*|{point}\d+)(e[+-]?\d+)?$|^[+-]?inf(inity)?$"
_GROUPED = r"^[+-]?[1-9]\d{{0,2}}((,\d\d)*[{thousands} '’]\d{{3}})+({point}\d*)?$"
_WORD = r"[^\x00-\x40\[\]†‡±]+"  # letters of any script, and signs such as °
_FLAG = (
    r"(\d) ([cefnpruxz]|[bde][depu])$"  # statistical offices write "provisional" as p; these letters are no usual units
)
_MARKED = (
    r"^(?P<bound>[<>]=?|[≤≥~])? ?(?:(?:rs|kr)\.?|usd|eur|gbp|inr|chf|us\$|r\$)? ?"
    r"(?P<figure>[-+−]?[$€£¥₹]? ?(?:\d(?:[\d.,'’ ]*\d)?|\.\d+)%?)\+? ?"
    rf"(?P<unit>{_WORD}(?:(?:[ ./]{{1,2}}|/100 ?){_WORD})?[23]?\.?)?"
    r" ?(?:[*†‡]+|\[\w+\]|\([\w.]+\)|± ?[\d.,]+)?$"  # a footnote, or an error bar
)


class Reading(NamedTuple):
    numbers: np.ndarray  # NaN for gaps, and for what is no number
    is_marked: np.ndarray  # the cell holds more than the number: a unit, a flag or a bound
    has_stray_unit: np.ndarray  # which the column as a whole lacks, and which was dropped


def to_numbers(values: pa.Array, spelling: Spelling, place: Place) -> np.ndarray:
    """A column as numbers, with NaN for gaps. Stored numbers keep their dtype, to save a copy."""
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return values.to_numpy(zero_copy_only=False)
    if pa.types.is_duration(values.type):
        return values.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
    if pa.types.is_time(values.type):
        return values.cast(pa.time64("ns")).cast(pa.int64()).to_numpy(zero_copy_only=False) / 1e9
    decimal = spelling.decimal if is_text(values) else "."
    if decimal == ".":
        try:
            return values.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid, pa.ArrowNotImplementedError:
            pass  # not every value is a plain number

    text = tidy(values)
    numbers, _, has_stray_unit = read_numbers(text, decimal or ".", spelling.unit)
    if decimal is None:
        by_comma = read_numbers(text, ",", spelling.unit).numbers
        if (is_unclear := ~np.isnan(by_comma) & (by_comma != numbers)).any():
            cell = place.quote(values, is_unclear)
            raise ValueError(f"{cell} has a decimal mark or a thousands separator; say --decimal . or --decimal ,")
    report_unread(numbers, text, "number", spelling, place)
    if has_stray_unit.any():
        cell = place.quote(values, has_stray_unit)
        warn(f"{cell} has a unit that most values lack; {has_stray_unit.sum()} such value(s) read without it")
    return numbers


def read_numbers(text: pa.Array, decimal: str, unit: str | None) -> Reading:
    """Tidied text as numbers in the column's unit."""
    numbers = read_figures(text, decimal)
    is_marked, has_stray_unit = np.zeros((2, len(text)), bool)
    rest = np.flatnonzero(np.isnan(numbers) & is_filled(text))
    if len(rest) and unit != units.BARE:
        coded = pc.dictionary_encode(text.take(rest))
        rows = coded.indices.to_numpy()
        if unit == units.DURATION:
            numbers[rest] = read_durations(coded.dictionary)[rows]
        else:
            found, is_stray = _read_marked(coded.dictionary, decimal, unit)
            numbers[rest], has_stray_unit[rest] = found[rows], is_stray[rows]
        is_marked[rest] = ~np.isnan(numbers[rest])
    return Reading(numbers, is_marked, has_stray_unit)


def find_unit(text: pa.Array) -> str | None:
    """The unit in which a sample of tidied cells is best read."""
    if matches(text, PLAINLY_A_TIME).mean() > 0.05 and np.isfinite(read_durations(text)).mean() > 0.25:
        return units.DURATION
    text = pc.replace_substring_regex(text, _FLAG, r"\1")
    written = pc.extract_regex(text, _MARKED).drop_null().field("unit").to_pylist()
    return units.choose_unit([unit for unit in written if unit], int(matches(text, r"\d").sum()))


def read_figures(text: pa.Array, decimal: str) -> np.ndarray:
    """Cells that are a number and nothing else, but for a currency or a per cent sign."""
    thousands = "," if decimal == "." else "."
    plain, grouped = (pattern.format(point=f"[{decimal}]", thousands=thousands) for pattern in (_PLAIN, _GROUPED))

    def cast(text: pa.Array, is_readable: np.ndarray | None = None) -> np.ndarray:
        text = text if is_readable is None else pc.if_else(is_readable, text, None)
        text = pc.replace_substring(text, ",", ".") if decimal == "," else text
        return text.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)

    if decimal == "." or not pc.any(pc.match_substring(text, ".")).as_py():
        with suppress(pa.ArrowInvalid):  # most columns need no more than this
            return cast(text)
    is_plain = matches(text, plain)
    numbers = cast(text, is_plain)
    if (is_other := ~is_plain & is_filled(text)).any():
        rest = text.filter(is_other)
        for pattern, replacement in _REWRITES:
            rest = pc.replace_substring_regex(rest, pattern, replacement)
        ungrouped = pc.replace_substring_regex(rest, f"[{thousands} '’]", "")
        numbers[is_other] = cast(ungrouped, matches(rest, f"{plain}|{grouped}"))
    return numbers


def _read_marked(text: pa.Array, decimal: str, unit: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The numbers, and which of them lost a unit."""
    text = pc.replace_substring_regex(text, _FLAG, r"\1")
    bounds, figures, written = pc.extract_regex(text, _MARKED).flatten()
    numbers = read_figures(pc.ascii_trim_whitespace(figures), decimal)
    # An amount below a limit counts as half of it, as is usual for laboratory values. That also keeps <5 apart from >5.
    numbers[matches(bounds, "[<≤]") & (numbers > 0)] /= 2
    coded = pc.dictionary_encode(written.fill_null(""))
    numbers *= np.array([units.factor(each, unit) for each in coded.dictionary.to_pylist()])[coded.indices.to_numpy()]
    is_longer_than_a_flag = matches(written, "..")
    return numbers, is_longer_than_a_flag & ~np.isnan(numbers) & (unit is None)

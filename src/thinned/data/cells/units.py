"""The units that follow numbers, and the ratios between those of one quantity."""

from collections import Counter
from collections.abc import Sequence

DURATION = "[seconds]"  # times of day and lengths of time, such as 20:24 and 2h 50m
_UNITLESS = "[ones]"  # 300k and 1.2M
BARE = "[none]"  # a cell with a unit, a flag or a bound is a gap: models of format version 1 learnt it so

_MULTIPLES = {"k": 1e3, "thousand": 1e3, "m": 1e6, "mn": 1e6, "million": 1e6, "b": 1e9, "bn": 1e9, "billion": 1e9}
_MULTIPLES |= {"lakh": 1e5, "lac": 1e5, "cr": 1e7, "crore": 1e7}
_SIZES = (
    {_UNITLESS: 1, **_MULTIPLES},
    {"mg": 1e-3, "g": 1, "gram": 1, "kg": 1e3, "t": 1e6, "oz": 28.349523125, "lb": 453.59237},
    {"mm": 1e-3, "cm": 1e-2, "m": 1, "km": 1e3, "in": 0.0254, "ft": 0.3048, "mi": 1609.344, "mile": 1609.344},
    {"ml": 1e-3, "cc": 1e-3, "cl": 1e-2, "l": 1},
    {"b": 1, "kb": 2**10, "mb": 2**20, "gb": 2**30, "tb": 2**40},
    {"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9},
    {"ms": 1e-3, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600, "hr": 3600, "hour": 3600}
    | {"d": 86400, "day": 86400, "week": 7 * 86400, "month": 2_629_746, "yr": 31_556_952, "year": 31_556_952},
)


def singular(unit: str) -> str:
    """One name for "hr", "hrs" and "hrs."."""
    unit = unit.rstrip(".")
    return unit.removesuffix("s") if len(unit) > 2 else unit


def choose_unit(units: Sequence[str], n_cells: int) -> str | None:
    """The unit of a column, given those of its cells that have one."""
    counts = Counter(map(singular, units))
    usual, n_usual = counts.most_common(1)[0] if counts else (None, 0)
    are_multiples = sum(counts[unit] for unit in _MULTIPLES) > 0.9 * len(units)
    could_be_flag_or_unit = counts.keys() & _MULTIPLES in ({"m"}, {"b"}) or n_usual == n_cells
    if are_multiples and not could_be_flag_or_unit:
        return _UNITLESS
    return usual if len(units) > n_cells / 2 else None


def factor(written: str, unit: str | None) -> float:
    """What turns a number that is followed by `written` into the column's unit; NaN if nothing does."""
    written = singular(written)
    if written in ("", unit):
        return 1.0
    if unit is None:  # a flag, as in "495.4 p", or a unit that someone has spelt out
        return float("nan") if written in _MULTIPLES and written != "b" else 1.0
    return next((sizes[written] / sizes[unit] for sizes in _SIZES if written in sizes and unit in sizes), float("nan"))

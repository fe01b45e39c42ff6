"""Finding the table among the titles, units, empty rows and totals that people put around it."""

import re
import warnings
from collections.abc import Iterator, Sequence
from functools import reduce
from statistics import median_high
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from thinned.data.parsing import GAP_WORDS, DataWarning
from thinned.data.table import is_text, name_key

_TOTAL = r"(?i)^\s*(grand )?totals?:?\s*$"
_FIGURE = re.compile(r"\W*\d[\W\d]*(e[-+]?\d+)?")  # a number or a date, however it is punctuated


def find_header(rows: list[list[str]], keys: set[str], width: int | None = None) -> tuple[int, list[str]]:
    """The row where the data starts, and the names. A title or a note doesn't reach as far right as the table."""
    reach = [max((j + 1 for j, cell in enumerate(row) if cell.strip()), default=0) for row in rows]
    if not any(reach):
        raise ValueError("the file is empty")
    typical = min(median_high(filter(None, reach)), width or max(reach))
    candidates = [i for i, row in enumerate(rows) if reach[i] >= typical]
    at = next((i for i in candidates if names_any(rows[i], keys)), candidates[0])
    width = width or len(rows[at])
    cells = [cell.strip() for cell in rows[at][:width]] + [""] * (width - len(rows[at]))
    if reach[at] > width:
        raise ValueError(f"the header has {reach[at]} names, but most rows have {width} cells")
    if not names_any(cells, keys) and _is_data(cells):
        return at, [f"column{j + 1}" for j in range(width)]
    if _starts_with_units(rows[at + 1 :]):
        at += 1
        units = ", ".join(filter(None, map(str.strip, rows[at])))[:60]
        warnings.warn(f"the row below the header ({units}) is taken for units and left out", DataWarning, stacklevel=2)
    return at + 1, _distinct(cells)


def _distinct(cells: list[str]) -> list[str]:
    names: dict[str, None] = {}
    for j, cell in enumerate(cells):
        name, count = cell or f"Unnamed: {j}", 1
        while name in names:
            count += 1
            name = f"{cell} ({count})"
        names[name] = None
    return list(names)


def _starts_with_units(rows: list[list[str]]) -> bool:
    """Units are no figures, stand above figures, and don't recur. One such cell among other values is only a slip."""

    def filled(row: list[str]) -> dict[int, str]:
        return {j: text for j, cell in enumerate(row) if (text := cell.strip().lower()) not in GAP_WORDS}

    first = filled(rows[0]) if len(rows) > 2 else {}
    if not first or any(map(_FIGURE.fullmatch, first.values())):
        return False
    rest = [filled(row) for row in rows[1:]]
    below = {j: {row[j] for row in rest if j in row} for j in first}
    n_units = sum(bool(cells) and all(map(_FIGURE.fullmatch, cells)) for cells in below.values())
    return n_units >= min(2, len(first)) and not any(first[j] in below[j] for j in first)


def names_any(row: Sequence[Any], keys: set[str]) -> bool:
    return any(name_key(str(cell)) in keys for cell in row)


def _is_data(cells: list[str]) -> bool:
    """A row of numbers is no header, unless they count up, like positions or years."""
    if not all(re.fullmatch(r"[-+]?[\d.,]+(e[-+]?\d+)?|", cell, re.IGNORECASE) for cell in cells):
        return False
    counted = [int(cell) for cell in cells if cell.isdecimal()]
    return not counted or counted != list(range(counted[0], counted[0] + sum(map(bool, cells))))


def table_rows(batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Without empty rows, or a last row of totals."""
    previous = None
    for batch in batches:
        if all(column.null_count for column in batch.columns):
            batch = batch.filter(reduce(pc.or_, map(pc.is_valid, batch.columns)))
        if len(batch):
            if previous is not None:
                yield previous
            previous = batch
    if previous is None:
        return
    label = next(column for column in previous.columns if column[-1].is_valid)
    is_total = pc.match_substring_regex(label, _TOTAL) if is_text(label) and len(label) > 2 else None
    if is_total is not None and is_total[-1].as_py() and pc.sum(is_total).as_py() == 1:
        warnings.warn(
            f"the last row, {label[-1].as_py()!r}, is taken for totals and left out", DataWarning, stacklevel=2
        )
        previous = previous[:-1]
    yield previous

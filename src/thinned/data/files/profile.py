"""What a table's rows look like, so that a header, a row of units or a note can be told from them."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from statistics import median_high
from typing import Literal, NamedTuple

from thinned.data.cells.dates import DATE_LIKE
from thinned.data.cells.strings import GAP_WORDS

Cells = Sequence[str]
CellForm = Literal["number", "figure", "word"]  # a figure is a date, a time, or a number with a unit or a mark

REMARK = re.compile(r"(?i)\s*(#+\s|\*+\s?\w|©|(data )?(sources?|notes?|quelle|fuente)\s*:)")
_NUMBER = re.compile(r"[-+]?[$€£¥]?(\d{1,3}(,\d{3})+(\.\d+)?|\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?%?")
_FIGURE = re.compile(rf"\W*\d[\W\d]*([^\W\d]{{1,5}}\W*\d*){{0,2}}$|.{{0,12}}({DATE_LIKE}).{{0,24}}$|(true|false)$")
_STARTS_WITH_FIGURE = re.compile(rf"[^\w\[]*\d|true$|false$|.*({DATE_LIKE})")
_GAPS = frozenset(GAP_WORDS)
_MOST_COLUMNS = 200
_SENTENCE = 6  # words


@lru_cache(2**14)
def form_of(cell: str) -> CellForm:
    """Of a cell that `filled` gave."""
    return "number" if _NUMBER.fullmatch(cell) else "figure" if _FIGURE.match(cell) else "word"


def filled(row: Cells) -> dict[int, str]:
    """The cells that are no gaps, by position, in lower case."""
    return {j: text for j, cell in enumerate(row[:_MOST_COLUMNS]) if (text := cell.strip().lower()) not in _GAPS}


class Evidence(NamedTuple):
    """How many cells of a row speak for each reading."""

    for_header: int
    for_data: int


class _Column:
    def __init__(self, cells: list[str]) -> None:
        self.size, self.counts = len(cells), Counter(cells)
        self.forms = Counter(map(form_of, cells))
        self.numbers = [_value(cell) for cell in self.counts if form_of(cell) == "number"]
        lengths = [len(cell.split()) for cell in cells]
        self.usual_words, self.most_words = median_high(lengths), max(lengths)
        marks = Counter(mark for cell in cells for mark in _marks(cell))
        self.marks = {mark for mark, count in marks.items() if count >= max(0.9 * self.size, 5)}
        self.holds_figures = self.forms["word"] <= self.size / 3

    def suits(self, cell: str) -> bool | None:
        """Whether the cell could be one of this column's; None if there is no telling."""
        own = form_of(cell)
        if self.counts[cell] > (self.size / 10 if own == "word" and self.holds_figures else 0):
            return True
        if own == "number" and self.numbers:
            low, high = min(self.numbers), max(self.numbers)
            margin = max(high - low, abs(high))
            return True if low - margin <= _value(cell) <= high + margin else None
        if self.holds_figures:
            return own != "word" and self.forms[own] > 0
        if own == "word" and len(cell.split()) >= _SENTENCE and self.most_words >= _SENTENCE and cell[-1] not in "?:":
            return True
        if len(self.counts) <= self.size / 4:
            return False
        return self.marks <= _marks(cell) if self.marks and self.usual_words == 1 else None


class Profile:
    """Of a sample of rows. Those that are mostly empty don't count, since they may be notes."""

    def __init__(self, rows: Sequence[Cells]) -> None:
        cells = [row for row in map(filled, rows) if row]
        usual = median_high(map(len, cells)) if cells else 0
        self._rows = [row for row in cells if len(row) > usual / 2]
        positions = {j for row in self._rows for j in row}
        self._columns = {j: _Column([row[j] for row in self._rows if j in row]) for j in positions}

    def weigh(self, row: Cells) -> Evidence:
        cells = filled(row)
        verdicts = {j: self._columns[j].suits(cell) for j, cell in cells.items() if j in self._columns}
        numbered = [j for j, cell in cells.items() if form_of(cell) == "number"]
        # Ratings may happen to count up from 1, but they then recur below.
        are_ratings = cells.get(0) == "1" and all(
            cell in self._columns[j].counts for j, cell in cells.items() if j in verdicts
        )
        is_like_headings = _are_headings(cells, numbered) and not (are_ratings and len(cells) < 8)
        if is_like_headings and sum(_are_headings(other, numbered) for other in self._rows) <= len(self._rows) / 2:
            verdicts |= dict.fromkeys(numbered, False)
        votes = Counter(verdicts.values())
        return Evidence(for_header=votes[False], for_data=votes[True])

    def are_units(self, row: Cells) -> bool:
        """Units are no figures, stand above figures, and don't recur. One such cell among others is only a slip."""
        cells = filled(row)
        if not cells and "-" in map(str.strip, row):  # dashes for "no unit", above some of the columns
            return not all(row) and bool(self._rows)
        if not cells or len(self._rows) < 2 or any(map(_STARTS_WITH_FIGURE.match, cells.values())):
            return False
        known = {j: self._columns[j] for j in cells if j in self._columns}
        n_above_figures = sum(column.holds_figures for column in known.values())
        return n_above_figures >= min(2, len(cells)) and not any(cells[j] in known[j].counts for j in known)

    def is_note(self, row: Cells) -> bool:
        """Whether a row at the table's end is a remark on it."""
        cells = filled(row)
        if not cells or len(cells) == min(len(row), _MOST_COLUMNS):
            return False
        j, first = next(iter(cells.items()))
        column = self._columns.get(j)
        if column is not None and first in column.counts:
            return False
        if REMARK.match(first) and (len(cells) == 1 or not self.weigh(row).for_data):
            return True
        if len(cells) > min(2, len(row) / 2) or not re.search(r"[^\W\d]{4}", first):
            return False
        if column is None or column.holds_figures:
            return column is None or not column.suits(first)
        too_many_words = min(column.most_words + 2, 4 * column.usual_words + 4)
        return column.usual_words < _SENTENCE and len(first.split()) >= too_many_words


def _marks(cell: str) -> set[str]:
    """What sets paths, addresses and codes apart from the names of columns."""
    return set(re.sub(r"\d", "0", cell)).intersection("0./@")


def _value(number: str) -> float:
    """Roughly: it is only compared with the others of its column."""
    return float(re.sub(r"[$€£¥%]|,(?=\d{3}\b)", "", number).replace(",", "."))


def _are_headings(cells: dict[int, str], positions: list[int]) -> bool:
    """Numbers head columns as positions, years or wavelengths do: in order."""
    if len(positions) < 2 or not all(j in cells and form_of(cells[j]) == "number" for j in positions):
        return False
    values = [_value(cells[j]) for j in positions]
    steps = {later - earlier for earlier, later in pairwise(values)}
    if not (min(steps) > 0 or max(steps) < 0):
        return False
    are_whole = all(cells[j].isdecimal() for j in positions)
    are_years = are_whole and 1800 <= min(values) <= max(values) <= 2100
    count_up = are_whole and steps == {1} and (len(values) >= 4 or (values[0] == 0 and len(values) == len(cells)))
    are_evenly_spaced = len(values) >= 8 and max(map(abs, steps)) < 1.5 * min(map(abs, steps))
    return are_years or count_up or are_evenly_spaced

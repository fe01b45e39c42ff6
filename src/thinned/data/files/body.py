"""The rows below a header. Every line that is no row, and not blank, is reported by its number."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from thinned.data.cells.problems import warn
from thinned.data.cells.strings import is_filled, matches
from thinned.data.files.header import Header
from thinned.data.files.profile import Cells

_EMPTY = "empty"
_TOTAL = r"(?i)^\s*((grand |sub-?)?total[se]?|sum|summe|gesamt|totaal|итого|合计|合計):?\s*$"
_MOST_FOOTER_ROWS = 30
_MOST_RANGES_SHOWN = 10


class TextRows(NamedTuple):
    """Cells as text, with a null for an empty one."""

    table: pa.Table
    lines: np.ndarray  # where each row starts in the file, counted from 1

    @classmethod
    def of_cells(cls, rows: Sequence[Cells], lines: Sequence[int], names: list[str]) -> TextRows:
        """Each row has a cell for each name."""
        columns = [pa.array([row[j] for row in rows], pa.string()) for j in range(len(names))]
        columns = [pc.if_else(pc.equal(cells, ""), None, cells) for cells in columns]
        return cls(pa.table(columns, names=names), np.array(lines, np.int64))

    @classmethod
    def joined(cls, parts: Sequence[TextRows]) -> TextRows:
        return cls(pa.concat_tables(part.table for part in parts), np.concatenate([part.lines for part in parts]))

    def without(self, is_dropped: np.ndarray) -> TextRows:
        return TextRows(self.table.filter(~is_dropped), self.lines[~is_dropped]) if is_dropped.any() else self

    def cells(self, row: int) -> list[str]:
        return [column[row].as_py() or "" for column in self.table.columns]

    def find_empty(self) -> np.ndarray:
        if not all(column.null_count for column in self.table.columns):
            return np.zeros(len(self.lines), bool)
        return ~reduce(np.logical_or, map(is_filled, self.table.columns))


class Ledger:
    """The lines that were left out, with the reason for each."""

    def __init__(self, noun: str) -> None:
        self._noun = noun
        self._lines: dict[str, list[int]] = {}

    def leave_out(self, lines: Iterable[int], reason: str) -> None:
        self._lines.setdefault(reason, []).extend(lines)

    def report(self) -> None:
        found, self._lines = self._lines, {}
        for reason, lines in found.items():
            if lines:
                subject = f"{self._noun} {lines[0]} is" if len(lines) == 1 else f"{self._noun}s {as_ranges(lines)} are"
                why = "being empty" if reason == _EMPTY else f"taken for {reason}"
                warn(f"{subject} left out, {why}")


def as_ranges(numbers: Sequence[int] | np.ndarray) -> str:
    """Such as "1-3, 7"."""
    ordered = np.sort(numbers)
    runs = np.split(ordered, np.flatnonzero(np.diff(ordered) > 1)[:_MOST_RANGES_SHOWN] + 1)
    shown = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs[:_MOST_RANGES_SHOWN])
    return shown if len(runs) <= _MOST_RANGES_SHOWN else f"{shown} and {len(runs[-1]):,} more"


def table_rows(
    batches: Iterable[TextRows], header: Header, head_lines: Sequence[int], keeps_empty_rows: bool, ledger: Ledger
) -> Iterator[pa.Table]:
    """The table's rows alone. `head_lines` are the line numbers of the rows in which the header was found."""
    ledger.leave_out((head_lines[i] for i in header.titles), "a title")
    ledger.leave_out((head_lines[i] for i in header.units), "units")
    ledger.report()
    ready: list[TextRows] = []  # to be yielded once so many rows follow that it can hold no footer
    tail: list[TextRows] = []
    n_in_tail = 0
    for rows in batches:
        is_header = _find_repeats(rows, header.cells)
        ledger.leave_out(rows.lines[is_header], "a repeated header")
        rows = rows.without(is_header)
        is_empty = rows.find_empty()
        if not keeps_empty_rows:
            ledger.leave_out(rows.lines[is_empty], _EMPTY)
            rows = rows.without(is_empty)
        tail.append(rows)
        n_in_tail += int(np.sum(~is_empty))
        if n_in_tail > _MOST_FOOTER_ROWS:
            if ready:
                yield TextRows.joined(ready).table
            ready, tail, n_in_tail = tail, [], 0
    last = _without_footer(TextRows.joined(ready + tail), header, ledger) if ready or tail else None
    ledger.report()
    if last:
        yield last


def _find_repeats(rows: TextRows, header: Cells | None) -> np.ndarray:
    found = np.zeros(len(rows.lines), bool)
    if header is None or len(header) < 2:  # one column's name may well be one of its values
        return found
    wanted = [cell.strip() for cell in header]
    j = max(j for j, cell in enumerate(wanted) if cell)
    for row in np.flatnonzero(pc.equal(rows.table.column(j), header[j]).fill_null(False)).tolist():
        found[row] = [cell.strip(" \t\ufeff") for cell in rows.cells(row)][: len(wanted)] == wanted
    return found


def _without_footer(rows: TextRows, header: Header, ledger: Ledger) -> pa.Table:
    is_empty = rows.find_empty()
    end = len(is_empty)
    used = np.flatnonzero(~is_empty).tolist()
    while len(used) > 1 and (reason := _footer_reason(rows, used[-1], header)):
        end = used.pop()
        ledger.leave_out([rows.lines[end]], reason)
    # One last row of gaps is a row like any other. More are the padding that spreadsheets leave.
    padding_start = used[-1] + 1 if used else end
    if end < len(is_empty) or end - padding_start > 1:
        ledger.leave_out(rows.lines[padding_start:][is_empty[padding_start:]], _EMPTY)
        end = padding_start
    return rows.table[:end]


def _footer_reason(rows: TextRows, row: int, header: Header) -> str | None:
    cells = rows.cells(row)
    j = next(j for j, column in enumerate(rows.table.columns) if column[row].is_valid)
    if row > 1 and re.match(_TOTAL, cells[j]) and matches(rows.table.column(j), _TOTAL).sum() == 1:
        return "totals"
    return "a footnote" if header.profile.is_note(cells) else None

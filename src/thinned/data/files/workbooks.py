"""Excel and OpenDocument workbooks."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from thinned.data.files.body import Ledger, TextRows, table_rows
from thinned.data.files.header import HEAD_ROWS, find_header
from thinned.data.files.sheet import Request, Sheet, count_names
from thinned.data.files.source import Source
from thinned.data.names import name_key


class _Grid(NamedTuple):
    rows: Sequence[Sequence[object]]
    first_row: int  # as the spreadsheet numbers it

    def spelt(self, rows: slice) -> list[list[str]]:
        return [[_spell(cell) for cell in row] for row in self.rows[rows]]


def open_workbook(source: Source, request: Request) -> Sheet:
    grid = _choose_sheet(source, request)
    header = find_header(grid.spelt(slice(HEAD_ROWS)), request, len(grid.rows[0]))
    numbers, body = range(grid.first_row, grid.first_row + len(grid.rows)), slice(header.start, None)
    batches = [TextRows.of_cells(grid.spelt(body), numbers[body], header.names)]
    rows = table_rows(batches, header, numbers, request.answers_every_row, Ledger("row"))
    with_point = {j for j, cells in enumerate(zip(*grid.rows[body], strict=True)) if _lacks_typed_marks(cells)}
    return Sheet(header.names, rows, with_point=with_point, has_header=header.cells is not None)


def _choose_sheet(source: Source, request: Request) -> _Grid:
    from python_calamine import CalamineError, CalamineWorkbook

    wanted = request.options.sheet
    try:
        with CalamineWorkbook.from_filelike(source.open()) as book:
            titles = book.sheet_names
            chosen = [title for title in titles if wanted is None or name_key(title) == name_key(wanted)]
            sheets = [book.get_sheet_by_name(title, load_merged_cells=False) for title in chosen]
            grids = [_Grid(sheet.to_python(), sheet.start[0] + 1) for sheet in sheets if sheet.start]
    except CalamineError as error:
        raise ValueError(f"not a readable workbook: {error}") from error
    n_names = [max(count_names(row, request.keys) for row in grid.spelt(slice(HEAD_ROWS))) for grid in grids]
    best = [grid for grid, count in zip(grids, n_names, strict=True) if count == max(n_names)]
    if len(best) != 1:
        raise ValueError(f"can't tell which sheet holds the table; choose one of {titles} with --sheet")
    return best[0]


def _lacks_typed_marks(cells: tuple[object, ...]) -> bool:
    """Whether a column has stored numbers, and no text that could hold a decimal mark of its own."""
    typed = (cell for cell in cells if isinstance(cell, str))
    return float in map(type, cells) and not any(re.search(r"\d[.,]\d", cell) for cell in typed)


def _spell(cell: object) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)

"""Where a table starts among a file's first rows, and what its columns are called."""

import re
from collections.abc import Sequence
from statistics import median_high
from typing import NamedTuple

from thinned.data.files.profile import REMARK, Cells, Profile, filled, form_of
from thinned.data.files.sheet import Request, count_names

HEAD_ROWS = 200  # the layout is judged from this many


class Header(NamedTuple):
    """Rows are counted by their position among those that were searched."""

    names: list[str]
    cells: Cells | None  # as the header row has them; None if there is no such row
    titles: list[int]
    units: list[int]
    start: int  # the first row of data
    profile: Profile


def is_made_up(name: str) -> bool:
    """Whether this is a name that the columns of a file without a header get."""
    return bool(re.fullmatch(r"column\d+", name))


def find_header(rows: Sequence[Cells], request: Request, usual_width: int) -> Header:
    """`usual_width` is the number of cells that most rows have."""
    reach = [max((j + 1 for j, cell in enumerate(row) if cell.strip()), default=0) for row in rows]
    if not any(reach):
        raise ValueError("the file is empty")
    top, is_named = _find_top(rows, reach, request)
    below = [row for row in rows[top + 1 :] if row != rows[top]]  # files that were joined repeat their header
    profile = Profile(below)
    has_header = request.options.header
    if has_header is None:
        has_header = is_named or _is_header(rows[top], profile, request)

    if not has_header:
        profile = Profile(rows[top:])
        # What seemed a title may be a row without its last cells.
        like_data = (i for i in range(top) if (found := profile.weigh(rows[i])).for_data and not found.for_header)
        start = next(like_data, top)
        names = [f"column{j + 1}" for j in range(max(usual_width, *reach[start : top + 1], median_high(reach)))]
        return Header(names, None, [i for i in range(start) if reach[i]], [], start, profile)

    cells, start = list(rows[top]), top + 1
    if cells[0] == "#" and len(cells) == usual_width + 1:  # as numpy.savetxt writes it
        cells = cells[1:]
    units = []
    if start < len(rows) and (further_below := Profile(below[1:])).are_units(rows[start]):
        start, units, profile = start + 1, [start], further_below
    neighbours = [rows[i] for i in (top - 1, *units) if i >= 0 and _count_cells(rows[i]) > 1]
    names = _distinct(["", *cells] if _has_row_names(cells, rows[start:]) else _completed(cells, neighbours))
    return Header(names, cells, [i for i in range(top) if reach[i]], units, start, profile)


def _find_top(rows: Sequence[Cells], reach: list[int], request: Request) -> tuple[int, bool]:
    """The table's first row, and whether it holds an expected name. A title doesn't reach as far right as the table."""
    used = [i for i in range(len(rows)) if reach[i]]
    usual = max(median_high(reach[i] for i in part) for part in (used, used[len(used) // 2 :]))
    wide = [i for i in used if reach[i] >= usual or (reach[i] > usual / 2 and _count_cells(rows[i]) > 1)]

    keys = request.keys if request.options.header is not False else set()
    n_names = {i: count_names(rows[i], keys) for i in wide}
    best = max(wide, key=lambda i: (n_names[i], min(reach[i], usual)))
    if n_names[best] and (best == wide[0] or _is_unlike_data(rows, best)):
        return best, True

    top = wide[0]
    for following in wide[1:]:
        if not _stands_above(rows, top, following, usual):
            break
        top = following
    return top, False


def _stands_above(rows: Sequence[Cells], first: int, second: int, usual_reach: int) -> bool:
    """Whether the first row is a title, or names groups of columns, above the second."""
    upper, lower = rows[first], rows[second]
    if REMARK.match(upper[0]) and REMARK.match(lower[0]):
        return True
    is_set_apart = second > first + 1 or bool(REMARK.match(upper[0]))
    fits_worse = _count_cells(upper) < _count_cells(lower) or _count_cells(upper) > len(lower)
    if not (is_set_apart or fits_worse):
        return False
    evidence = Profile(rows[second + 1 :]).weigh(lower)
    return evidence.for_header > 2 * evidence.for_data and evidence.for_header >= min(2, usual_reach - 1)


def _is_unlike_data(rows: Sequence[Cells], at: int) -> bool:
    evidence = Profile([row for row in rows[at + 1 :] if row != rows[at]]).weigh(rows[at])
    return evidence.for_header >= evidence.for_data or evidence.for_header > 1


def _is_header(row: Cells, profile: Profile, request: Request) -> bool:
    for_header, for_data = profile.weigh(row)
    if for_header > 2 * for_data:
        return True
    if for_data > 3 * for_header or (for_header, for_data) in ((1, 2), (1, 3)):  # one odd cell is only a slip
        return False
    if request.expected and all(map(is_made_up, request.expected)):
        return False
    if 0 < for_header <= for_data:
        shown = ", ".join(row)[:60]
        raise ValueError(f"the first row ({shown}) may hold names or data; say --header or --no-header")
    return bool(for_header) or all(form_of(cell) == "word" for cell in filled(row).values())


def _has_row_names(header: Cells, rows: Sequence[Cells]) -> bool:
    """R starts each row with a name, and gives that column no cell in the header."""
    rows = [row for row in rows if _count_cells(row)]
    is_one_longer = all(len(row) == len(header) + 1 for row in rows) and any(row[-1].strip() for row in rows)
    return is_one_longer and len(rows) > 1 and len({row[0] for row in rows}) == len(rows) and _could_name(rows)


def _could_name(rows: Sequence[Cells]) -> bool:
    """Row names are words or count up; other numbers there may be the half of one that a decimal comma has split."""
    first = [row[0].strip() for row in rows]
    return not any(form_of(cell) == "number" for cell in first) or first[:2] in (["0", "1"], ["1", "2"])


def _completed(header: Cells, neighbours: Sequence[Cells]) -> list[str]:
    """Where a header takes two rows, a column's name may stand in the other."""
    others = [row for row in neighbours if len(row) == len(header)]
    return [next(filter(str.strip, cells), "") for cells in zip(header, *others, strict=True)]


def _count_cells(row: Cells) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _distinct(cells: Cells) -> list[str]:
    names: dict[str, None] = {}
    for j, cell in enumerate(map(str.strip, cells)):
        name, count = cell or f"Unnamed: {j}", 1
        while name in names:
            count += 1
            name = f"{cell} ({count})"
        names[name] = None
    return list(names)

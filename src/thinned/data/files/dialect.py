"""How a text file marks its cells, and the splitting of its lines into cells."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import count, islice, takewhile
from typing import NamedTuple

from thinned.data.files.header import HEAD_ROWS
from thinned.data.files.profile import filled, form_of
from thinned.data.files.sheet import Request, count_names

SPACES = " "  # as a separator: any run of spaces and tabs
UNSPLIT = "\x1f"  # the separator of a file with one column
_SEPARATORS = "\t;|,"  # a tie goes to the first, since commas also occur within numbers and texts
_LONGEST_CELL = 2**24


class Dialect(NamedTuple):
    separator: str
    quote: str = '"'
    is_padded: bool = False  # spaces may stand between a separator and a quote
    quotes_words: bool = False  # as R does, so that a bare NA is no word but a gap
    width: int = 1  # the cells of most rows
    is_regular: bool = True  # the first lines are CSV by the book


class Record(NamedTuple):
    cells: list[str]
    n_lines: int = 1
    is_regular: bool = True
    has_open_quote: bool = False  # which was taken for an ordinary character


def split_records(lines: list[str], dialect: Dialect, read_line: Callable[[], str] = str) -> Iterator[Record]:
    """A record for each line, or for several where a quoted cell spans them.

    A cell that runs past the last line takes more from `read_line`, which are appended to `lines`.
    """
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))

    def lines_from(start: int) -> Iterator[str]:
        for i in count(start):
            if i == len(lines):
                if not (line := read_line()):
                    return
                lines.append(line)
            yield lines[i]

    at = 0
    while at < len(lines):
        line = lines[at].removesuffix("\n")
        if dialect.separator == SPACES:
            record = Record(_split_loosely(line, dialect), is_regular=False)
        elif dialect.quote in line:
            record = _split_quoted(lines_from, at, dialect)
        else:
            record = Record(line.split(dialect.separator))
        if dialect.quotes_words and "NA" in record.cells and '"NA"' not in line:
            record = record._replace(cells=["" if cell == "NA" else cell for cell in record.cells])
        yield record
        at += record.n_lines


def split_escaped(line: str, dialect: Dialect) -> list[str]:
    """One line, where a backslash takes the meaning from the separator that follows it."""
    return next(csv.reader([line], delimiter=dialect.separator, quotechar=dialect.quote, escapechar="\\"))


def _split_quoted(lines_from: Callable[[int], Iterator[str]], at: int, dialect: Dialect) -> Record:
    line = next(lines_from(at)).removesuffix("\n")
    read = partial(csv.reader, delimiter=dialect.separator, quotechar=dialect.quote, strict=True)
    for escape in (None, "\\") if f"\\{dialect.quote}" in line else (None,):
        reader = read(lines_from(at), escapechar=escape, skipinitialspace=dialect.is_padded)
        with suppress(csv.Error):  # a quote that doesn't close, or not at the end of a cell
            cells = next(reader)
            if reader.line_num == 1 or not _are_rows(list(islice(lines_from(at), reader.line_num)), dialect):
                return Record(cells, reader.line_num, is_regular=escape is None)
    cells = _split_loosely(line, dialect)
    is_open = any(cell.startswith(dialect.quote) and cell.count(dialect.quote) == 1 for cell in cells)
    return Record(cells, is_regular=False, has_open_quote=is_open)


def _are_rows(lines: list[str], dialect: Dialect) -> bool:
    """Whether lines that two quotes seem to join are rows of their own, and the quotes are strays."""
    if not all(dialect.separator in line for line in lines if line.strip()):
        return False
    rows = [_split_loosely(line.removesuffix("\n"), dialect) for line in lines if line.strip()]
    widths = {len(row) for row in rows}
    if len(rows) < 2 or len(widths) > 1 or min(widths) < max(2, dialect.width):
        return False
    if dialect.separator == "\t":  # no text has a tab for each column in each of its lines
        return True

    def are_alike(cells: tuple[str, ...]) -> bool:
        values = [cell.strip().lower() for cell in cells if cell.strip()]
        if len(values) < 3 or any(dialect.quote in cell for cell in values):
            return False
        return all(form_of(cell) != "word" for cell in values) or len(set(values)) <= (len(values) + 1) / 2

    return any(map(are_alike, zip(*rows, strict=True)))


def _split_loosely(line: str, dialect: Dialect) -> list[str]:
    """A cell is quoted only if it both starts and ends with a quote, on this line."""
    quote = dialect.quote
    found = _cell_pattern(dialect.separator, quote).findall(line)
    return [inner.replace(quote * 2, quote) or bare for inner, bare in found]


@cache
def _cell_pattern(separator: str, quote: str) -> re.Pattern[str]:
    if separator == SPACES:
        return re.compile(rf"{quote}(.*?){quote}(?!\S)|(\S+)")
    mark = re.escape(separator)
    content = rf"(?:[^{quote}]|{quote}{quote})*+|.*?"  # by the book if possible, and otherwise with bare quotes inside
    return re.compile(rf"(?:^|{mark})(?: *{quote}({content}){quote} *(?={mark}|$)|([^{mark}]*))")


def find_dialect(lines: list[str], request: Request) -> Dialect:
    """Judge a file by its first lines."""
    text = "".join(lines)

    def count_quoted(mark: str) -> int:
        return len(re.findall(rf"(?m)(?:^|[,;\t|]) *{mark}[^{mark}\n]*{mark}(?=[,;\t|]|$)", text))

    has_quotes_in_names = any(name.startswith("'") for name in request.expected)
    quote = "'" if count_quoted("'") > max(count_quoted('"'), len(lines) / 2) and not has_quotes_in_names else '"'

    def tried(separator: str) -> tuple[Dialect, list[Record]]:
        # Outside quoted cells, which may hold anything.
        bare = re.sub(rf"(?m)(^|{re.escape(separator)}){quote}(?:[^{quote}]|{quote}{quote})*+{quote}", "", text)
        dialect = Dialect(separator, quote, is_padded=f"{separator} {quote}" in bare)
        records = [record for record in split_records(lines, dialect) if "".join(record.cells).strip()]
        return dialect._replace(width=_usual_width(records)), records

    if request.options.separator:
        dialect, records = tried(request.options.separator)
    else:
        separators = [UNSPLIT, *_SEPARATORS, *([SPACES] if _may_be_spaced(text) else [])]
        trials = [*map(tried, separators)]
        dialect, records = max(trials, key=lambda trial: _merit(trial[0], trial[1], request.keys))
    is_regular = not dialect.is_padded and all(record.is_regular for record in records)
    return dialect._replace(is_regular=is_regular, quotes_words=_quotes_words(text))


def _may_be_spaced(text: str) -> bool:
    """Not so if tabs stand between all the numbers, and spaces only within texts."""
    lines = [line for line in text.splitlines() if line.strip()]
    is_tabbed = sum("\t" in line.strip() for line in lines) > len(lines) / 2
    has_spaced_numbers = re.search(r"(?<!\S)[-+.\d]+ +[-+.\d]+(?!\S)", text)
    return not (is_tabbed and re.search(r"\S +\S", text)) or bool(has_spaced_numbers)


def _usual_width(records: list[Record]) -> int:
    widths = [len(record.cells) for record in records]
    counts = Counter(width for width in widths if width > 1)
    return max(counts, key=lambda width: (width * counts[width], -widths.index(width)), default=1)


def _merit(dialect: Dialect, records: list[Record], keys: set[str]) -> tuple[bool, float]:
    """Whether a separator brings out an expected name, and how many rows it explains."""
    if dialect.width == 1:
        is_whole_name = dialect.separator == UNSPLIT and bool(records) and count_names(records[0].cells, keys) > 0
        return is_whole_name, 0
    titles = list(takewhile(lambda record: len(record.cells) < dialect.width - 1 or len(record.cells) == 1, records))
    table = records[len(titles) :]
    widest = max(dialect.width, len(table[0].cells))
    fitting = [record for record in table if 1 < len(record.cells) <= widest]
    rows = [record.cells for record in fitting]
    n_alike = sum(len(row) == dialect.width for row in rows)
    n_explained = len(rows) - sum(record.has_open_quote for record in fitting) / 2
    has_name = any(count_names(row, keys) for row in rows[:HEAD_ROWS])
    if dialect.separator != SPACES:
        is_plausible = not titles or n_alike >= max(2, len(table) / 2)
        return (has_name, n_explained) if is_plausible else (False, -1)

    # Spaces also stand between words, and before units and times, so they need more proof.
    cells = [cell for row in rows[1:] or rows for cell in filled(row).values()]
    share_of_numbers = sum(form_of(cell) == "number" for cell in cells) / max(len(cells), 1)
    has_proof = share_of_numbers > 0.1 or count_names(rows[0], keys) > 0
    if n_alike < 0.9 * len(table) or not has_proof or (titles and dialect.width <= 3):
        return False, -1
    if share_of_numbers > 0.75 and not any(re.search("[,;|]", cell) for cell in cells):
        return has_name, n_explained + 0.5  # which beats a tab that stands only here and there among them
    return has_name, 0.85 * n_explained


def _quotes_words(text: str) -> bool:
    bare, n_quoted = re.subn(r'"[^"]*"', "", text)
    has_bare_words = re.search(r"[^\W\d]", re.sub(r"\b(NA|NaN|Inf|TRUE|FALSE)\b|\de[-+]?\d", "", bare))
    return n_quoted > 1 and not has_bare_words

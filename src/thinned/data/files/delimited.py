"""CSV and its kin. Arrow splits each block of lines that is CSV by the book; any other block goes line by line."""

import io
import math
import re
from collections.abc import Iterator
from itertools import accumulate, islice
from typing import TextIO

import numpy as np

from thinned._support.threads import one_ahead
from thinned.data.files.blocks import SplitBlock, split_block
from thinned.data.files.body import Ledger, TextRows, table_rows
from thinned.data.files.dialect import Dialect, Record, find_dialect, split_escaped, split_records
from thinned.data.files.header import HEAD_ROWS, find_header
from thinned.data.files.profile import REMARK
from thinned.data.files.sheet import Request, Sheet
from thinned.data.files.source import Source

HEAD_BYTES, BLOCK_BYTES = 2**20, 2**22
# In order of preference: by its own ranking the detector mistakes one code page for another, and "€5" for "â‚¬5".
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_FEWEST_HEAD_LINES = 10
_MOST_LINES_IN_A_CELL = 1000  # for the quick way
_BLANK = " \t\x1a\0"  # DOS ends a file with the third


def open_delimited(source: Source, request: Request) -> Sheet:
    encoding = request.options.encoding or _find_encoding(source)
    lines = _read_head(source.open_text(encoding))
    dialect = find_dialect(lines, request)
    records = list(split_records(lines, dialect))
    first_lines = list(accumulate((record.n_lines for record in records), initial=1))
    header = find_header([record.cells for record in records], request, dialect.width)

    ledger = Ledger("line")
    body = _Body(source.open_text(encoding), dialect, header.names, first_lines[header.start], ledger)
    blocks = source.opened.enter_context(one_ahead(body.read()))
    batches = table_rows(blocks, header, first_lines, request.answers_every_row, ledger)
    # Semicolons are the habit of countries with a decimal comma, so there 1.234 can't be taken at face value.
    return Sheet(header.names, batches, None if dialect.separator == ";" else ".", has_header=header.cells is not None)


def _find_encoding(source: Source) -> str:
    from charset_normalizer import from_bytes

    head = source.open().read(HEAD_BYTES)
    if len(head) == HEAD_BYTES:
        while not head[-2:].isascii():  # don't cut a character in two
            head = head[:-2]
    matches = from_bytes(head, cp_isolation=_ENCODINGS, preemptive_behaviour=False, threshold=math.inf)
    if not matches:
        raise ValueError("not text in a usual encoding; name it with --encoding")
    return min((match.encoding for match in matches), key=_ENCODINGS.index)


def _read_head(text: TextIO) -> list[str]:
    lines = [*islice(iter(text.readline, ""), _FEWEST_HEAD_LINES)]
    lines += text.readlines(HEAD_BYTES)[: HEAD_ROWS - len(lines)]
    if lines:
        lines[0] = re.sub(r'^"?sep=."?$', "", lines[0].removeprefix("\ufeff"))  # Excel's hint is no title
    return lines


class _Body:
    """Reads the lines from `first_line` on."""

    def __init__(self, text: TextIO, dialect: Dialect, names: list[str], first_line: int, ledger: Ledger) -> None:
        self._text, self._dialect, self._names, self._ledger = text, dialect, names, ledger
        self._line = first_line  # the number of the next line
        self._open_quote: int | None = None  # the last line, if it had one

    def read(self) -> Iterator[TextRows]:
        for _ in range(self._line - 1):
            self._text.readline()
        blank_ends: list[TextRows] = []  # in a single column, blank lines are gaps if a value follows
        while block := self._read_block():
            found = split_block(block, self._dialect, self._names, self._line) or self._split_by_line(block)
            rows, is_blank, self._line = found
            if len(self._names) > 1:
                yield rows.without(is_blank)
                continue
            is_at_end = np.logical_and.accumulate(is_blank[::-1])[::-1]
            if not is_at_end.all():
                yield TextRows.joined([*blank_ends, rows.without(is_at_end)])
                blank_ends.clear()
            blank_ends.append(rows.without(~is_at_end))

    def _read_block(self) -> str:
        """Whole lines, and if possible no half of a quoted cell."""
        block, quote = self._text.read(BLOCK_BYTES) + self._text.readline(), self._dialect.quote
        if quote in block and np.count_nonzero(np.frombuffer(block.encode(), np.uint8) == ord(quote)) % 2:
            more = []
            for line in islice(iter(self._text.readline, ""), _MOST_LINES_IN_A_CELL):
                more.append(line)
                if line.count(quote) % 2:
                    break
            block += "".join(more)
        block = block.removeprefix("\ufeff")
        return block if block.endswith("\n") or not block else f"{block}\n"

    def _split_by_line(self, block: str) -> SplitBlock:
        lines, first = io.StringIO(block).readlines(), self._line
        spaces = _BLANK.replace(self._dialect.separator.strip(" "), "")
        no_cells = [""] * len(self._names)
        rows: list[list[str]] = []
        numbers: list[int] = []
        for record in split_records(lines, self._dialect, self._text.readline):
            line = lines[self._line - first].removesuffix("\n")
            if (cells := self._fitted(record, line) if line.strip(spaces) else no_cells) is not None:
                rows.append(cells)
                numbers.append(self._line)
            self._line += record.n_lines
        is_blank = np.array([cells is no_cells for cells in rows], bool)
        return SplitBlock(TextRows.of_cells(rows, numbers, self._names), is_blank, self._line)

    def _fitted(self, record: Record, line: str) -> list[str] | None:
        """A cell for each column; None for a comment."""
        cells, width, usual_width = record.cells, len(self._names), self._dialect.width
        open_quote = self._open_quote
        self._open_quote = self._line if record.has_open_quote else None
        if len(cells) == width:
            return cells
        if len(cells) > width and f"\\{self._dialect.separator}" in line:
            cells = split_escaped(line, self._dialect)
        is_too_long = bool("".join(cells[width:]).strip())
        is_hashed = line.startswith("#")
        if (line.startswith(("#", "```")) and len(cells) == 1) or (REMARK.match(line) and (is_hashed or is_too_long)):
            self._ledger.leave_out([self._line], "a comment")
            return None
        # A stray quote is harmless only if its line and the next are whole rows.
        if (is_too_long or len(cells) < usual_width) and (open_quote or self._open_quote):
            raise ValueError(f"a quote on line {open_quote or self._open_quote} never closes at the end of a cell")
        if is_too_long:
            raise ValueError(
                f"line {self._line} ({line[:40]!r}) has {len(cells)} cells, but the table has {width} columns; "
                "put quotes around a cell that holds the separator, or name the right one with --separator"
            )
        return cells[:width] + [""] * (width - len(cells))

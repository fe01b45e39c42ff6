"""CSV and its kin. Arrow splits each block of lines that is CSV by the book; any other block goes line by line."""

import io
import math
import re
from collections.abc import Iterator
from itertools import accumulate, islice
from typing import TextIO

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from thinned.data.files.body import Ledger, Rows, table_rows
from thinned.data.files.dialect import Dialect, Record, find_dialect, split_escaped, split_records
from thinned.data.files.header import HEAD_ROWS, find_header
from thinned.data.files.profile import REMARK
from thinned.data.files.sheet import Request, Sheet
from thinned.data.files.source import Source

HEAD_BYTES, BLOCK_BYTES = 2**20, 2**22
# In order of preference: by its own ranking the detector mistakes one code page for another, and "€5" for "â‚¬5".
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_FEWEST_HEAD_LINES = 10
_BLANK = " \t\x1a\0"  # DOS ends a file with the third


def open_delimited(source: Source, request: Request) -> Sheet:
    encoding = request.options.encoding or _find_encoding(source)
    lines = _read_head(source.open_text(encoding))
    dialect = find_dialect(lines, request)
    records = list(split_records(lines, dialect))
    first_lines = list(accumulate((record.n_lines for record in records), initial=1))
    header = find_header([record.cells for record in records], request, dialect.width)

    text, ledger = source.open_text(encoding), Ledger("line")
    body = _Body(text, dialect, header.names, first_lines[header.start], ledger)
    batches = table_rows(body.read(), header, first_lines, request.answers_every_row, ledger)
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
        self._blank_lines: list[int] = []  # in a single column these are gaps, if a value follows
        self._open_quote: int | None = None  # the last line, if it had one

    def read(self) -> Iterator[Rows]:
        for _ in range(self._line - 1):
            self._text.readline()
        while block := self._text.read(BLOCK_BYTES) + self._text.readline():
            block = block.removeprefix("\ufeff")
            rows = self._split_at_once(block) if self._dialect.is_regular else None
            if rows := rows or self._split_by_line(block):
                yield rows

    def _split_at_once(self, block: str) -> Rows | None:
        """None unless each line is one row of the usual width."""
        dialect, width = self._dialect, min(self._dialect.width, len(self._names))
        has_escapes = "\\" in block and (f"\\{dialect.quote}" in block or f"\\{dialect.separator}" in block)
        if has_escapes or len(self._names) == 1:
            return None
        names, content = self._names[:width], block.encode() if block.endswith("\n") else f"{block}\n".encode()
        try:
            table = arrow_csv.read_csv(
                pa.py_buffer(content),
                arrow_csv.ReadOptions(column_names=names, block_size=len(content) + 1, use_threads=False),
                arrow_csv.ParseOptions(delimiter=dialect.separator, quote_char=dialect.quote, newlines_in_values=True),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=["", "NA"] if dialect.quotes_words else [""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=not (dialect.quotes_words and '"NA"' in block),
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        n_lines = np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n"))
        if len(table) != n_lines or "\n" in (table.column(width - 1)[-1].as_py() or ""):
            return None
        for name in self._names[width:]:
            table = table.append_column(name, pa.nulls(len(table), pa.string()))
        self._line += len(table)
        return Rows(table, np.arange(self._line - len(table), self._line))

    def _split_by_line(self, block: str) -> Rows | None:
        lines, first = io.StringIO(block).readlines(), self._line
        rows: list[list[str]] = []
        numbers: list[int] = []
        for record in split_records(lines, self._dialect, self._text.readline):
            line = lines[self._line - first].removesuffix("\n")
            if not line.strip(_BLANK.replace(self._dialect.separator.strip(" "), "")):
                if len(self._names) == 1:
                    self._blank_lines.append(self._line)
            elif (cells := self._fitted(record, line)) is not None:
                rows += [[""]] * len(self._blank_lines) + [cells]
                numbers += [*self._blank_lines, self._line]
                self._blank_lines.clear()
            self._line += record.n_lines
        return Rows.of_cells(rows, numbers, self._names) if rows else None

    def _fitted(self, record: Record, line: str) -> list[str] | None:
        """A cell for each column; None for a comment."""
        cells, width, usual_width = record.cells, len(self._names), self._dialect.width
        open_quote, self._open_quote = self._open_quote, self._line if record.has_open_quote else None
        if len(cells) == width:
            return cells
        if len(cells) > width and f"\\{self._dialect.separator}" in line:
            cells = split_escaped(line, self._dialect)
        is_too_long = bool("".join(cells[width:]).strip())
        is_hashed = line.startswith("#")
        if (is_hashed and len(cells) == 1) or (REMARK.match(line) and (is_hashed or is_too_long)):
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

"""Table files as batches of named columns: CSV and its kin, workbooks and Parquet."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from thinned.data.layout import find_header, names_any, table_rows
from thinned.data.options import ReadOptions
from thinned.data.table import find_columns, name_key

HEAD_BYTES, HEAD_ROWS = 2**20, 200  # the layout is judged from this much
BLOCK_BYTES, BATCH_ROWS = 2**22, 2**15
# A tie goes to the first, since commas also occur within numbers and texts. \x1f leaves a one-column file unsplit.
SEPARATORS = "\x1f\t;|,"
# In order of preference: by its own ranking the detector mistakes one code page for another, and "€5" for "â‚¬5".
ENCODINGS = ["utf_8", "utf_16", "cp1252"]


class Sheet(NamedTuple):
    names: list[str]
    batches: Iterator[pa.Table]
    decimal: str | None = "."  # assumed where no value settles it
    with_point: Collection[int] = ()  # columns whose numbers were written out here, whatever the user's mark is


def open_sheet(path: Path, options: ReadOptions, expected: Collection[str]) -> Sheet:
    """Open a table file. The ``expected`` column names help to find the header, and the sheet of a workbook."""
    keys = {name_key(name) for name in expected}
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PAR1" or path.suffix.lower() == ".parquet":
        return _open_parquet(path)
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return _open_workbook(path, options.sheet, keys)
    return _open_delimited(path, "gzip" if magic[:2] == b"\x1f\x8b" else "detect", options.encoding, keys)


def _open_parquet(path: Path) -> Sheet:
    from pyarrow import parquet

    # Spark's timestamps, read as nanoseconds, would wrap around beyond the year 2262.
    file = parquet.ParquetFile(path, pre_buffer=False, buffer_size=HEAD_BYTES, coerce_int96_timestamp_unit="us")
    names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
    find_columns(names, names)  # refuses repeated names
    return Sheet(names, (pa.table(batch) for batch in file.iter_batches(BATCH_ROWS, columns=names)))


def _open_workbook(path: Path, wanted: str | None, keys: set[str]) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:  # `from_path` trusts the suffix
            titles = book.sheet_names
            chosen = [title for title in titles if wanted is None or name_key(title) == name_key(wanted)]
            sheets = [book.get_sheet_by_name(title, load_merged_cells=False).to_python() for title in chosen]
    except CalamineError as error:
        raise ValueError(f"not a readable workbook: {error}") from error
    sheets = [rows for rows in sheets if any(names_any(row, keys) for row in rows[:HEAD_ROWS])] or [
        *filter(None, sheets)
    ]
    if len(sheets) != 1:
        raise ValueError(f"can't tell which sheet holds the table; choose one of {titles} with --sheet")
    start, names = find_header([[_spell(cell) for cell in row] for row in sheets[0][:HEAD_ROWS]], keys)
    columns = [[row[j] for row in sheets[0][start:]] for j in range(len(names))]
    table = pa.table([_cells_to_arrow(cells) for cells in columns], names=names)
    with_point = {j for j, cells in enumerate(columns) if _lacks_typed_marks(cells)}
    return Sheet(names, table_rows(iter([table])), with_point=with_point)


def _lacks_typed_marks(cells: list[Any]) -> bool:
    """Whether a column has stored numbers, and no text that could hold a decimal mark of its own."""
    typed = (cell for cell in cells if isinstance(cell, str))
    return float in map(type, cells) and not any(re.search(r"\d[.,]\d", cell) for cell in typed)


def _cells_to_arrow(cells: list[Any]) -> pa.Array:
    if all(type(cell) in (int, float) or cell == "" for cell in cells):
        return pa.array([None if cell == "" else float(cell) for cell in cells], pa.float64())
    return pa.array([_spell(cell) or None for cell in cells], pa.string())


def _spell(cell: Any) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _open_delimited(path: Path, compression: str, encoding: str | None, keys: set[str]) -> Sheet:
    from charset_normalizer import from_bytes
    from pyarrow import csv as arrow_csv

    with pa.input_stream(path, compression) as stream:
        head = stream.read(HEAD_BYTES)
    is_whole = len(head) < HEAD_BYTES
    while not is_whole and not head[-2:].isascii():  # don't cut a character in two
        head = head[:-2]
    if encoding is None:
        matches = from_bytes(head, cp_isolation=ENCODINGS, preemptive_behaviour=False, threshold=math.inf)
        if not matches:
            raise ValueError("not text in a usual encoding; name it with --encoding")
        encoding = min((match.encoding for match in matches), key=ENCODINGS.index)
    text = head.decode(encoding).removeprefix("\ufeff")

    votes = {separator: _common_width(_parse_head(text, separator, is_whole)[0]) for separator in SEPARATORS}
    separator = max(votes, key=lambda separator: votes[separator][0])
    (rows, lines), width = _parse_head(text, separator, is_whole), votes[separator][1]
    start, names = find_header(rows, keys, width)
    if "".join(text.splitlines()[lines[start] :]).strip() == "" and is_whole:
        return Sheet(names, iter(()))

    def batches() -> Iterator[pa.Table]:
        def judge(row: Any) -> str:
            return "error" if row.text.strip(f" \t\x1a{separator}")[:1] not in ("", "#") else "skip"

        reading = arrow_csv.ReadOptions(
            column_names=names, skip_rows=lines[start], encoding=encoding, block_size=BLOCK_BYTES, use_threads=False
        )
        splitting = arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=judge)
        as_text = arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
        )
        with (
            pa.input_stream(path, compression) as stream,
            arrow_csv.open_csv(stream, reading, splitting, as_text) as reader,
        ):
            last = None
            for batch in reader:
                last = batch.column(width - 1)[-1].as_py() if len(batch) else last
                yield pa.table(batch)
        # Arrow lets the end of the file close a quote, so a stray one would turn all later rows into one cell.
        if last and "\n" in last and not _ends_with_quote(path, compression):
            raise ValueError(f"the quote before {last.splitlines()[0][:40]!r} never closes")

    # Semicolons are the habit of countries with a decimal comma, so there 1.234 can't be taken at face value.
    return Sheet(names, table_rows(batches()), None if separator == ";" else ".")


def _ends_with_quote(path: Path, compression: str) -> bool:
    """But for empty rows. Zero bytes are the other half of UTF-16's characters."""
    end = b""
    with pa.input_stream(path, compression) as stream:
        while block := stream.read(BLOCK_BYTES):
            end = block.rstrip(f"\0\r\n {SEPARATORS}".encode())[-1:] or end
    return end == b'"'


def _parse_head(text: str, separator: str, is_whole: bool) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the number of lines before each."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    rows, lines = [], [0]
    try:
        for row in islice(reader, HEAD_ROWS + 1):
            rows.append([] if row and re.fullmatch(r"sep=.?", row[0]) else row)  # Excel's hint is no title
            lines.append(reader.line_num)
    except csv.Error:  # a field beyond the module's size limit
        return rows, lines
    return (rows if is_whole or len(rows) < 3 else rows[:-1]), lines


def _common_width(rows: list[list[str]]) -> tuple[int, int]:
    """How many rows a separator splits alike, and into how many cells; (0, 1) if it doesn't explain the file."""
    widths = [len(row) for row in rows if "".join(row).strip()]
    counts = Counter(width for width in widths if width > 1)
    width = max(counts, key=lambda width: (width * counts[width], -widths.index(width)), default=1)
    if width > 1 and (widths[0] > 1 or counts[width] >= max(2, (len(widths) - widths.index(width)) / 2)):
        return counts[width], width
    return 0, 1

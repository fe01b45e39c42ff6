"""The quick way to split a block of lines: all at once, by Arrow, where that gives what line by line would."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from thinned.data.files.body import TextRows
from thinned.data.files.dialect import Dialect, split_records

_BYTES_PER_THREAD = 2**20


class SplitBlock(NamedTuple):
    rows: TextRows
    is_blank: np.ndarray  # the row is a line with nothing on it
    next_line: int


def split_block(block: str, dialect: Dialect, names: list[str], first_line: int) -> SplitBlock | None:
    """None unless the block is CSV by the book, with the usual number of cells in every row."""
    has_escapes = "\\" in block and (f"\\{dialect.quote}" in block or f"\\{dialect.separator}" in block)
    if has_escapes or not dialect.is_regular:
        return None
    # A buffer of Python's could be freed on one of Arrow's threads while the interpreter exits, which aborts it.
    content = pa.scalar(block, pa.large_string()).as_buffer()
    try:
        table = _parse(content, block, dialect, names[: dialect.width])
    except pa.ArrowInvalid:
        return None
    ends = np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n"))
    starts = np.arange(len(table))  # the line on which each row starts
    if len(table) != len(ends) or "\n" in (table.columns[-1][-1].as_py() or ""):
        spans = 1 + _count(table, "\n")
        starts = np.cumsum(spans) - spans
        if spans.sum() != len(ends) or _hides_rows(table, block, starts, spans, dialect):
            return None
    for name in names[table.num_columns :]:
        table = table.append_column(name, pa.nulls(len(table), pa.string()))
    is_blank = np.diff(ends, prepend=-1)[starts] == 1
    return SplitBlock(TextRows(table, first_line + starts), is_blank, first_line + len(ends))


def _parse(content: pa.Buffer, block: str, dialect: Dialect, names: list[str]) -> pa.Table:
    reading = csv.ReadOptions(column_names=names, block_size=_BYTES_PER_THREAD)
    splitting = csv.ParseOptions(
        delimiter=dialect.separator,
        quote_char=dialect.quote,
        newlines_in_values=dialect.quote in block,
        ignore_empty_lines=False,
    )
    as_text = csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()),
        null_values=["", "NA"] if dialect.quotes_words else [""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=not (dialect.quotes_words and '"NA"' in block),
        check_utf8=False,
    )
    return csv.read_csv(content, reading, splitting, as_text)


def _hides_rows(table: pa.Table, block: str, starts: np.ndarray, spans: np.ndarray, dialect: Dialect) -> bool:
    """Whether a cell of several lines is the work of stray quotes. It then holds the separators of other rows."""
    spanning = np.flatnonzero(spans > 1)
    n_separators = _count(table.take(spanning), dialect.separator)
    is_suspect = (n_separators >= spans[spanning] - 1) | (n_separators > table.num_columns) | (table.num_columns == 1)
    lines = block.split("\n") if is_suspect.any() else []
    for row in spanning[is_suspect]:
        own_lines = [f"{line}\n" for line in lines[starts[row] : starts[row] + spans[row]]]
        if next(split_records(own_lines, dialect)).n_lines != spans[row]:
            return True
    return False


def _count(table: pa.Table, character: str) -> np.ndarray:
    """In each row."""
    counts = np.zeros(len(table), np.int64)
    for column in table.columns:
        # A look at the raw bytes is far quicker, and spares most columns the count.
        if any(character.encode() in chunk.buffers()[2].to_pybytes() for chunk in column.chunks):
            counts += pc.count_substring(column, character).fill_null(0).to_numpy()
    return counts

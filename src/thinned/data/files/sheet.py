"""What every reader of a table gives, and what it is asked for."""

from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple

import pyarrow as pa

from thinned.data.files.options import ReadOptions
from thinned.data.names import name_key

Subset = Literal["train", "test"]
BATCH_ROWS = 2**15


class Request(NamedTuple):
    options: ReadOptions
    expected: Collection[str] = ()  # column names, which help to find the header and the sheet of a workbook
    answers_every_row: bool = False  # a row of nothing but gaps is then a row, so that predictions stay in step
    part: Subset = "train"  # of a folder or an npz file that has two
    flatten: bool = True  # the images of an npz or idx file become rows of pixels

    @property
    def keys(self) -> set[str]:
        return {name_key(name) for name in self.expected}


class Sheet(NamedTuple):
    """A table as batches of named columns. Text is not yet converted."""

    names: list[str]
    batches: Iterator[pa.Table]
    decimal: str | None = "."  # assumed where no value settles it
    with_point: Collection[int] = ()  # columns whose numbers were written out here, whatever the user's mark is
    has_header: bool = True


def count_names(row: Sequence[str], keys: set[str]) -> int:
    """How many of the expected names stand in this row."""
    return len(keys.intersection(map(name_key, row))) if keys else 0

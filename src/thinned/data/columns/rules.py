"""Deciding what a column is, and whether a table's numbers keep their zeros."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from thinned.data.cells.dates import to_seconds
from thinned.data.cells.problems import Place
from thinned.data.cells.strings import sample
from thinned.data.cells.survey import Survey, survey
from thinned.data.columns import codes, identifiers, scaling
from thinned.data.columns.base import Column, Ignored, Number
from thinned.data.columns.block import Block
from thinned.data.columns.category import (
    FEW_LEVELS,
    GAP,
    LARGE_POOL,
    MAX_LEVELS,
    MOST_SINGLE_LEVELS,
    Category,
    count_levels,
)
from thinned.data.columns.date import Date
from thinned.data.columns.numbers import Numbers
from thinned.data.columns.scaling import Extent
from thinned.data.columns.text import Text, are_short, is_prose, share_words
from thinned.data.table import Table

# A column is left out in silence only for these reasons.
CONSTANT, EMPTY, UNWANTED = Ignored("constant"), Ignored("empty"), Ignored("as asked")
ID = Ignored("an ID: nearly every row has its own value")
_SPARE_LEVELS = 32
_MOST_ENTRIES = 2**24  # of a table that is mostly zeros, from which its scales are fitted


class Fitted(NamedTuple):
    column: Column
    numbers: Sequence[np.ndarray] = ()  # what `column.numbers` would give
    idf: np.ndarray | None = None


@dataclass(frozen=True)
class Rules:
    """With `expects_more`, the rows are only a first chunk: constant columns stay, and categories keep room."""

    expects_more: bool = False
    for_ramps: bool = False  # the nets are to train on ramps, which can use more knots
    largest_pool: ClassVar[float] = LARGE_POOL
    most_levels: ClassVar[int] = MAX_LEVELS

    def survey(self, values: pa.Array) -> Survey:
        return survey(values)

    def fit_column(self, table: Table, j: int, found: Survey, asked: str | None, may_be_id: bool) -> Fitted:
        """`asked` is the kind that the user gave, if any."""
        values, name = table.column(j), table.label(j)
        kind = asked or found.kind
        if values.null_count == len(values) and not self.expects_more:
            return Fitted(EMPTY)
        if found.kind == "other":
            return Fitted(Ignored(f"values of type {values.type} are not supported"))
        if kind == "number":
            decimal = "," if found.spelling.decimal == "," else None
            number = Number(spelling=found.spelling._replace(decimal=decimal, day_first=None))
            numbers = number.numbers(values, name)
            return Fitted(ID) if may_be_id and self.is_numbered_id(table, j, numbers[0]) else Fitted(number, numbers)
        if kind == "date":
            seconds = to_seconds(values, found.spelling, Place(name))
            date = Date.fit(seconds, found.spelling)
            return Fitted(date, date.expand(seconds))
        if kind == "text":
            return self.fit_text(values)
        return self.fit_category(values) if kind == "category" else self.fit_words(table, j, may_be_id)

    def is_numbered_id(self, table: Table, j: int, numbers: np.ndarray) -> bool:
        return identifiers.is_numbered_id(table, j, numbers)

    def fit_words(self, table: Table, j: int, may_be_id: bool) -> Fitted:
        """Strings are categories if most of them recur, and otherwise text if their words do."""
        if may_be_id and identifiers.is_named_like_id(table.label(j)) and identifiers.tells_rows_apart(table, j):
            return Fitted(ID)
        values = table.column(j)
        some = sample(values).to_pylist()
        if is_prose(some):
            return self.fit_text(values)
        if len(some) > FEW_LEVELS and identifiers.are_nearly_distinct(values):
            if share_words(some):
                return self.fit_text(values)
            if len(set(some)) > MOST_SINGLE_LEVELS:
                return Fitted(ID)
        fitted = self.fit_category(values)
        pooled = fitted.column.pooled if isinstance(fitted.column, Category) else 0
        return self.fit_text(values) if pooled > LARGE_POOL and share_words(some) else fitted

    def splitter(self, values: pa.Array) -> str:
        """A key of `words.SPLITTERS`."""
        return "pieces" if are_short(values) else "words"

    def fit_text(self, values: pa.Array) -> Fitted:
        text, idf = Text.fit(values, self.splitter(values))
        return Fitted(text, idf=idf) if text.levels else Fitted(Ignored("no word recurs"))

    def fit_category(self, values: pa.Array) -> Fitted:
        counts = count_levels(values)
        if len(counts) == 1 and not self.expects_more:
            return Fitted(EMPTY if GAP in counts else CONSTANT)
        category = Category.fit(counts, _SPARE_LEVELS if self.expects_more else 0, self.largest_pool, self.most_levels)
        return Fitted(category if category.levels else Ignored("no value recurs"))

    def says_nothing(self, extent: Extent) -> np.ndarray:
        """Which columns of numbers are empty or constant. One value and gaps are two values."""
        return (extent.high <= extent.low) & np.isin(extent.gaps, (0, 1))

    def is_code(self, numbers: np.ndarray, outcomes: np.ndarray) -> bool:
        return not self.expects_more and codes.is_code(numbers, outcomes)

    def scale_sparse(self, matrix: sparse.csr_array) -> Numbers:
        return scaling.fit_sparse(matrix)

    def scale_keeping_zeros(self, extent: Extent, block: Block, labels: Sequence[str]) -> Numbers | None:
        """None unless the columns are like word counts or pixels."""
        if scaling.is_mostly_zeros(extent):
            step = math.ceil(extent.density.sum() * block.n_rows / _MOST_ENTRIES) or 1
            chunks = [sparse.csr_array(values) for _, values in islice(block.chunks(labels), None, None, step)]
            chunks += [sparse.csr_array(extent.peak[None])] if step > 1 else []  # which a sample may miss
            return self.scale_sparse(sparse.vstack(chunks, format="csr"))
        return scaling.fit_linear(extent.peak) if scaling.are_pixels(extent, block) else None

"""What was decided about one input column, and the numeric block that such columns feed."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from thinned.data import dates
from thinned.data.parsing import Spelling
from thinned.data.table import KINDS

CHUNK_CELLS = 2**17  # a chunk of float64 and its encoding stay in the cache


class Column(NamedTuple):
    kind: str = "number"
    note: str = ""  # why the column is ignored
    spelling: Spelling = Spelling()
    levels: tuple[str, ...] = ()  # categories, or the words of a text
    pooled: float = 0.0  # the share of training rows in rare categories
    cycles: tuple[str, ...] = ()

    @property
    def n_numbers(self) -> int:
        """How many columns of the numeric block this one fills."""
        return {"number": 1, "date": 1 + 2 * len(self.cycles)}.get(self.kind, 0)

    @property
    def n_levels(self) -> int:
        return len(self.levels) + (self.pooled > 0)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Column":
        kind, note, spelling, levels, pooled, cycles = cls(**fields)
        column = cls(kind, note, Spelling(*spelling), tuple(levels), float(pooled), tuple(cycles))
        if not (
            kind in KINDS
            and all(isinstance(text, str) for text in (note, *levels))
            and len(set(levels)) == len(levels)
            and bool(levels) == (kind in ("category", "text"))
            and 0 <= pooled <= (kind == "category")
            and set(cycles) <= set(dates.CYCLES)
            and column.spelling.decimal in (None, ".", ",")
            and column.spelling.day_first in (None, True, False)
        ):
            raise ValueError(f"a column of kind {kind!r} is malformed")
        return column


PLAIN = Column()


class Block(NamedTuple):
    """Numeric columns, turned into float64 a few rows at a time so that no full copy is made."""

    source: Any  # an array, a CSR matrix, or a list of columns
    picked: np.ndarray  # positions in the source
    n_rows: int

    def rows(self, rows: slice | np.ndarray) -> np.ndarray:
        if isinstance(self.source, list):
            columns = [self.source[j][rows] for j in self.picked]
            n_rows = len(range(self.n_rows)[rows] if isinstance(rows, slice) else rows)
            return np.array(columns, np.float64).reshape(len(columns), n_rows).T.copy()
        part = self.source[rows].toarray() if sparse.issparse(self.source) else self.source[rows]
        return part.take(self.picked, axis=1).astype(np.float64, order="C", copy=False)

    def chunks(self, labels: Sequence[str]) -> Iterator[tuple[slice, np.ndarray]]:
        """All rows in order; ``labels`` name the picked columns in the error for an infinite value."""
        step = max(CHUNK_CELLS // max(len(self.picked), 16), 64 if isinstance(self.source, list) else 1)
        for start in range(0, self.n_rows, step):
            rows = slice(start, min(start + step, self.n_rows))
            values = self.rows(rows)
            if np.isinf(values).any():
                row, j = np.argwhere(np.isinf(values))[0]
                raise infinite(labels[j], start + row)
            yield rows, values


def check_finite(matrix: sparse.csr_array, labels: Sequence[str]) -> None:
    if len(found := np.flatnonzero(np.isinf(matrix.data))):
        raise infinite(labels[matrix.indices[found[0]]], np.searchsorted(matrix.indptr, found[0], side="right") - 1)


def infinite(label: str, row: Any) -> ValueError:
    return ValueError(f"column {label!r} holds inf in row {row}; replace it with a number or a gap")

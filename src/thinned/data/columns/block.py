"""A table's numeric columns, as one block."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from thinned._support.types import Matrix
from thinned.data.cells.problems import Place

CHUNK_CELLS = 2**17  # a chunk of float64 and its encoding stay in the cache


class Block(NamedTuple):
    """The columns are turned into float64 a few rows at a time, so that no full copy is made."""

    source: Matrix | list[np.ndarray]  # the whole table, or its columns
    picked: np.ndarray  # positions in the source
    n_rows: int

    def rows(self, rows: slice | np.ndarray) -> np.ndarray:
        if isinstance(self.source, list):
            columns = [self.source[j][rows] for j in self.picked]
            n_rows = len(range(self.n_rows)[rows] if isinstance(rows, slice) else rows)
            return np.array(columns, np.float64).reshape(len(columns), n_rows).T.copy()
        part = self.source[rows]
        part = part if isinstance(part, np.ndarray) else part.toarray()
        return part.take(self.picked, axis=1).astype(np.float64, order="C", copy=False)

    def sample(self, size: int) -> np.ndarray:
        """A fixed random choice of rows."""
        return self.rows(self.sampled(size))

    def sampled(self, size: int) -> slice | np.ndarray:
        """Which rows `sample` takes."""
        if size >= self.n_rows:
            return slice(None)
        return np.sort(np.random.default_rng(0).choice(self.n_rows, size, replace=False))

    def chunks(self, labels: Sequence[str]) -> Iterator[tuple[slice, np.ndarray]]:
        """All rows in order; ``labels`` name the picked columns in the error for an infinite value."""
        step = max(CHUNK_CELLS // max(len(self.picked), 16), 64 if isinstance(self.source, list) else 1)
        for start in range(0, self.n_rows, step):
            rows = slice(start, min(start + step, self.n_rows))
            values = self.rows(rows)
            if np.isinf(values).any():
                row, j = np.argwhere(np.isinf(values))[0]
                raise Place(labels[j]).infinite(start + row)
            yield rows, values


def check_finite(matrix: sparse.csr_array, labels: Sequence[str]) -> None:
    if len(found := np.flatnonzero(np.isinf(matrix.data))):
        row = int(np.searchsorted(matrix.indptr, found[0], side="right")) - 1
        raise Place(labels[matrix.indices[found[0]]]).infinite(row)

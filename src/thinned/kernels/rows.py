"""The check that a data set passes before any kernel indexes it."""

import numpy as np
from scipy import sparse

from thinned._support import spill
from thinned._support.csr import checked_csr
from thinned._support.types import Floats, Matrix
from thinned.kernels.layout import Rows, frozen

MOST_COLUMNS = 2**31 - 1


class CheckedRows:
    """Inputs and, for training, targets (class numbers, or a column per output) and a weight per row."""

    def __init__(self, X: Matrix, targets: np.ndarray | None = None, weights: Floats | None = None) -> None:
        if len(X.shape) != 2 or X.shape[1] > MOST_COLUMNS:
            raise ValueError(f"X must have two axes and at most {MOST_COLUMNS:,} columns, got shape {X.shape}")
        self.n_rows, self.n_columns = X.shape
        self.is_sparse = sparse.issparse(X)
        self.longest_row = self.n_classes = 0
        if self.is_sparse:
            X = checked_csr(X)
            self.longest_row = int(np.diff(X.indptr).max(initial=0))
            indptr, indices = frozen(X.indptr, np.int64), frozen(spill.as_array(X.indices, np.int32), np.int32)
            self.arrays = Rows(indptr=indptr, indices=indices, data=frozen(X.data, np.float32))
        else:
            self.arrays = Rows(dense=frozen(X, np.float32))
        if targets is None or weights is None:
            return
        if len(targets) != self.n_rows or weights.shape != (self.n_rows,):
            raise ValueError(f"X has {self.n_rows} rows, but there are {len(targets)} targets, {len(weights)} weights")
        self.arrays = self.arrays._replace(weights=frozen(weights, np.float32))
        if targets.ndim == 1:
            self.arrays = self.arrays._replace(labels=frozen(targets, np.int32))
            self.n_classes = int(self.arrays.labels.view(np.uint32).max()) + 1  # a negative label counts as huge
        else:
            self.arrays = self.arrays._replace(targets=frozen(targets, np.float32))

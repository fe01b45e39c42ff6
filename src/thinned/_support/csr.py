"""Sparse matrices: the check that each passes before anything indexes it, and building one in parts."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy import sparse

from thinned._support import spill

Lists = tuple[np.ndarray, np.ndarray, np.ndarray]  # of some rows: where each ends; their columns; their values

_ENTRIES_AT_ONCE = 2**20


def checked_csr(X: sparse.sparray) -> sparse.csr_array:
    """X as CSR with indices that are in range, sorted and distinct. X itself is left as it is."""
    try:  # SciPy's own routines trust the indices, so these checks come before any conversion
        if X.format in ("csr", "csc", "bsr"):
            if (np.diff(X.indptr) < 0).any():
                raise ValueError("indptr must not decrease")
            X = type(X)((X.data, X.indices, X.indptr), shape=X.shape)
            X.check_format(full_check=True)
        elif X.format == "coo":
            X = sparse.coo_array((X.data, X.coords), shape=X.shape)
        X = sparse.csr_array(X)
    except ValueError as error:
        raise ValueError(f"X is a malformed sparse matrix: {error}") from None
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def row_spans(X: sparse.csr_array) -> Iterator[slice]:
    """All the rows, in runs that are small enough to copy."""
    step = max(_ENTRIES_AT_ONCE * X.shape[0] // max(X.nnz, 1), 1)
    return (slice(start, start + step) for start in range(0, X.shape[0], step))


def stacked(parts: Iterable[sparse.csr_array], shape: tuple[int, int]) -> sparse.csr_array:
    """Like SciPy's `vstack`, without holding all the parts."""
    return gathered(((part.indptr[1:], part.indices, part.data) for part in parts), shape)


def gathered(parts: Iterable[Lists], shape: tuple[int, int]) -> sparse.csr_array:
    """A float32 matrix. Guessing its size from the first part takes half the memory of joining them at the end."""
    indptr, all_indices, all_data = np.zeros(shape[0] + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32)
    n_rows = start = 0
    for ends, indices, data in parts:
        indptr[n_rows + 1 : n_rows + 1 + len(ends)] = np.int64(start) + ends
        n_rows, stop = n_rows + len(ends), start + len(data)
        if stop > len(all_data):
            room = stop + int(1.25 * stop * (shape[0] / n_rows - 1))  # memory that stays unwritten costs nothing
            all_indices, all_data = _enlarged(all_indices[:start], room), _enlarged(all_data[:start], room)
        all_indices[start:stop], all_data[start:stop] = indices, data
        start = stop
    index_type = np.int32 if start < 2**31 else np.int64  # SciPy wants one for both arrays
    indices, data = spill.as_array(all_indices[:start], index_type), all_data[:start]
    if 2 * start < len(all_data):  # SciPy would copy them into memory
        indices, data = _enlarged(indices, start), _enlarged(data, start)
    return sparse.csr_array((data, indices, indptr.astype(index_type, copy=False)), shape)


def _enlarged(array: np.ndarray, size: int) -> np.ndarray:
    larger = spill.zeros((size,), array.dtype)
    larger[: len(array)] = array
    return larger

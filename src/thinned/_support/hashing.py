"""A 64-bit fingerprint for each row of a matrix."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from thinned._support.csr import row_spans
from thinned._support.types import Matrix

Hashes = NDArray[np.uint64]

_CHUNK_CELLS = 2**20


def hash_rows(X: Matrix) -> Hashes:
    """A sum of each value's bits times a random number for its column, which wraps around at 64 bits."""
    if hasattr(X, "row_keys"):  # images that stay on disk
        return X.row_keys()
    factors = np.random.default_rng(0).integers(2**63, size=int(np.prod(X.shape[1:])), dtype=np.uint64) * 2 + 1
    if not isinstance(X, np.ndarray):
        X = X.tocsr()
        parts = (X[rows] for rows in row_spans(X))
        return np.concatenate(
            [sparse.csr_array((_bits(p.data), p.indices, p.indptr), p.shape) @ factors for p in parts]
        )
    rows, step = X.reshape(len(X), -1), _CHUNK_CELLS // len(factors) + 1
    return np.concatenate([np.einsum("ij,j", _bits(rows[i : i + step]), factors) for i in range(0, len(X), step)])


def _bits(values: np.ndarray) -> Hashes:
    return (values + 0).view(f"u{values.itemsize}").astype(np.uint64)  # adding 0 turns -0.0 into 0.0

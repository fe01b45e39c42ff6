"""The check that every sparse matrix passes before anything indexes it."""

import numpy as np
from scipy import sparse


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

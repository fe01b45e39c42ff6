"""A first layer's sums along paths on which the inputs change a few at a time."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from thinned._support.csr import checked_csr
from thinned._support.types import Floats
from thinned.kernels.jit import kernel
from thinned.kernels.layout import frozen

Indices = NDArray[np.int64]


@kernel
def _add_up(
    indptr: Indices, inputs: Indices, changes: Floats, begins: Indices, starts: Floats, weights: Floats, sums: Floats
) -> None:
    """sums[s] = (starts[begins[s]] if begins[s] ≥ 0, else sums[s - 1]) + changes[s] @ weights, for CSR changes."""
    for step in range(len(sums)):
        own = sums[step]
        for unit in range(len(own)):
            own[unit] = starts[begins[step], unit] if begins[step] >= 0 else sums[step - 1, unit]
        for entry in range(indptr[step], indptr[step + 1]):
            change, row = changes[entry], weights[inputs[entry]]
            for unit in range(len(own)):
                own[unit] += change * row[unit]


def running_sums(changes: sparse.csr_array, begins: Indices, starts: Floats, weights: Floats) -> Floats:
    """The sums after each step, of shape (steps, units). A step costs only the inputs that it changes.

    `changes` has the shape (steps, inputs). `begins` gives the row of `starts` from which a step sets out, or -1 if it
    goes on from the step before.
    """
    changes = checked_csr(changes)
    fits = changes.shape == (len(begins), len(weights)) and starts.shape[1] == weights.shape[1]
    if not fits or begins.max(initial=-1) >= len(starts) or (begins[:1] < 0).any():
        raise ValueError("the steps do not suit these weights and starts")
    sums = np.empty((len(begins), weights.shape[1]), np.float32)
    indptr, inputs, begins = (frozen(array, np.int64) for array in (changes.indptr, changes.indices, begins))
    values, starts, weights = (frozen(array, np.float32) for array in (changes.data, starts, weights))
    _add_up(indptr, inputs, values, begins, starts, weights, sums)
    return sums

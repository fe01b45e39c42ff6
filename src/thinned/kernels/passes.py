"""Two passes over plain arrays that would otherwise take as long as a small net's prediction."""

import numpy as np
from numpy.typing import NDArray

from thinned._support.types import Doubles, Floats
from thinned.kernels.jit import kernel
from thinned.kernels.layout import frozen

_EXPONENT = np.uint32(0x7F800000)  # all set in NaN and in the infinities


@kernel
def _largest_exponent(bits: NDArray[np.uint32]) -> np.uint32:
    """max(bits & _EXPONENT), for the bits of float32 values, of shape (n,)."""
    largest = np.uint32(0)
    for i in range(len(bits)):
        largest = max(largest, np.uint32(bits[i] & _EXPONENT))
    return largest


def all_finite(values: Floats) -> bool:
    return _largest_exponent(frozen(values, np.float32).reshape(-1).view(np.uint32)) != _EXPONENT


@kernel
def _subtract_row_maxima(values: Doubles) -> None:
    """values[e, :] -= max(values[e, :]), for values of shape (rows, classes)."""
    for row in values:
        top = row[0]
        for i in range(len(row)):
            top = max(top, row[i])
        for i in range(len(row)):
            row[i] -= top


@kernel
def _divide_by_row_sums(values: Doubles) -> None:
    """values[e, :] /= sum(values[e, :]), for values of shape (rows, classes)."""
    for row in values:
        total = 0.0
        for i in range(len(row)):
            total += row[i]
        for i in range(len(row)):
            row[i] /= total


def softmax(outputs: Floats) -> Doubles:
    """NumPy is slow to reduce short rows, but has the faster `exp`."""
    values = np.array(outputs, np.float64, order="C")
    _subtract_row_maxima(values)
    _divide_by_row_sums(np.exp(values, out=values))
    return values

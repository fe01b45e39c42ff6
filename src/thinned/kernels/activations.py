"""The activations that the kernels have. A new one needs a code, a name and its branch in `activate`."""

from thinned._support.types import Floats
from thinned.kernels.elementary import logistic, tanh
from thinned.kernels.jit import inline, u64
from thinned.kernels.layout import BLOCK
from thinned.kernels.vector import Vector, load, where_positive, zeros

_IDENTITY, _RELU, _LOGISTIC, _TANH = range(4)
ACTIVATIONS = {"identity": _IDENTITY, "relu": _RELU, "logistic": _LOGISTIC, "tanh": _TANH}


@inline
def activate(sums: Floats, start: int, activation: int) -> tuple[Vector, Vector]:
    """The value y = f(z) and the slope f'(z), of shape (BLOCK,), for z = sums[start : start + BLOCK].

        identity   y = z                 slope = 1
        relu       y = max(z, 0)         slope = 1 where z > 0, else 0
        logistic   y = 1 / (1 + e⁻ᶻ)     slope = y (1 - y)
        tanh       y = tanh z            slope = 1 - y²

    A function of scalars is applied to `sums` in place, in a loop that LLVM vectorises.
    """
    if activation == _LOGISTIC:
        for lane in range(BLOCK):
            sums[u64(start + lane)] = logistic(sums[u64(start + lane)])
        y = load(sums, (start,), zeros(BLOCK))
        return y, y * (1 - y)
    if activation == _TANH:
        for lane in range(BLOCK):
            sums[u64(start + lane)] = tanh(sums[u64(start + lane)])
        y = load(sums, (start,), zeros(BLOCK))
        return y, 1 - y * y
    z = load(sums, (start,), zeros(BLOCK))
    if activation == _RELU:
        return where_positive(z, z), where_positive(1, z)
    return z, zeros(BLOCK) + 1

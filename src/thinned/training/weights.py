"""What is done to a fully connected net's weights between epochs."""

from dataclasses import replace

import numpy as np

from thinned._support.types import Floats
from thinned.nets.network import Network

_LEAST_KEPT = 0.3  # in one epoch, so that a column can come back


def with_columns_decayed(net: Network, columns: np.ndarray, strength: float) -> Network:
    """With a factor on the first weights of each column of X. `columns` tells which one each input comes from.

    With nⱼ the root mean square of column j's weights, and n that of all the nⱼ, it is 1 - strength × n / nⱼ. Every
    column loses the same amount, as under the group lasso, so only those that training keeps building up stay large.
    """
    first, counts = net.weights[0], np.bincount(columns)
    with np.errstate(invalid="ignore", over="ignore"):  # a diverged net is reported later
        squares = np.bincount(columns, np.einsum("ij,ij->i", first, first)) / np.maximum(counts, 1) + 1e-18
        factors = np.maximum(1 - strength * np.sqrt(squares[counts > 0].mean() / squares), _LEAST_KEPT)
    return replace(net, weights=[first * factors.astype(np.float32)[columns, None], *net.weights[1:]])


def between(start: Network, end: Network, share: float) -> Network:
    """The net that lies that share of the way from one to the other."""

    def moved(old: list[Floats], new: list[Floats]) -> list[Floats]:
        with np.errstate(invalid="ignore", over="ignore"):
            return [a + np.float32(share) * (b - a) for a, b in zip(old, new, strict=True)]

    return replace(start, weights=moved(start.weights, end.weights), biases=moved(start.biases, end.biases))

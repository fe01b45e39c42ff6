"""One layer's parameters in the kernels' layout, and the way there and back from plain arrays."""

import math

import numpy as np

from thinned._support.types import Floats
from thinned.kernels.layout import Parameters
from thinned.kernels.vector import LINE, NARROW, WIDE


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that start on a cache line. Pages that are never touched cost no memory."""
    size = math.prod(shape)
    memory = np.zeros(size + LINE, np.float32)
    offset = -memory.ctypes.data // 4 % LINE
    return memory[offset : offset + size].reshape(shape)


def ceil_div(a: int, b: int) -> int:
    return (a + b - 1) // b


def _zero_parameters(n_tiles: int, n_rows: int, width: int, n_moments: int) -> Parameters:
    """A moment that the optimiser does not keep has no tiles."""
    return Parameters(*(aligned_zeros(n_tiles if moment <= n_moments else 0, n_rows, width) for moment in range(3)))


class Tiles:
    """Weights and biases, with as many moments as the optimiser keeps: none, one or two."""

    def __init__(self, weights: Floats, bias: Floats, n_moments: int = 0) -> None:
        if weights.ndim != 2 or bias.shape != weights.shape[1:] or not weights.size:
            raise ValueError(f"weights of shape {weights.shape} and a bias of shape {bias.shape} do not form a layer")
        self.n_inputs, self.n_outputs = weights.shape
        self.width = NARROW if self.n_outputs <= 2 * NARROW else WIDE
        n_tiles = ceil_div(self.n_outputs, self.width)
        self.weights = _zero_parameters(n_tiles, self.n_inputs, self.width, n_moments)
        self.bias = _zero_parameters(n_tiles, 1, self.width, n_moments)
        self.scale = aligned_zeros(n_tiles * self.width)
        self.load(weights, bias)

    def load(self, weights: Floats, bias: Floats) -> None:
        self.scale[:] = 1
        self.write(self.weights.values, weights)
        self.write(self.bias.values, bias[None])

    def arrays(self) -> dict[str, Floats]:
        """Everything that training changes, by name, as (tiles, rows, tile width)."""
        named = {"scale": self.scale.reshape(-1, 1, self.width)}
        for kind, parameters in (("weights", self.weights), ("bias", self.bias)):
            named |= {f"{kind}.{name}": array for name, array in parameters._asdict().items() if len(array)}
        return named

    def write(self, tiled: Floats, plain: Floats) -> None:
        if plain.shape != (tiled.shape[1], self.n_outputs):
            raise ValueError(f"expected an array of shape {(tiled.shape[1], self.n_outputs)}, got {plain.shape}")
        for tile, start in zip(tiled, range(0, self.n_outputs, self.width), strict=True):
            tile[:, : self.n_outputs - start] = plain[:, start : start + self.width]

    def read(self, tiled: Floats) -> Floats:
        plain = np.empty((tiled.shape[1], self.n_outputs), np.float32)
        for tile, start in zip(tiled, range(0, self.n_outputs, self.width), strict=True):
            plain[:, start : start + self.width] = tile[:, : self.n_outputs - start]
        return plain

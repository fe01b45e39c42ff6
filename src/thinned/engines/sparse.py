"""The CPU engine for fully connected nets, on the kernels that skip zeros."""

import math

import numpy as np
from numpy.typing import NDArray

from thinned._support.types import Arrays, Floats, RowNumbers
from thinned.engines.base import Examples
from thinned.kernels.layout import Rule
from thinned.kernels.tiles import Tiles
from thinned.kernels.workspace import Noise, Workspace
from thinned.nets.network import Network
from thinned.settings import Recipe

LAZY_WIDTH = 10_000
_MOST_LAZY_DECAY = 0.01  # per step, so that the scale cannot underflow between two rescalings
_STEPS_PER_RESCALING = 1024


def updates_lazily(recipe: Recipe, data: Examples) -> bool:
    """Whether rows of the first layer that a batch does not use skip Adam's step, as in `torch.optim.SparseAdam`."""
    rows = data.checked
    return (
        rows.is_sparse
        and rows.n_columns > max(LAZY_WIDTH, len(rows.arrays.data) / rows.n_rows * recipe.batch_size)
        and recipe.solver == "adam"
        and not (recipe.l2 or recipe.l1 or recipe.max_norm)
        and recipe.learning_rate_init[0] * recipe.weight_decay <= _MOST_LAZY_DECAY
    )


class SparseEngine:
    def __init__(self, recipe: Recipe, data: Examples, start: Network, seed: int, n_threads: int) -> None:
        self._recipe, self._seed, self._step, self._n_threads = recipe, seed, 0, n_threads
        self._noise = [Noise(rate, recipe.noise == "gaussian", recipe.scaling == "classic") for rate in recipe.rates]
        self._rule = Rule(
            adam=recipe.solver == "adam",
            momentum=float(recipe.momentum),
            beta_2=float(recipe.beta_2),
            l2=float(recipe.l2),
            weight_decay=float(recipe.weight_decay),
            l1=float(recipe.l1),
            lazy=updates_lazily(recipe, data),
        )
        self._tiles = [Tiles(*layer, 1 + self._rule.adam) for layer in zip(start.weights, start.biases, strict=True)]
        self._undo_test_gains()
        self._batch_size = min(recipe.batch_size, len(data))
        self._workspace = Workspace(
            self._tiles, recipe.activation, self._noise, self._batch_size, recipe.learning_rate_init, recipe.max_norm
        )

    def train(self, data: Examples, rows: RowNumbers, rate_factors: NDArray[np.float64]) -> float:
        total = 0.0
        for first in range(0, len(rate_factors), _STEPS_PER_RESCALING):
            factors = rate_factors[first : first + _STEPS_PER_RESCALING]
            part = rows[first * self._batch_size : (first + len(factors)) * self._batch_size]
            losses = self._workspace.train(
                data.checked,
                part,
                factors,
                data.loss.name,
                self._rule,
                self._seed,
                self._step,
                self._n_threads,
                data.loss.quantile,
            )
            total += float(losses.sum(dtype=np.float64))
            self._step += len(factors)
            if self._rule.lazy and self._tiles[0].scale[0] < 2**-16:
                self._rescale(self._tiles[0])
        return total / len(rows)

    def outputs(self, data: Examples, rows: RowNumbers) -> Floats:
        return self._workspace.outputs(data.checked, rows, self._n_threads)

    def load(self, network: Network) -> None:
        for tiles, weights, bias in zip(self._tiles, network.weights, network.biases, strict=True):
            tiles.load(weights, bias)
        self._undo_test_gains()

    def network(self) -> Network:
        weights = [tiles.read(tiles.weights.values) for tiles in self._tiles]
        for matrix, tiles, noise in zip(weights, self._tiles, self._noise, strict=True):
            scale = tiles.scale[: tiles.n_outputs] * np.float32(noise.test_gain)
            if (scale != 1).any():
                matrix *= scale
        biases = [tiles.read(tiles.bias.values)[0] for tiles in self._tiles]
        return Network(weights, biases, self._recipe.activation, self._recipe.rates, self._recipe.noise)

    def state(self) -> Arrays:
        state: Arrays = {"seed": np.array(self._seed, np.uint64), "step": np.array(self._step, np.uint64)}
        for i, tiles in enumerate(self._tiles):
            state |= {f"{i}.{name}": tiles.read(array) for name, array in tiles.arrays().items()}
        return state

    def restore(self, state: Arrays) -> None:
        self._seed, self._step = int(state["seed"]), int(state["step"])
        for i, tiles in enumerate(self._tiles):
            for name, array in tiles.arrays().items():
                tiles.write(array, state[f"{i}.{name}"])
        first = self._tiles[0]
        if self._rule.lazy:
            if np.ptp(first.scale[: first.n_outputs]):  # left by max-norm; lazy updates need one scale for all
                first.weights.values[...] *= first.arrays()["scale"]
                first.scale[:] = 1
            first.scale[:] = first.scale[0]

    def _undo_test_gains(self) -> None:
        for tiles, noise in zip(self._tiles, self._noise, strict=True):
            if noise.classic:
                tiles.weights.values[...] /= np.float32(noise.test_gain)

    @staticmethod
    def _rescale(tiles: Tiles) -> None:
        """Move a power of two from the scale into the weights. That is exact, so when it happens does not matter."""
        power = np.float32(2.0 ** math.frexp(tiles.scale[0])[1])
        tiles.weights.values[...] *= power
        tiles.scale /= power

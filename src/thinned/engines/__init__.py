"""Engines train a net on arrays. This module picks one, and makes the nets that they start from."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from thinned._support.types import Arrays, Floats
from thinned.engines.base import Engine, Examples
from thinned.engines.sparse import SparseEngine
from thinned.kernels.masks import normal_weights
from thinned.nets.activations import ACTIVATIONS
from thinned.nets.network import Net, Network
from thinned.settings import Recipe

__all__ = ["Engine", "Examples", "Layers", "make_engine", "net_from_arrays", "new_net"]

Layers = Sequence[tuple[Floats, Floats]]


def weight_shapes(recipe: Recipe, n_inputs: int, n_outputs: int) -> list[tuple[int, int]]:
    """Of a fully connected net. A unit of several pieces has a column for each."""
    pieces = ACTIVATIONS[recipe.activation].pieces
    *hidden, last = pairwise((n_inputs, *recipe.hidden_layer_sizes, n_outputs))
    return [*((below, pieces * above) for below, above in hidden), last]


def _connect(recipe: Recipe, layers: Layers, shapes: list[tuple[int, int]], source: str) -> Network:
    found = [(weights.shape, bias.shape) for weights, bias in layers]
    if found != [(shape, shape[1:]) for shape in shapes]:
        raise ValueError(f"{source} has weights and biases of shapes {found}, but the net's weights are {shapes}")
    weights, biases = map(list, zip(*layers, strict=True))
    return Network(weights, biases, recipe.activation, recipe.rates, recipe.noise)


def new_net(
    recipe: Recipe,
    input_shape: tuple[int, ...],
    n_outputs: int,
    seed: int,
    first_layers: Layers = (),
    output_bias: Floats | None = None,
) -> Net:
    """A net whose weights are drawn from N(0, 1 / inputs), above any layers that are given.

    With an `output_bias`, it starts by predicting just that.
    """
    if recipe.network is not None:
        from thinned.engines.pytorch import ModuleNet

        return ModuleNet.new(recipe, input_shape, n_outputs, seed)
    layers, shapes = list(first_layers), weight_shapes(recipe, input_shape[0], n_outputs)
    for level in range(len(layers), len(shapes)):
        layers.append((normal_weights(seed, level, shapes[level]), np.zeros(shapes[level][1], np.float32)))
    if output_bias is not None and len(first_layers) < len(shapes):
        layers[-1] = np.zeros(shapes[-1], np.float32), np.array(output_bias, np.float32)
    return _connect(recipe, layers, shapes, "init")


def net_from_arrays(recipe: Recipe, input_shape: tuple[int, ...], n_outputs: int, arrays: Arrays) -> Net:
    """The inverse of `Net.arrays`, which checks every shape."""
    if recipe.network is not None:
        from thinned.engines.pytorch import ModuleNet

        return ModuleNet.from_arrays(recipe, input_shape, n_outputs, arrays)
    if not all(array.dtype == np.float32 and np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("weights must be finite float32 numbers")
    layers = [(arrays[f"{i}.weights"], arrays[f"{i}.bias"]) for i in range(len(arrays) // 2)]
    return _connect(recipe, layers, weight_shapes(recipe, input_shape[0], n_outputs), "the model")


def make_engine(recipe: Recipe, data: Examples, start: Any, seed: int, n_threads: int) -> Engine:
    if recipe.engine == "sparse":
        return SparseEngine(recipe, data, start, seed, n_threads)
    from thinned.engines.pytorch import TorchEngine

    return TorchEngine(recipe, data, start, seed, n_threads)

"""The forward product: add up the weight rows of an example's survivors, one tile of outputs at a time."""

import numpy as np

from thinned.jit import inline, routine
from thinned.kernels.bits import lowest, without_lowest
from thinned.kernels.layout import BLOCK, Entries, Layer
from thinned.kernels.vector import Vector, load, prefetch, store, width, zeros

_FEW = 8  # examples, which leave most rows of the weights unread


@inline
def _finish(layer: Layer, tile: int, total: Vector) -> Vector:
    return total * load(layer.scale, (tile * width(total),), total) + load(layer.bias.values, (tile, 0, 0), total)


@routine
def multiply_survivors(layer: Layer, tile: int, examples: range, zero: Vector) -> None:
    """Block by block, so that a block of weights stays in L1 while all the examples go by."""
    weights, inputs, sums = layer.weights.values[tile], layer.below.values, layer.above.values
    column, n_blocks = tile * width(zero), len(layer.below.survivors)
    for block in range(n_blocks):
        start, survivors = block * BLOCK, layer.below.survivors[block]
        upcoming, credit = start + BLOCK, 0
        for example in examples:
            credit += BLOCK
            if credit >= len(examples) >= _FEW:  # fetch the next block's rows at an even pace
                prefetch(weights, (upcoming, 0), zero)
                upcoming, credit = upcoming + 1, credit - len(examples)
            prefetch(inputs, (example + 4, start), zeros(BLOCK))
            total = load(sums, (example, column), zero) if block else zero
            remaining, values = survivors[example], inputs[example]
            while remaining:
                unit = start + lowest(remaining)
                total += values[np.uint64(unit)] * load(weights, (unit, 0), zero)
                remaining = without_lowest(remaining)
            store(sums, (example, column), _finish(layer, tile, total) if block == n_blocks - 1 else total)


@routine
def multiply_entries(layer: Layer, entries: Entries, tile: int, examples: range, zero: Vector) -> None:
    weights = layer.weights.values[tile]
    for example in examples:
        total = zero
        for entry in range(entries.starts[example], entries.starts[example + 1]):
            total += entries.values[entry] * load(weights, (entries.inputs[entry], 0), zero)
        store(layer.above.values, (example, tile * width(zero)), _finish(layer, tile, total))

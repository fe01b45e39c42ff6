"""The forward product: add up the weight rows of an example's survivors, one tile of outputs at a time."""

import numpy as np
from numpy.typing import NDArray

from thinned.kernels.bits import ceil_div, count, lowest, union, without_lowest
from thinned.kernels.dense import add_product
from thinned.kernels.jit import inline, routine
from thinned.kernels.layout import BLOCK, ROWS, Entries, Layer
from thinned.kernels.vector import NARROW, Vector, load, prefetch, store, width, zeros

_FEW = 8  # examples, which leave most rows of the weights unread
_AHEAD = 8  # entries, whose rows of weights are fetched early
_SAMPLED, _SHARED = 16, 0.62  # examples to judge by; the share of useful terms from which four at a time is faster


@inline
def _finish(layer: Layer, tile: int, total: Vector) -> Vector:
    return total * load(layer.scale, (tile * width(total),), total) + load(layer.bias.values, (tile, 0, 0), total)


@inline
def _shared_rows(survivors: NDArray[np.uint64], examples: range, lanes: int, n_columns: int) -> int:
    """How many examples go four at a time: all that can, if their survivors overlap or the columns are few."""
    n_rows, apart, together = len(examples) // ROWS * ROWS, 0, 0
    if lanes == NARROW:
        return n_rows
    for first in range(examples.start, examples.start + min(n_rows, _SAMPLED), ROWS):
        together += ROWS * count(union(survivors, first))
        for example in range(first, first + ROWS):
            apart += count(survivors[example])
    return n_rows if apart * lanes > _SHARED * together * n_columns else 0


@routine
def multiply_survivors(layer: Layer, tile: int, examples: range, zero: Vector, piece: Vector) -> None:
    """Block by block, so that a block of weights stays in L1 while all the examples go by."""
    weights, inputs, sums = layer.weights.values[tile], layer.below.values, layer.above.values
    column = tile * width(zero)
    n_columns = min(width(zero), ceil_div(layer.above.size - column, width(piece)) * width(piece))
    for block in range(len(layer.below.survivors)):
        start, survivors = block * BLOCK, layer.below.survivors[block]
        n_together = _shared_rows(survivors, examples, width(zero), n_columns)
        upcoming, credit, example = start + BLOCK, 0, examples.start
        while example < examples.stop:
            n_rows = ROWS if example < examples.start + n_together else 1
            credit += BLOCK * n_rows
            while credit >= len(examples) >= _FEW:  # fetch the next block's rows at an even pace
                prefetch(weights, (upcoming, 0), zero)
                upcoming, credit = upcoming + 1, credit - len(examples)
            if n_rows == ROWS:
                for row in range(ROWS):
                    prefetch(inputs, (example + ROWS + row, start), zeros(BLOCK))
                terms, left = union(survivors, example), inputs[example:, start:]
                add_product(sums[example:, column:], left, weights[start:, 0:], terms, n_columns, block == 0, piece)
            else:
                prefetch(inputs, (example + ROWS, start), zeros(BLOCK))
                total = load(sums, (example, column), zero) if block else zero
                remaining, values = survivors[example], inputs[example]
                while remaining:
                    unit = start + lowest(remaining)
                    total += values[np.uint64(unit)] * load(weights, (unit, 0), zero)
                    remaining = without_lowest(remaining)
                store(sums, (example, column), total)
            example += n_rows
    for example in examples:
        store(sums, (example, column), _finish(layer, tile, load(sums, (example, column), zero)))


@routine
def multiply_entries(layer: Layer, entries: Entries, tile: int, examples: range, zero: Vector) -> None:
    weights, last = layer.weights.values[tile], entries.starts[examples.stop] - 1
    for example in examples:
        total = zero
        for entry in range(entries.starts[example], entries.starts[example + 1]):
            prefetch(weights, (entries.inputs[min(entry + _AHEAD, last)], 0), zero)
            total += entries.values[entry] * load(weights, (entries.inputs[entry], 0), zero)
        store(layer.above.values, (example, tile * width(zero)), _finish(layer, tile, total))

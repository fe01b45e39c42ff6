"""The products for blocks with few zeros to skip. Four rows share each load, so the multipliers set the pace."""

import numpy as np

from thinned.jit import inline, routine
from thinned.kernels.bits import first_bits, lowest, without_lowest
from thinned.kernels.layout import BLOCK, Floats, Layer, Listing, Scratch
from thinned.kernels.optimizer import Update, prefetch_state
from thinned.kernels.vector import PIECE, Vector, load, prefetch, store, width, zeros

ROWS = 4


@inline
def add_product(
    sums: Floats, left: Floats, right: Floats, terms: np.uint64, n_columns: int, is_first: bool, piece: Vector
) -> None:
    """For four rows, `sums += left @ right`, over the terms whose bits are set. The first product overwrites.

    Terms are added in ascending order, as the sparse kernels do, so a zero among them changes nothing.
    Callers slice both axes of every array: they are then of one Numba type, and this compiles once for each width.
    """
    for column in range(0, n_columns, width(piece)):
        a = b = c = d = piece
        if not is_first:
            a, b = load(sums, (0, column), piece), load(sums, (1, column), piece)
            c, d = load(sums, (2, column), piece), load(sums, (3, column), piece)
        remaining = terms
        while remaining:
            term = lowest(remaining)
            shared = load(right, (term, column), piece)
            a += left[0, term] * shared
            b += left[1, term] * shared
            c += left[2, term] * shared
            d += left[3, term] * shared
            remaining = without_lowest(remaining)
        store(sums, (0, column), a)
        store(sums, (1, column), b)
        store(sums, (2, column), c)
        store(sums, (3, column), d)


@routine
def weight_gradients(
    layer: Layer, tile: int, listing: Listing, scratch: Scratch, update: Update, zero: Vector, piece: Vector
) -> None:
    """Leave those of a dense block, in one tile, in `scratch.partial`."""
    start, batch_size = scratch.inputs[0], listing.batch_size
    inputs, deltas = layer.below.values[:, start:], layer.above.deltas[:, tile * width(zero) :]
    for first in range(0, batch_size, BLOCK):
        terms = first_bits(batch_size - first)
        for slot in range(0, listing.n_inputs, ROWS):
            for row in range(slot, slot + ROWS):
                if first + BLOCK < batch_size:
                    prefetch(deltas, (first + BLOCK + row, 0), zero)
                    prefetch(inputs, (first + BLOCK + row, 0), zeros(BLOCK))
                else:
                    prefetch_state(layer.weights, tile, start + row, update, zero)
            left = inputs[first:, slot:].T
            add_product(scratch.partial[slot:, 0:], left, deltas[first:], terms, width(zero), first == 0, piece)


@routine
def input_gradients(layer: Layer, tile: int, listing: Listing, scratch: Scratch) -> None:
    """Add one tile's part of those of a dense block to `scratch.by_example`."""
    weights, deltas = layer.weights.values[tile, scratch.inputs[0] :], layer.above.deltas
    column = tile * weights.shape[1]
    n_outputs = min(weights.shape[1], layer.above.size - column)
    for output in range(n_outputs):
        scale = layer.scale[column + output]
        for slot in range(listing.n_inputs):
            scratch.transposed[output, slot] = weights[slot, output] * scale
    for first in range(0, n_outputs, BLOCK):
        terms, right, is_first = first_bits(n_outputs - first), scratch.transposed[first:, 0:], column + first == 0
        for example in range(0, listing.batch_size, ROWS):
            left = deltas[example:, column + first :]
            add_product(scratch.by_example[example:, 0:], left, right, terms, listing.n_inputs, is_first, zeros(PIECE))

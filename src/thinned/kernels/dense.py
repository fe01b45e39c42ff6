"""The products for blocks with few zeros to skip. Four rows share each load, so the multipliers set the pace."""

import numpy as np

from thinned._support.types import Floats
from thinned.kernels.bits import first_bits, lowest, union, without_lowest
from thinned.kernels.jit import inline, routine
from thinned.kernels.layout import BLOCK, ROWS, Layer, Listing, Scratch
from thinned.kernels.optimizer import FIRST, Update, prefetch_state, update_by_lines
from thinned.kernels.transpose import transpose
from thinned.kernels.vector import PIECE, WIDE, Vector, load, prefetch, store, width, zeros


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
def learn_dense_tile(layer: Layer, tile: int, block: int, listing: Listing, scratch: Scratch, update: Update) -> None:
    """Update a dense block's weights in one wide tile."""
    (n_inputs, batch_size, _, _), start = listing, block * BLOCK
    inputs, deltas = layer.below.values[:, start:], layer.above.deltas[:, tile * WIDE :]
    n_outputs = min(WIDE, layer.above.size - tile * WIDE)
    for first in range(0, batch_size, BLOCK):
        is_last = first + BLOCK >= batch_size
        for slot in range(0, n_inputs, ROWS):
            for row in range(slot, slot + ROWS):
                if is_last:
                    prefetch_state(layer.weights, (tile, start + ROWS + row, FIRST), n_outputs, update)
                else:
                    prefetch(deltas, (first + BLOCK + row, 0), zeros(WIDE))
                    prefetch(inputs, (first + BLOCK + row, 0), zeros(BLOCK))
            terms, left = union(scratch.words[first // BLOCK], slot), inputs[first:, slot:].T
            add_product(scratch.partial[slot:, 0:], left, deltas[first:], terms, n_outputs, not first, zeros(PIECE))
            if is_last:
                for row in range(slot, min(slot + ROWS, n_inputs)):
                    update_by_lines(layer, block, (tile, start + row, FIRST), n_outputs, scratch.partial[row], update)


@routine
def input_gradients(layer: Layer, tile: int, block: int, listing: Listing, scratch: Scratch) -> None:
    """Add one tile's part of those of a dense block to `scratch.by_example`."""
    weights, above = layer.weights.values[tile, block * BLOCK :, 0:], layer.above
    column = tile * weights.shape[1]
    n_outputs = min(weights.shape[1], above.size - column)
    transpose(weights, scratch.transposed, listing.n_inputs, n_outputs)
    for output in range(n_outputs):
        scaled = load(scratch.transposed, (output, 0), zeros(BLOCK)) * layer.scale[column + output]
        store(scratch.transposed, (output, 0), scaled)
    for first in range(column, column + n_outputs, BLOCK):
        right, within = scratch.transposed[first - column :, 0:], first_bits(column + n_outputs - first)
        for example in range(0, listing.batch_size, ROWS):
            terms = union(above.survivors[first // BLOCK], example) >> np.uint64(first % BLOCK) & within
            sums, left = scratch.by_example[example:, 0:], above.deltas[example:, first:]
            add_product(sums, left, right, terms, listing.n_inputs, not first, zeros(PIECE))

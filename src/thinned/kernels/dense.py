"""The products for blocks with few zeros to skip. Four rows share each load, so the multipliers set the pace."""

import numpy as np

from thinned.jit import inline, routine
from thinned.kernels.bits import first_bits, lowest, union, without_lowest
from thinned.kernels.layout import BLOCK, ROWS, Floats, Layer, Listing, Scratch
from thinned.kernels.optimizer import Update, prefetch_state, update_weights
from thinned.kernels.transpose import transpose
from thinned.kernels.vector import NARROW, PIECE, WIDE, Vector, load, prefetch, store, width, zeros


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
    """Update a dense block's weights in one tile."""
    start, batch_size, lanes = block * BLOCK, listing.batch_size, layer.weights.values.shape[2]
    inputs, deltas = layer.below.values[:, start:], layer.above.deltas[:, tile * lanes :]
    n_outputs, is_narrow = min(lanes, layer.above.size - tile * lanes), lanes == NARROW
    # Few outputs would leave most lanes empty, so there the inputs take the lanes, and the result is transposed.
    left, right, sums = (deltas, inputs, scratch.transposed) if is_narrow else (inputs, deltas, scratch.partial)
    n_rows, n_columns = (n_outputs, listing.n_inputs) if is_narrow else (listing.n_inputs, n_outputs)
    for first in range(0, batch_size, BLOCK):
        for slot in range(0, n_rows, ROWS):
            for row in range(slot, slot + ROWS):
                if first + BLOCK < batch_size:
                    prefetch(deltas, (first + BLOCK + row, 0), zeros(WIDE))
                    prefetch(inputs, (first + BLOCK + row, 0), zeros(BLOCK))
                else:
                    prefetch_state(layer.weights, tile, start + row, n_outputs, update)
            terms = first_bits(batch_size - first) if is_narrow else union(scratch.words[first // BLOCK], slot)
            add_product(
                sums[slot:, 0:], left[first:, slot:].T, right[first:], terms, n_columns, not first, zeros(PIECE)
            )
    if is_narrow:
        transpose(scratch.transposed[0:, 0:], scratch.partial, n_outputs, listing.n_inputs)
    for slot in range(listing.n_inputs):
        update_weights(layer, tile, block, start + slot, scratch.partial[slot], update)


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

"""The products for blocks with few zeros to skip. Four rows share each load, so the multipliers set the pace."""

from thinned._support.types import Floats
from thinned.kernels.bits import first_bits, lowest_bit, union_of_rows, without_lowest_bit
from thinned.kernels.jit import inline, routine, u64
from thinned.kernels.layout import BLOCK, ROWS, Layer, Listing, Scratch
from thinned.kernels.optimizer import ZERO, Update, prefetch_state, update_by_lines
from thinned.kernels.transpose import transpose
from thinned.kernels.vector import PIECE, WIDE, Vector, load, prefetch, store, width, zeros


@inline
def add_product(
    sums: Floats, left: Floats, right: Floats, terms: u64, n_columns: int, is_first: bool, piece: Vector
) -> None:
    """sums += left @ right, over the terms whose bits are set in `terms`. With `is_first`, it overwrites the sums.

    sums: (4, n_columns). left: (4, 64). right: (64, n_columns). The columns go as many at a time as `piece` has lanes.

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
            term = lowest_bit(remaining)
            shared = load(right, (term, column), piece)
            a += left[0, term] * shared
            b += left[1, term] * shared
            c += left[2, term] * shared
            d += left[3, term] * shared
            remaining = without_lowest_bit(remaining)
        store(sums, (0, column), a)
        store(sums, (1, column), b)
        store(sums, (2, column), c)
        store(sums, (3, column), d)


@routine
def learn_dense_tile(layer: Layer, tile: int, block: int, listing: Listing, scratch: Scratch, update: Update) -> None:
    """gradients = inputs.T @ deltas for a dense block and one wide tile, whose weights then take the optimiser's step.

    inputs: (examples, BLOCK). deltas: (examples, WIDE). gradients: (BLOCK, WIDE).
    """
    start = block * BLOCK
    inputs, deltas = layer.below.values[:, start:], layer.above.deltas[:, tile * WIDE :]
    gradients = scratch.weight_gradients
    n_outputs = min(WIDE, layer.above.size - tile * WIDE)
    for first in range(0, listing.batch_size, BLOCK):
        is_last = first + BLOCK >= listing.batch_size
        for slot in range(0, listing.n_inputs, ROWS):
            for row in range(slot, slot + ROWS):
                if is_last:
                    prefetch_state(layer.weights, (tile, start + ROWS + row, ZERO), n_outputs, update)
                else:
                    prefetch(deltas, (first + BLOCK + row, 0), zeros(WIDE))
                    prefetch(inputs, (first + BLOCK + row, 0), zeros(BLOCK))
            terms = union_of_rows(scratch.words[first // BLOCK], slot)
            left, right = inputs[first:, slot:].T, deltas[first:]
            add_product(gradients[slot:, 0:], left, right, terms, n_outputs, first == 0, zeros(PIECE))
            if is_last:
                for row in range(slot, min(slot + ROWS, listing.n_inputs)):
                    update_by_lines(layer, block, (tile, start + row, ZERO), n_outputs, gradients[row], update)


@routine
def add_input_gradients(layer: Layer, tile: int, block: int, listing: Listing, scratch: Scratch) -> None:
    """scratch.dense_gradients += deltas @ weights.T, for a dense block and one tile. The first tile overwrites.

    deltas: (examples, tile width). weights, the true ones: (BLOCK, tile width). dense_gradients: (examples, BLOCK).
    After all the tiles, that is the loss's gradient with respect to the block's inputs.
    """
    weights = layer.weights.values[tile, block * BLOCK :, 0:]
    column = tile * weights.shape[1]
    n_outputs = min(weights.shape[1], layer.above.size - column)
    transpose(weights, scratch.transposed, listing.n_inputs, n_outputs)
    for output in range(n_outputs):
        scaled = load(scratch.transposed, (output, 0), zeros(BLOCK)) * layer.scale[column + output]
        store(scratch.transposed, (output, 0), scaled)
    for first in range(column, column + n_outputs, BLOCK):
        right = scratch.transposed[first - column :, 0:]
        in_tile = first_bits(column + n_outputs - first)
        for example in range(0, listing.batch_size, ROWS):
            survivors = union_of_rows(layer.above.survivors[first // BLOCK], example)
            terms = (survivors >> u64(first % BLOCK)) & in_tile  # a narrow tile may start within a word
            sums, left = scratch.dense_gradients[example:, 0:], layer.above.deltas[example:, first:]
            add_product(sums, left, right, terms, listing.n_inputs, first == 0, zeros(PIECE))

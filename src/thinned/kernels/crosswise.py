"""A dense block's weight gradients, with the inputs in the lanes and a row for each output, transposed at the end.

That suits a tile with few outputs, which would leave its own lanes empty, and one whose deltas are mostly zeros.
"""

from thinned.kernels.bits import ceil_div, count_bits, first_bits, lowest_bit, without_lowest_bit
from thinned.kernels.dense import add_product
from thinned.kernels.jit import inline, routine, u64
from thinned.kernels.layout import BLOCK, N_SAMPLED, ROWS, Layer, Listing, Scratch
from thinned.kernels.optimizer import ZERO, Update, prefetch_state, update_by_lines
from thinned.kernels.transpose import transpose, transpose_bits
from thinned.kernels.vector import NARROW, PIECE, WIDE, load, prefetch, store, zeros

_DELTA_COST, _WORD_COST = 1.8, 14  # of a delta and of each word of them, where a term of a dense product costs 1


@inline
def has_few_deltas(layer: Layer, tile: int, listing: Listing) -> bool:
    """Whether a wide tile gains more from the zeros in its deltas than from those in its inputs."""
    n_outputs = min(WIDE, layer.above.size - tile * WIDE)
    n_sampled = min(listing.batch_size, N_SAMPLED)
    n_deltas = 0
    for block in range(tile * WIDE // BLOCK, min((tile + 1) * WIDE // BLOCK, len(layer.above.survivors))):
        for example in range(n_sampled):
            n_deltas += count_bits(layer.above.survivors[block, example])
    n_words = n_outputs * ceil_div(listing.batch_size, BLOCK)
    cost = BLOCK * (_DELTA_COST * n_deltas * listing.batch_size / n_sampled + _WORD_COST * n_words)
    return cost < listing.n_dense_terms * ceil_div(n_outputs, PIECE) * PIECE


@inline
def _add_up_survivors(layer: Layer, column: int, n_outputs: int, start: int, batch_size: int, scratch: Scratch) -> None:
    """scratch.transposed[j, :] = Σₑ deltas[e, column + j] × inputs[e, start : start + BLOCK], skipping zero deltas."""
    inputs, deltas = layer.below.values, layer.above.deltas
    words = scratch.words[-1]
    for first in range(0, batch_size, BLOCK):
        for output in range(n_outputs):
            slot = output % BLOCK
            if slot == 0:
                transpose_bits(layer.above.survivors[(column + output) // BLOCK, first:], words)
            if first + BLOCK < batch_size:
                prefetch(deltas, (first + BLOCK + slot, column + output - slot), zeros(BLOCK))
                prefetch(inputs, (first + BLOCK + slot, start), zeros(BLOCK))
            total = load(scratch.transposed, (output, 0), zeros(BLOCK)) if first else zeros(BLOCK)
            remaining = words[slot] & first_bits(batch_size - first)
            while remaining:
                example = u64(first) + lowest_bit(remaining)
                total += deltas[example, u64(column + output)] * load(inputs, (example, start), zeros(BLOCK))
                remaining = without_lowest_bit(remaining)
            store(scratch.transposed, (output, 0), total)


@routine
def learn_crosswise(layer: Layer, tile: int, block: int, listing: Listing, scratch: Scratch, update: Update) -> None:
    """gradient = (deltas.T @ inputs).T for a dense block and one tile, whose weights then take the optimiser's step.

    inputs: (examples, BLOCK). deltas: (examples, tile width). gradient: (BLOCK, tile width).
    """
    n_inputs, batch_size = listing.n_inputs, listing.batch_size
    lanes = layer.weights.values.shape[2]
    start, column = block * BLOCK, tile * lanes
    n_outputs = min(lanes, layer.above.size - column)
    if lanes == NARROW:
        for first in range(0, batch_size, BLOCK):
            inputs = layer.below.values[first:, start:]
            terms = first_bits(batch_size - first)
            for output in range(0, n_outputs, ROWS):
                deltas = layer.above.deltas[first:, column + output :].T
                add_product(scratch.transposed[output:, 0:], deltas, inputs, terms, n_inputs, first == 0, zeros(PIECE))
    else:
        _add_up_survivors(layer, column, n_outputs, start, batch_size, scratch)
    transpose(scratch.transposed[:n_outputs, 0:], scratch.weight_gradients, n_outputs, n_inputs)
    for slot in range(n_inputs):
        prefetch_state(layer.weights, (tile, start + slot + ROWS, ZERO), n_outputs, update)
        update_by_lines(layer, block, (tile, start + slot, ZERO), n_outputs, scratch.weight_gradients[slot], update)

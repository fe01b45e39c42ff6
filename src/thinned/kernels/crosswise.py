"""A dense block's weight gradients, with the inputs in the lanes and a row for each output, transposed at the end.

That suits a tile with few outputs, which would leave its own lanes empty, and one whose deltas are mostly zeros.
"""

import numpy as np

from thinned.kernels.bits import ceil_div, count, first_bits, lowest, without_lowest
from thinned.kernels.dense import add_product
from thinned.kernels.jit import inline, routine
from thinned.kernels.layout import BLOCK, ROWS, Layer, Listing, Scratch
from thinned.kernels.optimizer import FIRST, Update, prefetch_state, update_by_lines
from thinned.kernels.transpose import transpose, transpose_bits
from thinned.kernels.vector import NARROW, PIECE, WIDE, load, prefetch, store, zeros

_SAMPLED = 16  # examples to judge by
_TERM, _WORD = 1.8, 14  # what a delta costs, and each word of them, where a term of a dense product costs 1


@inline
def has_few_deltas(layer: Layer, tile: int, listing: Listing) -> bool:
    """Whether a wide tile gains more from the zeros in its deltas than from those in its inputs."""
    survivors, n_outputs = layer.above.survivors, min(WIDE, layer.above.size - tile * WIDE)
    n_sampled, n_deltas = min(listing.batch_size, _SAMPLED), 0
    for block in range(tile * WIDE // BLOCK, min((tile + 1) * WIDE // BLOCK, len(survivors))):
        for example in range(n_sampled):
            n_deltas += count(survivors[block, example])
    n_words = n_outputs * ceil_div(listing.batch_size, BLOCK)
    cost = BLOCK * (_TERM * n_deltas * listing.batch_size / n_sampled + _WORD * n_words)
    return cost < listing.n_dense_terms * ceil_div(n_outputs, PIECE) * PIECE


@inline
def _add_up_survivors(layer: Layer, column: int, n_outputs: int, start: int, batch_size: int, scratch: Scratch) -> None:
    inputs, deltas, words, zero = layer.below.values, layer.above.deltas, scratch.words[-1], zeros(BLOCK)
    for first in range(0, batch_size, BLOCK):
        for output in range(n_outputs):
            unit, slot = np.uint64(column + output), output % BLOCK
            if slot == 0:
                transpose_bits(layer.above.survivors[(column + output) // BLOCK, first:], words)
            if first + BLOCK < batch_size:
                prefetch(deltas, (first + BLOCK + slot, column + output - slot), zero)
                prefetch(inputs, (first + BLOCK + slot, start), zero)
            total = load(scratch.transposed, (output, 0), zero) if first else zero
            remaining = words[slot] & first_bits(batch_size - first)
            while remaining:
                example = np.uint64(first) + lowest(remaining)
                total += deltas[example, unit] * load(inputs, (example, start), zero)
                remaining = without_lowest(remaining)
            store(scratch.transposed, (output, 0), total)


@routine
def learn_crosswise(layer: Layer, tile: int, block: int, listing: Listing, scratch: Scratch, update: Update) -> None:
    """Update a dense block's weights in one tile."""
    (n_inputs, batch_size, _, _), start, lanes = listing, block * BLOCK, layer.weights.values.shape[2]
    column, n_outputs = tile * lanes, min(lanes, layer.above.size - tile * lanes)
    if lanes == NARROW:
        for first in range(0, batch_size, BLOCK):
            right, terms = layer.below.values[first:, start:], first_bits(batch_size - first)
            for output in range(0, n_outputs, ROWS):
                left = layer.above.deltas[first:, column + output :].T
                add_product(scratch.transposed[output:, 0:], left, right, terms, n_inputs, not first, zeros(PIECE))
    else:
        _add_up_survivors(layer, column, n_outputs, start, batch_size, scratch)
    transpose(scratch.transposed[:n_outputs, 0:], scratch.partial, n_outputs, n_inputs)
    for slot in range(n_inputs):
        prefetch_state(layer.weights, (tile, start + slot + ROWS, FIRST), n_outputs, update)
        update_by_lines(layer, block, (tile, start + slot, FIRST), n_outputs, scratch.partial[slot], update)

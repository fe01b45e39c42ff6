"""For a block of a layer's inputs, list the examples in which each one survived."""

import numpy as np

from thinned._support.types import Floats
from thinned.kernels.bits import ceil_div, count, first_bits, lowest, union, without_lowest
from thinned.kernels.jit import inline, routine
from thinned.kernels.layout import BLOCK, ROWS, Entries, Layer, Listing, Scratch
from thinned.kernels.transpose import transpose_bits
from thinned.kernels.vector import NARROW, PIECE, STRIP, WIDE, Vector, prefetch, zeros

u64 = np.uint64
_IN_L1, _IN_L2 = 2**13 // STRIP, 256  # examples whose deltas, in one strip, fit there
_SHORTEST_LIST = 16  # on average, to be worth putting the sums aside between groups
# Costs, where one term of a dense product over a wide tile is 1. Each pair is for the first layer and for the others.
_LISTED_TERM, _GATHERING, _TRANSPOSING = (1.65, 2.5), (0.8, 1.7), (0.0, 5.0)


@inline
def prefetch_group(array: Floats, first: int, column: int, slot: int, group_size: int, stop: int, like: Vector) -> None:
    """A slot's share of a group's rows, so that they arrive at an even pace while the group before is worked on."""
    share = group_size // BLOCK
    for row in range(first + slot * share, min(first + (slot + 1) * share, stop)):
        prefetch(array, (row, column), like)


@inline
def _is_dense(layer: Layer, n_inputs: int, n_survivors: int, n_dense_terms: int) -> bool:
    (n_tiles, _, lanes), kind = layer.weights.values.shape, min(layer.below.level, 1)
    if lanes == NARROW:  # listing would cost more than the products
        return True
    filled = ceil_div(layer.above.size, PIECE) * PIECE / WIDE
    dense = filled * ((1 + kind) * n_dense_terms + _TRANSPOSING[kind] * n_inputs)
    return dense < n_survivors * (n_tiles * _LISTED_TERM[kind] + _GATHERING[kind])


@routine
def gather_survivors(layer: Layer, block: int, batch_size: int, scratch: Scratch) -> Listing:
    """Above the first layer, each list is padded to a multiple of `ROWS` with the deltas' row of zeros."""
    units, start, n_words = layer.below, block * BLOCK, ceil_div(batch_size, BLOCK)
    n_inputs, n_survivors, n_dense_terms = min(BLOCK, units.size - start), 0, 0
    for word in range(n_words):
        words = scratch.words[word]
        transpose_bits(units.survivors[block, word * BLOCK :], words)
        for slot in range(BLOCK):
            words[slot] &= first_bits(batch_size - word * BLOCK)
            n_survivors += count(words[slot])
        for slot in range(0, BLOCK, ROWS):
            n_dense_terms += ROWS * count(union(words, slot))
    for slot in range(n_inputs):
        scratch.inputs[slot] = start + slot
    if _is_dense(layer, n_inputs, n_survivors, n_dense_terms):
        return Listing(n_inputs, batch_size, 0, n_dense_terms)

    group_size = _IN_L1
    while group_size < _IN_L2 and n_survivors < _SHORTEST_LIST * n_inputs * ceil_div(batch_size, group_size):
        group_size *= 2
    position, n_lists, spare = u64(0), 0, u64(ROWS - 1 if units.level else 0)
    for example in range(min(group_size, batch_size)):
        prefetch(units.values, (example, start), zeros(BLOCK))
    for first in range(0, batch_size, group_size):
        last = min(first + group_size, batch_size)
        for slot in range(n_inputs):
            prefetch_group(units.values, last, start, slot, group_size, batch_size, zeros(BLOCK))
            for word in range(u64(first) // u64(BLOCK), u64(last + BLOCK - 1) // u64(BLOCK)):
                remaining = scratch.words[word, slot]
                while remaining:
                    example = word * u64(BLOCK) + lowest(remaining)
                    scratch.examples[position] = example
                    scratch.values[position] = units.values[example, u64(start + slot)]
                    position, remaining = position + u64(1), without_lowest(remaining)
            for extra in range(ROWS):
                scratch.examples[position + u64(extra)] = len(units.deltas) - 1
                scratch.values[position + u64(extra)] = 0
            position, n_lists = (position + spare) & ~spare, n_lists + 1
            scratch.bounds[n_lists] = position
    return Listing(n_inputs, batch_size, group_size, 0)


@routine
def gather_entries(entries: Entries, block: int, batch_size: int, lazy: bool, scratch: Scratch) -> Listing:
    """The same for wide sparse input. A lazy update's blocks run through the inputs seen, not through all."""
    start, position = block * BLOCK, 0
    n_inputs = min(BLOCK, (entries.n_seen[0] if lazy else len(entries.first)) - start)
    for slot in range(n_inputs):
        unit = entries.seen[start + slot] if lazy else start + slot
        entry = entries.first[unit]
        while entry >= 0:
            scratch.examples[position], scratch.values[position] = entries.examples[entry], entries.values[entry]
            position, entry = position + 1, entries.following[entry]
        scratch.inputs[slot], scratch.bounds[slot + 1] = unit, position
    return Listing(n_inputs, batch_size, batch_size, 0)

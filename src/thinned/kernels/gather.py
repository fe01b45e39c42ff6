"""For a block of a layer's inputs, list the examples in which each one survived."""

from thinned._support.types import Floats
from thinned.kernels.bits import ceil_div, count_bits, first_bits, lowest_bit, union_of_rows, without_lowest_bit
from thinned.kernels.jit import inline, routine, u64
from thinned.kernels.layout import BLOCK, ROWS, Entries, Layer, Listing, Scratch
from thinned.kernels.transpose import transpose_bits
from thinned.kernels.vector import NARROW, PIECE, STRIP, WIDE, Vector, prefetch, zeros

_GROUP_IN_L1, _GROUP_IN_L2 = 2**13 // STRIP, 256  # examples whose deltas, in one strip, fit there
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
    """Whether multiplying a block out costs less than listing its survivors."""
    n_tiles, _, lanes = layer.weights.values.shape
    if lanes == NARROW:  # listing would cost more than the products
        return True
    kind = min(layer.below.level, 1)  # which of each pair of costs applies
    filled_tiles = ceil_div(layer.above.size, PIECE) * PIECE / WIDE
    n_products = 1 + kind  # for the weights' gradients and, above the first layer, for the inputs'
    dense_cost = filled_tiles * (n_products * n_dense_terms + _TRANSPOSING[kind] * n_inputs)
    return dense_cost < n_survivors * (n_tiles * _LISTED_TERM[kind] + _GATHERING[kind])


@routine
def gather_survivors(layer: Layer, block: int, batch_size: int, scratch: Scratch) -> Listing:
    """For each group of examples and each input i of a block, list (e, values[e, i]) for the e in which i survived.

    values: (examples, BLOCK). The lists go end to end into `scratch.examples` and `scratch.values`, with their limits
    in `scratch.bounds`. Above the first layer, each is padded to a multiple of `ROWS` with the deltas' row of zeros.
    A block that proves dense gets no lists, only its transposed bits in `scratch.words`.
    """
    units = layer.below
    start = block * BLOCK
    n_inputs = min(BLOCK, units.size - start)
    n_survivors = n_dense_terms = 0
    for word in range(ceil_div(batch_size, BLOCK)):
        words = scratch.words[word]
        transpose_bits(units.survivors[block, word * BLOCK :], words)
        for slot in range(BLOCK):
            words[slot] &= first_bits(batch_size - word * BLOCK)
            n_survivors += count_bits(words[slot])
        for slot in range(0, BLOCK, ROWS):
            n_dense_terms += ROWS * count_bits(union_of_rows(words, slot))
    for slot in range(n_inputs):
        scratch.inputs[slot] = start + slot
    if _is_dense(layer, n_inputs, n_survivors, n_dense_terms):
        return Listing(n_inputs, batch_size, batch_size, n_dense_terms, is_dense=True)

    group_size = _GROUP_IN_L1
    while group_size < _GROUP_IN_L2 and n_survivors < _SHORTEST_LIST * n_inputs * ceil_div(batch_size, group_size):
        group_size *= 2
    most_padding = u64(ROWS - 1 if units.level else 0)
    position, n_lists = u64(0), 0
    for example in range(min(group_size, batch_size)):
        prefetch(units.values, (example, start), zeros(BLOCK))
    for first in range(0, batch_size, group_size):
        last = min(first + group_size, batch_size)
        for slot in range(n_inputs):
            prefetch_group(units.values, last, start, slot, group_size, batch_size, zeros(BLOCK))
            for word in range(u64(first) // u64(BLOCK), u64(last + BLOCK - 1) // u64(BLOCK)):
                remaining = scratch.words[word, slot]
                while remaining:
                    example = word * u64(BLOCK) + lowest_bit(remaining)
                    scratch.examples[position] = example
                    scratch.values[position] = units.values[example, u64(start + slot)]
                    position += u64(1)
                    remaining = without_lowest_bit(remaining)
            for extra in range(ROWS):
                scratch.examples[position + u64(extra)] = len(units.deltas) - 1
                scratch.values[position + u64(extra)] = 0
            position = (position + most_padding) & ~most_padding  # rounds up
            n_lists += 1
            scratch.bounds[n_lists] = position
    return Listing(n_inputs, batch_size, group_size, n_dense_terms=0, is_dense=False)


@routine
def gather_entries(entries: Entries, block: int, batch_size: int, lazy: bool, scratch: Scratch) -> Listing:
    """For each input of a block, list (example, value) for its entries in wide sparse input.

    The lists are those of `gather_survivors`, with the whole batch as one group.
    A lazy update's blocks run through the inputs seen, not through all.
    """
    start = block * BLOCK
    n_inputs = min(BLOCK, (entries.n_seen[0] if lazy else len(entries.first)) - start)
    position = 0
    for slot in range(n_inputs):
        unit = entries.seen[start + slot] if lazy else start + slot
        entry = entries.first[unit]
        while entry >= 0:
            scratch.examples[position], scratch.values[position] = entries.examples[entry], entries.values[entry]
            position += 1
            entry = entries.following[entry]
        scratch.inputs[slot] = unit
        scratch.bounds[slot + 1] = position
    return Listing(n_inputs, batch_size, batch_size, n_dense_terms=0, is_dense=False)

"""For a block of a layer's inputs, list the examples in which each one survived."""

import numpy as np
from numpy.typing import NDArray

from thinned.jit import inline, routine
from thinned.kernels.bits import count, lowest, transpose, without_lowest
from thinned.kernels.layout import BLOCK, GROUP, Entries, Listing, Scratch, Units
from thinned.kernels.vector import prefetch, zeros

u64 = np.uint64
_DENSE, _DENSE_IF_NARROW = 0.55, 0.08  # the shares of survivors from which it costs less to multiply the zeros too
_TRANSPOSING = 20  # examples, whose products cost as much as transposing the weights


@inline
def _is_dense(units: Units, block: int, n_inputs: int, batch_size: int, narrow: bool) -> bool:
    n_survivors = 0
    for example in range(batch_size):
        n_survivors += count(units.survivors[block, example])
    if narrow:
        return n_survivors > _DENSE_IF_NARROW * n_inputs * batch_size
    return n_survivors > _DENSE * n_inputs * (batch_size + _TRANSPOSING * (units.level > 0))


@inline
def _bits_by_input(units: Units, block: int, first: int, batch_size: int, words: NDArray[np.uint64]) -> None:
    for offset in range(BLOCK):
        words[offset] = units.survivors[block, u64(first + offset)] if first + offset < batch_size else u64(0)
        if words[offset]:
            prefetch(units.values, (first + offset, block * BLOCK), zeros(BLOCK))
            if len(units.deltas):
                prefetch(units.deltas, (first + offset, block * BLOCK), zeros(BLOCK))
    transpose(words)


@routine
def gather_survivors(units: Units, block: int, batch_size: int, narrow: bool, scratch: Scratch) -> Listing:
    """`narrow` tells whether the layer's tiles are."""
    start = block * BLOCK
    n_inputs = min(BLOCK, units.size - start)
    for slot in range(n_inputs):
        scratch.inputs[slot], scratch.bounds[slot + 1] = start + slot, 0
    if _is_dense(units, block, n_inputs, batch_size, narrow):
        return Listing(n_inputs, 1, batch_size, True)

    position, n_lists = u64(0), 0
    for group_start in range(0, batch_size, GROUP):
        firsts = range(group_start, min(group_start + GROUP, batch_size), BLOCK)
        for word, first in enumerate(firsts):
            _bits_by_input(units, block, first, batch_size, scratch.words[word])
        for slot in range(n_inputs):
            for word, first in enumerate(firsts):
                remaining = scratch.words[word, slot]
                while remaining:
                    example = u64(first) + lowest(remaining)
                    scratch.examples[position] = example
                    scratch.values[position] = units.values[example, u64(start + slot)]
                    position, remaining = position + u64(1), without_lowest(remaining)
            n_lists += 1
            scratch.bounds[n_lists] = position
    return Listing(n_inputs, n_lists // n_inputs, batch_size, False)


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
    return Listing(n_inputs, 1, batch_size, False)

"""The backward pass and the update, fused: a row's gradient lives only in registers."""

import numpy as np

from thinned.jit import inline, routine
from thinned.kernels.bits import lowest, transpose, without_lowest
from thinned.kernels.layout import BLOCK, Entries, Layer, Parameters, Scratch, Units
from thinned.kernels.optimizer import Update, updated
from thinned.kernels.vector import Vector, dot, load, prefetch, store, width, zeros

f32 = np.float32
u64 = np.uint64
_AHEAD = 8  # rows to prefetch: without it, large nets train half as fast
_DENSE = 24  # survivors in 64 examples, from which it pays to go group by group, with the group's deltas in L1


@routine
def gather_survivors(units: Units, block: int, batch_size: int, scratch: Scratch) -> tuple[int, int]:
    """List the block's survivors by input. Returns the numbers of inputs and of groups of examples."""
    start, words, n_groups = block * BLOCK, scratch.words, 0
    n_inputs = min(BLOCK, units.size - start)
    for first in range(0, batch_size, BLOCK):
        for offset in range(BLOCK):
            words[offset] = units.survivors[block, u64(first + offset)] if first + offset < batch_size else u64(0)
            if words[offset]:
                prefetch(units.values, (first + offset, start), zeros(BLOCK))
                if len(units.deltas):
                    prefetch(units.deltas, (first + offset, start), zeros(BLOCK))
        transpose(words)
        for slot in range(n_inputs):
            position, remaining = u64(scratch.bounds[n_groups, slot]), words[slot]
            while remaining:
                example = u64(first) + lowest(remaining)
                scratch.examples[slot, position] = example
                scratch.values[slot, position] = units.values[example, u64(start + slot)]
                position, remaining = position + u64(1), without_lowest(remaining)
            scratch.bounds[n_groups + 1, slot] = position
        n_groups += 1

    n_survivors = 0
    for slot in range(n_inputs):
        scratch.inputs[slot] = start + slot
        n_survivors += scratch.bounds[n_groups, slot]
    if n_survivors > _DENSE * n_inputs * n_groups:
        return n_inputs, n_groups
    for slot in range(n_inputs):
        scratch.bounds[1, slot] = scratch.bounds[n_groups, slot]
    return n_inputs, 1


@routine
def gather_entries(entries: Entries, block: int, lazy: bool, scratch: Scratch) -> tuple[int, int]:
    """The same for wide sparse input. A lazy update's blocks run through the inputs seen, not through all."""
    start = block * BLOCK
    n_inputs = min(BLOCK, (entries.n_seen[0] if lazy else len(entries.first)) - start)
    for slot in range(n_inputs):
        unit = entries.seen[start + slot] if lazy else start + slot
        position, entry = 0, entries.first[unit]
        while entry >= 0:
            scratch.examples[slot, position] = entries.examples[entry]
            scratch.values[slot, position] = entries.values[entry]
            position, entry = position + 1, entries.following[entry]
        scratch.inputs[slot], scratch.bounds[1, slot] = unit, position
    return n_inputs, 1


@inline
def _prefetch_row(
    state: Parameters, tile: int, slot: int, n_inputs: int, scratch: Scratch, update: Update, zero: Vector
) -> None:
    """Slots past the last one are those of the next tile."""
    at = (tile, scratch.inputs[slot], 0) if slot < n_inputs else (tile + 1, scratch.inputs[slot - n_inputs], 0)
    prefetch(state.values, at, zero)
    prefetch(state.velocity, at, zero)
    if update.adam:
        prefetch(state.variance, at, zero)


@routine
def learn_tile(
    layer: Layer,
    tile: int,
    block: int,
    n_inputs: int,
    n_groups: int,
    scratch: Scratch,
    update: Update,
    propagate: bool,
    lazy: bool,
    zero: Vector,
) -> None:
    """Update the gathered rows of one tile and, to propagate, add the tile's part to their inputs' gradients."""
    state, deltas, column = layer.weights, layer.above.deltas, tile * width(zero)
    squares = zero
    for group in range(n_groups):
        for slot in range(n_inputs):
            if group == n_groups - 1:
                _prefetch_row(state, tile, slot + _AHEAD, n_inputs, scratch, update, zero)
            at = (tile, scratch.inputs[slot], 0)
            gradient = load(scratch.partial, (slot, 0), zero) if group else zero
            examples, values, below = scratch.examples[slot], scratch.values[slot], scratch.gradients[slot]
            positions = range(u64(scratch.bounds[group, slot]), u64(scratch.bounds[group + 1, slot]))
            if propagate:
                weights = load(state.values, at, zero) * load(layer.scale, (column,), zero)
                for position in positions:
                    delta = load(deltas, (examples[position], column), zero)
                    gradient += values[position] * delta
                    below[position] = dot(weights, delta) + (below[position] if tile else f32(0))
            else:
                for position in positions:
                    gradient += values[position] * load(deltas, (examples[position], column), zero)
            if group < n_groups - 1:
                store(scratch.partial, (slot, 0), gradient)
                continue

            weights = load(state.values, at, zero) * load(layer.scale, (column,), zero)
            weights = updated(weights, gradient, state, at, update)
            squares += weights * weights
            # All rows decay through the scale when the update is lazy; `finish_tile` moves it on.
            store(state.values, at, weights * (f32(1) / (layer.scale[0] * update.kept)) if lazy else weights)
    if layer.max_norm:
        store(layer.squares, (block, column), squares)


@routine
def scatter_gradients(units: Units, n_inputs: int, n_groups: int, scratch: Scratch) -> None:
    """Complete the deltas of the gathered inputs. Those of dropped units are zero already."""
    for group in range(n_groups):
        for slot in range(n_inputs):
            unit = u64(scratch.inputs[slot])
            for position in range(u64(scratch.bounds[group, slot]), u64(scratch.bounds[group + 1, slot])):
                units.deltas[scratch.examples[slot, position], unit] *= scratch.gradients[slot, position]


@routine
def finish_tile(layer: Layer, tile: int, batch_size: int, update: Update, lazy_kept: f32, zero: Vector) -> None:
    """Update the tile's biases, and set the scale of its columns for the next step."""
    column, at = tile * width(zero), (tile, 0, 0)
    gradient = zero
    for example in range(batch_size):
        gradient += load(layer.above.deltas, (example, column), zero)
    store(layer.bias.values, at, updated(load(layer.bias.values, at, zero), gradient, layer.bias, at, update))
    if layer.max_norm:
        squares = zero
        for block in range(len(layer.squares)):
            squares += load(layer.squares, (block, column), zero)
        store(layer.scale, (column,), squares)
        for unit in range(column, column + width(zero)):
            layer.scale[unit] = min(f32(1), f32(layer.max_norm) / np.sqrt(layer.scale[unit]))
    else:
        store(layer.scale, (column,), load(layer.scale, (column,), zero) * lazy_kept)

"""The backward pass and the update, fused: a row's gradient lives only in registers."""

import numpy as np

from thinned.jit import inline, routine
from thinned.kernels.bits import lowest, without_lowest
from thinned.kernels.layout import BLOCK, Entries, Layer, Scratch, Units
from thinned.kernels.optimizer import Update, updated
from thinned.kernels.vector import Vector, dot, load, prefetch, store, width

f32, u64 = np.float32, np.uint64
_AHEAD = 4  # rows: far enough to hide a trip to memory


@inline
def _append(scratch: Scratch, slot: u64, example: int, value: f32) -> None:
    count = scratch.counts[slot]
    position = u64(count)
    scratch.examples[slot, position], scratch.values[slot, position] = example, value
    scratch.gradients[slot, position] = 0
    scratch.counts[slot] = count + 1


@routine
def gather_survivors(units: Units, block: int, batch_size: int, scratch: Scratch) -> int:
    """List the block's survivors by input. Returns the number of inputs."""
    start = block * BLOCK
    for slot in range(BLOCK):
        scratch.inputs[slot], scratch.counts[slot] = start + slot, 0
    for example in range(batch_size):
        remaining = units.survivors[block, example]
        while remaining:
            slot = lowest(remaining)
            _append(scratch, slot, example, units.values[example, u64(start) + slot])
            remaining = without_lowest(remaining)
    return min(BLOCK, units.count - start)


@routine
def gather_entries(entries: Entries, block: int, lazy: bool, scratch: Scratch) -> int:
    """The same for wide sparse input. A lazy update's blocks run through the inputs seen, not through all."""
    start = block * BLOCK
    n_inputs = min(BLOCK, (entries.n_seen[0] if lazy else len(entries.first)) - start)
    for slot in range(n_inputs):
        unit = entries.seen[start + slot] if lazy else start + slot
        scratch.inputs[slot], scratch.counts[slot] = unit, 0
        entry = entries.first[unit]
        while entry >= 0:
            _append(scratch, u64(slot), entries.examples[entry], entries.values[entry])
            entry = entries.following[entry]
    return n_inputs


@routine
def learn_tile(
    layer: Layer,
    tile: int,
    block: int,
    n_inputs: int,
    scratch: Scratch,
    update: Update,
    propagate: bool,
    lazy: bool,
    zero: Vector,
) -> None:
    """Update the gathered rows of one tile and, to propagate, add the tile's part to their inputs' gradients."""
    state, deltas, column = layer.weights, layer.above.deltas, tile * width(zero)
    squares = zero
    for slot in range(n_inputs):
        ahead = slot + _AHEAD
        upcoming = (tile + (ahead >= n_inputs), scratch.inputs[ahead if ahead < n_inputs else ahead - n_inputs], 0)
        prefetch(state.values, upcoming, zero)
        prefetch(state.velocity, upcoming, zero)
        if update.adam:
            prefetch(state.variance, upcoming, zero)

        at = (tile, scratch.inputs[slot], 0)
        weights, gradient = load(state.values, at, zero) * load(layer.scale, (column,), zero), zero
        examples, values, below = scratch.examples[slot], scratch.values[slot], scratch.gradients[slot]
        if propagate:
            for position in range(scratch.counts[slot]):
                delta = load(deltas, (examples[position], column), zero)
                gradient += values[position] * delta
                below[position] += dot(weights, delta)
        else:
            for position in range(scratch.counts[slot]):
                gradient += values[position] * load(deltas, (examples[position], column), zero)

        weights = updated(weights, gradient, state, at, update)
        squares += weights * weights
        # All rows decay through the scale when the update is lazy; `finish_tile` moves it on.
        store(state.values, at, weights * (f32(1) / (layer.scale[0] * update.kept)) if lazy else weights)
    if layer.max_norm:
        store(layer.squares, (block, column), squares)


@routine
def scatter_gradients(units: Units, n_inputs: int, scratch: Scratch) -> None:
    """Complete the deltas of the gathered inputs. Those of dropped units are zero already."""
    for slot in range(n_inputs):
        unit = u64(scratch.inputs[slot])
        for position in range(scratch.counts[slot]):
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

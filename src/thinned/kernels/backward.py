"""The backward pass and the update, fused: no gradient matrix exists."""

import numpy as np

from thinned.jit import routine
from thinned.kernels.layout import BLOCK, GROUP, Layer, Listing, Scratch, Units
from thinned.kernels.optimizer import Update, prefetch_state, updated
from thinned.kernels.vector import Vector, dot, load, prefetch, store, width, zeros

f32 = np.float32
u64 = np.uint64
_AHEAD = 8  # rows to prefetch: without it, large nets train half as fast


@routine
def learn_tile(
    layer: Layer, tile: int, block: int, listing: Listing, scratch: Scratch, update: Update, lazy: bool, zero: Vector
) -> None:
    """Update the listed rows of one tile and, above the first layer, add the tile's part to their inputs' gradients.

    A dense block has been multiplied out by now, and only its update is left.
    """
    state, deltas, column = layer.weights, layer.above.deltas, tile * width(zero)
    examples, values, below, bounds = scratch.examples, scratch.values, scratch.gradients, scratch.bounds
    (n_inputs, n_groups, _, dense), propagate = listing, layer.below.level > 0
    squares, rows_per_slot = zero, GROUP // BLOCK if n_groups > 1 else 0
    for group in range(n_groups):
        is_last = group == n_groups - 1
        upcoming, upcoming_column = (0, column + width(zero)) if is_last else ((group + 1) * GROUP, column)
        for slot in range(n_inputs):
            for row in range(slot * rows_per_slot, (slot + 1) * rows_per_slot):
                prefetch(deltas, (upcoming + row, upcoming_column), zero)  # a large batch's are not in L2
            if is_last and not dense:
                tiles_on, slot_on = (0, slot + _AHEAD) if slot + _AHEAD < n_inputs else (1, slot + _AHEAD - n_inputs)
                prefetch_state(state, tile + tiles_on, scratch.inputs[slot_on], update, zero)
            at = (tile, scratch.inputs[slot], 0)
            gradient = load(scratch.partial, (slot, 0), zero) if group or dense else zero
            positions = range(u64(bounds[group * n_inputs + slot]), u64(bounds[group * n_inputs + slot + 1]))
            if propagate:
                weights = load(state.values, at, zero) * load(layer.scale, (column,), zero)
                for position in positions:
                    delta = load(deltas, (examples[position], column), zero)
                    gradient += values[position] * delta
                    below[position] = dot(weights, delta) + (below[position] if tile else f32(0))
            else:
                for position in positions:
                    gradient += values[position] * load(deltas, (examples[position], column), zero)
            if not is_last:
                store(scratch.partial, (slot, 0), gradient)
                continue

            weights = load(state.values, at, zero) * load(layer.scale, (column,), zero)
            weights = updated(weights, gradient, state, tile, scratch.inputs[slot], update)
            squares += weights * weights
            # All rows decay through the scale when the update is lazy; `finish_tile` moves it on.
            store(state.values, at, weights * (f32(1) / (layer.scale[0] * update.kept)) if lazy else weights)
    if layer.max_norm:
        store(layer.squares, (block, column), squares)


@routine
def complete_deltas(units: Units, listing: Listing, scratch: Scratch) -> None:
    """Multiply the listed inputs' slopes by their gradients. Those of dropped units are zero already."""
    if listing.dense:
        for example in range(listing.batch_size):
            at, gradients = (example, scratch.inputs[0]), load(scratch.by_example, (example, 0), zeros(BLOCK))
            store(units.deltas, at, load(units.deltas, at, gradients) * gradients)
        return
    for group in range(listing.n_groups):
        bounds = scratch.bounds[group * listing.n_inputs :]
        for slot in range(listing.n_inputs):
            unit = u64(scratch.inputs[slot])
            for position in range(u64(bounds[slot]), u64(bounds[slot + 1])):
                units.deltas[scratch.examples[position], unit] *= scratch.gradients[position]


@routine
def finish_tile(layer: Layer, tile: int, batch_size: int, update: Update, lazy_kept: f32, zero: Vector) -> None:
    """Update the tile's biases, and set the scale of its columns for the next step."""
    column, at = tile * width(zero), (tile, 0, 0)
    gradient = zero
    for example in range(batch_size):
        gradient += load(layer.above.deltas, (example, column), zero)
    row = np.int64(0)  # for a literal, `updated` would be compiled again
    store(layer.bias.values, at, updated(load(layer.bias.values, at, zero), gradient, layer.bias, tile, row, update))
    if layer.max_norm:
        squares = zero
        for block in range(len(layer.squares)):
            squares += load(layer.squares, (block, column), zero)
        store(layer.scale, (column,), squares)
        for unit in range(column, column + width(zero)):
            layer.scale[unit] = min(f32(1), f32(layer.max_norm) / np.sqrt(layer.scale[unit]))
    else:
        store(layer.scale, (column,), load(layer.scale, (column,), zero) * lazy_kept)

"""The backward pass and the update, fused: no gradient matrix exists."""

import numpy as np

from thinned.jit import inline, routine
from thinned.kernels.gather import prefetch_group
from thinned.kernels.layout import BLOCK, ROWS, Floats, Layer, Listing, Scratch, Units
from thinned.kernels.optimizer import Update, prefetch_state, update_weights, updated
from thinned.kernels.vector import LINE, NARROW, Vector, folded_product, load, prefetch, store, totals, width, zeros

f32 = np.float32
u64 = np.uint64
_AHEAD = 4  # rows to prefetch: without it, large nets train half as fast


@inline
def _add_term(
    gradient: Vector, weights: Vector, deltas: Floats, column: int, scratch: Scratch, position: u64
) -> tuple[Vector, Vector]:
    """An example's delta is loaded once and used twice: for the weights' gradient, and for the input's."""
    delta = load(deltas, (scratch.examples[position], column), gradient)
    return gradient + scratch.values[position] * delta, folded_product(weights, delta)


@routine
def learn_listed_tile(
    layer: Layer, tile: int, block: int, listing: Listing, scratch: Scratch, update: Update, zero: Vector
) -> None:
    """Update the listed rows of one tile and, above the first layer, add the tile's part to their inputs' gradients."""
    (n_inputs, batch_size, group_size), deltas, column = listing, layer.above.deltas, tile * width(zero)
    propagate = layer.below.level > 0 and width(zero) > NARROW  # there, narrow tiles are always dense
    n_outputs, n_lists = min(width(zero), layer.above.size - column), 0
    n_fetched = batch_size if group_size < batch_size else 0  # a small batch's deltas stay in L2
    for first in range(0, batch_size, group_size):
        is_last = first + group_size >= batch_size
        upcoming, upcoming_column = (0, column + width(zero)) if is_last else (first + group_size, column)
        for slot in range(n_inputs):
            prefetch_group(deltas, upcoming, upcoming_column, slot, group_size, n_fetched, zero)
            if first == 0:
                tiles_on, slot_on = (0, slot + _AHEAD) if slot + _AHEAD < n_inputs else (1, slot + _AHEAD - n_inputs)
                prefetch_state(layer.weights, tile + tiles_on, scratch.inputs[slot_on], n_outputs, update)
            gradient = load(scratch.partial, (slot, 0), zero) if first else zero
            start, stop = u64(scratch.bounds[n_lists]), u64(scratch.bounds[n_lists + 1])
            if propagate:
                weights = load(layer.weights.values, (tile, scratch.inputs[slot], 0), zero)
                weights *= load(layer.scale, (column,), zero)
                while start < stop:
                    gradient, a = _add_term(gradient, weights, deltas, column, scratch, start)
                    gradient, b = _add_term(gradient, weights, deltas, column, scratch, start + u64(1))
                    gradient, c = _add_term(gradient, weights, deltas, column, scratch, start + u64(2))
                    gradient, d = _add_term(gradient, weights, deltas, column, scratch, start + u64(3))
                    earlier = load(scratch.gradients, (start,), zeros(ROWS)) if tile else zeros(ROWS)
                    store(scratch.gradients, (start,), earlier + totals((a, b, c, d)))
                    start += u64(ROWS)
            else:
                for position in range(start, stop):
                    gradient += scratch.values[position] * load(deltas, (scratch.examples[position], column), zero)
            store(scratch.partial, (0 if is_last else slot, 0), gradient)  # one row, used again, stays in L1
            if is_last:
                update_weights(layer, tile, block, scratch.inputs[slot], scratch.partial[0], update)
            n_lists += 1


@routine
def complete_deltas(units: Units, listing: Listing, scratch: Scratch) -> None:
    """Multiply the listed inputs' slopes by their gradients. Those of dropped units are zero already."""
    (n_inputs, batch_size, group_size), start, n_lists = listing, scratch.inputs[0], 0
    if not group_size:
        for example in range(batch_size):
            at, gradients = (example, start), load(scratch.by_example, (example, 0), zeros(BLOCK))
            store(units.deltas, at, load(units.deltas, at, gradients) * gradients)
        return
    for example in range(min(group_size, batch_size)):
        prefetch(units.deltas, (example, start), zeros(BLOCK))
    for first in range(0, batch_size, group_size):
        for slot in range(n_inputs):
            prefetch_group(units.deltas, first + group_size, start, slot, group_size, batch_size, zeros(BLOCK))
            for position in range(u64(scratch.bounds[n_lists]), u64(scratch.bounds[n_lists + 1])):
                units.deltas[scratch.examples[position], u64(start + slot)] *= scratch.gradients[position]
            n_lists += 1


@routine
def finish_tile(layer: Layer, tile: int, batch_size: int, scratch: Scratch, update: Update, lazy_kept: f32) -> None:
    """Update the tile's biases, and set the scale of its columns for the next step."""
    lanes, line = layer.weights.values.shape[2], zeros(LINE)
    for lane in range(0, lanes, BLOCK):
        gradient = zeros(BLOCK)
        for example in range(batch_size):
            gradient += load(layer.above.deltas, (example, tile * lanes + lane), gradient)
        store(scratch.partial, (0, lane), gradient)
    for lane in range(0, lanes, LINE):
        at, column = (tile, np.int64(0), lane), tile * lanes + lane
        gradient_line = load(scratch.partial, (0, lane), line)
        store(layer.bias.values, at, updated(load(layer.bias.values, at, line), gradient_line, layer.bias, at, update))
        if layer.max_norm:
            squares = line
            for block in range(len(layer.squares)):
                squares += load(layer.squares, (block, column), line)
                store(layer.squares, (block, column), line)
            store(layer.scale, (column,), squares)
            for unit in range(column, column + LINE):
                layer.scale[unit] = min(f32(1), f32(layer.max_norm) / np.sqrt(layer.scale[unit]))
        else:
            store(layer.scale, (column,), load(layer.scale, (column,), line) * lazy_kept)

"""The backward pass and the update, fused: no gradient matrix exists."""

import numpy as np

from thinned._support.types import Floats
from thinned.kernels.gather import prefetch_group
from thinned.kernels.jit import inline, routine
from thinned.kernels.layout import BLOCK, ROWS, Layer, Listing, Scratch, Units
from thinned.kernels.optimizer import (
    FIRST,
    Update,
    prefetch_state,
    true_weights,
    update_by_lines,
    update_weights,
    updated,
)
from thinned.kernels.vector import LINE, NARROW, Vector, folded_product, load, prefetch, store, totals, width, zeros

f32 = np.float32
u64 = np.uint64
_AHEAD = 4  # rows to prefetch: without it, large nets train half as fast


@inline
def _add_term(
    gradient: Vector, weights: Vector, deltas: Floats, column: int, scratch: Scratch, position: int
) -> tuple[Vector, Vector]:
    """An example's delta is loaded once and used twice: for the weights' gradient, and for the input's."""
    delta = load(deltas, (scratch.examples[u64(position)], column), gradient)
    return gradient + scratch.values[u64(position)] * delta, folded_product(weights, delta)


@routine
def learn_strip(
    layer: Layer, column: int, block: int, listing: Listing, scratch: Scratch, update: Update, zero: Vector
) -> None:
    """Update the listed rows in a strip of columns. Above the first layer, add its part to the inputs' gradients."""
    (n_inputs, batch_size, group_size, _), deltas, lanes = listing, layer.above.deltas, layer.weights.values.shape[2]
    (tile, lane), (next_tile, next_lane) = divmod(column, lanes), divmod(column + width(zero), lanes)
    propagate = layer.below.level > 0 and width(zero) > NARROW  # there, narrow tiles are always dense
    n_lanes, n_lists = min(width(zero), layer.above.size - column), 0
    is_full = width(zero) == NARROW or 4 * n_lanes > 3 * width(zero)
    n_fetched = batch_size if group_size < batch_size else 0  # a small batch's deltas stay in L2
    for first in range(0, batch_size, group_size):
        is_last = first + group_size >= batch_size
        upcoming, upcoming_column = (0, column + width(zero)) if is_last else (first + group_size, column)
        for slot in range(n_inputs):
            prefetch_group(deltas, upcoming, upcoming_column, slot, group_size, n_fetched, zero)
            if first == 0:
                if slot + _AHEAD < n_inputs:
                    ahead = (tile, scratch.inputs[slot + _AHEAD], lane)
                else:
                    ahead = (next_tile, scratch.inputs[slot + _AHEAD - n_inputs], next_lane)
                prefetch_state(layer.weights, ahead, n_lanes, update)
            at, start, stop = (tile, scratch.inputs[slot], lane), scratch.bounds[n_lists], scratch.bounds[n_lists + 1]
            gradient = load(scratch.partial, (slot, 0), zero) if first else zero
            if propagate:
                weights = true_weights(layer, at, zero)
                for position in range(start, stop, ROWS):
                    gradient, a = _add_term(gradient, weights, deltas, column, scratch, position)
                    gradient, b = _add_term(gradient, weights, deltas, column, scratch, position + 1)
                    gradient, c = _add_term(gradient, weights, deltas, column, scratch, position + 2)
                    gradient, d = _add_term(gradient, weights, deltas, column, scratch, position + 3)
                    earlier = load(scratch.gradients, (position,), zeros(ROWS)) if column else zeros(ROWS)
                    store(scratch.gradients, (position,), earlier + totals((a, b, c, d)))
            else:
                for position in range(start, stop):
                    gradient = _add_term(gradient, zero, deltas, column, scratch, position)[0]
                weights = true_weights(layer, at, zero) if is_last and is_full else zero
            if is_last and is_full:
                update_weights(layer, block, at, weights, gradient, update)
            else:
                store(scratch.partial, (slot, 0), gradient)
                if is_last:
                    update_by_lines(layer, block, at, n_lanes, scratch.partial[slot], update)
            n_lists += 1


@routine
def complete_deltas(units: Units, listing: Listing, scratch: Scratch) -> None:
    """Multiply the listed inputs' slopes by their gradients. Those of dropped units are zero already."""
    (n_inputs, batch_size, group_size, _), start, n_lists = listing, scratch.inputs[0], 0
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
        at, column = (tile, FIRST, lane), tile * lanes + lane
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

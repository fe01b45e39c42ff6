"""The backward pass and the update of a listed block, fused: no gradient matrix exists."""

from thinned._support.types import Floats
from thinned.kernels.gather import prefetch_group
from thinned.kernels.jit import inline, routine, u64
from thinned.kernels.layout import BLOCK, ROWS, Layer, Listing, Scratch, Units
from thinned.kernels.optimizer import Update, prefetch_state, true_weights, update_by_lines, update_weights
from thinned.kernels.vector import NARROW, Vector, folded_product, load, prefetch_to_write, store, totals, width, zeros

_AHEAD = 4  # rows to prefetch: without it, large nets train half as fast


@inline
def _add_term(
    gradient: Vector, weights: Vector, deltas: Floats, column: int, scratch: Scratch, position: int
) -> tuple[Vector, Vector]:
    """gradient + value × delta, and a register that adds up to weights · delta, for one position of the lists.

    So an example's delta is loaded once and used twice: for the weights' gradient, and for the input's.
    """
    delta = load(deltas, (scratch.examples[u64(position)], column), gradient)
    return gradient + scratch.values[u64(position)] * delta, folded_product(weights, delta)


@routine
def learn_strip(
    layer: Layer, column: int, block: int, listing: Listing, scratch: Scratch, update: Update, zero: Vector
) -> None:
    """For each input i of a listed block, over the examples e of its lists and the outputs j of one strip:

        gradient[j] = Σₑ inputs[e, i] × deltas[e, j]               (lanes,)
        listed_gradients[e, i] += Σⱼ weights[i, j] × deltas[e, j]  one for each position of the lists
        weights[i, j] takes the optimiser's step on gradient[j]    (lanes,)

    The strip starts at `column`, and has as many lanes as `zero`. The first layer leaves out the second line.
    Between groups of examples, the gradients wait in `scratch.weight_gradients`.
    """
    n_inputs, batch_size, group_size = listing.n_inputs, listing.batch_size, listing.group_size
    deltas = layer.above.deltas
    tile, lane = divmod(column, layer.weights.values.shape[2])
    next_tile, next_lane = divmod(column + width(zero), layer.weights.values.shape[2])
    propagate = layer.below.level > 0 and width(zero) > NARROW  # above the first layer, narrow tiles are never listed
    n_lanes = min(width(zero), layer.above.size - column)
    is_full = width(zero) == NARROW or 4 * n_lanes > 3 * width(zero)  # enough so to update the padding along with it
    n_fetched = batch_size if group_size < batch_size else 0  # a small batch's deltas stay in L2
    n_lists = 0
    for first in range(0, batch_size, group_size):
        is_last = first + group_size >= batch_size
        next_first, next_column = (0, column + width(zero)) if is_last else (first + group_size, column)
        for slot in range(n_inputs):
            prefetch_group(deltas, next_first, next_column, slot, group_size, n_fetched, zero)
            if first == 0:
                if slot + _AHEAD < n_inputs:
                    ahead = (tile, scratch.inputs[slot + _AHEAD], lane)
                else:
                    ahead = (next_tile, scratch.inputs[slot + _AHEAD - n_inputs], next_lane)
                prefetch_state(layer.weights, ahead, n_lanes, update)
            at = (tile, scratch.inputs[slot], lane)
            start, stop = scratch.bounds[n_lists], scratch.bounds[n_lists + 1]
            gradient = load(scratch.weight_gradients, (slot, 0), zero) if first else zero
            if propagate:
                weights = true_weights(layer, at, zero)
                for position in range(start, stop, ROWS):
                    gradient, a = _add_term(gradient, weights, deltas, column, scratch, position)
                    gradient, b = _add_term(gradient, weights, deltas, column, scratch, position + 1)
                    gradient, c = _add_term(gradient, weights, deltas, column, scratch, position + 2)
                    gradient, d = _add_term(gradient, weights, deltas, column, scratch, position + 3)
                    earlier = load(scratch.listed_gradients, (position,), zeros(ROWS)) if column else zeros(ROWS)
                    store(scratch.listed_gradients, (position,), earlier + totals((a, b, c, d)))
            else:
                for position in range(start, stop):
                    gradient = _add_term(gradient, zero, deltas, column, scratch, position)[0]
                weights = true_weights(layer, at, zero) if is_last and is_full else zero
            if is_last and is_full:
                update_weights(layer, block, at, weights, gradient, update)
            else:
                store(scratch.weight_gradients, (slot, 0), gradient)
                if is_last:
                    update_by_lines(layer, block, at, n_lanes, scratch.weight_gradients[slot], update)
            n_lists += 1


@routine
def complete_deltas(units: Units, listing: Listing, scratch: Scratch) -> None:
    """deltas[e, i] *= ∂loss / ∂values[e, i], for one block of units: (examples, BLOCK).

    Until now the deltas held the slopes. Those of dropped units are zero already, so a listed block skips them.
    """
    start = scratch.inputs[0]
    batch_size, group_size = listing.batch_size, listing.group_size
    if listing.is_dense:
        for example in range(batch_size):
            prefetch_to_write(units.deltas, (example + 2 * _AHEAD, start), zeros(BLOCK))
            gradients = load(scratch.dense_gradients, (example, 0), zeros(BLOCK))
            store(units.deltas, (example, start), load(units.deltas, (example, start), gradients) * gradients)
        return
    for example in range(min(group_size, batch_size)):
        prefetch_to_write(units.deltas, (example, start), zeros(BLOCK))
    n_lists = 0
    for first in range(0, batch_size, group_size):
        for slot in range(listing.n_inputs):
            prefetch_group(units.deltas, first + group_size, start, slot, group_size, batch_size, zeros(BLOCK))
            for position in range(u64(scratch.bounds[n_lists]), u64(scratch.bounds[n_lists + 1])):
                units.deltas[scratch.examples[position], u64(start + slot)] *= scratch.listed_gradients[position]
            n_lists += 1

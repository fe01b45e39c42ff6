"""The tasks of the phases after the input. They pick the code for a layer's tile width and a block's density."""

from thinned._support.types import Floats
from thinned.kernels.backward import complete_deltas, learn_strip
from thinned.kernels.crosswise import has_few_deltas, learn_crosswise
from thinned.kernels.dense import add_input_gradients, learn_dense_tile
from thinned.kernels.forward import multiply_entries, multiply_survivors
from thinned.kernels.gather import gather_entries, gather_survivors
from thinned.kernels.jit import f32, inline, inline_source, routine
from thinned.kernels.layout import BLOCK, Batch, Entries, Layer, Rule, Scratch, Units
from thinned.kernels.optimizer import finish_tile, plan_update
from thinned.kernels.vector import NARROW, PIECE, STRIP, WIDE, zeros


@inline
def is_wide(layer: Layer) -> bool:
    return layer.weights.values.shape[2] == WIDE


@inline_source
def forward(layer: Layer, csr: bool, entries: Entries, chunk: int, examples: range) -> range:
    """sums = inputs @ weights + bias, of shapes (examples, outputs) = (examples, inputs) @ (inputs, outputs).

    It computes the wide tile numbered `chunk`, or all the narrow ones, which share a block of outputs.
    Returns the blocks of outputs that it has computed. With `csr`, the inputs are `entries`.
    """
    n_blocks = len(layer.above.survivors)
    if is_wide(layer):
        if csr:
            multiply_entries(layer, entries, chunk, examples, zeros(WIDE))
        else:
            multiply_survivors(layer, chunk, examples, zeros(WIDE), zeros(PIECE))
        return range(chunk * WIDE // BLOCK, min((chunk + 1) * WIDE // BLOCK, n_blocks))
    for tile in range(len(layer.weights.values)):
        if csr:
            multiply_entries(layer, entries, tile, examples, zeros(NARROW))
        else:
            multiply_survivors(layer, tile, examples, zeros(NARROW), zeros(NARROW))
    return range(n_blocks)


@routine
def copy_outputs(top: Units, results: Floats, start: int, examples: range) -> None:
    """results[start + e] = top.values[e], for results of shape (rows, outputs)."""
    for example in examples:
        for unit in range(top.size):
            results[start + example, unit] = top.values[example, unit]


@inline_source
def backward(
    layer: Layer, csr: bool, entries: Entries, rule: Rule, batch: Batch, blocks: range, tiles: range, scratch: Scratch
) -> None:
    """For those blocks of inputs and those tiles of outputs:

        deltas below = slopes below × (deltas @ weights.T)       (examples, inputs), except in the first layer
        weights take the optimiser's step on inputs.T @ deltas   (inputs, outputs)

    The first line uses the weights from before the step. With `csr`, the inputs are `entries`.
    """
    lazy = csr and rule.lazy
    update = plan_update(rule, batch.rate * layer.rate_factor, batch.step, 1.0, layer.scale[0] if lazy else f32(0))
    for block in blocks:
        if csr:
            listing = gather_entries(entries, block, batch.size, lazy, scratch)
        else:
            listing = gather_survivors(layer, block, batch.size, scratch)
        for tile in tiles:
            if not listing.is_dense and is_wide(layer):
                for column in range(tile * WIDE, min((tile + 1) * WIDE, layer.above.size), STRIP):
                    learn_strip(layer, column, block, listing, scratch, update, zeros(STRIP))
            elif not listing.is_dense:
                learn_strip(layer, tile * NARROW, block, listing, scratch, update, zeros(NARROW))
            else:
                if layer.below.level > 0:
                    add_input_gradients(layer, tile, block, listing, scratch)
                if not is_wide(layer) or has_few_deltas(layer, tile, listing):
                    learn_crosswise(layer, tile, block, listing, scratch, update)
                else:
                    learn_dense_tile(layer, tile, block, listing, scratch, update)
        if layer.below.level > 0:
            complete_deltas(layer.below, listing, scratch)


@inline_source
def finish(layer: Layer, level: int, rule: Rule, batch: Batch, tiles: range, scratch: Scratch) -> None:
    """In those tiles, the biases take the optimiser's step on Σₑ deltas[e], and the columns get their next scale.

    deltas: (examples, outputs). Biases and scales: (outputs,).
    """
    rate = batch.rate * layer.rate_factor
    update = plan_update(rule, rate, batch.step, 0.0, f32(0))
    lazy_decay = f32(1 - rate * rule.weight_decay if level == 0 and rule.lazy else 1)
    for tile in tiles:
        finish_tile(layer, tile, batch.size, scratch, update, lazy_decay)

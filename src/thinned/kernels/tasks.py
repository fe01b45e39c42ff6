"""The tasks of the forward, backward and finishing phases. Each picks the code for its layer's tile width."""

import numpy as np

from thinned.kernels.backward import complete_deltas, finish_tile, learn_strip
from thinned.kernels.crosswise import has_few_deltas, learn_crosswise
from thinned.kernels.dense import input_gradients, learn_dense_tile
from thinned.kernels.forward import multiply_entries, multiply_survivors
from thinned.kernels.gather import gather_entries, gather_survivors
from thinned.kernels.jit import inline, pasted
from thinned.kernels.layout import BLOCK, Batch, Entries, Layer, Rule, Scratch
from thinned.kernels.optimizer import plan_update
from thinned.kernels.vector import NARROW, PIECE, STRIP, WIDE, zeros

f32 = np.float32


@inline
def is_wide(layer: Layer) -> bool:
    return layer.weights.values.shape[2] == WIDE


@inline
def is_listed(level: int, entries: Entries) -> bool:
    """Whether that level's survivors are in `entries`, and not in its bits."""
    return level == 0 and len(entries.starts) > 0


@pasted
def forward(layer: Layer, level: int, entries: Entries, piece: int, examples: range) -> range:
    """Compute one wide tile, or all the narrow ones, which share a block. Returns the blocks computed."""
    n_blocks = len(layer.above.survivors)
    if is_wide(layer):
        if is_listed(level, entries):
            multiply_entries(layer, entries, piece, examples, zeros(WIDE))
        else:
            multiply_survivors(layer, piece, examples, zeros(WIDE), zeros(PIECE))
        return range(piece * WIDE // BLOCK, min((piece + 1) * WIDE // BLOCK, n_blocks))
    for tile in range(len(layer.weights.values)):
        if is_listed(level, entries):
            multiply_entries(layer, entries, tile, examples, zeros(NARROW))
        else:
            multiply_survivors(layer, tile, examples, zeros(NARROW), zeros(NARROW))
    return range(n_blocks)


@pasted
def backward(
    layer: Layer, level: int, entries: Entries, rule: Rule, batch: Batch, blocks: range, tiles: range, scratch: Scratch
) -> None:
    lazy = level == 0 and rule.lazy
    update = plan_update(rule, batch.rate * layer.rate_factor, batch.step, 1.0, layer.scale[0] if lazy else f32(0))
    for block in blocks:
        if is_listed(level, entries):
            listing = gather_entries(entries, block, batch.size, lazy, scratch)
        else:
            listing = gather_survivors(layer, block, batch.size, scratch)
        for tile in tiles:
            if listing.group_size and is_wide(layer):
                for column in range(tile * WIDE, min((tile + 1) * WIDE, layer.above.size), STRIP):
                    learn_strip(layer, column, block, listing, scratch, update, zeros(STRIP))
            elif listing.group_size:
                learn_strip(layer, tile * NARROW, block, listing, scratch, update, zeros(NARROW))
            else:
                if level > 0:
                    input_gradients(layer, tile, block, listing, scratch)
                if not is_wide(layer) or has_few_deltas(layer, tile, listing):
                    learn_crosswise(layer, tile, block, listing, scratch, update)
                else:
                    learn_dense_tile(layer, tile, block, listing, scratch, update)
        if level > 0:
            complete_deltas(layer.below, listing, scratch)


@pasted
def finish(layer: Layer, level: int, rule: Rule, batch: Batch, tiles: range, scratch: Scratch) -> None:
    rate = batch.rate * layer.rate_factor
    update = plan_update(rule, rate, batch.step, 0.0, f32(0))
    lazy_kept = f32(1 - rate * rule.weight_decay if level == 0 and rule.lazy else 1)
    for tile in tiles:
        finish_tile(layer, tile, batch.size, scratch, update, lazy_kept)

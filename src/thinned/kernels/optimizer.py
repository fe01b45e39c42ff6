"""The update of weights and biases: SGD or Adam as `torch.optim` defines them, and the penalties."""

from typing import NamedTuple

import numpy as np

from thinned._support.types import Floats
from thinned.kernels.jit import f32, inline, routine
from thinned.kernels.layout import BLOCK, Layer, Parameters, Rule, Scratch
from thinned.kernels.vector import (
    LINE,
    Vector,
    flush,
    load,
    multiply_add,
    prefetch_to_write,
    shrink,
    sqrt,
    store,
    zeros,
)

ADAM_EPSILON = 1e-8
_PAIR = 2 * LINE  # lanes that are prefetched in one go
Position = tuple[int, int, int]  # tile, row and lane
ZERO = np.int64(0)  # for a position: given a literal 0, Numba would compile the callee again


class Update(NamedTuple):
    """One step's coefficients."""

    adam: bool
    rate: f32
    momentum: f32
    beta_2: f32
    gradient_share: f32  # of Adam's first moment
    square_share: f32  # of its second
    velocity_gain: f32  # these two undo the moments' bias towards zero
    deviation_gain: f32
    l2_slope: f32
    decay_factor: f32  # what decoupled decay multiplies the weights by
    l1: f32
    unscale: f32  # from true weights to stored ones: all rows decay through the scale when the update is lazy
    has_l1: bool
    flushes: bool  # whether this step sets tiny values to zero


@routine
def plan_update(rule: Rule, rate: float, step: int, strength: float, lazy_scale: f32) -> Update:
    """The scalars in the formulas of `updated`, worked out once for a step.

    `strength` scales the penalties: 1 for weights, 0 for biases. `lazy_scale` is 0 unless the update is lazy.
    """
    n_steps = float(step + 1)
    decay_factor = f32(1 - strength * rate * rule.weight_decay)
    return Update(
        adam=rule.adam,
        rate=f32(rate),
        momentum=f32(rule.momentum),
        beta_2=f32(rule.beta_2),
        gradient_share=f32(1 - rule.momentum),
        square_share=f32(1 - rule.beta_2),
        velocity_gain=f32(1 / (1 - rule.momentum**n_steps)),
        deviation_gain=f32(1 / np.sqrt(1 - rule.beta_2**n_steps)),
        l2_slope=f32(strength * 2 * rule.l2),
        decay_factor=decay_factor,
        l1=f32(strength * rule.l1 / (1 if rule.adam else 1 - rule.momentum)),
        unscale=f32(1) / (lazy_scale * decay_factor) if lazy_scale else f32(1),
        has_l1=strength * rule.l1 > 0,
        flushes=step % 16 == 0,  # nothing decays from the limits in `updated` to a subnormal in so few steps
    )


@inline
def prefetch_state(state: Parameters, start: Position, n_lanes: int, update: Update) -> None:
    """Start to fetch the weights and moments that an update of those lanes will read."""
    for lane in range(0, n_lanes, _PAIR):
        at = (start[0], start[1], start[2] + lane)
        prefetch_to_write(state.values, at, zeros(_PAIR))
        prefetch_to_write(state.velocity, at, zeros(_PAIR))
        if update.adam:
            prefetch_to_write(state.variance, at, zeros(_PAIR))


@inline
def updated(weights: Vector, gradient: Vector, state: Parameters, at: Position, update: Update) -> Vector:
    """The new weights w, for the caller to store. The velocity v and the variance s in `state` move on.

        g = gradient + l2_slope × w
        SGD    v = momentum × v + g
               w = shrink(decay_factor × w - rate × v, rate × l1)
        Adam   v = momentum × v + (1 - momentum) × g
               s = beta_2 × s + (1 - beta_2) × g²
               r = rate / (√s × deviation_gain + ε)
               w = shrink(decay_factor × w - r × v × velocity_gain, r × l1)

    All are vectors: some lanes of one row of one tile.
    """
    gradient += update.l2_slope * weights
    velocity = load(state.velocity, at, weights)
    if update.adam:
        velocity = multiply_add(update.momentum, velocity, update.gradient_share * gradient)
        variance = load(state.variance, at, weights)
        variance = multiply_add(update.beta_2, variance, update.square_share * gradient * gradient)
        store(state.variance, at, flush(variance, 1e-32) if update.flushes else variance)
        rate = update.rate / (sqrt(variance) * update.deviation_gain + ADAM_EPSILON)
        weights = multiply_add(rate, velocity * -update.velocity_gain, update.decay_factor * weights)
        if update.has_l1:
            weights = shrink(weights, rate * update.l1)
    else:
        velocity = multiply_add(update.momentum, velocity, gradient)
        weights = multiply_add(-update.rate, velocity, update.decay_factor * weights)
        if update.has_l1:
            weights = shrink(weights, update.rate * update.l1)
    if update.flushes:
        weights, velocity = flush(weights, 1e-16), flush(velocity, 1e-16)
    store(state.velocity, at, velocity)
    return weights


@inline
def true_weights(layer: Layer, at: Position, like: Vector) -> Vector:
    """stored weights × their columns' scale, for as many lanes as `like` has."""
    column = at[0] * layer.weights.values.shape[2] + at[2]
    return load(layer.weights.values, at, like) * load(layer.scale, (column,), like)


@inline
def update_weights(layer: Layer, block: int, at: Position, weights: Vector, gradient: Vector, update: Update) -> None:
    """Store w = updated(weights, gradient). Under max-norm, also squares[block, j] += w[j]²."""
    weights = updated(weights, gradient, layer.weights, at, update)
    store(layer.weights.values, at, weights * update.unscale)
    if layer.max_norm > 0:
        place = (block, at[0] * layer.weights.values.shape[2] + at[2])
        store(layer.squares, place, load(layer.squares, place, weights) + weights * weights)


@inline
def update_by_lines(layer: Layer, block: int, start: Position, n_lanes: int, gradient: Floats, update: Update) -> None:
    """`update_weights` for any number of lanes, which can leave out a tile's padding."""
    line = zeros(LINE)
    for lane in range(0, n_lanes, LINE):
        at = (start[0], start[1], start[2] + lane)
        update_weights(layer, block, at, true_weights(layer, at, line), load(gradient, (lane,), line), update)


@routine
def finish_tile(layer: Layer, tile: int, batch_size: int, scratch: Scratch, update: Update, lazy_decay: f32) -> None:
    """Update one tile's biases, and set the scale of its columns for the next step. Each is of shape (tile width,).

    bias[j] takes the optimiser's step on Σₑ deltas[e, j]
    scale[j] = min(1, max_norm / √(Σ squares[:, j]))     under max-norm, which also clears the squares
    scale[j] *= lazy_decay                               otherwise
    """
    lanes = layer.weights.values.shape[2]
    line = zeros(LINE)
    for lane in range(0, lanes, BLOCK):
        total = zeros(BLOCK)
        for example in range(batch_size):
            total += load(layer.above.deltas, (example, tile * lanes + lane), total)
        store(scratch.weight_gradients, (0, lane), total)
    for lane in range(0, lanes, LINE):
        at = (tile, ZERO, lane)
        gradient = load(scratch.weight_gradients, (0, lane), line)
        store(layer.bias.values, at, updated(load(layer.bias.values, at, line), gradient, layer.bias, at, update))
        column = tile * lanes + lane
        if layer.max_norm:
            squares = line
            for block in range(len(layer.squares)):
                squares += load(layer.squares, (block, column), line)
                store(layer.squares, (block, column), line)
            store(layer.scale, (column,), squares)
            for unit in range(column, column + LINE):
                layer.scale[unit] = min(f32(1), f32(layer.max_norm) / np.sqrt(layer.scale[unit]))
        else:
            store(layer.scale, (column,), load(layer.scale, (column,), line) * lazy_decay)

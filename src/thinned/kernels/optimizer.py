"""The update of one row of one tile: SGD or Adam as `torch.optim` defines them, and the penalties."""

from typing import NamedTuple

import numpy as np

from thinned._support.types import Floats
from thinned.kernels.jit import inline, routine
from thinned.kernels.layout import Layer, Parameters, Rule
from thinned.kernels.vector import LINE, Vector, flush, load, multiply_add, prefetch_close, shrink, sqrt, store, zeros

f32 = np.float32
ADAM_EPSILON = 1e-8
_PAIR = 2 * LINE  # lanes that are prefetched in one go
Position = tuple[int, int, int]  # tile, row and lane
FIRST = np.int64(0)  # in a position; for a literal 0, Numba would compile the callee again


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
    kept: f32  # by decoupled decay
    l1: f32
    unscale: f32  # from true weights to stored ones: all rows decay through the scale when the update is lazy
    has_l1: bool
    tidy: bool


@routine
def plan_update(rule: Rule, rate: float, step: int, strength: float, lazy_scale: f32) -> Update:
    """`strength` scales the penalties: 1 for weights, 0 for biases. `lazy_scale` is 0 unless the update is lazy."""
    count, kept = float(step + 1), f32(1 - strength * rate * rule.weight_decay)
    return Update(
        rule.adam,
        f32(rate),
        f32(rule.momentum),
        f32(rule.beta_2),
        f32(1 - rule.momentum),
        f32(1 - rule.beta_2),
        f32(1 / (1 - rule.momentum**count)),
        f32(1 / np.sqrt(1 - rule.beta_2**count)),
        f32(strength * 2 * rule.l2),
        kept,
        f32(strength * rule.l1 / (1 if rule.adam else 1 - rule.momentum)),
        f32(1) / (lazy_scale * kept) if lazy_scale else f32(1),
        strength * rule.l1 > 0,
        step % 16 == 0,  # nothing decays from the limits below to a subnormal in so few steps
    )


@inline
def prefetch_state(state: Parameters, start: Position, n_lanes: int, update: Update) -> None:
    for lane in range(0, n_lanes, _PAIR):
        at = (start[0], start[1], start[2] + lane)
        prefetch_close(state.values, at, zeros(_PAIR))
        prefetch_close(state.velocity, at, zeros(_PAIR))
        if update.adam:
            prefetch_close(state.variance, at, zeros(_PAIR))


@inline
def updated(weights: Vector, gradient: Vector, state: Parameters, at: Position, update: Update) -> Vector:
    """The new weights, for the caller to store. The moments in `state` move on."""
    gradient += update.l2_slope * weights
    velocity = load(state.velocity, at, weights)
    if update.adam:
        velocity = multiply_add(update.momentum, velocity, update.gradient_share * gradient)
        variance = load(state.variance, at, weights)
        variance = multiply_add(update.beta_2, variance, update.square_share * gradient * gradient)
        store(state.variance, at, flush(variance, 1e-32) if update.tidy else variance)
        rate = update.rate / (sqrt(variance) * update.deviation_gain + ADAM_EPSILON)
        weights = multiply_add(rate, velocity * -update.velocity_gain, update.kept * weights)
        if update.has_l1:
            weights = shrink(weights, rate * update.l1)
    else:
        velocity = multiply_add(update.momentum, velocity, gradient)
        weights = multiply_add(-update.rate, velocity, update.kept * weights)
        if update.has_l1:
            weights = shrink(weights, update.rate * update.l1)
    if update.tidy:
        weights, velocity = flush(weights, 1e-16), flush(velocity, 1e-16)
    store(state.velocity, at, velocity)
    return weights


@inline
def true_weights(layer: Layer, at: Position, like: Vector) -> Vector:
    column = at[0] * layer.weights.values.shape[2] + at[2]
    return load(layer.weights.values, at, like) * load(layer.scale, (column,), like)


@inline
def update_weights(layer: Layer, block: int, at: Position, weights: Vector, gradient: Vector, update: Update) -> None:
    weights = updated(weights, gradient, layer.weights, at, update)
    store(layer.weights.values, at, weights * update.unscale)
    if layer.max_norm > 0:
        place = (block, at[0] * layer.weights.values.shape[2] + at[2])
        store(layer.squares, place, load(layer.squares, place, weights) + weights * weights)


@inline
def update_by_lines(layer: Layer, block: int, start: Position, n_lanes: int, gradient: Floats, update: Update) -> None:
    """The same for any number of lanes, which can leave out a tile's padding."""
    for lane in range(0, n_lanes, LINE):
        at, line = (start[0], start[1], start[2] + lane), zeros(LINE)
        update_weights(layer, block, at, true_weights(layer, at, line), load(gradient, (lane,), line), update)

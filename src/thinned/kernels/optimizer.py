"""The update of one row of one tile: SGD or Adam as `torch.optim` defines them, and the penalties."""

from typing import NamedTuple

import numpy as np

from thinned.jit import inline, routine
from thinned.kernels.layout import Parameters, Rule
from thinned.kernels.vector import Vector, flush, load, prefetch, shrink, sqrt, store

f32 = np.float32
ADAM_EPSILON = 1e-8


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
    tidy: bool


@routine
def plan_update(rule: Rule, rate: float, step: int, strength: float) -> Update:
    """`strength` scales the penalties: 1 for weights, 0 for biases."""
    count = float(step + 1)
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
        f32(1 - strength * rate * rule.weight_decay),
        f32(strength * rule.l1 / (1 if rule.adam else 1 - rule.momentum)),
        step % 16 == 0,  # nothing decays from the limits below to a subnormal in so few steps
    )


@inline
def prefetch_state(state: Parameters, tile: int, row: int, update: Update, zero: Vector) -> None:
    at = (tile, row, 0)
    prefetch(state.values, at, zero)
    prefetch(state.velocity, at, zero)
    if update.adam:
        prefetch(state.variance, at, zero)


@inline
def updated(weights: Vector, gradient: Vector, state: Parameters, tile: int, row: int, update: Update) -> Vector:
    """The new weights, for the caller to store. The moments in `state` move on."""
    at = (tile, row, 0)
    gradient += update.l2_slope * weights
    velocity = update.momentum * load(state.velocity, at, weights)
    if update.adam:
        velocity += update.gradient_share * gradient
        variance = update.beta_2 * load(state.variance, at, weights) + update.square_share * gradient * gradient
        store(state.variance, at, flush(variance, 1e-32) if update.tidy else variance)
        rate = update.rate / (sqrt(variance) * update.deviation_gain + ADAM_EPSILON)
        weights = update.kept * weights - rate * (velocity * update.velocity_gain)
        if update.l1:
            weights = shrink(weights, rate * update.l1)
    else:
        velocity += gradient
        weights = update.kept * weights - update.rate * velocity
        if update.l1:
            weights = shrink(weights, update.rate * update.l1)
    if update.tidy:
        weights, velocity = flush(weights, 1e-16), flush(velocity, 1e-16)
    store(state.velocity, at, velocity)
    return weights

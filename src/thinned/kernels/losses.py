"""Each example's loss, and its gradient with respect to the net's outputs.

A new loss needs a code, a name in `LOSSES`, a function and its branch in `compute_losses`. Each function takes one
example's outputs z, of shape (outputs,), returns its loss, and sets deltas = share × ∂loss / ∂z.
"""

import numpy as np

from thinned._support.types import Floats
from thinned.kernels.elementary import exp, log, logistic
from thinned.kernels.jit import f32, inline, routine, u64
from thinned.kernels.layout import BLOCK, Batch, Job, Rows, Units
from thinned.kernels.vector import LINE, first_lanes, flush, load, prefetch, store, zeros

_AHEAD = 8  # rows to prefetch, as shuffled ones come from all over the memory
_NEGLIGIBLE = f32(1e-10)  # an error this small teaches nothing, and its products would be slow subnormals
_SQUARED_ERROR, _BINARY_ENTROPY, _SOFTMAX_ENTROPY, _PINBALL, _POISSON, _GAMMA = range(6)
LOSSES = {
    "squared": _SQUARED_ERROR,
    "binary": _BINARY_ENTROPY,
    "softmax": _SOFTMAX_ENTROPY,
    "pinball": _PINBALL,
    "poisson": _POISSON,
    "gamma": _GAMMA,
}
TAKE_LABELS = {"softmax"}  # these get a class number for each row; the others, a target for each output


@inline
def _softmax_entropy(outputs: Floats, label: int, deltas: Floats, share: f32) -> f32:
    """loss = ln Σⱼ exp(z[j]) - z[label], and ∂loss / ∂z = softmax(z) - onehot(label)."""
    top = outputs[0]
    for unit in range(len(outputs)):
        top = max(top, outputs[unit])
    for unit in range(len(outputs)):
        deltas[unit] = outputs[unit] - top
    starts = range(0, len(outputs), BLOCK)  # whole blocks, as a loop over a few classes would not be vectorised
    for start in starts:
        for lane in range(BLOCK):
            deltas[u64(start + lane)] = exp(deltas[u64(start + lane)])
    total = f32(0)
    for unit in range(len(outputs)):
        total += deltas[unit]
    deltas[label] -= total
    for start in starts:
        errors = flush(load(deltas, (start,), zeros(BLOCK)) * (f32(1) / total), _NEGLIGIBLE)
        store(deltas, (start,), first_lanes(share * errors, len(outputs) - start))
    return log(total) + top - outputs[label]


@inline
def _binary_entropy(outputs: Floats, targets: Floats, deltas: Floats, share: f32) -> f32:
    """loss = Σⱼ ln(1 + exp(z[j])) - z[j] × targets[j], and ∂loss / ∂z = logistic(z) - targets."""
    loss = f32(0)
    for unit in range(len(outputs)):
        z = outputs[unit]
        error = logistic(z) - targets[unit]
        deltas[unit] = f32(0) if abs(error) < _NEGLIGIBLE else share * error
        loss += max(z, f32(0)) - z * targets[unit] + log(f32(1) + exp(-abs(z)))
    return loss


@inline
def _squared_error(outputs: Floats, targets: Floats, deltas: Floats, share: f32) -> f32:
    """loss = mean((z - targets)²), and ∂loss / ∂z = 2 (z - targets) / len(z)."""
    loss = f32(0)
    for unit in range(len(outputs)):
        error = outputs[unit] - targets[unit]
        deltas[unit] = share * f32(2) * error / f32(len(outputs))
        loss += error * error / f32(len(outputs))
    return loss


@inline
def _pinball(outputs: Floats, targets: Floats, deltas: Floats, share: f32, quantile: f32) -> f32:
    """loss = mean(slope × (z - targets)), and ∂loss / ∂z = slope / len(z).

    The slope is 2 (1 - quantile) above the target, and -2 quantile below it.
    """
    loss = f32(0)
    for unit in range(len(outputs)):
        error = outputs[unit] - targets[unit]
        slope = (f32(np.sign(error)) + f32(1) - f32(2) * quantile) / f32(len(outputs))
        deltas[unit] = share * slope
        loss += slope * error
    return loss


@inline
def _poisson(outputs: Floats, targets: Floats, deltas: Floats, share: f32) -> f32:
    """loss = 2 mean(t (ln t - z) - t + exp z), and ∂loss / ∂z = 2 (exp z - t) / len(z), for the targets t."""
    loss, factor = f32(0), f32(2) / f32(len(outputs))
    for unit in range(len(outputs)):
        z, target = outputs[unit], targets[unit]
        error = exp(z) - target
        deltas[unit] = f32(0) if abs(error) < _NEGLIGIBLE else share * factor * error
        loss += factor * (target * (log(max(target, _NEGLIGIBLE)) - z) + error)
    return loss


@inline
def _gamma(outputs: Floats, targets: Floats, deltas: Floats, share: f32) -> f32:
    """loss = 2 mean(z - ln t + t exp(-z) - 1), and ∂loss / ∂z = 2 (1 - t exp(-z)) / len(z), for the targets t."""
    loss, factor = f32(0), f32(2) / f32(len(outputs))
    for unit in range(len(outputs)):
        z, target = outputs[unit], targets[unit]
        error = f32(1) - target * exp(-z)
        deltas[unit] = share * factor * error
        loss += factor * (z - log(target) - error)
    return loss


@routine
def compute_losses(top: Units, data: Rows, job: Job, batch: Batch, examples: range) -> None:
    """For each example e, with the weight w of its row:

    job.results[batch.start + e] = w × loss(outputs[e])           (rows, 1)
    top.deltas[e] = w / batch size × ∂loss / ∂outputs[e]          (examples, outputs)
    """
    for example in examples:
        upcoming = job.order[min(batch.start + example + _AHEAD, len(job.order) - 1)]
        prefetch(data.weights, (upcoming,), zeros(LINE))
        prefetch(data.labels, (upcoming,), zeros(LINE))
        prefetch(data.targets, (upcoming, 0), zeros(LINE))
        row = job.order[batch.start + example]
        outputs, deltas = top.values[example, : top.size], top.deltas[example]
        share = data.weights[row] / f32(batch.size)
        if job.loss == _SOFTMAX_ENTROPY:
            loss = _softmax_entropy(outputs, data.labels[row], deltas, share)
        elif job.loss == _BINARY_ENTROPY:
            loss = _binary_entropy(outputs, data.targets[row], deltas, share)
        elif job.loss == _SQUARED_ERROR:
            loss = _squared_error(outputs, data.targets[row], deltas, share)
        elif job.loss == _PINBALL:
            loss = _pinball(outputs, data.targets[row], deltas, share, f32(job.quantile))
        elif job.loss == _POISSON:
            loss = _poisson(outputs, data.targets[row], deltas, share)
        elif job.loss == _GAMMA:
            loss = _gamma(outputs, data.targets[row], deltas, share)
        else:
            raise ValueError("the kernels have no loss with this code")
        job.results[batch.start + example, 0] = data.weights[row] * loss

"""Each example's loss, and its gradient with respect to the net's outputs."""

import numpy as np

from thinned._support.types import Floats
from thinned.kernels.elementary import exp, log, logistic
from thinned.kernels.jit import inline, routine
from thinned.kernels.layout import BINARY_ENTROPY, BLOCK, SOFTMAX_ENTROPY, TRAIN, Batch, Job, Rows, Units
from thinned.kernels.vector import LINE, first_lanes, flush, load, prefetch, store, zeros

f32 = np.float32
_AHEAD = 8  # rows to prefetch, as shuffled ones come from all over the memory
_NEGLIGIBLE = f32(1e-10)  # an error this small teaches nothing, and its products would be slow subnormals


@inline
def _softmax_entropy(outputs: Floats, label: int, deltas: Floats, share: f32) -> f32:
    top = outputs[0]
    for unit in range(len(outputs)):
        top = max(top, outputs[unit])
    for unit in range(len(outputs)):
        deltas[unit] = outputs[unit] - top
    starts = range(0, len(outputs), BLOCK)  # whole blocks, as a loop over a few classes would not be vectorised
    for start in starts:
        for lane in range(BLOCK):
            deltas[np.uint64(start + lane)] = exp(deltas[np.uint64(start + lane)])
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
    loss = f32(0)
    for unit in range(len(outputs)):
        z = outputs[unit]
        error = logistic(z) - targets[unit]
        deltas[unit] = f32(0) if abs(error) < _NEGLIGIBLE else share * error
        loss += max(z, f32(0)) - z * targets[unit] + log(f32(1) + exp(-abs(z)))
    return loss


@inline
def _squared_error(outputs: Floats, targets: Floats, deltas: Floats, share: f32) -> f32:
    loss, count = f32(0), f32(len(outputs))
    for unit in range(len(outputs)):
        error = outputs[unit] - targets[unit]
        deltas[unit] = share * f32(2) * error / count
        loss += error * error / count
    return loss


@routine
def deliver(top: Units, data: Rows, job: Job, batch: Batch, examples: range) -> None:
    """Hand over the outputs or, in training, the losses; then the deltas are set too."""
    for example in examples:
        outputs, result = top.values[example, : top.size], job.results[batch.start + example]
        if batch.mode != TRAIN:
            for unit in range(len(outputs)):
                result[unit] = outputs[unit]
            continue
        upcoming = job.order[min(batch.start + example + _AHEAD, len(job.order) - 1)]
        prefetch(data.weights, (upcoming,), zeros(LINE))
        prefetch(data.labels, (upcoming,), zeros(LINE))
        prefetch(data.targets, (upcoming, 0), zeros(LINE))
        row, deltas = job.order[batch.start + example], top.deltas[example]
        share = data.weights[row] / f32(batch.size)
        if job.loss == SOFTMAX_ENTROPY:
            loss = _softmax_entropy(outputs, data.labels[row], deltas, share)
        elif job.loss == BINARY_ENTROPY:
            loss = _binary_entropy(outputs, data.targets[row], deltas, share)
        else:
            loss = _squared_error(outputs, data.targets[row], deltas, share)
        result[0] = data.weights[row] * loss

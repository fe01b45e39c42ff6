"""Bring a batch in, apply activations and noise, and record which units survive."""

import numpy as np
from numpy.typing import NDArray

from thinned._support.types import Floats
from thinned.kernels.bits import first_bits
from thinned.kernels.elementary import logistic, tanh
from thinned.kernels.jit import inline, routine
from thinned.kernels.layout import BLOCK, LOGISTIC, PREDICT, RELU, TANH, TRAIN, Batch, Entries, Rows, Units
from thinned.kernels.masks import example_key, fill_noise, noise_factor
from thinned.kernels.vector import Vector, first_lanes, load, nonzero_bits, prefetch, store, where_positive, zeros

f32 = np.float32
u64 = np.uint64
_AHEAD = 2  # rows to prefetch, as shuffled ones come from all over the memory


@inline
def _key(batch: Batch, level: int, example: int) -> u64:
    return example_key(batch.seed, batch.step, level, example if batch.mode == TRAIN else 0)


@inline
def _noise(units: Units, batch: Batch, key: u64, start: int, factors: Floats, is_new: bool) -> Vector:
    zero = zeros(BLOCK)
    if batch.mode == PREDICT:
        return zero + units.test_gain
    if not (units.gaussian or units.threshold):
        return zero + units.gain
    if is_new:
        fill_noise(factors[start:][:BLOCK], key, start, units.threshold, units.gain, units.gaussian)
    return load(factors, (start,), zero)


@inline
def _activate(values: Floats, start: int, activation: int) -> tuple[Vector, Vector]:
    """The values and slopes of a block of units."""
    zero = zeros(BLOCK)
    if activation == LOGISTIC:
        for lane in range(BLOCK):
            values[u64(start + lane)] = logistic(values[u64(start + lane)])
    elif activation == TANH:
        for lane in range(BLOCK):
            values[u64(start + lane)] = tanh(values[u64(start + lane)])
    value = load(values, (start,), zero)
    if activation == RELU:
        return where_positive(value, value), where_positive(1, value)
    if activation == LOGISTIC:
        return value, value * (1 - value)
    if activation == TANH:
        return value, 1 - value * value
    return value, zero + 1


@routine
def thin(units: Units, batch: Batch, examples: range, blocks: range, factors: Floats) -> None:
    """Turn those examples' sums, in those blocks, into what the next layer sees."""
    for example in examples:
        key, is_new = _key(batch, units.level, example), batch.mode == TRAIN or example == examples.start
        for block in blocks:
            start = block * BLOCK
            value, slope = _activate(units.values[example], start, units.activation)
            noise = _noise(units, batch, key, start, factors, is_new)
            if start + BLOCK > units.size:  # or the padding would learn
                value, slope = first_lanes(value, units.size - start), first_lanes(slope, units.size - start)
            store(units.values, (example, start), value * noise)
            survivors = nonzero_bits(value * noise)
            if batch.mode == TRAIN and units.level > 0:
                prefetch(units.deltas, (example + 2 * _AHEAD, start), slope)
                store(units.deltas, (example, start), slope * noise)
                survivors |= nonzero_bits(slope * noise)  # tanh(0) is zero, yet passes a gradient
            units.survivors[block, example] = survivors & first_bits(units.size - start)


@routine
def copy_rows(data: Rows, rows: NDArray[np.int64], examples: range, units: Units) -> None:
    ahead = _AHEAD + 1024 // max(units.size, BLOCK)
    for example in examples:
        row, values = rows[example], units.values[example]
        if len(data.indptr):
            for unit in range(len(values)):
                values[unit] = 0
            for entry in range(data.indptr[row], data.indptr[row + 1]):
                values[u64(data.indices[u64(entry)])] = data.data[u64(entry)]
        else:
            source, upcoming = data.dense[row], rows[min(example + ahead, len(rows) - 1)]
            for start in range(0, len(source), BLOCK):
                prefetch(data.dense, (upcoming, start), zeros(BLOCK))
            for unit in range(len(source)):
                values[unit] = source[unit]


@routine
def list_entries(data: Rows, rows: NDArray[np.int64], batch: Batch, units: Units, entries: Entries) -> None:
    """Thin a batch of wide sparse rows without ever spreading them out."""
    for position in range(entries.n_seen[0]):
        entries.first[entries.seen[position]] = -1
    count = 0
    for example in range(batch.size):
        key, row = _key(batch, 0, example), rows[example]
        for entry in range(data.indptr[row], data.indptr[row + 1]):
            unit, factor = data.indices[entry], units.test_gain
            if batch.mode != PREDICT:
                factor = noise_factor(key, unit, units.threshold, units.gain, units.gaussian)
            value = data.data[entry] * factor
            entries.inputs[count], entries.examples[count], entries.values[count] = unit, example, value
            count += value != 0
        entries.starts[example + 1] = count
    n_seen = 0
    if batch.mode == TRAIN:
        for entry in range(count - 1, -1, -1):  # backwards, so that each chain ascends
            unit = entries.inputs[entry]
            entries.seen[n_seen] = unit
            n_seen += entries.first[unit] < 0
            entries.following[entry], entries.first[unit] = entries.first[unit], entry
    entries.n_seen[0] = n_seen

"""Bring a batch in, apply activations and noise, and record which units survive."""

from thinned._support.types import Floats, RowNumbers
from thinned.kernels.activations import activate
from thinned.kernels.bits import first_bits
from thinned.kernels.jit import inline, routine, u64
from thinned.kernels.layout import BLOCK, PREDICT, TRAIN, Batch, Entries, Rows, Units
from thinned.kernels.masks import example_key, fill_noise, noise_factor
from thinned.kernels.vector import Vector, first_lanes, load, nonzero_bits, prefetch, prefetch_to_write, store, zeros

_AHEAD = 2  # rows to prefetch, as shuffled ones come from all over the memory


@inline
def _noise_key(batch: Batch, level: int, example: int) -> u64:
    """The key of an example's noise. Outside training, all examples share that of the first."""
    return example_key(batch.seed, batch.step, level, example if batch.mode == TRAIN else 0)


@inline
def _noise(units: Units, batch: Batch, key: u64, start: int, factors: Floats, must_draw: bool) -> Vector:
    """What a block of units is multiplied by. Without `must_draw`, the draws that are in `factors` are used again."""
    if batch.mode == PREDICT:
        return zeros(BLOCK) + units.test_gain
    if not (units.gaussian or units.threshold):
        return zeros(BLOCK) + units.gain
    if must_draw:
        fill_noise(factors[start:][:BLOCK], key, start, units.threshold, units.gain, units.gaussian)
    return load(factors, (start,), zeros(BLOCK))


@routine
def thin(units: Units, batch: Batch, examples: range, blocks: range, factors: Floats) -> None:
    """Turn the sums z in `units.values` into what the next layer sees, for those examples and blocks:

        values = f(z) × noise                         (examples, units), where f is the activation
        deltas = f'(z) × noise                        (examples, units), for hidden units in training
        survivors = bits where either is not zero     (blocks, examples)

    `factors`, of shape (units,), is room for one example's noise.
    """
    for example in examples:
        key = _noise_key(batch, units.level, example)
        must_draw = batch.mode == TRAIN or example == examples.start  # in sampling, all examples share one mask
        for block in blocks:
            start = block * BLOCK
            value, slope = activate(units.values[example], start, units.activation)
            noise = _noise(units, batch, key, start, factors, must_draw)
            if start + BLOCK > units.size:  # or the padding would learn
                value, slope = first_lanes(value, units.size - start), first_lanes(slope, units.size - start)
            store(units.values, (example, start), value * noise)
            survivors = nonzero_bits(value * noise)
            if batch.mode == TRAIN and units.level > 0:
                prefetch_to_write(units.deltas, (example + 2 * _AHEAD, start), slope)
                store(units.deltas, (example, start), slope * noise)
                survivors |= nonzero_bits(slope * noise)  # tanh(0) is zero, yet passes a gradient
            units.survivors[block, example] = survivors & first_bits(units.size - start)


@routine
def copy_rows(data: Rows, rows: RowNumbers, examples: range, units: Units) -> None:
    """units.values[e] = X[rows[e]], of shape (examples, columns), where X is dense or CSR."""
    ahead = _AHEAD + 1024 // max(units.size, BLOCK)
    for example in examples:
        row = rows[example]
        values = units.values[example]
        for start in range(0, units.size, BLOCK):
            prefetch_to_write(units.values, (example + 1, start), zeros(BLOCK))
        if len(data.indptr):
            for unit in range(len(values)):
                values[unit] = 0
            for entry in range(data.indptr[row], data.indptr[row + 1]):
                values[u64(data.indices[u64(entry)])] = data.data[u64(entry)]
        else:
            source = data.dense[row]
            upcoming = rows[min(example + ahead, len(rows) - 1)]
            for start in range(0, len(source), BLOCK):
                prefetch(data.dense, (upcoming, start), zeros(BLOCK))
            for unit in range(len(source)):
                values[unit] = source[unit]


@routine
def list_entries(data: Rows, rows: RowNumbers, batch: Batch, units: Units, entries: Entries) -> None:
    """entries = (i, e, X[rows[e], i] × noise), wherever that product is not zero, for a CSR matrix X.

    So a batch of shape (examples, columns) is thinned without ever being spread out.
    In training, the entries of each input i are also linked into a chain.
    """
    for position in range(entries.n_seen[0]):
        entries.first[entries.seen[position]] = -1
    count = 0
    for example in range(batch.size):
        key = _noise_key(batch, 0, example)
        row = rows[example]
        for entry in range(data.indptr[row], data.indptr[row + 1]):
            unit = data.indices[entry]
            factor = units.test_gain
            if batch.mode != PREDICT:
                factor = noise_factor(key, unit, units.threshold, units.gain, units.gaussian)
            value = data.data[entry] * factor
            entries.inputs[count], entries.examples[count], entries.values[count] = unit, example, value
            if value != 0:  # or else it is overwritten; storing regardless avoids a branch that cannot be predicted
                count += 1
        entries.starts[example + 1] = count
    n_seen = 0
    if batch.mode == TRAIN:
        for entry in range(count - 1, -1, -1):  # backwards, so that each chain ascends
            unit = entries.inputs[entry]
            entries.seen[n_seen] = unit
            if entries.first[unit] < 0:
                n_seen += 1
            entries.following[entry], entries.first[unit] = entries.first[unit], entry
    entries.n_seen[0] = n_seen

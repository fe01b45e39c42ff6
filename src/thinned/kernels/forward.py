"""The forward product: add up the weight rows of an example's survivors, one tile of outputs at a time."""

from thinned.kernels.bits import ceil_div, count_bits, lowest_bit, union_of_rows, without_lowest_bit
from thinned.kernels.dense import add_product
from thinned.kernels.jit import inline, routine, u64
from thinned.kernels.layout import BLOCK, N_SAMPLED, ROWS, Entries, Layer, Words
from thinned.kernels.vector import NARROW, Vector, load, prefetch, prefetch_to_write, store, width, zeros

_FEW = 8  # examples, which leave most rows of the weights unread
_AHEAD = 8  # entries, whose rows of weights are fetched early
_USEFUL_SHARE = 0.62  # of the terms, from which four examples at a time are faster


@inline
def _scale_and_add_bias(layer: Layer, tile: int, total: Vector) -> Vector:
    """total × scale + bias, for one example's sums in one tile."""
    return total * load(layer.scale, (tile * width(total),), total) + load(layer.bias.values, (tile, 0, 0), total)


@inline
def _count_together(survivors: Words, examples: range, lanes: int, n_columns: int) -> int:
    """How many examples go four at a time: all that can, if their survivors overlap or the columns are few."""
    n_rows = len(examples) // ROWS * ROWS
    if lanes == NARROW:
        return n_rows
    apart = together = 0  # the terms to add up, either way
    for first in range(examples.start, examples.start + min(n_rows, N_SAMPLED), ROWS):
        together += ROWS * count_bits(union_of_rows(survivors, first))
        for example in range(first, first + ROWS):
            apart += count_bits(survivors[example])
    return n_rows if apart * lanes > _USEFUL_SHARE * together * n_columns else 0


@routine
def multiply_survivors(layer: Layer, tile: int, examples: range, zero: Vector, piece: Vector) -> None:
    """sums[e, j] = scale[j] × Σᵢ inputs[e, i] × weights[i, j] + bias[j], over the inputs i that survive in example e.

    inputs: (examples, inputs). weights: (inputs, lanes) and sums: (examples, lanes), for one tile as wide as `zero`.
    `piece` is passed on to `add_product`, for the examples that go four at a time.

    It goes block by block, so that a block of weights stays in L1 while all the examples go by.
    """
    weights = layer.weights.values[tile]
    inputs, sums = layer.below.values, layer.above.values
    column = tile * width(zero)
    n_columns = min(width(zero), ceil_div(layer.above.size - column, width(piece)) * width(piece))
    for block in range(len(layer.below.survivors)):
        start = block * BLOCK
        survivors = layer.below.survivors[block]
        n_together = _count_together(survivors, examples, width(zero), n_columns)
        upcoming = start + BLOCK  # the next row of weights to prefetch
        credit = 0  # an example earns BLOCK and a prefetch costs len(examples), which spreads the next block's evenly
        example = examples.start
        while example < examples.stop:
            n_rows = ROWS if example < examples.start + n_together else 1
            credit += BLOCK * n_rows
            while credit >= len(examples) >= _FEW:
                prefetch(weights, (upcoming, 0), zero)
                upcoming += 1
                credit -= len(examples)
            for row in range(n_rows if block == 0 else 0):
                prefetch_to_write(sums, (example + 2 * ROWS + row, column), zero)
            if n_rows == ROWS:
                for row in range(ROWS):
                    prefetch(inputs, (example + ROWS + row, start), zeros(BLOCK))
                terms = union_of_rows(survivors, example)
                left, right = inputs[example:, start:], weights[start:, 0:]
                add_product(sums[example:, column:], left, right, terms, n_columns, block == 0, piece)
            else:
                prefetch(inputs, (example + ROWS, start), zeros(BLOCK))
                total = load(sums, (example, column), zero) if block else zero
                remaining = survivors[example]
                while remaining:
                    unit = start + lowest_bit(remaining)
                    total += inputs[example, u64(unit)] * load(weights, (unit, 0), zero)
                    remaining = without_lowest_bit(remaining)
                store(sums, (example, column), total)
            example += n_rows
    for example in examples:
        store(sums, (example, column), _scale_and_add_bias(layer, tile, load(sums, (example, column), zero)))


@routine
def multiply_entries(layer: Layer, entries: Entries, tile: int, examples: range, zero: Vector) -> None:
    """sums[e, j] = scale[j] × Σₖ values[k] × weights[inputs[k], j] + bias[j], over the entries k of example e.

    weights: (inputs, lanes) and sums: (examples, lanes), for one tile as wide as `zero`.
    """
    weights = layer.weights.values[tile]
    last = entries.starts[examples.stop] - 1
    for example in examples:
        total = zero
        for entry in range(entries.starts[example], entries.starts[example + 1]):
            prefetch(weights, (entries.inputs[min(entry + _AHEAD, last)], 0), zero)
            total += entries.values[entry] * load(weights, (entries.inputs[entry], 0), zero)
        store(layer.above.values, (example, tile * width(zero)), _scale_and_add_bias(layer, tile, total))

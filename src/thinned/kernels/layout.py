"""The arrays that the kernels work on. `docs/architecture.md` has a diagram.

In the kernels' formulas, e is an example of the batch, i is an input of a layer and j is an output.
A layer's `inputs` are `below.values`, its `sums` go to `above.values`, and its `deltas` are `above.deltas`.
A slot is an input's place within its block.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from thinned._support.types import Doubles, Floats, RowNumbers

Words = NDArray[np.uint64]  # of survivor bits

BLOCK = 64  # inputs per block: one word of survivor bits, and as many rows of a tile as fit in L1
ROWS = 4  # that share a load in a dense product, or the shuffles that finish their dot products in a listed one
N_SAMPLED = 16  # examples from which a kernel judges the density of a batch
TRAIN, PREDICT, SAMPLE = range(3)  # SAMPLE passes all rows through one and the same thinned net


class Units(NamedTuple):
    """One batch at one level of the net: the inputs, a hidden layer or the outputs."""

    level: int  # 0 for the net's inputs
    size: int
    activation: int  # a code from `activations.ACTIVATIONS`
    values: Floats  # (examples, padded size), after the activation and the noise
    survivors: Words  # (blocks, examples): a bit for each unit that can affect the result
    deltas: Floats  # like values, plus a row of zeros: the slope of activation × noise, then × the loss gradient
    threshold: np.uint32  # these three describe the noise; see `masks`
    gain: np.float32
    gaussian: bool
    test_gain: np.float32  # what stands in for the noise when predicting


class Parameters(NamedTuple):
    """Weights or biases, as (tiles, rows, tile width), with the optimiser's two moments."""

    values: Floats
    velocity: Floats
    variance: Floats


class Layer(NamedTuple):
    """The connections between two levels. A true weight is the stored one times its column's scale."""

    below: Units
    above: Units
    weights: Parameters
    bias: Parameters
    scale: Floats  # (padded outputs,): max-norm and lazy decay shrink this, which saves a sweep
    squares: Floats  # (blocks, padded outputs): each block's share of the columns' squared norms
    rate_factor: float
    max_norm: float  # 0 for none


def frozen(array: ArrayLike, dtype: type) -> np.ndarray:
    """Always read-only, contiguous and aligned: Numba would compile again for each other kind of array."""
    view: np.ndarray = np.asarray(array, dtype, order="C")
    view = view.view() if view.flags.aligned else view.copy()
    view.flags.writeable = False
    return view


class Rows(NamedTuple):
    """A data set, either dense or CSR, whose unused arrays are empty."""

    dense: Floats = frozen(np.empty((0, 0)), np.float32)
    indptr: NDArray[np.int64] = frozen([], np.int64)
    indices: NDArray[np.int32] = frozen([], np.int32)
    data: Floats = frozen([], np.float32)
    labels: NDArray[np.int32] = frozen([], np.int32)  # (rows,), for a loss that takes class numbers
    targets: Floats = frozen(np.empty((0, 0)), np.float32)  # (rows, outputs), for the other losses
    weights: Floats = frozen([], np.float32)


class Entries(NamedTuple):
    """One batch of wide sparse input: its surviving entries, listed by example and linked by input.

    For any other input, all of these are empty.
    """

    starts: NDArray[np.int64]  # (examples + 1,)
    inputs: NDArray[np.uint32]
    examples: NDArray[np.uint32]
    values: Floats
    first: NDArray[np.int64]  # (inputs,): the input's first entry, or -1
    following: NDArray[np.int64]  # the same input's next entry, or -1
    seen: NDArray[np.uint32]  # the inputs that have an entry
    n_seen: NDArray[np.int64]  # (1,)


class Listing(NamedTuple):
    """The lists that `Scratch` holds for one block: one for each input, within each group of examples."""

    n_inputs: int
    batch_size: int
    group_size: int
    n_dense_terms: int  # what multiplying a dense block out takes, for each output
    is_dense: bool  # then there are no lists, and the block is multiplied out


class Scratch(NamedTuple):
    """A thread's own space: chiefly, for each input of one block, the examples in which it survived."""

    inputs: NDArray[np.int64]  # (BLOCK,)
    words: Words  # (examples / BLOCK + 1, BLOCK): each input's survivor bits, and a row for some outputs'
    bounds: NDArray[np.int64]  # where each list starts in the next three
    examples: NDArray[np.uint32]
    values: Floats
    listed_gradients: Floats  # of the loss, with respect to those values
    weight_gradients: Floats  # (BLOCK, WIDE): a block's in one tile, kept from one group of examples to the next
    transposed: Floats  # (WIDE, BLOCK): a dense block's weights in one tile, or their gradients
    dense_gradients: Floats  # (examples, BLOCK): of the loss, with respect to a dense block's inputs


class Rule(NamedTuple):
    """The optimiser and the penalties on weights."""

    adam: bool
    momentum: float
    beta_2: float
    l2: float
    weight_decay: float
    l1: float
    lazy: bool  # update only those rows of the first layer that the batch uses


class Job(NamedTuple):
    """What one call of the kernel does."""

    mode: int
    order: RowNumbers  # the rows to go through
    batch_size: int
    seed: np.uint64
    first_step: int
    loss: int  # a code from `losses.LOSSES`
    rates: Doubles  # the learning rate of each step
    results: Floats  # (rows, outputs) when predicting; (rows, 1), the losses, when training
    n_threads: int
    quantile: float = 0.5  # of the pinball loss


class Batch(NamedTuple):
    """Where a job stands."""

    mode: int
    seed: np.uint64
    step: int
    start: int  # in the job's order
    size: int
    rate: float

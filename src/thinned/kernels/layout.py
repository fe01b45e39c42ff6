"""The arrays that the kernels work on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from thinned._support.types import Floats

BLOCK = 64  # inputs per block: one word of survivor bits, and a piece of weights that fits in L1
ROWS = 4  # that share a load in a dense product, or the shuffles that finish their dot products in a listed one
IDENTITY, RELU, LOGISTIC, TANH = range(4)
TRAIN, PREDICT, SAMPLE = range(3)  # SAMPLE passes all rows through one and the same thinned net
SQUARED_ERROR, BINARY_ENTROPY, SOFTMAX_ENTROPY = range(3)


class Units(NamedTuple):
    """One batch at one level of the net: the inputs, a hidden layer or the outputs."""

    level: int  # 0 for the net's inputs
    size: int
    activation: int
    values: Floats  # (examples, padded size), after the activation and the noise
    survivors: NDArray[np.uint64]  # (blocks, examples): a bit for each unit that can affect the result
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


class Rows(NamedTuple):
    """A data set, either dense or CSR, whose unused arrays are empty."""

    dense: Floats
    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    data: Floats
    labels: NDArray[np.int32]  # for softmax
    targets: Floats  # (rows, outputs), for the other losses
    weights: Floats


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
    group_size: int  # 0 where there are no lists, as the block is multiplied out
    n_dense_terms: int  # for each output, if it is


class Scratch(NamedTuple):
    """A thread's own space: chiefly, for each input of one block, the examples in which it survived."""

    noise: Floats  # (units,): one example's
    inputs: NDArray[np.int64]  # (BLOCK,)
    words: NDArray[np.uint64]  # (examples / BLOCK + 1, BLOCK): each input's survivor bits, and a row for some outputs'
    bounds: NDArray[np.int64]  # where each list starts in the next three
    examples: NDArray[np.uint32]
    values: Floats
    gradients: Floats  # of the loss, with respect to those values
    partial: Floats  # (BLOCK, WIDE): the weights' gradients, from one group of examples to the next
    transposed: Floats  # (WIDE, BLOCK): a dense block's weights in one tile, or their gradients
    by_example: Floats  # (examples, BLOCK): a dense block's `gradients`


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
    order: NDArray[np.int64]  # the rows to go through
    batch_size: int
    seed: np.uint64
    first_step: int
    loss: int
    rates: NDArray[np.float64]  # the learning rate of each step
    results: Floats  # (rows, outputs) when predicting; (rows, 1), the losses, when training
    n_threads: int


class Batch(NamedTuple):
    """Where a job stands."""

    mode: int
    seed: np.uint64
    step: int
    start: int  # in the job's order
    size: int
    rate: float

"""What lies between two layers of weights: ReLU with dropout, max-pooling, and changes of layout.

Each saves a byte for every output, from which its backward pass knows where the gradient goes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from thinned.kernels.jit import f32, inline, u32
from thinned.kernels.masks import example_key, noise_factor
from thinned.kernels.team import Counters
from thinned.kernels.vector import REGISTER, load, store, where_beats, where_equal, zeros
from thinned.torch.kernels.elements import Elements, copy_transposed, to_element, to_float
from thinned.torch.kernels.openmp import parallel, tasks

Bytes = NDArray[np.uint8]


class Mask(NamedTuple):
    """Example e keeps the units that the noise of `example_key(seed, step, layer, first + e)` keeps."""

    seed: np.uint64
    step: int
    layer: int
    first: int
    threshold: int
    gain: float


class Window(NamedTuple):
    """Of max-pooling, along one axis."""

    size: int
    stride: int
    padding: int


@parallel
def rectify(counters: Counters, member: int, sums: Elements, mask: Mask, out: Elements, is_kept: Bytes) -> None:
    """out = max(sums, 0) × mask, for arrays of shape (examples, units)."""
    threshold, gain = u32(mask.threshold), f32(mask.gain)
    for example in tasks(counters, len(sums)):
        key = example_key(mask.seed, mask.step, mask.layer, mask.first + example)
        source, target, kept = sums[example], out[example], is_kept[example]
        for i in range(len(source)):
            value = to_float(source[i])
            factor = noise_factor(key, i, threshold, gain, False) if threshold else gain
            keeps = (factor != 0) & (not value <= 0)  # NaN stays
            target[i], kept[i] = to_element(value * gain if keeps else f32(0), source[i]), keeps


@parallel
def unrectify(counters: Counters, member: int, gradient: Elements, is_kept: Bytes, gain: float, out: Elements) -> None:
    """out = gradient × gain where a unit was kept, and 0 elsewhere."""
    for example in tasks(counters, len(gradient)):
        source, target, kept = gradient[example], out[example], is_kept[example]
        for i in range(len(source)):
            value = to_float(source[i]) * f32(gain)
            target[i] = to_element(value if kept[i] else f32(0), source[i])


@inline
def _taps(window: Window, position: int, size: int) -> range:
    """Those of the window at an output position that lie within an axis of that size."""
    start = position * window.stride - window.padding
    return range(max(-start, 0), min(window.size, size - start))


@parallel
def pool(
    counters: Counters, member: int, images: Elements, down: Window, across: Window, out: Elements, winners: Bytes
) -> None:
    """The maximum of each window, and the first tap (i × width + j) that has it.

    All are (images, height, width, channels). The last register of channels may overlap the one before.
    """
    _, height, width, n_channels = images.shape
    for image in tasks(counters, len(images)):
        for y in range(out.shape[1]):
            rows, top = _taps(down, y, height), y * down.stride - down.padding
            for x in range(out.shape[2]):
                columns, left = _taps(across, x, width), x * across.stride - across.padding
                for start in range(0, n_channels, REGISTER):
                    c = min(start, n_channels - REGISTER)
                    best = zeros(REGISTER) - np.inf
                    winner = zeros(REGISTER) + (rows.start * across.size + columns.start)
                    for i in rows:
                        for j in columns:
                            value = load(images, (image, top + i, left + j, c), best)
                            winner = where_beats(value, best, i * across.size + j, winner)
                            best = where_beats(value, best, value, best)
                    store(out, (image, y, x, c), best)
                    store(winners, (image, y, x, c), winner)


@inline
def _covering(window: Window, position: int, n_outputs: int) -> range:
    """The output positions whose window covers an input position."""
    padded = position + window.padding
    return range(max((padded - window.size) // window.stride + 1, 0), min(padded // window.stride + 1, n_outputs))


@parallel
def unpool(
    counters: Counters, member: int, gradient: Elements, winners: Bytes, down: Window, across: Window, out: Elements
) -> None:
    """Each pixel gets the gradients of the windows that it won."""
    _, height, width, n_channels = out.shape
    for image in tasks(counters, len(out)):
        for row in range(height):
            ys = _covering(down, row, gradient.shape[1])
            for column in range(width):
                xs = _covering(across, column, gradient.shape[2])
                for start in range(0, n_channels, REGISTER):
                    c, total = min(start, n_channels - REGISTER), zeros(REGISTER)
                    for y in ys:
                        for x in xs:
                            i, j = row + down.padding - y * down.stride, column + across.padding - x * across.stride
                            winner = load(winners, (image, y, x, c), total)
                            total += where_equal(load(gradient, (image, y, x, c), total), winner, i * across.size + j)
                    store(out, (image, row, column, c), total)


@parallel
def transpose_each(counters: Counters, member: int, source: Elements, out: Elements) -> None:
    """out[e] = source[e].T, which moves the channels of images from first to last, or back."""
    for example in tasks(counters, len(source)):
        copy_transposed(source[example], out[example], source.shape[1], source.shape[2])

"""Choosing how numeric columns are scaled."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from thinned.data.columns.block import Block
from thinned.data.columns.numbers import BINARY, LINEAR, SOFT, Numbers, soften
from thinned.kernels.jit import kernel

MANY_COLUMNS = 100  # from this many columns on, a table may be an image or a bag of words
_HAT_BUDGET, _FEWEST_KNOTS, _MOST_KNOTS = 2000, 4, 56
_LONG_TAIL = 10  # the largest value over the typical one; both scalings learn equally well there


class Extent(NamedTuple):
    """What one pass over all rows tells about each column."""

    low: np.ndarray
    high: np.ndarray
    gaps: np.ndarray  # as a share of the rows
    density: np.ndarray  # the share of non-zeros

    @property
    def peak(self) -> np.ndarray:
        """The largest size."""
        return np.maximum(-self.low, self.high).clip(0)

    def take(self, columns: np.ndarray) -> Extent:
        return Extent(*(array[columns] for array in self))


def measure(chunks: Iterable[np.ndarray], shape: tuple[int, int]) -> Extent:
    low, high = np.full(shape[1], np.inf), np.full(shape[1], -np.inf)
    gaps, filled = np.zeros((2, shape[1]))
    for chunk in chunks:
        _extend_extent(chunk, low, high, gaps, filled)
    return Extent(low, high, gaps / shape[0], filled / shape[0])


def is_mostly_zeros(extent: Extent) -> bool:
    """Whether the columns are like word counts, which centring would only fill in."""
    return _may_keep_zeros(extent) and bool(extent.density[extent.high > extent.low].max() <= 0.5)


def are_pixels(extent: Extent, block: Block) -> bool:
    """Whether the columns share one range that starts near zero, and gain nothing by hats."""
    if not _may_keep_zeros(extent):
        return False
    varying = extent.take(extent.high > extent.low)
    top = np.quantile(varying.high, 0.95, method="lower")  # so that a few odd cells don't count
    starts_near_zero = np.quantile(varying.low, 0.05) >= 0 and np.median(varying.low) <= top / 8
    if not (starts_near_zero and np.median(varying.high) >= top / 2):
        return False
    sample = np.nan_to_num(block.sample(256))
    has_long_tail = top > _LONG_TAIL * np.median(sample[sample > 0]) if sample.max() > 0 else False
    if top == 255 or (len(extent.low) > _HAT_BUDGET // _FEWEST_KNOTS and not has_long_tail):
        return True
    centred = sample - sample.mean(axis=0)
    return bool((centred[:, 1:] * centred[:, :-1]).sum() > 0.5 * np.square(centred).sum())  # neighbours are alike


def _may_keep_zeros(extent: Extent) -> bool:
    return len(extent.low) >= MANY_COLUMNS and extent.gaps.mean() < 1e-3 and bool((extent.high > extent.low).any())


def fit_linear(peak: np.ndarray) -> Numbers:
    """One scale for all columns, but for those far from the rest, which get their own. `peak` is each one's largest."""
    typical = np.quantile(peak[peak > 0], 0.5, method="lower") if (peak > 0).any() else 1.0
    apart = (peak > 20 * typical) | ((peak > 0) & (peak < typical / 1000))
    return _keeping_zeros(np.where(apart, peak, peak[~apart].max(initial=typical)), LINEAR)


def fit_sparse(matrix: sparse.csr_array) -> Numbers:
    """Zeros stay zeros. Where the largest values would dwarf the others, each column is clipped smoothly."""
    sizes, width = np.abs(matrix.data.astype(float, copy=False)), matrix.shape[1]
    columns, sizes = matrix.indices[sizes > 0], sizes[sizes > 0]
    peak = sparse_peak(matrix)
    linear = fit_linear(peak)
    if not len(sizes):
        return linear
    # Weights that end at 1, such as tf-idf's, differ between columns on purpose: only a column's own tail counts.
    reach = peak if peak.max() <= 1 else linear.scale
    log_sizes = np.log(sizes)
    if np.mean(np.log(reach[columns]) - log_sizes) < np.log(_LONG_TAIL):
        return linear
    counts = np.bincount(columns, minlength=width)
    log_typical = np.where(counts, np.bincount(columns, log_sizes, width) / np.maximum(counts, 1), log_sizes.mean())
    # A scale below the typical value sets the small ones well apart from zero. A half to one spread did best.
    spread = np.sqrt(np.mean(np.square(log_sizes - log_typical[columns])))
    return _keeping_zeros(np.exp(log_typical - 0.75 * spread), SOFT)


def sparse_peak(matrix: sparse.csr_array) -> np.ndarray:
    peak = np.zeros(matrix.shape[1])
    np.fmax.at(peak, matrix.indices, np.abs(matrix.data.astype(float, copy=False)))
    return peak


def _keeping_zeros(scale: np.ndarray, squash: int) -> Numbers:
    zeros = np.zeros(len(scale))
    return Numbers.of(zeros, scale, zeros + squash, zeros, zeros, zeros, np.zeros((len(scale), 0)))


def default_knots(n_rows: int, n_columns: int, for_ramps: bool) -> int:
    """Within a budget of about 2,000 hats for the whole table. Unlike a ramp, a hat needs rows of its own."""
    wanted = _MOST_KNOTS if for_ramps else int(np.clip(round(n_rows ** (1 / 3)), _FEWEST_KNOTS, 32))
    knots = min(wanted, _HAT_BUDGET // max(n_columns, 1))
    return knots if knots >= _FEWEST_KNOTS else 0


def fit_robust(sample: np.ndarray, extent: Extent, knots: int, bare: np.ndarray, are_codes: np.ndarray) -> Numbers:
    """Fit columns that vary, on a sample of their rows; ``bare`` ones get neither hats nor an indicator."""
    n = sample.shape[1]
    centre, scale, squash, fill = extent.low.copy(), extent.high - extent.low, np.full(n, BINARY), extent.low.copy()
    all_knots = [np.empty(0)] * n
    for j, column in enumerate(sample.T):
        values = np.sort(column[~np.isnan(column)])
        if len(values) == 0:
            continue
        lower, fill[j], upper = np.quantile(values, [0.25, 0.5, 0.75])
        if ((values == extent.low[j]) | (values == extent.high[j])).all():
            continue
        # Where most values are equal, the typical distance of the others takes the place of the quartiles'.
        distances = np.abs(values[values != fill[j]] - fill[j])
        centre[j], squash[j] = fill[j], SOFT
        scale[j] = upper - lower or (np.median(distances) if len(distances) else scale[j])
        if knots and not bare[j]:
            z = np.unique(soften(((values if are_codes[j] else _knot_values(values, knots)) - centre[j]) / scale[j]))
            all_knots[j] = z if len(z) > 1 else z[:0]
    n_knots = np.array([len(z) for z in all_knots], int)
    positions = np.zeros((n, n_knots.max(initial=0)))
    for j, z in enumerate(all_knots):
        positions[j, : len(z)] = z
    return Numbers.of(centre, scale, squash, fill, (extent.gaps > 0) & ~bare, n_knots, positions)


def _knot_values(values: np.ndarray, knots: int) -> np.ndarray:
    distinct = np.unique(values)
    knots = min(knots, max(6, len(distinct) // 3))  # a hat for each value of a rating would forget their order
    levels = np.linspace(0, 1, knots)
    if len(distinct) <= knots:
        return distinct
    chosen = np.unique(np.quantile(values, levels, method="nearest"))
    # One very common value, such as an amount of zero, would otherwise take most of the knots.
    return chosen if len(chosen) > knots / 2 else np.quantile(distinct, levels, method="nearest")


@kernel
def _extend_extent(values: np.ndarray, low: np.ndarray, high: np.ndarray, gaps: np.ndarray, filled: np.ndarray) -> None:
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            x = values[i, j]
            low[j] = x if x < low[j] else low[j]
            high[j] = x if x > high[j] else high[j]
            gaps[j] += x != x
            filled[j] += x != 0

"""Numeric columns, encoded as one block: a scaled value, hat functions and a gap indicator for each."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from thinned.jit import kernel

SOFT, BINARY, LINEAR = 0, 1, 2  # what follows scaling: a smooth clip, a clip to [0, 1], nothing
WIDE = 100  # from this many columns on, a table may be an image or a bag of words


class Numbers(NamedTuple):
    """With z = squash((x - centre) / scale), column j becomes z, then a hat for each knot, then its gap indicator."""

    centre: np.ndarray
    scale: np.ndarray
    squash: np.ndarray
    fill: np.ndarray  # stands in for a gap in a column without an indicator
    flags_gaps: np.ndarray
    n_knots: np.ndarray
    knots: np.ndarray  # (columns, most knots): ascending values of z, padded

    @property
    def widths(self) -> np.ndarray:
        return 1 + self.n_knots + self.flags_gaps

    @property
    def keeps_zeros(self) -> bool:
        return bool(len(self.squash) and self.squash[0] == LINEAR)

    def note(self, j: int) -> str:
        start = {SOFT: "scaled", BINARY: "two values, as 0 and 1", LINEAR: "scaled, zeros kept"}[int(self.squash[j])]
        return start + f", {self.n_knots[j]} knots" * bool(self.n_knots[j]) + ", gaps flagged" * int(self.flags_gaps[j])

    def validate(self, n_columns: int) -> None:
        for (name, array), dtype in zip(self._asdict().items(), DTYPES, strict=True):
            if array.dtype != dtype or array.ndim != 1 + (name == "knots") or len(array) != n_columns:
                raise ValueError(f"{name} is {array.dtype} {array.shape}; expected {n_columns} rows of {dtype}")
            if not np.isfinite(array).all():
                raise ValueError(f"{name} is not finite")
        used = np.arange(1, self.knots.shape[1]) < self.n_knots[:, None]
        fits = (self.n_knots == 0) | ((self.n_knots >= 2) & (self.n_knots <= self.knots.shape[1]))
        if not (fits.all() and (np.diff(self.knots)[used] > 0).all()):
            raise ValueError("the knots don't ascend, or don't match their counts")
        linear = (self.squash == LINEAR) & (self.widths == 1) & (self.centre == 0)
        if (self.scale <= 0).any() or not (linear.all() or np.isin(self.squash, (SOFT, BINARY)).all()):
            raise ValueError("a scale or a squash is out of range")


DTYPES = ("float64", "float64", "uint8", "float64", "uint8", "int64", "float64")


class Extent(NamedTuple):
    """What one pass over all rows tells about each column."""

    low: np.ndarray
    high: np.ndarray
    has_gaps: np.ndarray
    density: np.ndarray  # the share of non-zeros

    def take(self, columns: np.ndarray) -> "Extent":
        return Extent(*(array[columns] for array in self))


def measure(chunks: Iterable[np.ndarray], shape: tuple[int, int]) -> Extent:
    low, high, gaps, filled = np.full(shape[1], np.inf), np.full(shape[1], -np.inf), *np.zeros((2, shape[1]))
    for chunk in chunks:
        _widen(chunk, low, high, gaps, filled)
    return Extent(low, high, gaps > 0, filled / shape[0])


def measure_sparse(matrix: sparse.csr_array) -> Extent:
    low, high = np.zeros((2, matrix.shape[1]))
    data = matrix.data.astype(float, copy=False)
    np.fmin.at(low, matrix.indices, data)
    np.fmax.at(high, matrix.indices, data)
    return Extent(
        low, high, np.zeros(len(low), bool), np.bincount(matrix.indices, minlength=len(low)) / matrix.shape[0]
    )


def zeros_matter(extent: Extent) -> bool:
    """Whether the columns are like pixels or word counts, which centring would only blur and fill in."""
    varying = extent.take(extent.high > extent.low)
    if len(extent.low) < WIDE or extent.has_gaps.any() or len(varying.low) == 0:
        return False
    top = varying.high.max()
    one_range = varying.low.min() >= 0 and np.median(varying.low) <= top / 8 and np.median(varying.high) >= top / 2
    return bool(one_range or varying.density.max() <= 0.5)


def fit_linear(extent: Extent) -> Numbers:
    """One scale for all columns, but for those far from the rest, which get their own."""
    peak = np.maximum(-extent.low, extent.high)
    typical = np.quantile(peak[peak > 0], 0.5, method="lower") if peak.any() else 1.0
    apart = (peak > 20 * typical) | ((peak > 0) & (peak < typical / 1000))
    scale = np.where(apart, peak, peak[~apart].max(initial=typical))
    zeros = np.zeros(len(peak))
    return _typed(zeros, scale, zeros + LINEAR, zeros, zeros, zeros, np.zeros((len(peak), 0)))


def default_knots(n_rows: int, n_columns: int) -> int:
    """The cube root of the rows, within a budget of about 2,000 hats for the whole table."""
    knots = min(int(np.clip(round(n_rows ** (1 / 3)), 4, 32)), 2000 // max(n_columns, 1))
    return knots if knots >= 4 else 0


def fit_robust(sample: np.ndarray, extent: Extent, knots: int, bare: np.ndarray) -> Numbers:
    """Fit columns that vary, on a sample of their rows; ``bare`` ones get neither hats nor an indicator."""
    n = sample.shape[1]
    centre, scale, squash, fill = extent.low.copy(), extent.high - extent.low, np.full(n, BINARY), extent.low.copy()
    n_knots, positions = np.zeros(n, int), np.zeros((n, knots))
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
            z = np.clip((_knot_values(values, knots) - centre[j]) / scale[j], -1e6, 1e6)
            z = np.unique(z / np.sqrt(1 + (z / 3) ** 2))
            if len(z) > 1:
                n_knots[j], positions[j, : len(z)] = len(z), z
    return _typed(centre, scale, squash, fill, extent.has_gaps & ~bare, n_knots, positions)


def _knot_values(values: np.ndarray, knots: int) -> np.ndarray:
    distinct = np.unique(values)
    knots = min(knots, max(6, len(distinct) // 3))  # a hat for each value of a rating would forget their order
    levels = np.linspace(0, 1, knots)
    if len(distinct) <= knots:
        return distinct
    chosen = np.unique(np.quantile(values, levels, method="nearest"))
    # One very common value, such as an amount of zero, would otherwise take most of the knots.
    return chosen if len(chosen) > knots / 2 else np.quantile(distinct, levels, method="nearest")


def _typed(*arrays: np.ndarray) -> Numbers:
    return Numbers(*(np.array(array, dtype) for array, dtype in zip(arrays, DTYPES, strict=True)))


@kernel
def _widen(values: np.ndarray, low: np.ndarray, high: np.ndarray, gaps: np.ndarray, filled: np.ndarray) -> None:
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            x = values[i, j]
            low[j] = x if x < low[j] else low[j]
            high[j] = x if x > high[j] else high[j]
            gaps[j] += x != x
            filled[j] += x != 0


@kernel
def encode_rows(
    values: np.ndarray, numbers: Numbers, ones: np.ndarray, ends: np.ndarray, indices: np.ndarray, data: np.ndarray
) -> None:
    """List each row's non-zeros: those of its numbers, then a 1 at each feature in ``ones`` that isn't negative.

    ``indices`` and ``data`` need room for three entries per number and one per 1. A zero is written like any
    other value and then overwritten, which costs less than a branch that can't be predicted.
    """
    centre, scale, squash, fill, flags_gaps, n_knots, knots = numbers
    n = 0
    for i in range(values.shape[0]):
        stop = 0
        for j in range(values.shape[1]):
            start, stop = stop, stop + 1 + n_knots[j] + flags_gaps[j]
            x = values[i, j]
            if x != x:
                if flags_gaps[j]:
                    indices[n], data[n] = stop - 1, 1.0
                    n += 1
                    continue
                x = fill[j]
            z = min(max((x - centre[j]) / scale[j], -1e6), 1e6)
            if squash[j] == SOFT:
                z /= np.sqrt(1 + (z / 3) ** 2)
            elif squash[j] == BINARY:
                z = min(max(z, 0.0), 1.0)
            indices[n], data[n] = start, z
            n += data[n] != 0
            if n_knots[j]:
                left = 0
                for k in range(1, n_knots[j] - 1):
                    left += knots[j, k] <= z
                share = min(max((z - knots[j, left]) / (knots[j, left + 1] - knots[j, left]), 0.0), 1.0)
                indices[n], data[n] = start + 1 + left, 1 - share
                n += data[n] != 0
                indices[n], data[n] = start + 2 + left, share
                n += data[n] != 0
        for feature in ones[i]:
            indices[n], data[n] = feature, 1.0
            n += feature >= 0
        ends[i] = n


@kernel
def scatter_rows(ends: np.ndarray, indices: np.ndarray, data: np.ndarray, out: np.ndarray) -> None:
    """Write the rows that `encode_rows` listed into zeroed dense rows."""
    start = 0
    for i in range(len(out)):
        for k in range(start, ends[i]):
            out[i, indices[k]] = data[k]
        start = ends[i]

"""Numeric columns, encoded as one block: a scaled value, hat functions and a gap indicator for each."""

from typing import NamedTuple

import numpy as np

from thinned.kernels.jit import kernel

SOFT, BINARY, LINEAR = 0, 1, 2  # what follows scaling: a smooth clip, a clip to [0, 1], nothing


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
        """Whether each column is one feature, which is zero where the column is."""
        is_unshifted = (self.widths == 1) & (self.centre == 0) & (self.fill == 0)
        return bool(len(self.squash) and (is_unshifted & (self.squash != BINARY)).all())

    @property
    def is_linear(self) -> bool:
        return bool(len(self.squash) and self.squash[0] == LINEAR)

    @classmethod
    def of(cls, *arrays: np.ndarray) -> Numbers:
        return cls(*(np.array(array, dtype) for array, dtype in zip(arrays, DTYPES, strict=True)))

    def note(self, j: int) -> str:
        parts = [{SOFT: "scaled", BINARY: "two values, as 0 and 1", LINEAR: "scaled, zeros kept"}[int(self.squash[j])]]
        if self.n_knots[j]:
            parts.append(f"{self.n_knots[j]} knots")
        if self.flags_gaps[j]:
            parts.append("gaps flagged")
        return ", ".join(parts)

    def validate(self, n_columns: int) -> None:
        for (name, array), dtype in zip(self._asdict().items(), DTYPES, strict=True):
            if array.dtype != dtype or array.ndim != (2 if name == "knots" else 1) or len(array) != n_columns:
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


def soften(z: np.ndarray) -> np.ndarray:
    """The smooth clip, towards ±3."""
    z = np.clip(z, -1e6, 1e6)
    return z / np.sqrt(1 + (z / 3) ** 2)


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
                left, span = 0, n_knots[j] - 1
                while span > 1:  # a binary search without a branch
                    half = span // 2
                    left += half * (knots[j, left + half] <= z)
                    span -= half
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

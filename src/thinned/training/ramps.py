"""Ramps: the ordered encoding of numbers on which a table's nets train.

A hat knows nothing of its neighbours. A ramp rises from 0 to 1 between two knots and stays there, so a net learns what
changes at each threshold, and its penalties favour effects that change little. Ramps are sums of hats. So the trained
first layer is folded back onto the encoder's features, and prediction, files and export need no ramps.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from thinned._support.types import Doubles, Matrix
from thinned.data import Encoder
from thinned.engines import Examples
from thinned.nets.network import Network

_GAP_GAIN = 3.0  # a gap is one feature among a column's many, and often its most telling
_CORNERS_OF_A_CODE = 8
_ROWS_AT_ONCE = 8192


@dataclass(frozen=True, eq=False)
class Ramps:
    """The rows of a table in the features that a net trains on: X @ `basis`."""

    data: Examples
    encoder: Encoder
    gain: float
    most_corners: int

    @cached_property
    def basis(self) -> sparse.csr_array:
        """Of shape (the encoder's features, training features). Categories and words stay as they are."""
        blocks = list(self._numeric_blocks())
        if n_others := self.encoder.width - int(self.encoder.numbers.widths.sum()):
            blocks.append(sparse.eye_array(n_others))
        return sparse.csr_array(sparse.block_diag(blocks), dtype=np.float32)

    @cached_property
    def columns(self) -> np.ndarray:
        """The column of X that each training feature comes from."""
        by_feature = self.basis.tocsc()
        return self.encoder.output_columns[by_feature.indices[by_feature.indptr[:-1]]]

    @cached_property
    def examples(self) -> Examples:
        X = self.data.X
        parts = [sparse.csr_array(X[i : i + _ROWS_AT_ONCE]) @ self.basis for i in range(0, X.shape[0], _ROWS_AT_ONCE)]
        return replace(self.data, X=_joined(parts))

    def folded(self, network: Network) -> Network:
        """The same function of the encoder's features."""
        return replace(network, weights=[self.basis @ network.weights[0], *network.weights[1:]])

    def _numeric_blocks(self) -> Iterator[sparse.coo_array]:
        """For each number: its value, its ramps, its hats if it is a code, and its gap."""
        numbers, X = self.encoder.numbers, self.data.X
        totals = np.asarray(X.sum(axis=0, dtype=np.float64)).ravel()
        starts = np.cumsum(numbers.widths) - numbers.widths
        for j, (start, n_knots) in enumerate(zip(starts, numbers.n_knots, strict=True)):
            yield sparse.coo_array([[1.0]])
            if n_knots:
                counts, is_code = totals[start + 1 : start + 1 + n_knots], self.encoder.are_codes[j]
                ramps = self.gain * _ramps(counts, min(n_knots, _CORNERS_OF_A_CODE if is_code else self.most_corners))
                yield sparse.hstack([sparse.coo_array(ramps), sparse.eye_array(n_knots, n_knots if is_code else 0)])
            if numbers.flags_gaps[j]:
                yield sparse.coo_array([[_GAP_GAIN]])


def _ramps(counts: Doubles, n_corners: int) -> Doubles:
    """Each ramp's height at each knot, less its mean over the rows. `counts` are the rows at each knot.

    The more ramps, the lower each is, so that a column counts as much with any number of them.
    """
    corners = np.linspace(0, len(counts) - 1, n_corners).round()
    heights = np.clip((np.arange(len(counts))[:, None] - corners[:-1]) / np.diff(corners), 0, 1)
    return (heights - counts @ heights / (counts.sum() or 1)) / np.sqrt(n_corners - 1)


def _joined(parts: list[sparse.csr_array]) -> Matrix:
    """Dense where that takes less memory."""
    if 2 * parts[0].nnz > np.prod(parts[0].shape):
        return np.concatenate([parts.pop(0).toarray() for _ in range(len(parts))])
    return sparse.vstack([part.sorted_indices() for part in parts], format="csr")

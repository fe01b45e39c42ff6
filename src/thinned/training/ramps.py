"""Ramps: the ordered encoding of numbers on which a table's nets train.

A hat knows nothing of its neighbours. A ramp rises from 0 to 1 between two knots and stays there, so a net learns what
changes at each threshold, and its penalties favour effects that change little. Ramps are sums of hats. So the trained
first layer is folded back onto the encoder's features, and prediction, files and export need no ramps.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain

import numpy as np
from scipy import sparse

from thinned._support import spill
from thinned._support.csr import row_spans, stacked
from thinned._support.types import Doubles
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
    gain: float  # 0 gives hats between the corners
    most_corners: int  # of the ramps, chosen among the knots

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
        """Dense where that takes less memory. The product is taken in parts, as CSR would double a dense one."""
        X, starts = self.data.X, range(0, len(self.data), _ROWS_AT_ONCE)
        parts = (sparse.csr_array(X[start : start + _ROWS_AT_ONCE]) @ self.basis for start in starts)
        first, shape = next(parts), (len(self.data), self.basis.shape[1])
        if 2 * first.nnz < np.prod(first.shape):
            return replace(self.data, X=stacked((part.sorted_indices() for part in chain([first], parts)), shape))
        dense = spill.zeros(shape, np.float32)
        for start, part in zip(starts, chain([first], parts), strict=True):
            dense[start : start + _ROWS_AT_ONCE] = part.toarray()
        return replace(self.data, X=dense)

    def for_other_data(self) -> Callable[[Examples], Ramps]:
        return partial(Ramps, encoder=self.encoder, gain=self.gain, most_corners=self.most_corners)

    def folded(self, network: Network) -> Network:
        """The same function of the encoder's features."""
        return replace(network, weights=[self.basis @ network.weights[0], *network.weights[1:]])

    def _numeric_blocks(self) -> Iterator[sparse.coo_array]:
        """For each number: its value, its ramps, its hats if it is a code, and its gap."""
        numbers, X = self.encoder.numbers, self.data.X
        parts = [X] if isinstance(X, np.ndarray) else (X[rows] for rows in row_spans(X))  # SciPy copies to sum
        totals = np.asarray(sum(part.sum(axis=0, dtype=np.float64) for part in parts))
        starts = np.cumsum(numbers.widths) - numbers.widths
        for j, (start, n_knots) in enumerate(zip(starts, numbers.n_knots, strict=True)):
            yield sparse.coo_array([[1.0]])
            if n_knots:
                yield self._block(totals[start + 1 : start + 1 + n_knots], self.encoder.are_codes[j])
            if numbers.flags_gaps[j]:
                yield sparse.coo_array([[_GAP_GAIN]])

    def _block(self, counts: Doubles, is_code: bool) -> sparse.coo_array:
        """The height of one number's features at each of its knots. `counts` are the rows at those."""
        n_knots = len(counts)
        corners = np.linspace(
            0, n_knots - 1, min(n_knots, _CORNERS_OF_A_CODE if is_code else self.most_corners)
        ).round()
        ramps = np.clip((np.arange(n_knots)[:, None] - corners[:-1]) / np.diff(corners), 0, 1)
        if self.gain:  # the more ramps, the lower each is, so that a column counts as much with any number of them
            heights = self.gain * (ramps - counts @ ramps / (counts.sum() or 1)) / np.sqrt(len(corners) - 1)
        else:
            heights = -np.diff(ramps, prepend=1, append=0)  # a hat is one ramp less the next
        return sparse.hstack([sparse.coo_array(heights), sparse.eye_array(n_knots, n_knots if is_code else 0)])

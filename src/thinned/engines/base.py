"""What the training loop needs from an engine, and what it gives one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from thinned._support.hashing import Hashes, hash_rows
from thinned._support.types import Arrays, Floats, Matrix, RowNumbers
from thinned.kernels.rows import CheckedRows
from thinned.nets.losses import Loss
from thinned.nets.network import Net, Network


@dataclass(frozen=True, eq=False)
class Examples:
    """Encoded data. Targets are class numbers under softmax, and otherwise have a column per output."""

    X: Matrix
    targets: NDArray[Any]
    weights: Floats  # with a mean of 1
    loss: Loss
    n_outputs: int

    def __reduce__(self) -> tuple[type, tuple]:
        """Without what is cached, which would pickle X a second time."""
        return Examples, (self.X, self.targets, self.weights, self.loss, self.n_outputs)

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def checked(self) -> CheckedRows:
        return CheckedRows(self.X, self.targets, self.weights)

    @cached_property
    def row_hashes(self) -> Hashes:
        """Of the inputs."""
        return hash_rows(self.X)


class Engine(Protocol):
    """Trains one net. It knows arrays and a recipe: no files, frames, labels or epochs."""

    def train(self, data: Examples, rows: RowNumbers, rate_factors: NDArray[np.float64]) -> float:
        """Take a step on each batch of those rows, at its factor times the learning rates. Returns the mean loss."""

    def outputs(self, data: Examples, rows: RowNumbers) -> Floats:
        """The last layer's sums, with dropout off."""

    def load(self, network: Network) -> None:
        """Take the weights of a fully connected net of the same shape. The optimiser's state stays."""

    def network(self) -> Net:
        """A copy of the net as it stands."""

    def state(self) -> Arrays:
        """A copy of all that is needed to go on exactly from here."""

    def restore(self, state: Arrays) -> None: ...

"""All that a fit learns, and the predictions that follow from it. It needs no scikit-learn."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
from numpy.typing import NDArray

from thinned._support.seeds import derive_seed
from thinned._support.threads import thread_count
from thinned._support.types import Arrays, Doubles, Matrix, RowNumbers
from thinned.model.background import Background
from thinned.model.calibration import Calibration, LaterDates
from thinned.model.held_out import HeldOut, SeenRows
from thinned.model.inputs import InputEncoder
from thinned.model.targets import Classes, Targets
from thinned.nets.network import Net, Network
from thinned.settings import Recipe

HISTORY_COLUMNS = (
    "network",
    "epoch",
    "train_loss",
    "validation_loss",
    "train_error",
    "validation_error",
    "learning_rate",
)
SPREAD_SEEDS = range(16)  # of the masks that measure the dropout variance


@dataclass(frozen=True, eq=False)
class Model:
    """Its methods take encoded rows, from `encoder.transform`. Predictions have a column per class or per output."""

    recipe: Recipe
    encoder: InputEncoder
    targets: Targets
    networks: list[Net]
    history: Doubles  # a row per network and epoch, in HISTORY_COLUMNS
    best_epochs: list[int]
    states: list[Arrays | None]  # the engines', where training is to go on
    seed: int
    calibration: Calibration = field(default_factory=Calibration)
    later: LaterDates | None = None
    held_out: tuple[HeldOut, ...] = ()  # by the fit's own split, and then by date
    seen: SeenRows | None = None
    background: Background | None = None

    def __post_init__(self) -> None:
        for member, network in enumerate(self.networks):
            if network.encode != self.encoder.transform:
                self.networks[member] = replace(network, encode=self.encoder.transform)  # type: ignore[type-var]

    def only(self, member: int) -> "Model":
        """One of the networks, as a model of its own."""
        history = self.history[self.history[:, 0] == member]
        history[:, 0] = 0
        networks, best_epochs = [self.networks[member]], [self.best_epochs[member]]
        return replace(self, networks=networks, history=history, best_epochs=best_epochs, states=[None], seen=None)

    def with_network(self, network: Net | None) -> "Model":
        """To predict with another net in place of its own."""
        return replace(self, networks=[cast(Net, network)])

    def n_epochs(self, member: int) -> int:
        return int(np.count_nonzero(self.history[:, 0] == member))

    def at_best_epochs(self, column: str) -> list[float]:
        """A column of the history, for the weights that each network kept. One that finished no epoch is left out."""
        by_epoch = {(row[0], row[1]): row[HISTORY_COLUMNS.index(column)] for row in self.history.tolist()}
        return [by_epoch[kept] for kept in enumerate(self.best_epochs) if kept in by_epoch]

    def predict(self, X: Matrix, n_jobs: int | None = None) -> Doubles:
        """The networks' average, with dropout off."""
        first, *others = self.networks
        n_threads = self._n_threads(X, n_jobs)
        total = self.targets.predictions(first.outputs(X, n_threads))
        for network in others:
            total += self.targets.predictions(network.outputs(X, n_threads))
        return total / len(self.networks) if others else total

    def samples(self, X: Matrix, n_samples: int, seed: int, n_jobs: int | None = None) -> Iterator[Doubles]:
        """One thinned net's predictions at a time. The networks take turns."""
        n_networks, n_threads = len(self.networks), self._n_threads(X, n_jobs)
        streams = [
            network.samples(X, _sample_seeds(seed, range(member, n_samples, n_networks)), n_threads)
            for member, network in enumerate(self.networks)
        ]
        return (self.targets.predictions(next(streams[i % n_networks])) for i in range(n_samples))

    def dropout_variance(self, X: Matrix, n_jobs: int | None = None) -> Doubles:
        """How far a thinned net lies from its own whole net, squared and averaged. The masks are always the same."""
        total = np.zeros((X.shape[0], self.targets.n_outputs))
        n_threads = self._n_threads(X, n_jobs)
        for network in self.networks:
            whole = self.targets.predictions(network.outputs(X, n_threads))
            for outputs in network.samples(X, SPREAD_SEEDS, n_threads):
                total += np.square(self.targets.predictions(outputs) - whole)
        return total / (len(SPREAD_SEEDS) * len(self.networks))

    def sets(self, X: Matrix, probabilities: Doubles, coverage: float) -> NDArray[np.bool_]:
        """A classifier's conformal sets. They always hold the predicted labels."""
        sets = cast(Classes, self.targets).are_predicted(probabilities)
        for rows, calibration in self._calibrations(X):
            sets[rows] |= 1 - probabilities[rows] <= calibration.class_thresholds(coverage)
        return sets

    def std(self, X: Matrix, n_jobs: int | None = None) -> Doubles:
        """Of a regressor's errors."""
        variance = self.dropout_variance(X, n_jobs)
        std = np.zeros_like(variance)
        for rows, calibration in self._calibrations(X):
            std[rows] = np.maximum(std[rows], calibration.std(X[rows], variance[rows]))
        return std

    def intervals(self, X: Matrix, predictions: Doubles, coverage: float, n_jobs: int | None = None) -> Doubles:
        """A regressor's conformal intervals, of shape (rows, outputs, 2)."""
        self.calibration.threshold(coverage)  # so that a bad coverage is refused before the work
        variance = self.dropout_variance(X, n_jobs)
        lower, upper = np.full_like(variance, np.inf), np.full_like(variance, -np.inf)
        for rows, calibration in self._calibrations(X):
            low, high = calibration.bounds(predictions[rows], calibration.std(X[rows], variance[rows]), coverage)
            lower[rows], upper[rows] = np.minimum(lower[rows], low), np.maximum(upper[rows], high)
        return np.stack([lower, upper], axis=-1)

    def _calibrations(self, X: Matrix) -> Iterator[tuple[slice | RowNumbers, Calibration]]:
        """Each with the rows that it holds for. A row that is later than the training rows gets the wider of two."""
        yield slice(None), self.calibration
        if self.later and len(rows := np.flatnonzero(self.later.are_later(X))):
            yield rows, self.later.calibration

    def _n_threads(self, X: Matrix, n_jobs: int | None) -> int:
        """Counting the cores takes as long as a small net's pass over one row."""
        return 1 if X.shape[0] == 1 and isinstance(self.networks[0], Network) else thread_count(n_jobs)


def _sample_seeds(seed: int, numbers: Sequence[int]) -> Iterator[int]:
    return (derive_seed(seed, "sample", number) for number in numbers)

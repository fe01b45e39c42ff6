"""All that a fit learns, and the predictions that follow from it. It needs no scikit-learn."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from thinned._support.seeds import derive_seed
from thinned._support.threads import thread_count
from thinned._support.types import Arrays, Doubles, Matrix, RowNumbers
from thinned.model.calibration import Calibration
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
_SPREAD_SAMPLES = 16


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
    held_out: RowNumbers | None = None  # the rows of X that the first network never saw; not saved

    def __post_init__(self) -> None:
        for member, network in enumerate(self.networks):
            if network.encode != self.encoder.transform:
                self.networks[member] = replace(network, encode=self.encoder.transform)  # type: ignore[type-var]

    def only(self, member: int) -> "Model":
        """One of the networks, as a model of its own."""
        history = self.history[self.history[:, 0] == member]
        history[:, 0] = 0
        networks, best_epochs = [self.networks[member]], [self.best_epochs[member]]
        return replace(self, networks=networks, history=history, best_epochs=best_epochs, states=[None])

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
            for outputs in network.samples(X, range(_SPREAD_SAMPLES), n_threads):
                total += np.square(self.targets.predictions(outputs) - whole)
        return total / (_SPREAD_SAMPLES * len(self.networks))

    def sets(self, probabilities: Doubles, coverage: float) -> NDArray[np.bool_]:
        """A classifier's conformal sets. They always hold the predicted labels."""
        is_multilabel = isinstance(self.targets, Classes) and self.targets.is_multilabel
        is_predicted = probabilities > 0.5 if is_multilabel else probabilities == probabilities.max(1, keepdims=True)
        return (1 - probabilities <= self.calibration.threshold(coverage)) | is_predicted

    def std(self, X: Matrix, n_jobs: int | None = None) -> Doubles:
        """Of a regressor's errors."""
        if not len(self.calibration.noise):
            raise ValueError("this fit was interrupted before it measured its errors: call calibrate(X, y)")
        return np.sqrt(self.calibration.noise + self.calibration.gain * self.dropout_variance(X, n_jobs))

    def intervals(self, X: Matrix, coverage: float, n_jobs: int | None = None) -> Doubles:
        """A regressor's conformal intervals, of shape (rows, outputs, 2)."""
        margin = self.calibration.threshold(coverage) * self.std(X, n_jobs)
        centre = self.predict(X, n_jobs)
        return np.stack([centre - margin, centre + margin], axis=-1)

    def _n_threads(self, X: Matrix, n_jobs: int | None) -> int:
        """Counting the cores takes as long as a small net's pass over one row."""
        return 1 if X.shape[0] == 1 and isinstance(self.networks[0], Network) else thread_count(n_jobs)


def _sample_seeds(seed: int, numbers: Sequence[int]) -> Iterator[int]:
    return (derive_seed(seed, "sample", number) for number in numbers)

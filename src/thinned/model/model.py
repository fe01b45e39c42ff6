"""All that a fit learns, and the predictions that follow from it. It needs no scikit-learn."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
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
from thinned.nets.network import Net, Network, outputs_of_all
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

    recipes: list[Recipe]  # the weightiest first; each has as many of the networks, in that order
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
    shares: tuple[float, ...] = (1.0,)  # of the recipes in a prediction

    def __post_init__(self) -> None:
        for member, network in enumerate(self.networks):
            if network.encode != self.encoder.transform:
                self.networks[member] = replace(network, encode=self.encoder.transform)  # type: ignore[type-var]

    @property
    def recipe(self) -> Recipe:
        return self.recipes[0]

    @property
    def network_shares(self) -> tuple[float, ...]:
        return tuple(share / self._n_each for share in self.shares for _ in range(self._n_each))

    @property
    def network_recipes(self) -> list[Recipe]:
        return [recipe for recipe in self.recipes for _ in range(self._n_each)]

    @property
    def _n_each(self) -> int:
        return len(self.networks) // len(self.recipes)

    def members(self, part: int) -> range:
        """The numbers of the networks of `recipes[part]`."""
        return range(part * self._n_each, (part + 1) * self._n_each)

    def only(self, member: int) -> Model:
        """One of the networks, as a model of its own."""
        history = self.history[self.history[:, 0] == member]
        history[:, 0] = 0
        alone = self.with_networks([self.networks[member]], [self.network_recipes[member]])
        return replace(alone, history=history, best_epochs=[self.best_epochs[member]], states=[None], seen=None)

    def with_networks(
        self, networks: Sequence[Net], recipes: Sequence[Recipe], shares: Sequence[float] = (1.0,)
    ) -> Model:
        """To predict with other nets in place of its own."""
        return replace(self, networks=list(networks), recipes=list(recipes), shares=tuple(shares))

    def average(self, parts: Iterable[Doubles]) -> Doubles:
        """Of an array for each network, by their shares."""
        if len(self.recipes) > 1:
            return reduce(np.add, map(np.multiply, parts, self.network_shares, strict=True))
        return reduce(np.add, parts) / len(self.networks)

    def n_epochs(self, member: int) -> int:
        return int(np.count_nonzero(self.history[:, 0] == member))

    def at_best_epochs(self, column: str) -> float:
        """A column of the history, averaged over the weights that the networks kept. NaN if none finished an epoch."""
        by_epoch = {(row[0], row[1]): row[HISTORY_COLUMNS.index(column)] for row in self.history.tolist()}
        kept = [pair for pair in enumerate(self.best_epochs) if pair in by_epoch]
        shares = [self.network_shares[member] for member, _ in kept]
        return float(np.average([by_epoch[pair] for pair in kept], weights=shares)) if kept else math.nan

    def predict(self, X: Matrix, n_jobs: int | None = None) -> Doubles:
        """The networks' average, with dropout off."""
        n_threads = self._n_threads(X, n_jobs)
        if len(self.networks) == 1:
            return self.targets.predictions(self.networks[0].outputs(X, n_threads))
        return self.average(map(self.targets.predictions, outputs_of_all(self.networks, X, n_threads)))

    def samples(self, X: Matrix, n_samples: int, seed: int, n_jobs: int | None = None) -> Iterator[Doubles]:
        """One thinned net's predictions at a time. The networks take turns, by their shares."""
        turns, n_threads = self._turns(n_samples), self._n_threads(X, n_jobs)
        streams = [
            network.samples(X, _sample_seeds(seed, np.flatnonzero(turns == member).tolist()), n_threads)
            for member, network in enumerate(self.networks)
        ]
        return (self.targets.predictions(next(streams[member])) for member in turns)

    def dropout_variance(self, X: Matrix, n_jobs: int | None = None) -> Doubles:
        """How far a thinned net lies from its own whole net, squared and averaged. The masks are always the same."""
        n_threads, seeds = self._n_threads(X, n_jobs), self.spread_seeds

        def variance(network: Net) -> Doubles:
            whole = self.targets.predictions(network.outputs(X, n_threads))
            samples = map(self.targets.predictions, network.samples(X, seeds, n_threads))
            return reduce(np.add, (np.square(sample - whole) for sample in samples)) / len(seeds)

        return self.average(map(variance, self.networks))

    @property
    def spread_seeds(self) -> range:
        """Of the masks that measure the dropout variance. The recipes of a blend share the work."""
        return range(math.ceil(_SPREAD_SAMPLES / len(self.recipes)))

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

    def _turns(self, count: int) -> NDArray[np.intp]:
        """Which network gives each of that many samples: always the one that is furthest behind its share."""
        shares, taken, turns = np.array(self.network_shares), np.zeros(len(self.networks)), np.empty(count, np.intp)
        for turn in range(count):
            turns[turn] = np.argmin((taken + 0.5) / shares)
            taken[turns[turn]] += 1
        return turns

    def _n_threads(self, X: Matrix, n_jobs: int | None) -> int:
        """Counting the cores takes as long as a small net's pass over one row."""
        return 1 if X.shape[0] == 1 and isinstance(self.networks[0], Network) else thread_count(n_jobs)


def _sample_seeds(seed: int, numbers: Sequence[int]) -> Iterator[int]:
    return (derive_seed(seed, "sample", number) for number in numbers)

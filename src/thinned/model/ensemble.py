"""Predictions from one or more fitted nets: their average, and their Monte-Carlo samples."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from thinned.kernels.layout import Doubles
from thinned.kernels.rows import Matrix
from thinned.model.targets import Targets
from thinned.network import Net
from thinned.seeds import derive_seed

_SPREAD_SAMPLES = 16


class Ensemble(NamedTuple):
    """X is encoded throughout. Predictions have a column per class or per output."""

    networks: Sequence[Net]
    targets: Targets
    n_threads: int

    def mean(self, X: Matrix) -> Doubles:
        first, *others = self.networks
        total = self.targets.predictions(first.outputs(X, self.n_threads))
        for network in others:
            total += self.targets.predictions(network.outputs(X, self.n_threads))
        return total / len(self.networks)

    def samples(self, X: Matrix, n_samples: int, seed: int) -> Iterator[Doubles]:
        """One thinned net's predictions at a time. The networks take turns."""
        streams = [
            network.samples(X, self._seeds(seed, member, n_samples), self.n_threads)
            for member, network in enumerate(self.networks)
        ]
        return (self.targets.predictions(next(streams[i % len(streams)])) for i in range(n_samples))

    def dropout_variance(self, X: Matrix) -> Doubles:
        """How far a thinned net lies from its own whole net, squared and averaged. The masks are always the same."""
        total = np.zeros((X.shape[0], self.targets.n_outputs))
        for network in self.networks:
            whole = self.targets.predictions(network.outputs(X, self.n_threads))
            for outputs in network.samples(X, range(_SPREAD_SAMPLES), self.n_threads):
                total += np.square(self.targets.predictions(outputs) - whole)
        return total / (_SPREAD_SAMPLES * len(self.networks))

    def _seeds(self, seed: int, member: int, n_samples: int) -> Iterator[int]:
        return (derive_seed(seed, "sample", i) for i in range(member, n_samples, len(self.networks)))

"""Predictions from one or more fitted nets: their average, and their Monte-Carlo samples."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from thinned._support.seeds import derive_seed
from thinned._support.threads import thread_count
from thinned._support.types import Doubles, Matrix
from thinned.model.targets import Targets
from thinned.nets.network import Net, Network

_SPREAD_SAMPLES = 16


class Ensemble(NamedTuple):
    """X is encoded throughout. Predictions have a column per class or per output."""

    networks: Sequence[Net]
    targets: Targets
    n_jobs: int | None

    def mean(self, X: Matrix) -> Doubles:
        first, *others = self.networks
        n_threads = self._n_threads(X)
        total = self.targets.predictions(first.outputs(X, n_threads))
        for network in others:
            total += self.targets.predictions(network.outputs(X, n_threads))
        return total / len(self.networks) if others else total

    def samples(self, X: Matrix, n_samples: int, seed: int) -> Iterator[Doubles]:
        """One thinned net's predictions at a time. The networks take turns."""
        streams = [
            network.samples(X, self._seeds(seed, member, n_samples), self._n_threads(X))
            for member, network in enumerate(self.networks)
        ]
        return (self.targets.predictions(next(streams[i % len(streams)])) for i in range(n_samples))

    def dropout_variance(self, X: Matrix) -> Doubles:
        """How far a thinned net lies from its own whole net, squared and averaged. The masks are always the same."""
        total = np.zeros((X.shape[0], self.targets.n_outputs))
        n_threads = self._n_threads(X)
        for network in self.networks:
            whole = self.targets.predictions(network.outputs(X, n_threads))
            for outputs in network.samples(X, range(_SPREAD_SAMPLES), n_threads):
                total += np.square(self.targets.predictions(outputs) - whole)
        return total / (_SPREAD_SAMPLES * len(self.networks))

    def _n_threads(self, X: Matrix) -> int:
        """Counting the cores takes as long as a small net's pass over one row."""
        return 1 if X.shape[0] == 1 and isinstance(self.networks[0], Network) else thread_count(self.n_jobs)

    def _seeds(self, seed: int, member: int, n_samples: int) -> Iterator[int]:
        return (derive_seed(seed, "sample", i) for i in range(member, n_samples, len(self.networks)))

"""Error bars from held-out rows: a model of a regressor's errors, and conformal scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from thinned._support.types import Arrays, Doubles, Matrix
from thinned.model.ensemble import Ensemble
from thinned.model.targets import Classes
from thinned.nets.network import Net
from thinned.settings import check

_LEAST_LEFT = 0.8  # the scatter is a mean, which a few rows can dominate
MOST_ROWS = 5000  # coverage is then within about half a point of its aim


class HeldOut(NamedTuple):
    """Rows, and the nets that did not train on them."""

    ensemble: Ensemble
    X: Matrix
    targets: NDArray[Any]


@dataclass(frozen=True, eq=False)
class Calibration:
    """A regressor's error has variance `noise + gain × dropout variance`, for each output."""

    scores: Doubles = field(default_factory=lambda: np.empty((0, 1)))  # (rows, outputs), each column sorted
    noise: Doubles = field(default_factory=lambda: np.empty(0))
    gain: Doubles = field(default_factory=lambda: np.empty(0))

    def std(self, dropout_variance: Doubles) -> Doubles:
        return np.sqrt(self.noise + self.gain * dropout_variance)

    def threshold(self, coverage: float) -> Doubles:
        """The score that a fresh row stays within, with that probability."""
        check(coverage=coverage)
        rank = math.ceil((len(self.scores) + 1) * coverage - 1e-9)
        if rank > len(self.scores):
            raise ValueError(
                f"coverage={coverage} needs at least {math.ceil(coverage / (1 - coverage) - 1e-9)} held-out rows, and "
                f"this model has {len(self.scores)}. Lower it, hold out more rows in fit, or call calibrate(X, y)"
            )
        return self.scores[max(rank, 1) - 1]

    def arrays(self) -> Arrays:
        return {"scores": self.scores, "noise": self.noise, "gain": self.gain}


def calibrate(parts: Sequence[HeldOut], networks: Sequence[Net]) -> Calibration:
    """For the average of those networks."""
    coder = parts[0].ensemble.targets
    predictions = np.concatenate([part.ensemble.mean(part.X) for part in parts])
    targets = np.concatenate([part.targets for part in parts])
    if isinstance(coder, Classes):
        scores = np.where(coder.membership(targets), 1 - predictions, 0).max(axis=1, keepdims=True)
        return Calibration(np.sort(scores, axis=0))
    squares = np.square(coder.predictions(targets) - predictions)
    variance = np.concatenate([part.ensemble.dropout_variance(part.X) for part in parts])
    noise, gain = np.transpose([_fit_variance(*columns) for columns in zip(squares.T, variance.T, strict=True)])
    expected = noise + gain * variance
    left = 1.0
    if len(parts) > 2:
        scatter = np.concatenate([_scatter(part, networks) for part in parts])
        left = np.maximum(1 - (1 - 1 / len(networks)) * (scatter / expected).mean(axis=0), _LEAST_LEFT)
    return Calibration(np.sort(np.sqrt(squares / expected), axis=0), left * noise, left * gain)


def _scatter(part: HeldOut, networks: Sequence[Net]) -> Doubles:
    """A single net's error includes its scatter about the others, most of which averaging removes.

    It is measured among the nets that trained on these rows. They agree more than on new rows, which is the safe side.
    """
    others = [part.ensemble._replace(networks=[net]) for net in networks if net not in part.ensemble.networks]
    return np.var([other.mean(part.X) for other in others], axis=0, ddof=1)


def _fit_variance(squares: Doubles, variance: Doubles) -> tuple[float, float]:
    """Noise and gain by maximum likelihood under Gaussian errors, over the share that dropout explains."""
    typical = variance.mean() or 1.0
    shares = np.linspace(0.05, 0.95, 19)
    shapes = (1 - shares[:, None]) + shares[:, None] * variance / typical
    levels = np.maximum((squares / shapes).mean(axis=1), 1e-300)
    best = np.argmin(np.log(levels) + np.log(shapes).mean(axis=1))
    return levels[best] * (1 - shares[best]), levels[best] * shares[best] / typical


def from_training_rows(part: HeldOut) -> Calibration:
    """With nothing held out there are no scores, and the training errors stand in for a regressor's noise."""
    coder = part.ensemble.targets
    if isinstance(coder, Classes):
        return Calibration()
    noise = np.square(coder.predictions(part.targets) - part.ensemble.mean(part.X)).mean(axis=0)
    return Calibration(np.empty((0, len(noise))), noise, np.ones_like(noise))

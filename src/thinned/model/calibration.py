"""What a model knows of its own errors. `training/error_bars.py` measures it."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from thinned._support.files import prefixed, under
from thinned._support.types import Arrays, Doubles, Matrix
from thinned.nets.network import Network
from thinned.settings.values import PROBABILITY

MOST_LOG_SPREAD = 3.0  # a row's factor stays within exp(±3), however strange the row


@dataclass(frozen=True, eq=False)
class Calibration:
    """Conformal scores of held-out rows. A regressor also has a model of its errors, for each output:

    standard deviation = √(noise + gain × dropout variance) × exp(spread(X))
    score = error / standard deviation × the steepness on the error's side
    """

    scores: Doubles = field(default_factory=lambda: np.empty((0, 1)))  # (rows, outputs), each column sorted
    noise: Doubles = field(default_factory=lambda: np.empty(0))
    gain: Doubles = field(default_factory=lambda: np.empty(0))
    spread: Network | None = None
    # (outputs, 3, points): rising predictions, and at each the steepness below and above it. Without it, both are 1.
    skew: Doubles | None = None
    floor: Doubles | None = None  # of each output: 0 if it was never negative, and otherwise -inf
    n_groups: NDArray[np.int64] | None = None  # one number, if the rows came in groups
    class_scores: Doubles | None = None  # sorted, one class after another
    class_sizes: NDArray[np.int64] | None = None

    def threshold(self, coverage: float) -> Doubles:
        """The score that a fresh row stays within, with that probability."""
        PROBABILITY.check("coverage", coverage)
        if _rank(len(self.scores), coverage) > len(self.scores):
            raise ValueError(
                f"coverage={coverage} needs at least {math.ceil(coverage / (1 - coverage) - 1e-9)} held-out rows, and "
                f"this model has {len(self.scores)}. Lower it, hold out more rows in fit, or call calibrate(X, y)"
            )
        return self.scores[min(int(_rank(len(self.scores), coverage, self.n_groups)), len(self.scores)) - 1]

    def class_thresholds(self, coverage: float) -> Doubles:
        """The threshold of all the rows, raised for each class whose own rows are enough to ask for more."""
        shared = self.threshold(coverage)
        if self.class_scores is None or self.class_sizes is None:
            return shared
        sizes = self.class_sizes
        places = np.cumsum(sizes) - sizes + np.minimum(_rank(sizes, coverage, self.n_groups), sizes) - 1
        return np.where(_rank(sizes, coverage) <= sizes, np.maximum(self.class_scores[places], shared), shared)

    def row_factors(self, X: Matrix) -> Doubles:
        """How much noisier each row is than the others."""
        if self.spread is None:
            return np.ones((X.shape[0], len(self.noise)))
        return np.exp(np.clip(self.spread.outputs(X), -MOST_LOG_SPREAD, MOST_LOG_SPREAD), dtype=np.float64)

    def std(self, X: Matrix, dropout_variance: Doubles) -> Doubles:
        if not len(self.noise):
            raise ValueError("this fit was interrupted before it measured its errors: call calibrate(X, y)")
        return np.sqrt(self.noise + self.gain * dropout_variance) * self.row_factors(X)

    def bounds(self, predictions: Doubles, std: Doubles, coverage: float) -> tuple[Doubles, Doubles]:
        """Where the steepness below is zero, the lower bound is the floor."""
        margin = self.threshold(coverage) * std
        below, above = steepness(self.skew, predictions)
        lower = predictions - np.divide(margin, below, out=np.full_like(margin, np.inf), where=below > 0)
        floor = -np.inf if self.floor is None else self.floor
        return np.maximum(lower, floor), np.maximum(predictions + margin / above, floor)

    def arrays(self) -> Arrays:
        plain = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return plain | prefixed("spread", self.spread.arrays() if self.spread else {})

    @classmethod
    def from_arrays(cls, arrays: Arrays, n_inputs: int, n_columns: int, has_classes: bool) -> Calibration:
        """For a model whose predictions have `n_columns`. It checks every shape."""
        layers, spread = under("spread", arrays), None
        if layers:
            weights, biases = ([layers[f"{i}.{name}"] for i in range(2)] for name in ("weights", "bias"))
            spread = Network(weights, biases, "relu", (0.0, 0.0))
        found = cls(**{name: array for name, array in arrays.items() if not name.startswith("spread.")}, spread=spread)
        n_values = n_columns if len(found.noise) and not has_classes else 0
        sizes = found.class_sizes
        is_valid = (
            found.scores.shape[1:] == (max(n_values, 1),)
            and found.noise.shape == found.gain.shape == (n_values,)
            and (spread is None or spread.sizes[::2] == (n_inputs, n_values))
            and (found.skew is None or (found.skew.ndim == 3 and found.skew.shape[:2] == (n_values, 3)))
            and (found.floor is None or found.floor.shape == (n_values,))
            and (found.n_groups is None or (found.n_groups.shape == () and found.n_groups > 0))
            and (sizes is None or (sizes.shape == (n_columns,) and np.shape(found.class_scores) == (sizes.sum(),)))  # type: ignore[arg-type]
        )
        if not is_valid:
            raise ValueError("the calibration does not match the outputs")
        return found


class LaterDates(NamedTuple):
    """The errors that a net made on the latest rows, having learnt from the earlier ones."""

    feature: int  # the encoded input that rises with the date
    last: float  # its value at the end of the training rows
    calibration: Calibration

    def are_later(self, X: Matrix) -> NDArray[np.bool_]:
        return feature_values(X, self.feature) > self.last


def feature_values(X: Matrix, feature: int) -> np.ndarray:
    return X[:, feature] if isinstance(X, np.ndarray) else X[:, [feature]].toarray().ravel()


def steepness(skew: Doubles | None, predictions: Doubles) -> Doubles:
    """Below and above each prediction, of shape (2, rows, outputs)."""
    found = np.ones((2, *predictions.shape))
    for output, (points, *sides) in enumerate(() if skew is None else skew):
        found[:, :, output] = [np.interp(predictions[:, output], points, side) for side in sides]
    return found


def _rank(n_scores: int | np.ndarray, coverage: float, n_groups: np.ndarray | None = None) -> np.ndarray:
    """The conformal rank, from 1. It makes room for one more row or, where rows come in groups, one more group."""
    n_more = 1 if n_groups is None else np.maximum(n_scores / n_groups, 1)
    return np.maximum(np.ceil((n_scores + n_more) * coverage - 1e-9), 1).astype(np.int64)

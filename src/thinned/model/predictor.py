"""Predictions with their error bars. The estimators and the command line share this; it needs no scikit-learn."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from thinned._support.types import Doubles, Matrix
from thinned.model.calibration import Calibration
from thinned.model.ensemble import Ensemble


class Predictor(NamedTuple):
    """X is encoded. Results have a column per class or per output."""

    ensemble: Ensemble
    calibration: Calibration

    def sets(self, probabilities: Doubles, coverage: float) -> NDArray[np.bool_]:
        coder: Any = self.ensemble.targets
        is_predicted = probabilities > 0.5 if coder.is_multilabel else probabilities == probabilities.max(1)[:, None]
        return (1 - probabilities <= self.calibration.threshold(coverage)) | is_predicted

    def std(self, X: Matrix) -> Doubles:
        if not len(self.calibration.noise):
            raise ValueError("this fit was interrupted before it measured its errors: call calibrate(X, y)")
        return self.calibration.std(self.ensemble.dropout_variance(X))

    def intervals(self, X: Matrix, coverage: float) -> Doubles:
        """Of shape (rows, outputs, 2)."""
        margin, mean = self.calibration.threshold(coverage) * self.std(X), self.ensemble.mean(X)
        return np.stack([mean - margin, mean + margin], axis=-1)

"""DropoutRegressor."""

from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from thinned._support.types import Doubles
from thinned.estimators.base import FITTED_ATTRIBUTES
from thinned.estimators.starts import Init
from thinned.estimators.supervised import SupervisedEstimator
from thinned.model.inputs import InputEncoder
from thinned.model.targets import Targets, Values
from thinned.settings import Settings


class DropoutRegressor(RegressorMixin, SupervisedEstimator):
    __doc__ = f"""A neural network for one or more numeric targets, regularised by dropout and decay.
    {Settings.__doc__}{FITTED_ATTRIBUTES}
    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> DropoutRegressor(random_state=0).fit(X[:400], y[:400]).predict_interval(X[400:], coverage=0.9).shape
    (42, 2)
    """

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one pass over these rows. The first call fits the encoder and the target's scaling."""
        return self._train(self._prepare(X, y, sample_weight, None, None, incremental=True))

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predictions with dropout off, of shape (rows,) or (rows, outputs).

        With `return_std`, also the standard deviation of each one's error, which includes the noise in y.
        """
        encoded = self._encode(X)
        mean = self._shaped(self._ensemble.mean(encoded))
        return (mean, self._shaped(self._predictor.std(encoded))) if return_std else mean

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Doubles:
        """Conformal intervals, of shape (rows, 2) or (rows, outputs, 2), that hold about that share of targets."""
        return self._shaped(self._predictor.intervals(self._encode(X), coverage))

    def predict_uncertainty(self, X: Any, n_samples: int = 50, random_state: Any = 0) -> pd.DataFrame:
        """Summaries of the predictions' spread, in memory that does not grow with `n_samples`.

        Returns
        -------
        DataFrame with a row for each row of X
            `prediction` and `std`, as `predict` gives them; `model_std`, the spread of `predict_samples`; and
            `noise_std`, the part of the held-out error that the spread does not explain. With several
            outputs, each name ends in the output's.
        """
        encoded = self._encode(X)
        prediction = self._ensemble.mean(encoded)
        shift, squares = np.zeros_like(prediction), np.zeros_like(prediction)
        for sample in self._samples(encoded, n_samples, random_state):
            shift += (sample - prediction) / n_samples  # relative to the prediction, which keeps the precision
            squares += np.square(sample - prediction) / n_samples
        summaries = {
            "prediction": prediction,
            "std": self._predictor.std(encoded),
            "model_std": np.sqrt(np.maximum(squares - np.square(shift), 0)),
            "noise_std": np.broadcast_to(np.sqrt(self._fitted.calibration.noise), prediction.shape),
        }
        suffixes = cast(Values, self._fitted.targets).suffixes
        columns = {
            name + suffix: values[:, j] for j, suffix in enumerate(suffixes) for name, values in summaries.items()
        }
        return pd.DataFrame(columns, index=X.index if isinstance(X, pd.DataFrame | pd.Series) else None)

    def _fit_targets(self, y: Any, classes: Any, encoder: InputEncoder | None, init: Init | None) -> Targets:
        fresh = Values.fit(y, standardize=bool(self.preprocess))
        if not (init and self.preprocess and init.suited_to(fresh).has_output):
            return fresh
        return init.targets or Values.fit(y, standardize=False)  # the units that its output layer speaks in

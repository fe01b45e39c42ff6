"""DropoutRegressor."""

from typing import Self, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from thinned._support.types import Doubles, Inputs, Outputs, RandomState
from thinned.estimators.base import FITTED_ATTRIBUTES
from thinned.estimators.supervised import IMPORTANCES, SupervisedEstimator
from thinned.model.targets import Values
from thinned.settings.declarations import RegressorSettings, describe
from thinned.training import Data, Regression, Task


class DropoutRegressor(RegressorMixin, SupervisedEstimator, RegressorSettings):
    __doc__ = f"""A neural network for one or more numeric targets, regularised by dropout and decay.

    Whatever is "auto" is chosen from the data.

    {describe(RegressorSettings)}

    {FITTED_ATTRIBUTES}
    {IMPORTANCES}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> DropoutRegressor(random_state=0).fit(X[:400], y[:400]).predict_interval(X[400:], coverage=0.9).shape
    (42, 2)
    """

    def task(self) -> Task:
        return Regression(self.loss, self.quantile)

    def partial_fit(self, X: Inputs, y: Outputs, sample_weight: ArrayLike | None = None) -> Self:
        """Train for one pass over these rows. The first call fits the encoder and the target's scaling.

        Parameters
        ----------
        X : like the X of ``fit``
            One chunk of rows.
        y : array-like of shape (rows,) or (rows, outputs)
            Their values.
        sample_weight : array-like of shape (rows,), default=None
            Only their ratios matter.

        Returns
        -------
        self
            The updated estimator.
        """
        return self._fit(Data(X, y, sample_weight), one_pass=True)

    def predict(self, X: Inputs, return_std: bool = False) -> Doubles | tuple[Doubles, Doubles]:
        """Predict values, with dropout off.

        Parameters
        ----------
        X : like the X of ``fit``
            The rows to predict.
        return_std : bool, default=False
            Also give each prediction's standard error.

        Returns
        -------
        predictions : ndarray of shape (rows,) or (rows, outputs)
            In the units of y.
        std : ndarray of the same shape
            With ``return_std``: the standard deviation of each one's error, which includes the noise in y.
        """
        encoded = self._encode(X)
        mean = self._shaped(self.model_.predict(encoded, self.n_jobs))
        return (mean, self._shaped(self.model_.std(encoded, self.n_jobs))) if return_std else mean

    def predict_interval(self, X: Inputs, coverage: float = 0.9) -> Doubles:
        """Predict conformal intervals.

        Parameters
        ----------
        X : like the X of ``fit``
            The rows to predict.
        coverage : float, default=0.9
            The intervals hold about this share of the true values.

        Returns
        -------
        ndarray of shape (rows, 2) or (rows, outputs, 2)
            The lower and the upper bound. Neither is negative if y never was.
        """
        encoded = self._encode(X)
        predictions = self.model_.predict(encoded, self.n_jobs)
        return self._shaped(self.model_.intervals(encoded, predictions, coverage, self.n_jobs))

    def predict_uncertainty(self, X: Inputs, n_samples: int = 50, random_state: RandomState = 0) -> pd.DataFrame:
        """Summarise the predictions' spread, in memory that does not grow with the number of samples.

        Parameters
        ----------
        X : like the X of ``fit``
            The rows to predict.
        n_samples : int, default=50
            The number of thinned nets.
        random_state : int, Generator, RandomState or None, default=0
            Chooses their masks.

        Returns
        -------
        DataFrame with a row for each row of X
            ``prediction`` and ``std``, as ``predict`` gives them; ``model_std``, the spread of ``predict_samples``; and
            ``noise_std``, the part of the held-out error that the spread does not explain. With several
            outputs, each name ends in the output's.
        """
        encoded = self._encode(X)
        prediction = self.model_.predict(encoded, self.n_jobs)
        shift, squares = np.zeros_like(prediction), np.zeros_like(prediction)
        for sample in self._samples(encoded, n_samples, random_state):
            shift += (sample - prediction) / n_samples  # relative to the prediction, which keeps the precision
            squares += np.square(sample - prediction) / n_samples
        summaries = {
            "prediction": prediction,
            "std": self.model_.std(encoded, self.n_jobs),
            "model_std": np.sqrt(np.maximum(squares - np.square(shift), 0)),
            "noise_std": np.sqrt(self.model_.calibration.noise) * self.model_.calibration.row_factors(encoded),
        }
        return self._frame(cast(Values, self.model_.targets).named_columns(summaries), like=X)

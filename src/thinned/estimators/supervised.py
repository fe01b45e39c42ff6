"""What the classifier and the regressor share."""

from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from thinned._support.seeds import root_seed
from thinned._support.types import Doubles, Inputs, Matrix, Outputs, PathLike, RandomState
from thinned.estimators.base import NetworkEstimator
from thinned.settings.values import COUNT, RANDOM_STATE
from thinned.training import Data
from thinned.training.encoding import check_same_rows
from thinned.training.error_bars import HeldOut, calibrated

if TYPE_CHECKING:
    import torch


class SupervisedEstimator(NetworkEstimator):
    def fit(
        self,
        X: Inputs,
        y: Outputs,
        sample_weight: ArrayLike | None = None,
        X_val: "Inputs | None" = None,
        y_val: "Outputs | None" = None,
    ) -> Self:
        """Train the model.

        Parameters
        ----------
        X : table of shape (rows, columns), sequence of str, or ndarray of shape (rows, ...)
            A table is a frame, an Arrow table, a list of dicts, an array or a sparse matrix. An array with more axes,
            such as images, needs a ``network``.
        y : array-like of shape (rows,) or (rows, outputs)
            The labels or values to learn.
        sample_weight : array-like of shape (rows,), default=None
            Only their ratios matter. A row of weight zero affects nothing.
        X_val : like X, default=None
            Validation data. With it, no rows of X are held out.
        y_val : like y, default=None
            Its labels or values.

        Returns
        -------
        self
            The fitted estimator.
        """
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together")
        return self._fit(Data(X, y, sample_weight, X_val, y_val))

    def predict_samples(self, X: Inputs, n_samples: int = 50, random_state: RandomState = 0) -> Doubles:
        """Predict with dropout on (Monte-Carlo dropout). Each sample is one thinned net, for all rows.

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
        ndarray of shape (n_samples, rows, classes), (n_samples, rows) or (n_samples, rows, outputs)
            A classifier's probabilities, or a regressor's values.
        """
        samples = map(self._shaped, self._samples(self._encode(X), n_samples, random_state))
        first = next(samples)
        stack = np.empty((n_samples, *first.shape))  # filled as they come, so that none is held twice
        for place, sample in zip(stack, chain([first], samples), strict=True):
            place[...] = sample
        return stack

    def calibrate(self, X: Inputs, y: Outputs) -> Self:
        """Set the error bars from rows that the fit never saw, which makes the conformal guarantee exact.

        Parameters
        ----------
        X : like the X of ``fit``
            New rows.
        y : array-like of shape (rows,) or (rows, outputs)
            Their labels or values.

        Returns
        -------
        self
            With the same predictions, and new intervals or sets.
        """
        inputs, targets = self._encode(X), self.model_.targets.encode(y)
        check_same_rows(inputs.shape[0], len(targets))
        self.model_ = calibrated(self.model_, [HeldOut(inputs, targets)], self.n_jobs)
        return self

    def to_torch(self) -> "torch.nn.Module":
        """Give the model as a PyTorch module.

        Returns
        -------
        torch.nn.Module
            From encoded inputs, ``encoder_.transform(X)`` as a dense tensor, to probabilities or values.
        """
        from thinned.export.pytorch import to_torch

        return to_torch(self.model_)

    def to_onnx(self, path: PathLike) -> None:
        """Write an ONNX graph that encodes the columns and predicts.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        """
        from thinned.export.graph import to_onnx

        to_onnx(self.model_, path)

    def _samples(self, encoded: Matrix, n_samples: int, random_state: RandomState) -> Iterator[Doubles]:
        COUNT.check("n_samples", n_samples)
        RANDOM_STATE.check("random_state", random_state)
        return self.model_.samples(encoded, n_samples, root_seed(random_state), self.n_jobs)

    @staticmethod
    def _shaped(predictions: Doubles) -> Doubles:
        """A single output has no axis of its own."""
        return predictions[:, 0] if predictions.shape[1] == 1 else predictions

    @staticmethod
    def _frame(columns: dict[str, np.ndarray], like: Inputs) -> pd.DataFrame:
        return pd.DataFrame(columns, index=like.index if isinstance(like, pd.DataFrame | pd.Series) else None)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

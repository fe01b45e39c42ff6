"""What the classifier and the regressor share."""

from collections.abc import Iterator
from itertools import chain
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from thinned._support.seeds import root_seed
from thinned._support.types import Doubles, Inputs, Matrix, Outputs, PathLike, RandomState
from thinned.data.names import listed
from thinned.estimators.base import NetworkEstimator
from thinned.model.explanation import Explainer, importances
from thinned.model.inputs import column_labels
from thinned.settings.declarations import TorchModule
from thinned.settings.values import COUNT, RANDOM_STATE
from thinned.training import Data
from thinned.training.encoding import check_same_rows
from thinned.training.finishing import calibrated

IMPORTANCES = """feature_importances_ : ndarray of shape (columns,)
        Each column's share of the mean absolute part that ``explain`` gives. It is computed when it is first read."""


class SupervisedEstimator(NetworkEstimator):
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}  # as scikit-learn's group splitters do

    def fit(
        self,
        X: Inputs,
        y: Outputs,
        sample_weight: ArrayLike | None = None,
        X_val: Inputs | None = None,
        y_val: Outputs | None = None,
        groups: ArrayLike | None = None,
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
        groups : array-like of shape (rows,), default=None
            Each row's patient, customer or the like. A group is held out whole, so that early stopping, the scores and
            the error bars are those for new groups. Under metadata routing it is requested by default.

        Returns
        -------
        self
            The fitted estimator.
        """
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together")
        return self._fit(Data(X, y, sample_weight, X_val, y_val, groups))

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
        """Set the error bars from rows that the fit never saw, in place of those that it held out.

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
        self.model_ = calibrated(self.model_, inputs, targets, self.n_jobs)
        return self

    def explain(self, X: Inputs, output: object = None) -> pd.DataFrame:
        """Split each prediction into a part for each column: its Shapley value, against typical values of the columns.

        Parameters
        ----------
        X : table of shape (rows, columns)
            The rows to explain, like the X of ``fit``.
        output : label, name or None, default=None
            The class, or the column of y, to explain. None takes ``classes_[1]`` of two classes, and each row's
            predicted class of more. A y with several columns needs it.

        Returns
        -------
        DataFrame with a row for each row of X
            A column for each column of the X of ``fit``, and ``baseline``. A row adds up to the prediction, or to the
            log-odds of the class.
        """
        explainer, encoded = Explainer(self.model_, self.n_jobs), self._encode(X)
        labels = self.model_.targets.column_labels.tolist()
        if output is None and self.model_.targets.n_outputs == 1:
            output = labels[-1]
        if output is not None and output not in labels:
            raise ValueError(f"output={output!r} is not allowed: use one of {listed(labels)}")
        chosen = (
            explainer.usual_choice(encoded) if output is None else np.full((encoded.shape[0], 1), labels.index(output))
        )
        if chosen.shape[1] > 1:
            raise ValueError(f"this model has several outputs: name one of {listed(labels)} as output")
        names = column_labels(self.model_.encoder)
        columns = [*names, "baseline_" if "baseline" in names else "baseline"]
        return self._frame(explainer.contributions(encoded, chosen)[:, 0], like=X).set_axis(columns, axis=1)

    @property
    def feature_importances_(self) -> Doubles:
        try:
            return importances(self.model_, self.n_jobs).copy()
        except NotFittedError:
            raise
        except ValueError as error:
            raise AttributeError(f"feature_importances_ is not available: {error}") from None

    def to_torch(self) -> TorchModule:
        """Give the model as a PyTorch module.

        Returns
        -------
        torch.nn.Module
            From encoded inputs, ``encoder_.transform(X)`` as a dense tensor, to probabilities or values.
        """
        from thinned.export.pytorch import to_torch

        return to_torch(self.model_)

    def to_onnx(self, path: PathLike, coverage: float | None = None) -> None:
        """Write an ONNX graph that encodes the columns and predicts.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        coverage : float, default=None
            For a regressor: also give ``lower`` and ``upper``, as ``predict_interval`` does at this coverage.
        """
        from thinned.export.graph import to_onnx

        to_onnx(self.model_, path, coverage)

    def _samples(self, encoded: Matrix, n_samples: int, random_state: RandomState) -> Iterator[Doubles]:
        COUNT.check("n_samples", n_samples)
        RANDOM_STATE.check("random_state", random_state)
        return self.model_.samples(encoded, n_samples, root_seed(random_state), self.n_jobs)

    @staticmethod
    def _shaped(predictions: Doubles) -> Doubles:
        """A single output has no axis of its own."""
        return predictions[:, 0] if predictions.shape[1] == 1 else predictions

    @staticmethod
    def _frame(columns: dict[str, np.ndarray] | Doubles, like: Inputs) -> pd.DataFrame:
        return pd.DataFrame(columns, index=like.index if isinstance(like, pd.DataFrame | pd.Series) else None)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

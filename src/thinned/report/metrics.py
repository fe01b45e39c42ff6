"""Scores of a fitted model on labelled rows."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import xlogy

from thinned._support.types import Doubles, Matrix
from thinned.estimators.supervised import SupervisedEstimator
from thinned.model.ensemble import Ensemble
from thinned.model.targets import Classes, Values

_LEAST_PROBABILITY = 1e-15


class Evaluation(NamedTuple):
    """A model's predictions beside the truth, both with a column per class or output."""

    ensemble: Ensemble
    X: Matrix  # encoded
    targets: NDArray[Any]  # encoded
    truth: Doubles
    predictions: Doubles
    n_unknown: int  # rows left out, whose label the model has never seen

    def row_losses(self, predictions: Doubles) -> Doubles:
        """In the units of the history: cross-entropy, or squared error on the standardised target."""
        coder = self.ensemble.targets
        if isinstance(coder, Values):
            return np.square((predictions - self.truth) / coder.scale).mean(axis=1)
        losses = -xlogy(self.truth, np.maximum(predictions, _LEAST_PROBABILITY))
        if coder.is_multilabel:
            losses -= xlogy(1 - self.truth, np.maximum(1 - predictions, _LEAST_PROBABILITY))
        return losses.sum(axis=1)

    @property
    def loss(self) -> float:
        return float(self.row_losses(self.predictions).mean())

    @property
    def constant_loss(self) -> float:
        """Of the best prediction that ignores X."""
        return float(self.row_losses(self.truth.mean(axis=0, keepdims=True)).mean())


def evaluate(model: SupervisedEstimator, X: Any, y: Any) -> Evaluation:
    if not isinstance(model, SupervisedEstimator):
        raise TypeError(f"model must be a DropoutClassifier or DropoutRegressor, got {type(model).__name__}")
    ensemble, encoded, n_unknown = model._ensemble, model._encode(X), 0
    coder = ensemble.targets
    if encoded.shape[0] != np.shape(y)[0] or not encoded.shape[0]:
        raise ValueError(f"X has {encoded.shape[0]} rows and y has {np.shape(y)[0]}: they need the same, above 0")
    if isinstance(coder, Classes) and not coder.is_multilabel:
        labels = pd.Series(np.ravel(y))
        is_unknown = (~labels.isin(coder.classes.tolist()) & labels.notna()).to_numpy()
        if 0 < (n_unknown := int(is_unknown.sum())) < len(labels):
            example = labels[is_unknown].iloc[0]
            warnings.warn(f"{n_unknown} rows have labels that training lacked, such as {example!r}", stacklevel=3)
            encoded, y = encoded[np.flatnonzero(~is_unknown)], np.ravel(y)[~is_unknown]
    targets = coder.encode(y)
    truth = coder.membership(targets).astype(float) if isinstance(coder, Classes) else coder.predictions(targets)
    return Evaluation(ensemble, encoded, targets, truth, ensemble.mean(encoded), n_unknown)


def scores(model: SupervisedEstimator, X: Any, y: Any) -> dict[str, float]:
    """Accuracy, error and log loss, with top-5 error above five classes; or RMSE, MAE and R².

    A row whose label the model has never seen counts as an error, and is left out of the log loss.
    """
    return summarize(evaluate(model, X, y))


def summarize(evaluation: Evaluation) -> dict[str, float]:
    ensemble, _, _, truth, predictions, n_unknown = evaluation
    n_rows = len(truth) + n_unknown
    if isinstance(ensemble.targets, Values):
        errors, variance = predictions - truth, truth.var(axis=0)
        r2 = 1 - float((np.square(errors).mean(axis=0) / variance).mean()) if variance.all() else np.nan
        return {
            "rows": n_rows,
            "rmse": float(np.square(errors).mean() ** 0.5),
            "mae": float(np.abs(errors).mean()),
            "r2": r2,
        }
    if ensemble.targets.is_multilabel:
        is_wrong = (predictions > 0.5) != truth
        right, extra = ~is_wrong.any(axis=1), {"label_error": float(is_wrong.mean())}
    else:
        right = predictions.argmax(axis=1) == truth.argmax(axis=1)
        rank = (predictions >= (predictions * truth).sum(axis=1, keepdims=True)).sum(axis=1)
        extra = {"top5_error": float(n_rows - np.sum(right | (rank <= 5))) / n_rows} if truth.shape[1] > 5 else {}
    n_right = int(right.sum())
    return {
        "rows": n_rows,
        "accuracy": n_right / n_rows,
        "error": (n_rows - n_right) / n_rows,
        **extra,
        "log_loss": evaluation.loss,
    }

"""Scores of a fitted model on labelled rows."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn import metrics

from thinned._support.types import Doubles, Inputs, Matrix, Outputs
from thinned.estimators import SupervisedEstimator
from thinned.model import Model
from thinned.model.targets import Classes
from thinned.report.class_scores import class_scores
from thinned.training.encoding import check_same_rows


class Evaluation(NamedTuple):
    """A model's predictions beside the truth, both with a column per class or output."""

    model: Model
    n_jobs: int | None
    X: Matrix  # encoded
    targets: np.ndarray  # encoded
    truth: Doubles
    predictions: Doubles
    n_unknown: int  # rows left out, whose label the model has never seen

    def row_losses(self, predictions: Doubles) -> Doubles:
        """In the units of the history: cross-entropy, or squared error on the standardised target."""
        return self.model.targets.prediction_losses(predictions, self.truth)

    @property
    def loss(self) -> float:
        return float(self.row_losses(self.predictions).mean())

    @property
    def constant_loss(self) -> float:
        """Of the best prediction that ignores X."""
        return float(self.row_losses(self.truth.mean(axis=0, keepdims=True)).mean())


def evaluate(estimator: SupervisedEstimator, X: Inputs, y: Outputs) -> Evaluation:
    if not isinstance(estimator, SupervisedEstimator):
        raise TypeError(f"model must be a DropoutClassifier or DropoutRegressor, got {type(estimator).__name__}")
    model, n_unknown = estimator.model_, 0
    encoded = model.encoder.transform(X)
    check_same_rows(encoded.shape[0], np.shape(y)[0])
    if isinstance(model.targets, Classes) and not model.targets.is_multilabel:
        labels = pd.Series(np.ravel(y))
        is_unknown = (~labels.isin(model.targets.classes.tolist()) & labels.notna()).to_numpy()
        if 0 < (n_unknown := int(is_unknown.sum())) < len(labels):
            example = labels[is_unknown].iloc[0]
            warnings.warn(f"{n_unknown} rows have labels that training lacked, such as {example!r}", stacklevel=3)
            encoded, y = encoded[np.flatnonzero(~is_unknown)], np.ravel(y)[~is_unknown]
    targets = model.targets.encode(y)
    truth, predictions = model.targets.decode(targets).astype(float), model.predict(encoded, estimator.n_jobs)
    return Evaluation(model, estimator.n_jobs, encoded, targets, truth, predictions, n_unknown)


def scores(model: SupervisedEstimator, X: Inputs, y: Outputs) -> dict[str, float]:
    """Score a fitted model.

    Parameters
    ----------
    model : DropoutClassifier or DropoutRegressor
        It must be fitted.
    X : like the X of ``fit``
        The rows to predict.
    y : array-like of shape (rows,) or (rows, outputs)
        Their true labels or values. A label that the model has never seen counts as an error, and is left out of the
        log loss and of the scores by class.

    Returns
    -------
    dict
        ``rows``. For a classifier, ``accuracy``, ``error`` and ``log_loss``, with ``top5_error`` above five classes or
        ``label_error`` for a multilabel target. For a regressor, ``rmse``, ``mae`` and ``r2``.

        A classifier also has scores by class: ``recall_<label>`` for each; their mean ``balanced_accuracy``, unless it
        is multilabel; and, for up to 100 classes, ``roc_auc`` and ``average_precision``. Those two are averaged over
        the classes, each against the rest. With just two classes, they are for the label 1 if the labels are 0 and 1,
        and otherwise for the rarer one in y. A score that y cannot give is NaN.

    Examples
    --------
    >>> from thinned import DropoutRegressor
    >>> X, y = [[0], [1], [2]], [0, 1, 2]
    >>> list(scores(DropoutRegressor((8,), max_iter=1).fit(X, y), X, y))
    ['rows', 'rmse', 'mae', 'r2']
    """
    return summarize(evaluate(model, X, y))


def summarize(evaluation: Evaluation) -> dict[str, float]:
    targets, truth, predictions = evaluation.model.targets, evaluation.truth, evaluation.predictions
    n_rows = len(truth) + evaluation.n_unknown
    if not isinstance(targets, Classes):
        return {
            "rows": n_rows,
            "rmse": metrics.mean_squared_error(truth, predictions) ** 0.5,
            "mae": metrics.mean_absolute_error(truth, predictions),
            "r2": metrics.r2_score(truth, predictions) if truth.var(axis=0).all() else np.nan,
        }
    extra = {}
    if targets.is_multilabel:
        is_right = ((predictions > 0.5) == truth).all(axis=1)
        extra["label_error"] = metrics.hamming_loss(truth, predictions > 0.5)
    else:
        is_right = predictions.argmax(axis=1) == truth.argmax(axis=1)
    if not targets.is_multilabel and len(targets.classes) > 5:
        rank = (predictions >= (predictions * truth).sum(axis=1, keepdims=True)).sum(axis=1)  # ties count against it
        extra["top5_error"] = float(n_rows - np.sum(is_right | (rank <= 5))) / n_rows
    n_right = int(is_right.sum())
    return {
        "rows": n_rows,
        "accuracy": n_right / n_rows,
        "error": (n_rows - n_right) / n_rows,
        **extra,
        "log_loss": evaluation.loss,
        **class_scores(targets, truth > 0, predictions),
    }

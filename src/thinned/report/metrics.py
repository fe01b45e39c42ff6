"""Scores of a fitted model on labelled rows."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn import metrics

from thinned._support.types import Doubles, Inputs, Matrix, Outputs
from thinned.estimators import SupervisedEstimator
from thinned.model import Model
from thinned.model.held_out import HeldOut
from thinned.model.targets import Classes, Values
from thinned.report.class_scores import class_scores
from thinned.training.encoding import check_same_rows, checked_weights


class Evaluation(NamedTuple):
    """A model's predictions beside the truth, both with a column per class or output."""

    model: Model
    n_jobs: int | None
    targets: np.ndarray  # encoded
    truth: Doubles
    predictions: Doubles
    sample_weights: Doubles
    weights: Doubles  # with those of the classes, as in training
    unknown: Doubles  # the sample weights of rows that were left out, as the model has never seen their label
    source: HeldOut | None = None  # if the rows are ones that the fit held out

    @classmethod
    def of_held_out(cls, estimator: SupervisedEstimator, held_out: HeldOut) -> Evaluation:
        truth = estimator.model_.targets.decode(held_out.targets).astype(float)
        weights = held_out.sample_weights, held_out.weights.astype(float)
        return cls(
            estimator.model_,
            estimator.n_jobs,
            held_out.targets,
            truth,
            held_out.predictions,
            *weights,
            np.empty(0),
            held_out,
        )

    def take(self, rows: np.ndarray) -> Evaluation:
        names = ("targets", "truth", "predictions", "sample_weights", "weights")
        return self._replace(**{name: getattr(self, name)[rows] for name in names})

    def row_losses(self, predictions: Doubles) -> Doubles:
        """In the units of the history, and times weights whose mean is 1."""
        return self.model.targets.prediction_losses(predictions, self.truth) * self.weights / (self.weights.mean() or 1)

    @property
    def loss(self) -> float:
        return float(self.row_losses(self.predictions).mean())

    @property
    def constant_loss(self) -> float:
        """Of the best prediction that ignores X."""
        return float(self.row_losses(self.model.targets.loss.best_constant(self.truth, self.weights)[None]).mean())


def evaluate(
    estimator: SupervisedEstimator, X: Inputs, y: Outputs, sample_weight: ArrayLike | None = None
) -> tuple[Evaluation, Matrix]:
    """Also gives the encoded rows that it is about."""
    _check_estimator(estimator)
    model = estimator.model_
    encoded = model.encoder.transform(X)
    check_same_rows(encoded.shape[0], np.shape(y)[0])
    weights, unknown = checked_weights(sample_weight, encoded.shape[0]), np.empty(0)
    if not weights.any():
        raise ValueError("all sample weights are zero: at least one row needs a non-zero weight")
    if isinstance(model.targets, Classes) and not model.targets.is_multilabel:
        labels = pd.Series(np.ravel(y))
        is_unknown = (~labels.isin(model.targets.classes.tolist()) & labels.notna()).to_numpy()
        if 0 < (n_unknown := int(is_unknown.sum())) < len(labels):
            example = labels[is_unknown].iloc[0]
            warnings.warn(f"{n_unknown} rows have labels that training lacked, such as {example!r}", stacklevel=3)
            encoded, y = encoded[np.flatnonzero(~is_unknown)], np.ravel(y)[~is_unknown]
            weights, unknown = weights[~is_unknown], weights[is_unknown]
    targets = model.targets.encode(y)
    truth, predictions = model.targets.decode(targets).astype(float), model.predict(encoded, estimator.n_jobs)
    factors = estimator.task().class_factors(model.targets, targets, weights, is_incremental=False)
    as_trained = weights if factors is None else weights * factors[targets.ravel().astype(np.intp)]
    return Evaluation(model, estimator.n_jobs, targets, truth, predictions, weights, as_trained, unknown), encoded


def scores(
    model: SupervisedEstimator, X: Inputs, y: Outputs, sample_weight: ArrayLike | None = None
) -> dict[str, float]:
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
    sample_weight : array-like of shape (rows,), default=None
        How much each row counts.

    Returns
    -------
    dict
        ``rows``. For a classifier, ``accuracy``, ``error`` and ``log_loss``, with ``top5_error`` above five classes or
        ``label_error`` for a multilabel target. For a regressor, ``rmse``, ``mae`` and ``r2``; and under those losses,
        ``poisson_deviance``, ``gamma_deviance``, or ``pinball_loss`` and the ``share_below`` the prediction.

        A classifier also has scores by class: ``recall_<label>`` for each; their mean ``balanced_accuracy``, unless it
        is multilabel; and, for up to 100 classes, ``roc_auc`` and ``average_precision``. Those two are averaged over
        the classes, each against the rest. With just two classes, they are for a label such as 1 or "yes", and
        otherwise for the one that was rarer in training. A score that y cannot give is NaN.

    Examples
    --------
    >>> from thinned import DropoutRegressor
    >>> X, y = [[0], [1], [2]], [0, 1, 2]
    >>> list(scores(DropoutRegressor((8,), max_iter=1).fit(X, y), X, y))
    ['rows', 'rmse', 'mae', 'r2']
    """
    return summarize(evaluate(model, X, y, sample_weight)[0])


def validation_scores(model: SupervisedEstimator) -> dict[str, dict[str, float]]:
    """Score the rows that the last fit held out, each by a network that never saw it.

    Parameters
    ----------
    model : DropoutClassifier or DropoutRegressor
        Straight from ``fit``: a model file does not keep these predictions.

    Returns
    -------
    dict
        From the rows that the scores hold for, to the `scores`. Those are "similar rows", "new groups", "later rows" or
        "validation set", as the fit was split. A table with a date column has "later rows" as well.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from thinned import DropoutClassifier
    >>> validation_scores(DropoutClassifier(max_iter=3).fit(*load_wine(return_X_y=True)))["similar rows"]["rows"]
    178
    """
    _check_estimator(model)
    if not model.model_.held_out:
        raise ValueError(
            "this model has no held-out predictions: its fit held out no rows, or it was loaded from a file"
        )
    return {each.kind: summarize(Evaluation.of_held_out(model, each)) for each in model.model_.held_out}


def summarize(evaluation: Evaluation) -> dict[str, float]:
    targets, source = evaluation.model.targets, evaluation.source
    n_rows = len(np.unique(source.rows)) if source else len(evaluation.truth) + len(evaluation.unknown)
    found = _label_scores(targets, evaluation) if isinstance(targets, Classes) else _value_scores(targets, evaluation)
    return {"rows": n_rows} | found


def _check_estimator(estimator: object) -> None:
    if not isinstance(estimator, SupervisedEstimator):
        raise TypeError(f"model must be a DropoutClassifier or DropoutRegressor, got {type(estimator).__name__}")


def _value_scores(targets: Values, evaluation: Evaluation) -> dict[str, float]:
    truth, predictions, weights = evaluation.truth, evaluation.predictions, evaluation.sample_weights
    found = {
        "rmse": metrics.mean_squared_error(truth, predictions, sample_weight=weights) ** 0.5,
        "mae": metrics.mean_absolute_error(truth, predictions, sample_weight=weights),
        "r2": metrics.r2_score(truth, predictions, sample_weight=weights) if truth.var(axis=0).all() else np.nan,
    }
    if targets.quantile is not None:
        pinball = metrics.mean_pinball_loss(truth, predictions, sample_weight=weights, alpha=targets.quantile)
        return {
            "pinball_loss": pinball,
            "share_below": float(np.average((truth <= predictions).mean(axis=1), weights=weights)),
        } | found
    if targets.loss_name in ("poisson", "gamma"):
        deviance = np.average(targets.loss.prediction_losses(predictions, truth), weights=weights)
        return {f"{targets.loss_name}_deviance": float(deviance)} | found
    return found


def _label_scores(targets: Classes, evaluation: Evaluation) -> dict[str, float]:
    truth, predictions, weights = evaluation.truth, evaluation.predictions, evaluation.sample_weights
    total, extra = weights.sum() + evaluation.unknown.sum(), {}
    if targets.is_multilabel:
        is_right = ((predictions > 0.5) == truth).all(axis=1)
        extra["label_error"] = metrics.hamming_loss(truth, predictions > 0.5, sample_weight=weights)
    else:
        is_right = predictions.argmax(axis=1) == truth.argmax(axis=1)
    if not targets.is_multilabel and len(targets.classes) > 5:
        rank = (predictions >= (predictions * truth).sum(axis=1, keepdims=True)).sum(axis=1)  # ties count against it
        extra["top5_error"] = float((total - weights[is_right | (rank <= 5)].sum()) / total)
    return {
        "accuracy": float(weights[is_right].sum() / total),
        "error": float((total - weights[is_right].sum()) / total),
        **extra,
        "log_loss": float(np.average(targets.prediction_losses(predictions, truth), weights=weights)),
        **class_scores(targets, truth > 0, predictions, weights),
    }

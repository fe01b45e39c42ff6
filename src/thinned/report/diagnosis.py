"""`diagnose`, and its result."""

import math
from html import escape

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from thinned._support.files import replacing
from thinned._support.types import Inputs, Matrix, Outputs, PathLike
from thinned.data.table import take_rows
from thinned.estimators import SupervisedEstimator
from thinned.report.effects import rows_to_explain
from thinned.report.findings import Findings
from thinned.report.metrics import Evaluation, evaluate, summarize
from thinned.report.units import describe_layers, hidden_layers, reliance
from thinned.report.verdict import Case, judge
from thinned.report.wording import HOLDS_FOR
from thinned.training import DivergenceError

_UNREGULARIZED = {"dropout": 0.0, "input_dropout": 0.0, "l2": 0.0, "l1": 0.0, "weight_decay": 0.0, "max_norm": None}
_UNREGULARIZED |= {"column_decay": 0.0, "averaging": 0.0}
_ONE_WHOLE_RUN = {"n_networks": 1, "early_stopping": False, "validation_fraction": 0.0, "n_iter_no_change": "auto"}
_ONE_WHOLE_RUN |= {"recalibrate": False, "warm_start": False, "checkpoint": None, "verbose": False, "cv": None}
_SWEPT_RATES, _SWEPT_L2 = (0.0, 0.2, 0.5), (0.0, 1e-4, 1e-3, 1e-2)


class Diagnosis(Findings):
    """How well a model fits, as `diagnose` found it. Losses are taken with dropout off and without penalties.

    Attributes
    ----------
    verdict : str
        "overfitting", "underfitting", "worse on later rows", "worse on these rows", "misses a class", "too few rows to
        tell" or "good fit".
    holds_for : str
        The rows that the verdict and the scores speak of.
    evidence : list of str
        The sentences that support it.
    settings : dict
        The advice, ready for ``set_params``. Empty where no setting would help.
    advice : list of str
        The same, as it is typed.
    training_loss, held_out_loss : float
        The model's loss on its training rows, and on the rows that it was judged on.
    constant_loss : float
        The held-out loss of the best prediction that ignores X.
    scores : dict
        On the held-out rows; see `scores`.
    later_scores : dict or None
        The same on the latest rows of a training table with a date, by nets that learnt from the earlier ones.
    importances : Series or None
        Each column's share of what ``explain`` gives on the held-out rows, the largest first.
    layers : DataFrame
        See `layer_statistics`.
    co_adaptation : float
        See `co_adaptation`.
    sweep : DataFrame or None
        With ``compare``: a row for each rate and l2, of which the first is the twin with no regulariser.
    model : DropoutClassifier or DropoutRegressor
        The one that was judged.
    evaluation, hidden, encoded, explained : object
        Its predictions, its hidden layers' values and the rows, from which the page is drawn.

    Examples
    --------
    >>> from thinned import DropoutRegressor
    >>> X, y = [[0], [1], [2]], [0, 1, 2]
    >>> diagnose(DropoutRegressor((8,), max_iter=1).fit(X, y), X, y).scores["rows"]
    3
    """

    def to_html(self, path: PathLike | None = None) -> str:
        """Give the findings as one self-contained page.

        Parameters
        ----------
        path : str or path-like, default=None
            A file to write the page to.

        Returns
        -------
        str
            The page.
        """
        from thinned.report.page import render  # Matplotlib takes a while to import

        page = render(self)
        if path is not None:
            with replacing(path) as temporary:
                temporary.write_text(page, encoding="utf-8")
        return page

    def _repr_html_(self) -> str:
        return f'<iframe sandbox srcdoc="{escape(self.to_html())}" style="width:100%;height:900px;border:0"></iframe>'


def diagnose(
    model: SupervisedEstimator,
    X: Inputs,
    y: Outputs,
    compare: tuple[Inputs, Outputs] | None = None,
    sample_weight: ArrayLike | None = None,
) -> Diagnosis:
    """Judge a fitted model on rows that it did not train on.

    Parameters
    ----------
    model : DropoutClassifier or DropoutRegressor
        It must be fitted.
    X : like the X of ``fit``
        Rows that the model has never seen.
    y : array-like of shape (rows,) or (rows, outputs)
        Their labels or values.
    compare : tuple of (X_train, y_train), default=None
        Also train the model's twin with no regulariser, and a grid of dropout rates and ``l2``: twelve more nets.
    sample_weight : array-like of shape (rows,), default=None
        How much each row of X counts. The model's ``class_weight`` is applied as well, as in training.

    Returns
    -------
    Diagnosis
        The verdict, its evidence and what to try.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from thinned import DropoutClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = DropoutClassifier((2,), max_iter=2, random_state=0).fit(X[:1000], y[:1000])
    >>> diagnose(model, X[1000:], y[1000:]).verdict
    'underfitting'
    """
    evaluation, encoded = evaluate(model, X, y, sample_weight)
    return _diagnosis(model, evaluation, encoded, X, None if compare is None else _sweep(model, compare, (X, y)))


def diagnose_fit(model: SupervisedEstimator, X: Inputs, y: Outputs, compare: bool) -> Diagnosis:
    """Straight after a fit on X and y that held rows out: by those rows, each as a network that never saw it has it."""
    held_out, sweep = model.model_.held_out[0], None
    if compare:
        first = held_out.rows[held_out.members == 0]
        others = np.setdiff1d(np.arange(np.shape(y)[0]), first)
        sweep = _sweep(model, *((take_rows(X, rows), take_rows(y, rows)) for rows in (others, first)))
    X = take_rows(X, held_out.rows)
    return _diagnosis(model, Evaluation.of_held_out(model, held_out), model.encoder_.transform(X), X, sweep)


def _diagnosis(
    model: SupervisedEstimator, evaluation: Evaluation, encoded: Matrix, X: Inputs, sweep: pd.DataFrame | None
) -> Diagnosis:
    fitted, training_loss = model.model_, _training_loss(model)
    hidden = hidden_layers(fitted, encoded)
    later = Evaluation.of_held_out(model, fitted.held_out[1]) if len(fitted.held_out) > 1 else None
    n_rows = len(evaluation.truth) + len(evaluation.unknown)
    return Diagnosis(
        *judge(Case(model, evaluation, encoded, training_loss, later)),
        training_loss=training_loss,
        held_out_loss=evaluation.loss,
        constant_loss=evaluation.constant_loss,
        scores=summarize(evaluation),
        layers=describe_layers(hidden),
        co_adaptation=reliance(evaluation, encoded),
        sweep=sweep,
        model=model,
        evaluation=evaluation,
        hidden=hidden,
        holds_for=HOLDS_FOR[evaluation.source.kind if evaluation.source else "test set"],
        later_scores=None if later is None else summarize(later),
        encoded=encoded,
        explained=take_rows(X, rows_to_explain(fitted, n_rows)) if fitted.background else None,
    )


def _training_loss(model: SupervisedEstimator) -> float:
    if math.isnan(loss := model.model_.at_best_epochs("train_loss")):
        raise ValueError("this model was interrupted in its first epoch, so it has no training loss to compare")
    return loss


def _sweep(
    model: SupervisedEstimator, training: tuple[Inputs, Outputs], held_out: tuple[Inputs, Outputs]
) -> pd.DataFrame:
    """Single nets that run to the end, so that neither averaging nor early stopping hides what the two do."""
    recipe, rows = model.recipe_, []
    base = recipe.settings() | _UNREGULARIZED | _ONE_WHOLE_RUN | {"network": model.network}
    for rate in _SWEPT_RATES:
        for l2 in _SWEPT_L2:
            rates = {"dropout" if recipe.dropout else "input_dropout": rate}
            twin = clone(model).set_params(**base | rates | {"l2": l2, "random_state": model.model_.seed})
            try:
                losses = _training_loss(twin.fit(*training)), evaluate(twin, *held_out)[0].loss
            except DivergenceError:
                losses = math.nan, math.nan
            rows.append((rate, l2, *losses))
    return pd.DataFrame(rows, columns=["rate", "l2", "training_loss", "held_out_loss"])

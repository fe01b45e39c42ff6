"""`diagnose`, and its result."""

import copy
import math
from html import escape

import numpy as np
import pandas as pd
from sklearn.base import clone

from thinned._support.files import replacing
from thinned._support.types import Inputs, Outputs, PathLike, RowNumbers
from thinned.estimators import SupervisedEstimator
from thinned.report.findings import Findings
from thinned.report.metrics import evaluate, summarize
from thinned.report.units import describe_layers, hidden_layers, reliance
from thinned.report.verdict import judge
from thinned.training import DivergenceError

_UNREGULARIZED = {"dropout": 0.0, "input_dropout": 0.0, "l2": 0.0, "l1": 0.0, "weight_decay": 0.0, "max_norm": None}
_ONE_WHOLE_RUN = {"n_networks": 1, "early_stopping": False, "validation_fraction": 0.0, "n_iter_no_change": "auto"}
_ONE_WHOLE_RUN |= {"recalibrate": False, "warm_start": False, "checkpoint": None, "verbose": False}
_SWEPT_RATES, _SWEPT_L2 = (0.0, 0.2, 0.5), (0.0, 1e-4, 1e-3, 1e-2)


class Diagnosis(Findings):
    """How well a model fits, as `diagnose` found it. Losses are taken with dropout off and without penalties.

    Attributes
    ----------
    verdict : {"overfitting", "underfitting", "good fit"}
        The conclusion.
    evidence : list of str
        The sentences that support it.
    settings : dict
        The advice, ready for ``set_params``. Empty for a good fit.
    advice : list of str
        The same, as it is typed.
    training_loss, held_out_loss : float
        The model's loss on its training rows, and on the rows that it was judged on.
    constant_loss : float
        The held-out loss of the best prediction that ignores X.
    scores : dict
        On the held-out rows; see `scores`.
    layers : DataFrame
        See `layer_statistics`.
    co_adaptation : float
        See `co_adaptation`.
    sweep : DataFrame or None
        With ``compare``: a row for each rate and l2, of which the first is the twin with no regulariser.
    model : DropoutClassifier or DropoutRegressor
        The one that was judged.
    evaluation, hidden : object
        Its predictions and its hidden layers' values, from which the page is drawn.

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
    model: SupervisedEstimator, X: Inputs, y: Outputs, compare: tuple[Inputs, Outputs] | None = None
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
    evaluation = evaluate(model, X, y)
    training_loss = _training_loss(model)
    hidden = hidden_layers(model.model_, evaluation.X)
    return Diagnosis(
        *judge(model, evaluation, training_loss),
        training_loss=training_loss,
        held_out_loss=evaluation.loss,
        constant_loss=evaluation.constant_loss,
        scores=summarize(evaluation),
        layers=describe_layers(hidden),
        co_adaptation=reliance(evaluation),
        sweep=None if compare is None else _sweep(model, compare, (X, y)),
        model=model,
        evaluation=evaluation,
        hidden=hidden,
    )


def held_out_network(model: SupervisedEstimator) -> tuple[SupervisedEstimator, RowNumbers] | None:
    """Straight after a fit: its first network as a model of its own, and the rows of X that this one held out."""
    rows = model.model_.held_out
    if rows is None or not len(rows):
        return None
    first = copy.copy(model)
    first.model_ = model.model_.only(0)
    return first, rows


def _training_loss(model: SupervisedEstimator) -> float:
    if not (losses := model.model_.at_best_epochs("train_loss")):
        raise ValueError("this model was interrupted in its first epoch, so it has no training loss to compare")
    return float(np.mean(losses))


def _sweep(
    model: SupervisedEstimator, training: tuple[Inputs, Outputs], held_out: tuple[Inputs, Outputs]
) -> pd.DataFrame:
    """Single nets that run to the end, so that neither averaging nor early stopping hides what the two do."""
    recipe, rows = model.recipe_, []
    base = recipe.settings() | _UNREGULARIZED | _ONE_WHOLE_RUN
    for rate in _SWEPT_RATES:
        for l2 in _SWEPT_L2:
            rates = {"dropout" if recipe.dropout else "input_dropout": rate}
            twin = clone(model).set_params(**base | rates | {"l2": l2, "random_state": model.model_.seed})
            try:
                losses = _training_loss(twin.fit(*training)), evaluate(twin, *held_out).loss
            except DivergenceError:
                losses = math.nan, math.nan
            rows.append((rate, l2, *losses))
    return pd.DataFrame(rows, columns=["rate", "l2", "training_loss", "held_out_loss"])

"""`diagnose`, and its result."""

import copy
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from thinned._support.files import replacing
from thinned._support.types import PathLike
from thinned.estimators.supervised import SupervisedEstimator
from thinned.report.metrics import Evaluation, evaluate, summarize
from thinned.report.units import HiddenLayer, describe_layers, hidden_layers, reliance
from thinned.report.verdict import judge
from thinned.training import DivergenceError

_UNREGULARIZED = {"dropout": 0.0, "input_dropout": 0.0, "l2": 0.0, "l1": 0.0, "weight_decay": 0.0, "max_norm": None}
_SWEPT_RATES, _SWEPT_L2 = (0.0, 0.2, 0.5), (0.0, 1e-4, 1e-3, 1e-2)


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """How well a model fits. Losses are taken with dropout off and without penalties.

    Attributes
    ----------
    verdict : {"overfitting", "underfitting", "good fit"}
    evidence : list of str
    settings : dict
        The advice, ready for `set_params`. Empty for a good fit.
    training_loss, held_out_loss, constant_loss : float
        The last is the held-out loss of the best prediction that ignores X.
    scores : dict
        On the held-out rows.
    layers : DataFrame
        See `layer_statistics`.
    co_adaptation : float
        See `co_adaptation`.
    sweep : DataFrame or None
        With `compare`: a row for each rate and l2, of which the first is the twin with no regulariser.
    """

    verdict: str
    evidence: list[str]
    settings: dict[str, Any]
    training_loss: float
    held_out_loss: float
    constant_loss: float
    scores: dict[str, float]
    layers: pd.DataFrame = field(repr=False)
    co_adaptation: float
    sweep: pd.DataFrame | None = field(repr=False)
    model: SupervisedEstimator = field(repr=False)
    evaluation: Evaluation = field(repr=False)
    hidden: list[HiddenLayer] = field(repr=False)

    @property
    def gap(self) -> float:
        return self.held_out_loss - self.training_loss

    @property
    def advice(self) -> list[str]:
        """`settings`, as they are typed."""
        return [
            f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value!r}"
            for name, value in self.settings.items()
        ]

    def __str__(self) -> str:
        return " ".join(
            [f"{self.verdict.capitalize()}.", *self.evidence, *[f"Try {', '.join(self.advice)}."] * bool(self.advice)]
        )

    def to_html(self, path: PathLike | None = None) -> str:
        """One self-contained page. It is also written to `path`, if that is given."""
        from thinned.report.page import render

        page = render(self)
        if path is not None:
            with replacing(path) as temporary:
                temporary.write_text(page, encoding="utf-8")
        return page

    def _repr_html_(self) -> str:
        from html import escape

        return f'<iframe sandbox srcdoc="{escape(self.to_html())}" style="width:100%;height:900px;border:0"></iframe>'


def diagnose(model: SupervisedEstimator, X: Any, y: Any, compare: tuple[Any, Any] | None = None) -> Diagnosis:
    """Judge a fitted model on rows that it did not train on.

    Parameters
    ----------
    model : fitted DropoutClassifier or DropoutRegressor
    X, y : held-out data
    compare : (X_train, y_train), optional
        Also train the model's twin with no regulariser, and a grid of dropout rates and `l2`: twelve more nets.
    """
    evaluation = evaluate(model, X, y)
    training_loss = _training_loss(model)
    hidden = hidden_layers(model.networks_[0], evaluation.X)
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


def held_out_network(model: SupervisedEstimator) -> tuple[SupervisedEstimator, np.ndarray] | None:
    """Straight after a fit: its first network as a model of its own, and the rows of X that this one held out."""
    fitted = model._fitted
    if fitted.held_out is None or not len(fitted.held_out):
        return None
    first = copy.copy(model)
    history = fitted.history[fitted.history[:, 0] == 0]
    first._model = replace(
        fitted, networks=fitted.networks[:1], history=history, best_epochs=fitted.best_epochs[:1], states=[None]
    )
    return first, fitted.held_out


def _training_loss(model: SupervisedEstimator) -> float:
    history = model.history_.set_index(["network", "epoch"])["train_loss"]
    losses = [history[key] for key in enumerate(model.best_epochs_) if key in history]
    if not losses:
        raise ValueError("this model was interrupted in its first epoch, so it has no training loss to compare")
    return float(np.mean(losses))


def _sweep(model: SupervisedEstimator, training: tuple[Any, Any], held_out: tuple[Any, Any]) -> pd.DataFrame:
    """Single nets that run to the end, so that neither averaging nor early stopping hides what the two do."""
    recipe, rows = model.recipe_, []
    base = recipe.settings() | _UNREGULARIZED | {"n_networks": 1, "early_stopping": False, "validation_fraction": 0.0}
    base |= {
        "recalibrate": False,
        "n_iter_no_change": "auto",
        "warm_start": False,
        "checkpoint": None,
        "verbose": False,
    }
    for rate in _SWEPT_RATES:
        for l2 in _SWEPT_L2:
            rates = {"dropout" if recipe.dropout else "input_dropout": rate}
            twin = clone(model).set_params(**base | rates | {"l2": l2, "random_state": model._fitted.seed})
            try:
                losses = _training_loss(twin.fit(*training)), evaluate(twin, *held_out).loss
            except DivergenceError:
                losses = math.nan, math.nan
            rows.append((rate, l2, *losses))
    return pd.DataFrame(rows, columns=["rate", "l2", "training_loss", "held_out_loss"])

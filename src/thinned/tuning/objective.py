"""What a search minimises: the validation loss, or the negative of a scikit-learn score."""

import copy
import math
from collections.abc import Callable

import numpy as np
from sklearn.metrics import get_scorer

from thinned.data.table import take_rows
from thinned.estimators import SupervisedEstimator
from thinned.training import Data
from thinned.training.blending import Blend
from thinned.training.plan import Plan

Scoring = str | Callable[..., float] | None


class Objective:
    def __init__(self, estimator: SupervisedEstimator, data: Data, scoring: Scoring) -> None:
        self._estimator, self._data = estimator, data
        self._scorer = get_scorer(scoring)
        self.name = None if scoring is None else getattr(scoring, "__qualname__", repr(scoring))

    def cost(self, plan: Plan, blend: Blend, fold: int) -> float:
        """Of that fold's networks, on the rows that they held out."""
        (held_out, rows), model = blend.lead[fold].validation, plan.model_of(blend, fold)
        if self._scorer is None:
            truth = model.targets.decode(held_out.targets[rows]).astype(float)
            losses = model.targets.prediction_losses(model.predict(held_out.X[rows], 1), truth)
            return float(np.average(losses, weights=held_out.weights[rows]))
        judge, data = copy.copy(self._estimator), self._data
        judge.model_, judge.n_jobs = model, 1
        if data.X_val is not None:
            score = self._scorer(judge, data.X_val, data.y_val)
        else:
            weights = {} if data.sample_weight is None else {"sample_weight": plan.encoded.sample_weights[rows]}
            rows = rows if plan.rows is None else plan.rows[rows]
            score = self._scorer(judge, take_rows(data.X, rows), take_rows(data.y, rows), **weights)
        if math.isnan(score):
            raise ValueError(f"scoring={self.name} is NaN on one of the folds: choose another score, or fewer folds")
        return -float(score)

    def shown(self, cost: float) -> float:
        return float(cost if self._scorer is None else -cost)

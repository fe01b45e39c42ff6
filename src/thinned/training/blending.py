"""Weighing several recipes, whose networks share their folds, by the rows that those networks held out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from thinned._support.types import Doubles
from thinned.model import Model
from thinned.model.targets import Targets
from thinned.nets.losses import ClassLoss
from thinned.nets.network import Net
from thinned.training.run import Run
from thinned.training.splits import evenly

_MOST_ROWS, _MOST_CELLS = 20_000, 2**18  # of the held-out predictions
_PULL = 1.0  # towards equal weights, in units of log-likelihood: few rows are a noisy judge
_LEAST_WEIGHT = 0.08  # below which a recipe is not worth its time at prediction


@dataclass(frozen=True, eq=False)
class Blend:
    """Runs by recipe and then by fold. The weightiest recipe comes first."""

    runs: list[list[Run]]
    weights: Doubles  # (recipes,)
    unbiased_weights: Doubles  # (folds, recipes): for each fold, as the other folds alone would have them

    @classmethod
    def of(cls, runs: Sequence[list[Run]], weights: Sequence[float] = (1.0,)) -> Blend:
        return cls(list(runs), np.array(weights), np.tile(weights, (len(runs[0]), 1)))

    @property
    def lead(self) -> list[Run]:
        """The weightiest recipe's runs. All the others have the same rows."""
        return self.runs[0]

    @property
    def all_runs(self) -> list[Run]:
        return [run for runs in self.runs for run in runs]

    def alike(self, runs: Sequence[list[Run]]) -> Blend:
        """Other runs of the same recipes, with the same weights."""
        return Blend.of(runs, self.weights.tolist())

    def judge(self, model: Model, fold: int) -> Model:
        """That fold's networks alone. The rows that it holds out have set neither them nor their weights."""
        runs = [runs[fold] for runs in self.runs]
        networks, recipes = [cast(Net, run.network) for run in runs], [run.recipe for run in runs]
        return model.with_networks(networks, recipes, self.unbiased_weights[fold].tolist())


class _Fold(NamedTuple):
    predictions: Doubles  # (recipes, rows, outputs)
    truth: Doubles
    weights: Doubles


def blended(contenders: Sequence[list[Run]], targets: Targets) -> Blend:
    """With the weights that give the held-out rows the least loss, and without the recipes that add little."""
    if len(contenders) == 1 or not len(contenders[0][0].validation.rows):
        return Blend.of(contenders, [1 / len(contenders)] * len(contenders))
    count = min(_MOST_ROWS, _MOST_CELLS // targets.n_outputs) // len(contenders[0]) + 1
    folds = [_held_out(runs, targets, count) for runs in zip(*contenders, strict=True)]
    kept = np.arange(len(contenders))
    while (weights := _best_weights(folds, kept, targets)).min() < _LEAST_WEIGHT:
        kept = np.delete(kept, weights.argmin())
    order = np.argsort(-weights, kind="stable")
    kept, weights = kept[order], weights[order]
    unbiased = [_best_weights([*folds[:i], *folds[i + 1 :]] or folds, kept, targets) for i in range(len(folds))]
    return Blend([contenders[i] for i in kept.tolist()], weights, np.array(unbiased))


def _held_out(runs: Sequence[Run], targets: Targets, count: int) -> _Fold:
    data, rows = runs[0].validation.data, evenly(runs[0].validation.rows, count)
    X = data.X[rows]
    predictions = np.stack([targets.predictions(cast(Net, run.network).outputs(X)) for run in runs])
    return _Fold(predictions, targets.decode(data.targets[rows]).astype(float), data.weights[rows].astype(float))


def _best_weights(folds: Sequence[_Fold], recipes: np.ndarray, targets: Targets) -> Doubles:
    """The likeliest weights of those recipes, under a Dirichlet prior."""
    if len(recipes) == 1:
        return np.ones(1)
    predictions = np.concatenate([fold.predictions[recipes] for fold in folds], axis=1)
    truth = np.concatenate([fold.truth for fold in folds])
    row_weights = np.concatenate([fold.weights for fold in folds])
    pull = _PULL / len(truth) / max(len(recipes) / 3, 1)

    def cost(logits: Doubles) -> float:
        weights = softmax(logits)
        losses = targets.prediction_losses(np.einsum("r,rij->ij", weights, predictions), truth)
        loss = np.average(losses, weights=row_weights)
        # A regressor's loss has no scale of its own. This is the likelihood of normal errors of unknown variance.
        surprise = loss if isinstance(targets.loss, ClassLoss) else np.log(loss + 1e-300) / 2
        return float(surprise - pull * np.log(weights).sum())

    bounds = [(-8, 8)] * len(recipes)
    return softmax(minimize(cost, np.zeros(len(recipes)), method="L-BFGS-B", bounds=bounds).x)

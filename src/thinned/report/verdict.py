"""From losses to a verdict, with its evidence and what to try. `docs/settings.md` states these rules."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit, softmax

from thinned._support.threads import thread_count
from thinned.engines import Examples
from thinned.estimators.fitting import Fit
from thinned.estimators.supervised import SupervisedEstimator
from thinned.model.inputs import ArrayEncoder
from thinned.model.targets import Values
from thinned.report.metrics import Evaluation
from thinned.report.units import sample_rows
from thinned.settings import Recipe, Settings
from thinned.training import DivergenceError, train

_WIDE_GAP = 0.05  # of a constant predictor's loss
_MEMORIZED = 0.1  # training loss over held-out loss
_MEMORIZED_GAP = 0.1, 0.03  # for a classifier, whose training loss falls to zero even in a good fit; for a regressor
_OVERCONFIDENT = 0.08  # of the held-out loss, won back by softening the predictions
_ROOM_LEFT = 0.08  # of the held-out loss, won back by a second net
_FEWEST_FOR_PROBE = 60


class Verdict(NamedTuple):
    name: str
    evidence: list[str]
    settings: dict[str, Any]


def judge(model: SupervisedEstimator, evaluation: Evaluation, training_loss: float) -> Verdict:
    held_out, constant = evaluation.loss, evaluation.constant_loss
    evidence = [
        f"The loss is {training_loss:.3g} in training and {held_out:.3g} held out; a constant gets {constant:.3g}."
    ]
    factor, gain = _best_sharpening(evaluation)
    losses = evaluation.row_losses(evaluation.predictions)
    gap = held_out - training_loss - losses.std() / math.sqrt(len(losses))  # less one standard error
    signs, is_regressor = [], isinstance(evaluation.ensemble.targets, Values)
    is_restrained = model.recipe_.early_stopping and any(model.recipe_.rates)  # more restraint then tends to harm
    if not is_restrained and training_loss < _MEMORIZED * held_out and gap > _MEMORIZED_GAP[is_regressor] * constant:
        signs.append("Training rows are fitted over ten times as closely as new ones: the net has memorised them.")
    if factor < 1 and gain > _OVERCONFIDENT and gap > _WIDE_GAP * constant:
        signs.append(f"The net is overconfident: softening its predictions would cut the held-out loss by {gain:.0%}.")
    if signs:
        return Verdict("overfitting", evidence + signs, _restrain(model.recipe_, is_regressor))
    if held_out > 0.02 * constant and training_loss > 0.5 * held_out:
        room = max(gain if factor > 1 else 0, 1 - _probe_loss(evaluation) / held_out)
        if room > _ROOM_LEFT:
            sign = f"There is more to learn: a correction fitted on held-out rows cuts the loss by {room:.0%}."
            return Verdict("underfitting", [*evidence, sign], _release(model))
    if held_out > 0.98 * constant:
        return Verdict(
            "underfitting",
            [*evidence, "The net is no better than a constant; X may not hold what predicts y."],
            _release(model),
        )
    return Verdict("good fit", [*evidence, "There is no sign of memorising, nor of a pattern that the net missed."], {})


def _scores(evaluation: Evaluation) -> np.ndarray:
    """The predictions on the scale of a net's outputs."""
    coder, predictions = evaluation.ensemble.targets, evaluation.predictions
    if isinstance(coder, Values):
        return (predictions - coder.offset) / coder.scale
    probabilities = np.clip(predictions, 1e-12, 1 - 1e-12)
    return np.log(probabilities) if coder.loss.name == "softmax" else logit(probabilities)


def _best_sharpening(evaluation: Evaluation) -> tuple[float, float]:
    """The best factor for the outputs, and the share of the held-out loss that it saves."""
    coder, scores, factors = evaluation.ensemble.targets, _scores(evaluation), np.geomspace(1 / 16, 16, 49)

    def predictions(factor: float) -> np.ndarray:
        if isinstance(coder, Values):
            return coder.predictions(scores.mean(axis=0) + factor * (scores - scores.mean(axis=0)))
        return softmax(factor * scores, axis=1) if coder.loss.name == "softmax" else expit(factor * scores)

    losses = [evaluation.row_losses(predictions(factor)).mean() for factor in factors]
    return float(factors[np.argmin(losses)]), float(1 - min(losses) / (evaluation.loss or 1))


def _probe_loss(evaluation: Evaluation) -> float:
    """The cross-validated loss of a small net that sees X and the model's outputs. It shows what was left to learn."""
    rows, coder = sample_rows(evaluation.X), evaluation.ensemble.targets
    if len(rows) < _FEWEST_FOR_PROBE or len(evaluation.X.shape) > 2:
        return math.inf
    X, scores = evaluation.X[rows], _scores(evaluation)[rows]
    scores = ((scores - scores.mean(axis=0)) / (scores.std() or 1)).astype(np.float32)
    X = sparse.hstack([X, scores], format="csr") if sparse.issparse(X) else np.hstack([X, scores])
    data = Examples(X, evaluation.targets[rows], np.ones(len(rows), np.float32), coder.loss, coder.n_outputs)
    fit = Fit(ArrayEncoder(X.shape[1:]), coder, data, None, seed=0)
    settings = vars(Settings((128, 128), dropout=0.1, n_networks=4, max_iter=30, early_stopping=True))
    runs = fit.runs(replace(fit.recipes(settings)[0], engine="sparse"))
    try:
        train(runs, thread_count(evaluation.ensemble.n_jobs))
    except DivergenceError:  # on unscaled inputs
        return math.inf
    probe = np.mean([run.best_loss for run in runs])
    return float(probe * evaluation.loss / evaluation.row_losses(evaluation.predictions)[rows].mean())


def _restrain(recipe: Recipe, is_regressor: bool) -> dict[str, Any]:
    """A regressor gets less noise, which would blur its predictions."""
    settings: dict[str, Any] = {}
    if recipe.dropout:
        higher = max(recipe.dropout) + 0.1 if is_regressor else max(max(recipe.dropout) + 0.15, 0.3)
        settings["dropout"] = round(min(higher, 0.8), 2)
    if not (is_regressor and recipe.dropout):
        settings["input_dropout"] = round(min(recipe.input_dropout + 0.1, 0.6), 2)
    settings["l2"] = float(f"{max(3 * recipe.l2, 3e-4):.2g}")
    if not recipe.early_stopping:
        settings["early_stopping"] = True
    if recipe.n_networks == 1 and recipe.engine == "sparse":
        settings["n_networks"] = 5  # folds also win back the rows that early stopping holds out
    return settings


def _release(model: SupervisedEstimator) -> dict[str, Any]:
    """Hand back to the defaults whatever was set to hold the net back."""
    recipe, given = model.recipe_, model.get_params(deep=False)
    settings: dict[str, Any] = {}
    if recipe.network is None and min(recipe.hidden_layer_sizes, default=0) < 128:
        settings["hidden_layer_sizes"] = (256, 256)
    if max(recipe.dropout, default=0) > 0.1 or (np.size(given["dropout"]) != 1 and settings):
        settings["dropout"] = min(round(max(recipe.dropout, default=0) / 2, 2), 0.2)
    if recipe.input_dropout:
        settings["input_dropout"] = 0.0
    settings |= {name: 0.0 for name in ("l1", "l2") if getattr(recipe, name)}
    if recipe.max_norm:
        settings["max_norm"] = None
    if recipe.activation == "identity":
        settings["activation"] = "relu"
    settings |= {
        name: "auto"
        for name in ("weight_decay", "learning_rate_init")
        if np.any(given[name] != "auto") and np.any(given[name])
    }
    return settings | {"max_iter": max(3 * recipe.max_iter, 40) if recipe.network is None else 2 * recipe.max_iter}

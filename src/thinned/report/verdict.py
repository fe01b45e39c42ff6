"""From losses to a verdict, with its evidence and what to try. `docs/settings.md` states these rules."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from thinned._support.types import Doubles
from thinned.estimators import SupervisedEstimator
from thinned.model.targets import Classes, Values
from thinned.report.metrics import Evaluation
from thinned.report.units import sample_rows
from thinned.settings import Recipe, Settings
from thinned.training import Classification, Data, DivergenceError, Regression, Task, fit_model

_WIDE_GAP = 0.05  # of a constant predictor's loss
_MEMORIZED = 0.1  # training loss over held-out loss
_MEMORIZED_GAP = 0.1, 0.03  # for a classifier, whose training loss falls to zero even in a good fit; for a regressor
_OVERCONFIDENT = 0.08  # of the held-out loss, won back by softening the predictions
_ROOM_LEFT = 0.08  # of the held-out loss, won back by a second net
_FEWEST_FOR_PROBE = 60
_PROBE = Settings((128, 128), dropout=0.1, n_networks=4, max_iter=30, preprocess=None, engine="sparse", random_state=0)


class Verdict(NamedTuple):
    name: str
    evidence: list[str]
    settings: dict[str, object]


def judge(model: SupervisedEstimator, evaluation: Evaluation, training_loss: float) -> Verdict:
    held_out, constant = evaluation.loss, evaluation.constant_loss
    evidence = [
        f"The loss is {training_loss:.3g} in training and {held_out:.3g} held out; a constant gets {constant:.3g}."
    ]
    factor, gain = _best_sharpening(evaluation)
    losses = evaluation.row_losses(evaluation.predictions)
    gap = held_out - training_loss - losses.std() / math.sqrt(len(losses))  # less one standard error
    signs, is_regressor = [], isinstance(evaluation.model.targets, Values)
    is_restrained = model.recipe_.early_stopping and any(model.recipe_.rates)  # more restraint then tends to harm
    if not is_restrained and training_loss < _MEMORIZED * held_out and gap > _MEMORIZED_GAP[is_regressor] * constant:
        signs.append("Training rows are fitted over ten times as closely as new ones: the net has memorised them.")
    if factor < 1 and gain > _OVERCONFIDENT and gap > _WIDE_GAP * constant:
        signs.append(f"The net is overconfident: softening its predictions would cut the held-out loss by {gain:.0%}.")
    is_useless = held_out > 0.98 * constant
    if is_useless and training_loss < 0.5 * constant and gap > _WIDE_GAP * constant:
        signs.append("The net fits its training rows, yet on new ones it is no better than a constant.")
    if signs:
        return Verdict("overfitting", evidence + signs, _restrain(model.recipe_, is_regressor))
    if held_out > 0.02 * constant and training_loss > 0.5 * held_out:
        room = max(gain if factor > 1 else 0, 1 - _probe_loss(evaluation) / held_out)
        if room > _ROOM_LEFT:
            sign = f"There is more to learn: a correction fitted on held-out rows cuts the loss by {room:.0%}."
            return Verdict("underfitting", [*evidence, sign], _release(model))
    if is_useless:
        return Verdict(
            "underfitting",
            [*evidence, "The net is no better than a constant; X may not hold what predicts y."],
            _release(model),
        )
    return Verdict("good fit", [*evidence, "There is no sign of memorising, nor of a pattern that the net missed."], {})


def _outputs(evaluation: Evaluation) -> Doubles:
    """The predictions on the scale of a net's outputs."""
    targets, predictions = evaluation.model.targets, evaluation.predictions
    if isinstance(targets, Values):
        predictions = (predictions - targets.offset) / targets.scale
    return targets.loss.unlink(predictions)


def _best_sharpening(evaluation: Evaluation) -> tuple[float, float]:
    """The best factor for the outputs, and the share of the held-out loss that it saves."""
    targets, outputs, factors = evaluation.model.targets, _outputs(evaluation), np.geomspace(1 / 16, 16, 49)

    def predictions(factor: float) -> Doubles:
        if isinstance(targets, Values):
            return targets.predictions(outputs.mean(axis=0) + factor * (outputs - outputs.mean(axis=0)))
        return targets.loss.link(factor * outputs)

    losses = [evaluation.row_losses(predictions(factor)).mean() for factor in factors]
    return float(factors[np.argmin(losses)]), float(1 - min(losses) / (evaluation.loss or 1))


def _probe_loss(evaluation: Evaluation) -> float:
    """The cross-validated loss of a small net that sees X and the model's outputs. It shows what was left to learn."""
    rows, targets = sample_rows(evaluation.X), evaluation.model.targets
    if len(rows) < _FEWEST_FOR_PROBE or len(evaluation.X.shape) > 2:
        return math.inf
    X, outputs = evaluation.X[rows], _outputs(evaluation)[rows]
    outputs = ((outputs - outputs.mean(axis=0)) / (outputs.std() or 1)).astype(np.float32)
    X = np.hstack([X, outputs]) if isinstance(X, np.ndarray) else sparse.hstack([X, outputs], format="csr")
    task: Task = Classification(classes=range(len(targets.classes))) if isinstance(targets, Classes) else Regression()
    settings = replace(_PROBE, n_jobs=evaluation.n_jobs)
    try:
        probe = fit_model(task, Data(X, evaluation.targets[rows]), settings)
    except DivergenceError:  # on unscaled inputs
        return math.inf
    sampled_loss = evaluation.row_losses(evaluation.predictions)[rows].mean()
    return float(np.mean(probe.at_best_epochs("validation_loss")) * evaluation.loss / sampled_loss)


def _restrain(recipe: Recipe, is_regressor: bool) -> dict[str, object]:
    """A regressor gets less noise, which would blur its predictions."""
    settings: dict[str, object] = {}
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


def _release(model: SupervisedEstimator) -> dict[str, object]:
    """Hand back to the defaults whatever was set to hold the net back."""
    recipe, given = model.recipe_, model.get_params(deep=False)
    settings: dict[str, object] = {}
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

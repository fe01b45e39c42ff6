"""From losses to a verdict, with its evidence and what to try. `docs/settings.md` states these rules."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from thinned._support.types import Doubles, Matrix
from thinned.estimators import SupervisedEstimator
from thinned.model.targets import Classes, Values
from thinned.report.advice import release, restrain
from thinned.report.metrics import Evaluation
from thinned.report.units import sample_rows
from thinned.settings import Settings
from thinned.training import Classification, Data, DivergenceError, Regression, Task, fit_model

_WIDE_GAP = 0.05  # of a constant predictor's loss
_MEMORIZED = 0.1  # training loss over held-out loss
_MEMORIZED_GAP = 0.1, 0.03  # for a classifier, whose training loss falls to zero even in a good fit; for a regressor
_OVERCONFIDENT = 0.08  # of the held-out loss, won back by softening the predictions
_ROOM_LEFT = 0.08  # of the held-out loss, won back by a second net
_HUGE_GAP = 0.15  # of a constant's loss
_USELESS, _NOTICEABLE, _NEGLIGIBLE = 0.98, 0.02, 0.005  # of the same
_FAR_WORSE = 1.5  # times the loss on the fit's own held-out rows
_HARDLY_FOUND = 0.1  # of a class's rows
_FEWEST_TO_JUDGE, _FEWEST_FOR_PROBE, _FEWEST_TO_COMPARE, _FEWEST_OF_A_CLASS = 30, 60, 100, 10  # rows
_SPLIT_IN_TIME = (
    "To choose the net for later rows, fit with cv=TimeSeriesSplit() (--time COLUMN), and refit as new rows come."
)
_PROBE = Settings((128, 128), dropout=0.1, n_networks=4, max_iter=30, preprocess=None, engine="sparse", random_state=0)


class Verdict(NamedTuple):
    name: str
    evidence: list[str]
    settings: dict[str, object]


class Case(NamedTuple):
    estimator: SupervisedEstimator
    evaluation: Evaluation
    X: Matrix  # its rows, encoded
    training_loss: float
    later: Evaluation | None  # of the latest training rows, by nets that learnt from the earlier ones

    @property
    def assured_loss(self) -> float:
        """The held-out loss, less one standard error."""
        losses = self.evaluation.row_losses(self.evaluation.predictions)
        return float(losses.mean() - losses.std() / math.sqrt(len(losses)))


def judge(case: Case) -> Verdict:
    """The first fault that is found gives the name and the settings. The others join the evidence."""
    held_out, constant = case.evaluation.loss, case.evaluation.constant_loss
    losses = (
        f"The loss is {case.training_loss:.3g} in training and {held_out:.3g} held out; a constant gets {constant:.3g}."
    )
    sharpening = _best_sharpening(case.evaluation)
    if fault := _shifted(case) or _drifting(case) or _overfitting(case, *sharpening):
        faults, probe_loss = [fault], None
    else:
        probe_loss = _probe_loss(case)
        faults = [*filter(None, [_underfitting(case, *sharpening, probe_loss)])]
    faults += filter(None, [_missed_class(case), _worse_later(case)])
    if faults:
        return faults[0]._replace(evidence=[losses, *(sign for fault in faults for sign in fault.evidence)])
    if len(case.evaluation.truth) < _FEWEST_TO_JUDGE:
        return Verdict(
            "too few rows to tell", [losses, f"Under {_FEWEST_TO_JUDGE} held-out rows can hide any fault."], {}
        )
    checked = "There is no sign of memorising, nor of a pattern that the net missed."
    if probe_loss is None:
        checked = "There is no sign of memorising. Whether the net missed a pattern was not checked."
    return Verdict("good fit", [losses, checked], {})


def _shifted(case: Case) -> Verdict | None:
    """Rows from outside the fit may be harder than its own held-out ones, which no regulariser mends."""
    model, evaluation = case.evaluation.model, case.evaluation
    own, n_own = model.at_best_epochs("validation_loss"), len(model.calibration.scores)
    if evaluation.source or n_own < _FEWEST_TO_COMPARE or not _is_far_worse(case, own, evaluation.constant_loss):
        return None
    sign = f"The loss is {evaluation.loss / own:.1f} times that on the rows that the fit held out"
    if model.later and model.later.are_later(case.X).mean() > 0.5:
        return Verdict(
            "worse on later rows", [f"{sign}: these are later, and things have changed.", _SPLIT_IN_TIME], {}
        )
    advice = (
        "If they are of new patients, customers or the like, fit with groups= (--group COLUMN). If they are later, "
        "fit with cv=TimeSeriesSplit() (--time COLUMN)."
    )
    return Verdict("worse on these rows", [f"{sign}, so they are unlike the training rows.", advice], {})


def _worse_later(case: Case) -> Verdict | None:
    """By the trial on the latest rows that a date column brings."""
    later, own = case.later, case.evaluation
    if later is None or own.source is None:
        return None
    if not _is_far_worse(case._replace(evaluation=later), own.loss, own.constant_loss):
        return None
    sign = (
        f"On later rows it is {later.loss:.3g}, and a constant's {later.constant_loss:.3g}: expect that of the future."
    )
    return Verdict("worse on later rows", [sign, _SPLIT_IN_TIME], {})


def _drifting(case: Case) -> Verdict | None:
    """After splits in time, the gap to the training loss holds what has changed as well as what was memorised."""
    evaluation, source = case.evaluation, case.evaluation.source
    is_wide = case.assured_loss - case.training_loss > _WIDE_GAP * evaluation.constant_loss
    if not (source and source.kind == "later rows" and is_wide and case.training_loss < 0.5 * evaluation.loss):
        return None
    sign = (
        "Much of what the net learns does not last. The scores and error bars allow for that. Refit as new rows come, "
        "and try leaving out columns that only mark the time (--column NAME=ignore)."
    )
    return Verdict("worse on later rows", [sign], {})


def _is_far_worse(case: Case, usual: float, usual_constant: float) -> bool:
    """Whether the loss is far above the usual one, or most of the gain over a constant is gone."""
    loss, constant = case.assured_loss, case.evaluation.constant_loss
    usual_gain, gain = 1 - usual / (usual_constant or 1), 1 - loss / (constant or 1)
    has_lost_gain = usual_gain > _WIDE_GAP and gain < usual_gain / 2
    return usual > 0 and loss - usual > _NEGLIGIBLE * constant and (loss > _FAR_WORSE * usual or has_lost_gain)


def _overfitting(case: Case, factor: float, gain: float) -> Verdict | None:
    recipe, training_loss = case.estimator.recipe_, case.training_loss
    held_out, constant = case.evaluation.loss, case.evaluation.constant_loss
    gap = case.assured_loss - training_loss
    signs, is_regressor = [], isinstance(case.evaluation.model.targets, Values)
    is_restrained = recipe.early_stopping and any(recipe.rates)  # more restraint then tends to harm
    if not is_restrained and training_loss < _MEMORIZED * held_out and gap > _MEMORIZED_GAP[is_regressor] * constant:
        signs.append("Training rows are fitted over ten times as closely as new ones: the net has memorised them.")
    if factor < 1 and gain > _OVERCONFIDENT and gap > _WIDE_GAP * constant:
        signs.append(f"The net is overconfident: softening its predictions would cut the held-out loss by {gain:.0%}.")
    if held_out > _USELESS * constant and training_loss < 0.5 * constant and gap > _WIDE_GAP * constant:
        signs.append("The net fits its training rows, yet on new ones it is no better than a constant.")
    is_huge = gap > _HUGE_GAP * constant and gap > (constant - training_loss) / 3 > 0
    is_manyfold = is_regressor and gap > 2 * _WIDE_GAP * constant and training_loss < 0.2 * min(held_out, constant)
    if not signs and (is_huge or is_manyfold):
        share = (held_out - training_loss) / (constant - training_loss)
        signs.append(
            f"Of what the net gains on its training rows, {share:.0%} is lost on new ones. More rows would help most."
        )
    return Verdict("overfitting", signs, restrain(recipe, is_regressor)) if signs else None


def _underfitting(case: Case, factor: float, gain: float, probe_loss: float | None) -> Verdict | None:
    held_out, constant = case.evaluation.loss, case.evaluation.constant_loss
    has_rows = len(case.evaluation.truth) >= _FEWEST_TO_JUDGE  # a correction would fit fewer by chance
    if has_rows and held_out > _NOTICEABLE * constant and case.training_loss > 0.5 * held_out:
        room = max(gain if factor > 1 else 0, 0 if probe_loss is None else 1 - probe_loss / held_out)
        if room > _ROOM_LEFT:
            sign = f"There is more to learn: a correction fitted on held-out rows cuts the loss by {room:.0%}."
            return Verdict("underfitting", [sign], release(case.estimator))
    if held_out > _USELESS * constant:
        sign = "The net is no better than a constant; X may not hold what predicts y."
        return Verdict("underfitting", [sign], release(case.estimator))
    return None


def _missed_class(case: Case) -> Verdict | None:
    """Accuracy hides a class that is hardly ever predicted."""
    targets, probabilities, truth = (
        case.evaluation.model.targets,
        case.evaluation.predictions,
        case.evaluation.truth > 0,
    )
    if not isinstance(targets, Classes):
        return None
    counts = truth.sum(axis=0)
    found = (truth & targets.are_predicted(probabilities)).sum(axis=0)
    missed = np.flatnonzero((counts >= _FEWEST_OF_A_CLASS) & (found <= _HARDLY_FOUND * counts))
    if not len(missed):
        return None
    worst = missed[np.argmax(counts[missed])]
    label, threshold = targets.column_labels.tolist()[worst], np.median(probabilities[truth[:, worst], worst])
    precision = truth[probabilities[:, worst] >= threshold, worst].mean()
    signs = [
        f"It finds {found[worst]:,} of the {counts[worst]:,} rows of class {label!r}"
        + (f", and misses {len(missed) - 1} more class(es) likewise." if len(missed) > 1 else "."),
        f"Flagging it from a probability of {threshold:.2g} (predict --threshold) finds half of them, and "
        f"{precision:.1%} of the flags are right, against {counts[worst] / len(truth):.1%} by chance.",
    ]
    can_balance = not targets.is_multilabel and getattr(case.estimator, "class_weight", None) is None
    return Verdict("misses a class", signs, {"class_weight": "balanced"} if can_balance else {})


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


def _probe_loss(case: Case) -> float | None:
    """The cross-validated loss of a small net that sees X and the model's outputs. It shows what was left to learn.

    None where it can't be measured. On later rows it would learn what has changed, which the model could not know.
    """
    evaluation, source = case.evaluation, case.evaluation.source
    rows, targets = sample_rows(case.X), evaluation.model.targets
    rows = rows[evaluation.weights[rows] > 0]
    groups = None if source is None or source.groups is None else source.groups[rows]
    n_independent = len(rows) if groups is None else len(np.unique(groups))
    if n_independent < _FEWEST_FOR_PROBE or len(case.X.shape) > 2 or (source and source.kind == "later rows"):
        return None
    X, outputs = case.X[rows], _outputs(evaluation)[rows]
    outputs = ((outputs - outputs.mean(axis=0)) / (outputs.std() or 1)).astype(np.float32)
    X = np.hstack([X, outputs]) if isinstance(X, np.ndarray) else sparse.hstack([X, outputs], format="csr")
    task: Task = (
        Classification(classes=range(len(targets.classes)))
        if isinstance(targets, Classes)
        else Regression(targets.loss_name, targets.quantile)
    )
    data = Data(X, evaluation.targets[rows], evaluation.weights[rows], groups=groups)
    try:
        probe = fit_model(task, data, replace(_PROBE, n_jobs=evaluation.n_jobs))
    except DivergenceError:  # on unscaled inputs
        return None
    sampled_loss = evaluation.take(rows).loss or 1
    return probe.at_best_epochs("validation_loss") * evaluation.loss / sampled_loss

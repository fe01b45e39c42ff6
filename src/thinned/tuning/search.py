"""`tune`: trials on all cores, until the budget is spent.

A trial is one recipe, trained on the same folds as every other, and reports its mean loss after each network. It is
pruned once even the lowest of those means is outside the best quarter of what complete trials had at that point. The
best complete trials are then blended with the defaults.
"""

import math
import threading
import time
import warnings
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import optuna
import pandas as pd
from numpy.typing import ArrayLike
from optuna.trial import FrozenTrial, Trial, TrialState
from sklearn.base import clone

from thinned._support import distributed
from thinned._support.threads import run_together
from thinned._support.types import Inputs, Outputs
from thinned.data import DataWarning
from thinned.estimators import SupervisedEstimator
from thinned.settings import Recipe, is_auto
from thinned.settings.values import real
from thinned.training import Data, DivergenceError, Run, fit_model
from thinned.training.blending import Blend
from thinned.training.checkpoint import digest
from thinned.training.cores import Cores
from thinned.training.loop import train
from thinned.training.pipeline import among_ranks
from thinned.training.plan import Plan
from thinned.tuning.objective import Objective, Scoring
from thinned.tuning.space import Space
from thinned.tuning.study import STORAGE_ERRORS, Storage, first_cause, open_study, study_in_memory

_BUDGET = real("a number of seconds above 0", lambda value: 0 < value < math.inf)
_RESERVE = 0.04  # of the budget, for blending and calibrating
_MOST_BLENDED = 10  # trials
_FIRST_PART = 100  # the number of the first trial among the recipes, beyond those of the defaults
_NOT_IN_STUDY_NAME = ("local", "cv", "loss", "quantile")  # the last three enter as digests, where they are given
_SLACK = 1.3  # on estimates of time


@dataclass(frozen=True)
class TuningResult:
    """What `tune` found.

    Attributes
    ----------
    best_estimator_ : DropoutClassifier or DropoutRegressor
        Fitted on all the data, with ``best_params_`` set. On a table it is a blend of the best trials.
    best_params_ : dict
        A value for each setting that was left open: that of the recipe with the largest share.
    best_score_ : float
        Mean validation loss of its folds, where lower is better. With ``scoring``, their mean
        score, where higher is better.
    default_score_ : float
        The same with the default settings.
    trials_ : DataFrame
        A row for each trial, of every process: its state, its loss or score if it is complete, seconds and settings.
    """

    best_estimator_: SupervisedEstimator
    best_params_: dict[str, object]
    best_score_: float
    default_score_: float
    trials_: pd.DataFrame


class _OutOfTime(Exception):
    pass


def tune(
    model: SupervisedEstimator,
    X: Inputs,
    y: Outputs,
    budget: float = 60,
    *,
    storage: Storage = None,
    sample_weight: ArrayLike | None = None,
    X_val: Inputs | None = None,
    y_val: Outputs | None = None,
    groups: ArrayLike | None = None,
    scoring: Scoring = None,
) -> TuningResult:
    """Search the settings that a model leaves open, starting from the defaults.

    Parameters
    ----------
    model : DropoutClassifier or DropoutRegressor
        Its given settings are kept. It is not changed itself.
    X : like the X of ``fit``
        The training rows.
    y : array-like of shape (rows,) or (rows, outputs)
        Their labels or values.
    budget : float, default=60
        Seconds, for everything.
    storage : path, database URL or Optuna storage, default=None
        Searches with the same data and settings share their trials there, and so a stopped one resumes.
    sample_weight : array-like of shape (rows,), default=None
        As in ``fit``.
    X_val : like X, default=None
        Validation data, as in ``fit``.
    y_val : like y, default=None
        Its labels or values.
    groups : array-like of shape (rows,), default=None
        As in ``fit``.
    scoring : str or callable, default=None
        A scikit-learn scorer, such as "average_precision", to maximise on the held-out rows. None minimises the loss.
        Either way, early stopping follows the loss.

    Returns
    -------
    TuningResult
        The best model, its settings and scores, and a table of the trials.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from thinned import DropoutClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = DropoutClassifier((16,), max_iter=3).fit(X, y)
    >>> search = tune(model, X, y, budget=2)
    >>> search.best_estimator_.predict(X).shape
    (178,)
    """
    _BUDGET.check("budget", budget)
    deadline = time.monotonic() + budget * (1 - _RESERVE)
    if not isinstance(model, SupervisedEstimator) or model.checkpoint:
        raise ValueError("tune takes a classifier or regressor with no checkpoint; see storage")
    with among_ranks(model):
        if distributed.n_ranks() > 1:
            raise ValueError("tune cannot train across ranks: run it outside torchrun or with local=True; see storage")
    if (X_val is None) != (y_val is None):
        raise ValueError("X_val and y_val must be given together")
    model, data = clone(model), Data(X, y, sample_weight, X_val, y_val, groups)
    search = _Search(storage, deadline, Objective(model, data, scoring))
    model.model_ = fit_model(model.task(), data, model, trainer=search.train)
    chosen = model.recipe_.settings()
    params = {name: value for name, value in chosen.items() if is_auto(getattr(model, name)) or name == "max_norm"}
    if not model.recipe_.early_stopping:
        params.pop("n_iter_no_change", None)
    return TuningResult(model.set_params(**params), params, search.best_score, search.default_score, search.table())


def _study_name(plan: Plan, objective: Objective) -> str:
    """Searches share a study if they have the same data, and the same settings but for threads and the like."""
    settings = {name: value for name, value in plan.settings.items() if name not in _NOT_IN_STUDY_NAME}
    settings |= {"n_jobs": None, "verbose": False, "init": plan.init is not None}
    settings["network"] = getattr(settings["network"], "__qualname__", settings["network"])
    if settings["random_state"] is not None:
        settings["random_state"] = plan.seed  # a generator prints as its address
    _, training, validation, _ = plan.encoded
    others: list[object] = [validation.targets] if validation else []
    others += plan.init.arrays() if plan.init else []
    digests = plan.digests()
    others += filter(None, [digests["loss"], digests["groups"], digests["cv"], objective.name])
    return digest(training.X, training.targets, training.weights, validation and validation.X, settings, *others)


class _Search:
    def __init__(self, storage: Storage, deadline: float, objective: Objective) -> None:
        self._storage, self._deadline, self._objective = storage, deadline, objective
        self._trials: list[FrozenTrial] = []  # as last read, so that the result does not depend on the storage
        self._finished: dict[int, list[Run]] = {}  # this process's best trials
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._seconds_kept = 0.0  # back from the search

    def train(self, plan: Plan, cores: Cores) -> tuple[Plan, Blend]:
        name = _study_name(plan, self._objective)
        if self._storage is not None and plan.settings["random_state"] is None:  # trials compare only on the same folds
            plan = plan.with_seed(int(name, 16) >> 1)
        self._plan, self._given, self._cores = plan, plan.settings, cores
        # A scorer encodes the held-out rows again, and their warnings are for rows that a user predicts.
        with (
            open_study(f"thinned-{name}", self._storage, plan.seed) as self._study,
            warnings.catch_warnings(action="ignore", category=DataWarning),
        ):
            return plan, self._best_blend()

    def _best_blend(self) -> Blend:
        began = time.monotonic()
        contenders, has_time = self._fit_defaults()
        defaults = self._plan.blend(contenders)
        self._default_costs, self._base = self._costs(defaults), defaults.lead[0].recipe
        self._may_blend = len(contenders) > 1
        self._space = Space(self._base, self._given, self._may_blend)
        self._default_seconds = time.monotonic() - began
        self._afterwards = self._plan.n_runs_afterwards(defaults.lead) / len(defaults.lead)  # times the blend's time
        self._to_beat = [self._trial_cost(defaults.lead, fold) for fold in range(len(defaults.lead))]
        if not has_time:
            warnings.warn("the budget ran out before the default settings were trained: raise it", stacklevel=5)
        try:
            self._search(defaults.lead, has_time)
        except STORAGE_ERRORS as error:
            warnings.warn(f"the storage failed ({first_cause(error)}), so the search goes on without it", stacklevel=5)
            self._study = study_in_memory(self._study.study_name, self._trials)
            self._stopped.clear()
            self._search(defaults.lead, has_time)
        self._seconds_kept = 0.0
        blend = self._chosen(contenders) or defaults
        self.best_score, self.default_score = (
            self._objective.shown(fmean(costs)) for costs in (self._costs(blend), self._default_costs)
        )
        return blend

    def _fit_defaults(self) -> tuple[list[list[Run]], bool]:
        """Also tells whether there was time for it."""
        contenders = [self._plan.runs(recipe, part) for part, recipe in enumerate(self._plan.recipes())]
        if not len(contenders[0][0].validation.rows):
            raise ValueError("tune needs held-out rows: give more rows or X_val, or leave early_stopping on")
        for count, runs in enumerate(contenders):
            try:
                train(runs, self._cores, [self._watch_clock])
            except _OutOfTime:
                if not any(run.progress for run in runs):  # a cluster has sent nothing back yet
                    runs[0].advance(n_threads=1)
                for run in runs:
                    run.finish()
                return contenders[:count] or [[run for run in runs if run.network is not None]], False
        return contenders, not self._is_late()

    def _chosen(self, defaults: list[list[Run]]) -> Blend | None:
        """The best trials blended with the defaults or, for one recipe, the best alone. None if no better."""
        if (best := self._best()) and best.number not in self._finished and (runs := self._refit(best)):
            self._finished[best.number] = runs
        if not self._may_blend:
            return self._plan.blend([self._finished[best.number]]) if best and best.number in self._finished else None
        others = [runs for runs in self._finished.values() if runs not in defaults]
        blend = self._plan.blend([*defaults, *others])
        return blend if fmean(self._costs(blend)) < fmean(self._default_costs) else None

    def _costs(self, blend: Blend) -> list[float]:
        return [self._objective.cost(self._plan, blend, fold) for fold in range(len(blend.lead))]

    def _trial_cost(self, runs: list[Run], fold: int) -> float:
        """A loss is taken before any recalibration, which needs all the folds."""
        return (
            self._objective.cost(self._plan, Blend.of([runs]), fold) if self._objective.name else runs[fold].best_loss
        )

    def _read_trials(self) -> None:
        self._trials = self._study.get_trials(deepcopy=False)

    def _search(self, defaults: list[Run], has_time: bool) -> None:
        self._read_trials()
        if not has_time:
            return
        for i, point in enumerate(self._space.first_points()):
            self._study.enqueue_trial(point, {"is_default": i == 0}, skip_if_exists=True)
        n_workers = self._cores.n_at_once(self._base)

        def work() -> None:
            self._keep_time_for_refit()
            while not (self._stopped.is_set() or self._is_late()):
                trial = self._study.ask()
                try:
                    self._try(trial, defaults, self._cores.divided(n_workers))
                except RuntimeError, ValueError:  # SQLite can hand a queued trial to two workers; the first counts
                    if not self._study.get_trials(deepcopy=False)[trial.number].state.is_finished():
                        raise
                self._keep_time_for_refit()

        run_together([work] * n_workers, stop=self._stopped.set)
        self._read_trials()

    def _try(self, trial: Trial, defaults: list[Run], cores: Cores) -> None:
        began, recipe = time.monotonic(), self._space.recipe(trial)
        try:
            runs = defaults if trial.user_attrs.get("is_default") else self._runs(recipe, trial)
            costs = []
            for fold, run in enumerate(runs):
                train([run], cores, [self._watch_clock])
                costs.append(self._trial_cost(runs, fold))
                trial.report(fmean(costs), fold + 1)
                if run is not runs[-1] and runs is not defaults and trial.should_prune():
                    raise optuna.TrialPruned
        except (optuna.TrialPruned, DivergenceError, _OutOfTime, MemoryError) as reason:
            self._study.tell(trial, state=TrialState.FAIL if isinstance(reason, _OutOfTime) else TrialState.PRUNED)
            return
        trial.set_user_attr("losses", costs)
        trial.set_user_attr("seconds", time.monotonic() - began)
        with self._lock:
            self._study.tell(trial, fmean(costs))
            self._read_trials()
            self._finished[trial.number] = runs
            wanted = self._ranked()[:_MOST_BLENDED] if self._may_blend else filter(None, [self._best()])
            self._finished = {
                each.number: self._finished[each.number] for each in wanted if each.number in self._finished
            }

    def _runs(self, recipe: Recipe, trial: Trial | FrozenTrial) -> list[Run]:
        """In a blend, each trial starts from other weights."""
        return self._plan.runs(recipe, _FIRST_PART + trial.number if self._may_blend else 0)

    def _keep_time_for_refit(self) -> None:
        """For the runs that follow the search, and for training the best trial here if it is another process's."""
        with self._lock:
            self._read_trials()
            n_workers = min(self._cores.n_at_once(self._base), self._base.n_networks)
            seconds = {trial.number: trial.user_attrs["seconds"] / n_workers for trial in self._ranked()}
            self._seconds_kept = self._afterwards * (
                self._default_seconds + sum(map(seconds.__getitem__, self._finished))
            )
            if (best := self._best()) and best.number not in self._finished:
                self._seconds_kept += _SLACK * seconds[best.number] * (1 + self._afterwards)

    def _ranked(self) -> list[FrozenTrial]:
        """The complete trials, the best first."""
        complete = (trial for trial in self._trials if trial.state == TrialState.COMPLETE)
        return sorted(complete, key=lambda trial: trial.values[0])

    def _best(self) -> FrozenTrial | None:
        """The best trial. To stand alone, it must beat the defaults by two standard errors: some win by luck."""

        def is_assured(trial: FrozenTrial) -> bool:
            gains = np.subtract(self._to_beat, trial.user_attrs["losses"])
            return gains.mean() > (2 * gains.std(ddof=1) / math.sqrt(len(gains)) if len(gains) > 1 else 0)

        trials = (trial for trial in self._ranked() if not trial.user_attrs.get("is_default"))
        return next((trial for trial in trials if self._may_blend or is_assured(trial)), None)

    def _refit(self, best: FrozenTrial) -> list[Run] | None:
        runs = self._runs(self._space.recipe(best), best)
        try:
            train(runs, self._cores, [self._watch_clock])
        except _OutOfTime:
            warnings.warn("the budget ran out before the best stored trial was trained here: raise it", stacklevel=7)
            return None
        return runs

    def _is_late(self) -> bool:
        return time.monotonic() > self._deadline - self._seconds_kept

    def _watch_clock(self, _: Run) -> None:
        if self._stopped.is_set() or self._is_late():
            raise _OutOfTime

    def table(self) -> pd.DataFrame:
        """A pruned trial has a value for only some folds, so it shows none."""
        measure = "score" if self._objective.name else "loss"
        rows = [
            {
                "trial": trial.number,
                "state": trial.state.name.lower(),
                measure: self._objective.shown(trial.values[0]) if trial.state == TrialState.COMPLETE else math.nan,
                "seconds": trial.duration.total_seconds() if trial.duration else math.nan,
                **{"width" if name == "hidden_layer_sizes" else name: value for name, value in trial.params.items()},
            }
            for trial in self._trials
        ]
        return pd.DataFrame(rows)

"""`tune`: trials on all cores, until the budget is spent.

A trial is a whole fit, with the same folds as every other, and reports its mean loss after each network. It is
pruned once even the lowest of those means is outside the best quarter of what complete trials had at that point. The
winner is refitted with as many networks as the rest of the budget allows.
"""

import math
import threading
import time
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import optuna
import pandas as pd
from optuna.trial import FrozenTrial, Trial, TrialState
from sklearn.base import clone

from thinned._support import distributed
from thinned._support.threads import run_together, thread_count
from thinned.estimators.fitting import Fit
from thinned.estimators.supervised import SupervisedEstimator
from thinned.settings import check, is_auto
from thinned.training import DivergenceError, Run, better, train, train_best
from thinned.training.checkpoint import digest
from thinned.tuning.space import Space
from thinned.tuning.study import STORAGE_ERRORS, first_cause, open_study, study_in_memory

_RESERVE = 0.03  # of the budget, for calibrating the winner
_GROWTH_SHARE, _MOST_NETWORKS = 0.45, 20  # for refitting with more networks
_SLACK = 1.3  # on estimates of time


@dataclass(frozen=True)
class TuningResult:
    """
    Attributes
    ----------
    best_estimator_ : estimator
        Fitted on all the data, with `best_params_` set.
    best_params_ : dict
    best_score_, default_score_ : float
        Mean validation loss of the networks, with those settings and with the defaults. Lower is better.
    trials_ : DataFrame
        A row for each trial, of every process: its state, its loss if it is complete, seconds and settings.
    """

    best_estimator_: Any
    best_params_: dict[str, Any]
    best_score_: float
    default_score_: float
    trials_: pd.DataFrame


class _OutOfTime(Exception):
    pass


def tune(
    model: SupervisedEstimator,
    X: Any,
    y: Any,
    budget: float = 60,
    *,
    storage: Any = None,
    sample_weight: Any = None,
    X_val: Any = None,
    y_val: Any = None,
) -> TuningResult:
    """Search the settings that `model` leaves open, starting from the defaults. `model` itself is not changed.

    Parameters
    ----------
    budget : float
        Seconds, for everything.
    storage : path, database URL or Optuna storage, optional
        Searches with the same data and settings share their trials there, and so a stopped one resumes.
    sample_weight, X_val, y_val
        As in `fit`.
    """
    check(budget=budget)
    deadline = time.monotonic() + budget * (1 - _RESERVE)
    if not isinstance(model, SupervisedEstimator) or model.checkpoint:
        raise ValueError("tune takes a classifier or regressor with no checkpoint; see storage")
    with model._among_ranks():
        if distributed.n_ranks() > 1:
            raise ValueError("tune cannot train across ranks: run it outside torchrun or with local=True; see storage")
    model = clone(model)
    fit = model._prepare(X, y, sample_weight, X_val, y_val)
    settings = model._given() | {"n_jobs": None, "verbose": False, "init": fit.init is not None}
    del settings["local"]  # like the threads, it makes no other search
    settings["network"] = getattr(model.network, "__qualname__", model.network)
    settings["random_state"] = None if model.random_state is None else fit.seed  # a generator prints as its address
    given = [fit.validation.targets] if fit.validation else []
    given += fit.init.arrays() if fit.init else []
    name = digest(fit.data.X, fit.data.targets, fit.data.weights, fit.validation and fit.validation.X, settings, *given)
    if storage is not None and model.random_state is None:  # trials compare only on the same folds
        fit = replace(fit, seed=int(name, 16) >> 1)
    with model._among_ranks(), open_study(f"thinned-{name}", storage, fit.seed) as study:
        return _Search(model, fit, study, deadline).run()


class _Search:
    def __init__(self, model: SupervisedEstimator, fit: Fit, study: optuna.Study, deadline: float) -> None:
        self._model, self._fit, self._study, self._deadline = model, fit, study, deadline
        self._given, self._n_threads = model._given(), thread_count(model.n_jobs)
        self._trials: list[FrozenTrial] = []  # as last read, so that the result does not depend on the storage
        self._finished: dict[int, list[Run]] = {}  # this process's candidates for the best trial
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._refit_seconds = 0.0  # kept back from the search

    def run(self) -> TuningResult:
        began = time.monotonic()
        defaults = self._fit_defaults()
        self._base, self._default_seconds = defaults[0].recipe, time.monotonic() - began
        can_grow = is_auto(self._given["n_networks"]) and len(defaults) > 1
        self._most_for_growth = _GROWTH_SHARE * (self._deadline - time.monotonic()) if can_grow else 0.0
        self._space = Space(self._base, self._given)
        has_time = all(run.history and run.finished for run in defaults) and not self._is_late()
        if not has_time:
            warnings.warn("the budget ran out before the default settings were trained: raise it", stacklevel=3)
        try:
            self._search(defaults, has_time)
        except STORAGE_ERRORS as error:
            warnings.warn(f"the storage failed ({first_cause(error)}), so the search goes on without it", stacklevel=3)
            self._study = study_in_memory(self._study.study_name, self._trials)
            self._stopped.clear()
            self._search(defaults, has_time)
        best, self._refit_seconds = self._best(), 0.0
        runs = defaults if best is None else self._finished.get(best.number) or self._refit(best) or defaults
        score = _score(runs)
        runs = self._grown(runs, self._seconds(None if runs is defaults else best)) if can_grow else runs
        chosen = runs[0].recipe.settings()
        params = {name: chosen[name] for name in chosen if is_auto(self._given[name]) or name == "max_norm"}
        if not self._base.early_stopping:
            params.pop("n_iter_no_change", None)
        estimator = self._model.set_params(**params)._adopt(self._fit, runs, self._n_threads)
        return TuningResult(estimator, params, score, _score(defaults), self._table())

    def _fit_defaults(self) -> list[Run]:
        contenders = [self._fit.runs(recipe) for recipe in self._fit.recipes(self._given)]
        if not len(contenders[0][0].validation.rows):
            raise ValueError("tune needs held-out rows: give more rows or X_val, or leave early_stopping on")
        try:
            runs = train_best(contenders, self._n_threads, observers=[self._watch_clock])
        except _OutOfTime:
            runs = better(contenders)
            for run in runs:
                run.finish()
        self._default_losses = [run.best_loss for run in runs]
        return runs

    def _read_trials(self) -> None:
        self._trials = self._study.get_trials(deepcopy=False)

    def _search(self, defaults: list[Run], has_time: bool) -> None:
        self._read_trials()
        if not has_time:
            return
        for i, point in enumerate(self._space.first_points()):
            self._study.enqueue_trial(point, {"is_default": i == 0}, skip_if_exists=True)
        n_workers = self._n_threads if self._base.engine == "sparse" else 1

        def work() -> None:
            self._keep_time_for_refit()
            while not (self._stopped.is_set() or self._is_late()):
                trial = self._study.ask()
                try:
                    self._try(trial, defaults, self._n_threads // n_workers)
                except (RuntimeError, ValueError):  # SQLite can hand a queued trial to two workers; the first counts
                    if not self._study.get_trials(deepcopy=False)[trial.number].state.is_finished():
                        raise
                self._keep_time_for_refit()

        run_together([work] * n_workers, stop=self._stopped.set)
        self._read_trials()

    def _try(self, trial: Trial, defaults: list[Run], n_threads: int) -> None:
        began, recipe = time.monotonic(), self._space.recipe(trial)
        try:
            runs = defaults if trial.user_attrs.get("is_default") else self._fit.runs(recipe)
            for count, run in enumerate(runs, 1):
                train([run], n_threads, [self._watch_clock])
                trial.report(_score(runs[:count]), count)
                if count < len(runs) and runs is not defaults and trial.should_prune():
                    raise optuna.TrialPruned
        except (optuna.TrialPruned, DivergenceError, _OutOfTime, MemoryError) as reason:
            self._study.tell(trial, state=TrialState.FAIL if isinstance(reason, _OutOfTime) else TrialState.PRUNED)
            return
        trial.set_user_attr("losses", [run.best_loss for run in runs])
        trial.set_user_attr("seconds", time.monotonic() - began)
        with self._lock:
            self._study.tell(trial, _score(runs))
            self._read_trials()
            if (best := self._best()) and best.number == trial.number:
                self._finished = {trial.number: runs}

    def _keep_time_for_refit(self) -> None:
        """For more networks, and for training the best trial here if it is another process's."""
        with self._lock:
            self._read_trials()
            best = self._best()
            seconds = _SLACK * self._seconds(best)
            self._refit_seconds = min(seconds * _MOST_NETWORKS / self._base.n_networks, self._most_for_growth)
            if best and best.number not in self._finished:
                self._refit_seconds += seconds

    def _seconds(self, trial: FrozenTrial | None) -> float:
        """What its networks, or those of the defaults, take on all threads."""
        n_workers = min(self._n_threads, self._base.n_networks) if self._base.engine == "sparse" else 1
        return trial.user_attrs["seconds"] / n_workers if trial else self._default_seconds

    def _best(self) -> FrozenTrial | None:
        """The best trial, if it beats the defaults by two standard errors across the folds. Some win by luck."""
        trials = [trial for trial in self._trials if trial.state == TrialState.COMPLETE]

        def assured_gain(trial: FrozenTrial) -> float:
            gains = np.subtract(self._default_losses, trial.user_attrs["losses"])
            return gains.mean() - (2 * gains.std(ddof=1) / math.sqrt(len(gains)) if len(gains) > 1 else 0)

        return min(
            (trial for trial in trials if assured_gain(trial) > 0), key=lambda trial: trial.values[0], default=None
        )

    def _refit(self, best: FrozenTrial) -> list[Run] | None:
        runs = self._fit.runs(self._space.recipe(best))
        try:
            train(runs, self._n_threads, [self._watch_clock])
        except _OutOfTime:
            warnings.warn("the budget ran out before the best stored trial was trained here: raise it", stacklevel=4)
            return None
        return runs

    def _grown(self, runs: list[Run], seconds: float) -> list[Run]:
        """As many networks as time allows, given what these took. Each then holds out fewer rows."""
        count = min(int(len(runs) * (self._deadline - time.monotonic()) / (_SLACK * seconds)), _MOST_NETWORKS)
        if count <= len(runs):
            return runs
        recipe = replace(runs[0].recipe, n_networks=count)
        if recipe.validation_fraction and is_auto(self._given["validation_fraction"]):
            recipe = replace(recipe, validation_fraction=max(1 / count, 0.1))
        try:
            train(more := self._fit.runs(recipe), self._n_threads, [self._watch_clock])
        except (_OutOfTime, DivergenceError, MemoryError):
            return runs
        return more

    def _is_late(self) -> bool:
        return time.monotonic() > self._deadline - self._refit_seconds

    def _watch_clock(self, _: Run) -> None:
        if self._stopped.is_set() or self._is_late():
            raise _OutOfTime

    def _table(self) -> pd.DataFrame:
        rows = [
            {
                "trial": trial.number,
                "state": trial.state.name.lower(),
                "loss": trial.value if trial.state == TrialState.COMPLETE else math.nan,  # else of only some folds
                "seconds": trial.duration.total_seconds() if trial.duration else math.nan,
                **{"width" if name == "hidden_layer_sizes" else name: value for name, value in trial.params.items()},
            }
            for trial in self._trials
        ]
        return pd.DataFrame(rows)


def _score(runs: list[Run]) -> float:
    return float(np.mean([run.best_loss for run in runs if run.network is not None]))

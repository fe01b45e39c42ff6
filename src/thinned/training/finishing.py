"""From trained runs to a model that knows its errors."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from thinned._support.types import Matrix
from thinned.model import Model
from thinned.model.background import Background
from thinned.model.calibration import Calibration, LaterDates
from thinned.model.held_out import HeldOut, Kind
from thinned.model.targets import Classes, Values
from thinned.training.blending import Blend
from thinned.training.dates import date_features, end_of
from thinned.training.error_bars import ValueCalibrator, calibrate_classes, floor_of
from thinned.training.plan import Plan
from thinned.training.recalibration import recalibrate
from thinned.training.run import Run
from thinned.training.splits import evenly

_MOST_ROWS, _MOST_CELLS = 100_000, 2**23  # of the held-out predictions


@dataclass(frozen=True, eq=False)
class Finisher:
    plan: Plan
    train: Callable[[list[Run]], None]  # for the runs that only now turn out to be needed
    keep: Callable[[Model], None]  # is given the best model so far, if Ctrl-C ends the fit
    n_jobs: int | None

    def finish(self, blend: Blend) -> Model:
        plan = self.plan
        model = plan.model_so_far(blend)
        try:
            on_all_rows = self._trained_again(blend, plan.runs_on_all_rows)
            self.train(folds := plan.runs_for_error_bars(blend.lead))
            on_earlier_rows = self._trained_again(blend, plan.runs_on_earlier_rows)
            model = self._with_background(plan.model(blend, on_all_rows))
            model = self._with_error_bars(model, Blend.of([folds]) if folds else blend)
            return self._with_later_dates(model, on_earlier_rows)
        except KeyboardInterrupt:
            self.keep(model)
            raise

    def _trained_again(self, blend: Blend, make_runs: Callable[[list[Run], int], list[Run]]) -> Blend | None:
        """The same blend on other rows, if the plan has runs for that."""
        parts = [make_runs(runs, part) for part, runs in enumerate(blend.runs)]
        if not parts[0]:
            return None
        self.train((again := blend.alike(parts)).all_runs)
        for runs, validated in zip(parts, blend.runs, strict=True):
            recalibrate(runs, by=validated)
        return again

    def _with_background(self, model: Model) -> Model:
        previous = self.plan.previous
        if self.plan.is_incremental and previous and previous.background:  # a chunk may be a single row
            return replace(model, background=previous.background)
        return replace(model, background=Background.of(self.plan.encoded_for(model.recipe).training.X, model.encoder))

    def _with_error_bars(self, model: Model, blend: Blend) -> Model:
        if any(len(run.validation.rows) for run in blend.lead):
            held_out = self._held_out(model, blend, self.plan.scheme.kind)
            return replace(model, held_out=(held_out,), calibration=self._calibration(model, held_out, blend))
        if isinstance(model.targets, Classes):
            return model
        return replace(
            model, calibration=self._calibrator(model, model.targets).from_training_rows(blend.lead[0].training)
        )

    def _with_later_dates(self, model: Model, blend: Blend | None) -> Model:
        previous = self.plan.previous
        if blend:
            held_out = self._held_out(model, blend, "later rows")
            model = replace(model, held_out=(*model.held_out, held_out))
            calibration = self._calibration(model, held_out, blend)
        elif previous and previous.later and self.plan.scheme.kind != "later rows":
            calibration = previous.later.calibration  # its nets have seen the latest rows, so they can't be tried anew
        else:
            return model
        feature = date_features(model.encoder)[0]
        last = end_of(self.plan.encoded_for(model.recipe).training.X, feature)
        last = max(last, previous.later.last) if previous and previous.later else last
        return replace(model, later=LaterDates(feature, last, calibration))

    def _held_out(self, model: Model, blend: Blend, kind: Kind) -> HeldOut:
        plan, is_given = self.plan, kind == "validation set"
        runs = blend.lead[:1] if is_given else blend.lead
        count = min(_MOST_ROWS, _MOST_CELLS // model.targets.n_outputs) // len(runs) + 1
        parts = [evenly(run.validation.rows, count) for run in runs]
        predictions = [
            (model if is_given else blend.judge(model, fold)).predict(run.validation.data.X[rows], self.n_jobs)
            for fold, (run, rows) in enumerate(zip(runs, parts, strict=True))
            if len(rows)
        ]
        data, rows, groups = runs[0].validation.data, np.concatenate(parts), plan.scheme.groups
        return HeldOut(
            kind,
            rows=rows if is_given or plan.rows is None else plan.rows[rows],
            members=np.repeat(np.arange(len(runs)), [*map(len, parts)]),
            predictions=np.concatenate(predictions),
            targets=data.targets[rows],
            sample_weights=np.ones(len(rows)) if is_given else plan.encoded.sample_weights[rows],
            weights=data.weights[rows],
            groups=None if groups is None or is_given else groups[rows],
        )

    def _calibration(self, model: Model, held_out: HeldOut, blend: Blend) -> Calibration:
        if isinstance(model.targets, Values):
            return self._calibrator(model, model.targets).from_runs(held_out, blend, self.plan.scheme.groups)
        n_groups = (
            len(np.unique(held_out.groups)) if held_out.kind == "new groups" and held_out.groups is not None else 0
        )
        return calibrate_classes(model.targets, held_out.predictions, held_out.targets, n_groups)

    def _calibrator(self, model: Model, targets: Values) -> ValueCalibrator:
        encoded, previous = self.plan.encoded, self.plan.previous
        floor = floor_of(targets, *(part.targets for part in (encoded.training, encoded.validation) if part))
        if previous and previous.calibration.floor is not None:
            floor = np.minimum(floor, previous.calibration.floor)
        return ValueCalibrator(model, floor, self.n_jobs)


def calibrated(model: Model, X: Matrix, targets: np.ndarray, n_jobs: int | None) -> Model:
    """With its error bars from these encoded rows. If most are later than its training rows, they hold for any date."""
    if isinstance(model.targets, Classes):
        calibration = calibrate_classes(model.targets, model.predict(X, n_jobs), targets)
    else:
        floor = floor_of(model.targets, targets)
        floor = floor if model.calibration.floor is None else np.minimum(floor, model.calibration.floor)
        calibration = ValueCalibrator(model, floor, n_jobs).from_rows(X, targets)
    stands_for_later = model.later is not None and model.later.are_later(X).mean() > 0.5
    return replace(model, calibration=calibration, later=None if stands_for_later else model.later)

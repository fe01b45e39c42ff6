"""One fit, from encoded data to a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy import sparse

from thinned._support import distributed
from thinned._support.types import RowNumbers
from thinned.data import Encoder
from thinned.engines import Examples
from thinned.estimators.recalibration import recalibrated
from thinned.estimators.starts import Init, fresh_starts, warm_starts
from thinned.model import calibration
from thinned.model.calibration import Calibration, HeldOut
from thinned.model.ensemble import Ensemble
from thinned.model.fitted import HISTORY_COLUMNS, Model
from thinned.model.inputs import InputEncoder, most_knots
from thinned.model.targets import Targets
from thinned.nets.losses import ClassLoss
from thinned.settings import Problem, Recipe, candidates, is_auto
from thinned.training import Run, plan_runs
from thinned.training.checkpoint import Checkpoint, digest
from thinned.training.copies import Groups, SourceColumn
from thinned.training.memory import check_memory

Encoded = tuple[InputEncoder, Examples, Examples | None]

_WIDE = 256  # inputs; only so many can be pixels or words


def _kind(X: Any, may_be_pixels: bool) -> Literal["table", "pixels", "words"]:
    if len(X.shape) > 2:
        return "pixels"
    if sparse.issparse(X) and X.shape[1] > 8 * _WIDE and X.nnz < 0.05 * X.shape[0] * X.shape[1]:
        return "words"
    if not may_be_pixels:
        return "table"
    sample = X[:: -(-X.shape[0] // 256)]
    sample = sample.toarray() if sparse.issparse(sample) else sample
    has_shades = len(np.unique(sample[:32])) > 8
    return "pixels" if X.shape[1] >= _WIDE and sample.min() >= 0 and has_shades else "table"


def source_columns(encoder: InputEncoder) -> list[SourceColumn]:
    """None of them if they are too many for a row to recur by chance."""
    if not isinstance(encoder, Encoder):
        is_narrow = len(encoder.shape) == 1 and encoder.n_features < _WIDE
        return [SourceColumn(slice(j, j + 1), False) for j in range(encoder.n_features)] if is_narrow else []
    if encoder.n_features >= _WIDE:
        return []
    owners, starts, widths = np.unique(encoder.output_columns, return_index=True, return_counts=True)
    return [
        SourceColumn(slice(start, start + width), encoder.columns[j].kind == "category")
        for j, start, width in zip(owners, starts, widths, strict=True)
    ]


def _thinned_out(rows: RowNumbers, count: int) -> RowNumbers:
    return rows if len(rows) <= count else rows[np.linspace(0, len(rows) - 1, count).astype(np.int64)]


@dataclass(frozen=True, eq=False)
class Fit:
    """Data that is ready to train on, with whatever it continues."""

    encoder: InputEncoder
    targets: Targets
    data: Examples
    validation: Examples | None
    seed: int
    init: Init | None = None
    previous: Model | None = None
    is_incremental: bool = False
    with_knots: Callable[[int], Encoded] | None = None  # encodes the same rows again, where that is allowed
    output_bias: np.ndarray | None = None  # if given, a fresh output layer starts from it, with no weights
    groups: Groups | None = None  # equal for the copies of a row
    rows: RowNumbers | None = None  # of the X that was given, if those of weight zero were left out
    is_version_1: bool = False  # it resumes a checkpoint of that format, under the rules that it began with

    def suited_to(self, recipe: Recipe) -> "Fit":
        if self.with_knots is None or recipe.knots >= most_knots(self.encoder):
            return self
        encoder, data, validation = self.with_knots(recipe.knots)
        return replace(self, encoder=encoder, data=data, validation=validation, with_knots=None)

    def recipes(self, settings: Mapping[str, Any]) -> list[Recipe]:
        inherited: dict[str, Any] = {}
        if self.previous:
            inherited = self.previous.recipe.settings() | {"n_networks": len(self.previous.networks)}
            for name in (
                "early_stopping",
                "validation_fraction",
                "n_iter_no_change",
                "max_iter",
                "engine",
                "recalibrate",
            ):
                del inherited[name]
        elif self.init:
            activation = (self.init.activation or "auto") if is_auto(settings["activation"]) else settings["activation"]
            sizes = (
                self.init.hidden_layer_sizes(self.targets.n_outputs, "relu" if is_auto(activation) else activation)
                if self.init.layers[0]
                else "auto"
            )
            inherited = {"hidden_layer_sizes": sizes, "activation": activation, "n_networks": len(self.init.layers)}
        settings = {name: inherited.get(name, value) if is_auto(value) else value for name, value in settings.items()}
        problem = Problem(
            n_rows=int(np.count_nonzero(self.data.weights)),
            kind=_kind(
                self.data.X,
                self.is_version_1 or not isinstance(self.encoder, Encoder) or self.encoder.numbers.is_linear,
            ),
            is_regression=not isinstance(self.data.loss, ClassLoss),
            has_validation_set=self.validation is not None,
            is_incremental=self.is_incremental,
            n_inputs=self.data.X.shape[1],
            knots=most_knots(self.encoder),
            is_distributed=distributed.n_ranks() > 1,
        )
        return candidates(settings, problem)

    def runs(self, recipe: Recipe, keep_state: bool = False) -> list[Run]:
        if (suited := self.suited_to(recipe)) is not self:
            return suited.runs(recipe, keep_state)
        shape = self.data.X.shape[1:]
        if recipe.network is None and len(shape) > 1:
            raise ValueError(
                f"X has shape {self.data.X.shape}: reshape it to (rows, columns), or use network=ConvNet() for images"
            )
        if recipe.input_dropout and getattr(self.encoder, "id_type", None) == "float32":
            raise ValueError("input_dropout would rescale the ids that this network takes as floats: set it to 0")
        check_memory(recipe, shape, self.data.n_outputs, len(self.data))
        if self.previous:
            starts = warm_starts(recipe, shape, self.previous)
        else:
            starts = fresh_starts(recipe, shape, self.data.n_outputs, self.seed, self.init, self.output_bias)
        return plan_runs(recipe, self.data, self.validation, starts, self.seed, keep_state, self.groups)

    def agreed_among_ranks(self, recipes: Sequence[Recipe]) -> "Fit":
        """With rank 0's seed, once it is certain that all ranks are about to train the same model on the same rows."""
        if distributed.n_ranks() == 1:
            return self
        settings = recipes[0].to_json() | {"device": None}  # each rank has its own
        distributed.check_same_fit(self._digests() | settings)
        return replace(self, seed=distributed.from_first_rank(self.seed))

    def checkpoint(self, path: Any, recipes: Sequence[Recipe], is_seeded: bool) -> Checkpoint:
        settings = recipes[0].to_json() | {"random_state": self.seed if is_seeded else None}
        for other in recipes[1:]:
            settings |= {
                name: [settings[name], value] for name, value in other.to_json().items() if value != settings[name]
            }
        return Checkpoint(
            path, settings | {"ranks": distributed.n_ranks()}, self._digests(), self.seed, self.is_version_1
        )

    def _digests(self) -> dict[str, str]:
        given = self.init.arrays() if self.init else []
        given += [array for net in (self.previous.networks if self.previous else ()) for array in net.arrays().values()]
        held_out = () if self.validation is None else (self.validation.X, self.validation.targets)
        return {
            "X": digest(self.data.X),
            "y": digest(self.data.targets),
            "sample or class weights": digest(self.data.weights),
            "validation data": digest(*held_out),
            "starting weights": digest(*given),
        }

    def model(self, runs: Sequence[Run]) -> Model | None:
        """What the runs have learnt, as yet without calibration. A run that never began is left out."""
        runs = [run for run in runs if run.network is not None]
        if not runs:
            return None
        recipe = runs[0].recipe
        rows = [
            [({"network": member} | record)[name] for name in HISTORY_COLUMNS]
            for member, run in enumerate(runs)
            for record in run.history
        ]
        history = np.array(rows, np.float64).reshape(-1, len(HISTORY_COLUMNS))
        if self.previous:
            history = np.concatenate([self.previous.history, history])
            history = history[np.argsort(history[:, 0], kind="stable")]
        networks = [run.network for run in runs if run.network is not None]
        best_epochs, states = [run.earlier_epochs + run.best_epoch for run in runs], [run.final_state for run in runs]
        return Model(
            recipe,
            self.suited_to(recipe).encoder,
            self.targets,
            networks,
            history,
            best_epochs,
            states,
            self.seed,
            Calibration(),
        )

    def calibrated(self, model: Model, runs: Sequence[Run], n_threads: int) -> Model:
        def part(networks: Any, data: Examples, rows: RowNumbers, count: int) -> HeldOut:
            rows = _thinned_out(rows, count)
            return HeldOut(Ensemble(networks, self.targets, n_threads), data.X[rows], data.targets[rows])

        runs = [run for run in runs if run.network is not None]
        if model.recipe.recalibrate:
            model = replace(model, networks=recalibrated(runs))
        if self.validation is not None:
            parts = [part(model.networks, *runs[0].validation, calibration.MOST_ROWS)]
        else:
            pairs, count = zip(model.networks, runs, strict=True), calibration.MOST_ROWS // len(runs) + 1
            parts = [part([network], *run.validation, count) for network, run in pairs if len(run.validation.rows)]
        if parts:
            held_out = runs[0].validation.rows if self.validation is None else None
            if held_out is not None and self.rows is not None:
                held_out = self.rows[held_out]
            return replace(model, calibration=calibration.calibrate(parts, model.networks), held_out=held_out)
        return replace(model, calibration=calibration.from_training_rows(part(model.networks, *runs[0].training, 512)))

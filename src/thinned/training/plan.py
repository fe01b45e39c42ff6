"""Data that is ready to train on: the recipes that suit it, their runs, and the model that the runs make."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from thinned._support import distributed
from thinned._support.seeds import derive_seed
from thinned._support.types import RowNumbers
from thinned.data import Encoder
from thinned.model import Model
from thinned.model.inputs import most_knots
from thinned.model.model import HISTORY_COLUMNS
from thinned.model.targets import Targets, Values
from thinned.nets.losses import Deviance, Pinball
from thinned.settings import Recipe, is_auto
from thinned.settings.defaults import Problem, candidates
from thinned.training.checkpoint import digest
from thinned.training.copies import Groups
from thinned.training.encoding import Encoded
from thinned.training.memory import check_memory
from thinned.training.run import Part, Run
from thinned.training.splits import split_rows
from thinned.training.starts import Init, fresh_starts, warm_starts

_FEWEST_PIXELS, _FEWEST_WORDS = 256, 2048
# A fit that goes on from another inherits all its settings but these.
_CHOSEN_AFRESH = ("early_stopping", "validation_fraction", "n_iter_no_change", "max_iter", "engine", "recalibrate")


@dataclass(frozen=True, eq=False)
class Plan:
    settings: dict[str, Any]  # some of them still "auto"
    encoded: Encoded
    targets: Targets
    seed: int
    init: Init | None
    previous: Model | None  # which training goes on from
    is_incremental: bool
    is_version_1: bool  # it resumes a checkpoint of that format, under the rules that it began with
    with_knots: Callable[[int], Encoded] | None  # encodes the same rows again, where that is allowed
    groups: Groups | None  # equal for the copies of a row
    rows: RowNumbers | None  # of the X that was given, if those of weight zero were left out
    output_bias: np.ndarray | None = None  # if given, a fresh output layer starts from it, with no weights

    def recipes(self) -> list[Recipe]:
        """One, or two for validation to choose between."""
        inherited = self._inherited()
        settings = {
            name: inherited.get(name, value) if is_auto(value) else value for name, value in self.settings.items()
        }
        encoder, training, validation = self.encoded
        problem = Problem(
            n_rows=int(np.count_nonzero(training.weights)),
            kind=self._kind(),
            is_regression=isinstance(self.targets, Values),
            has_validation_set=validation is not None,
            is_incremental=self.is_incremental,
            n_inputs=training.X.shape[1],
            knots=most_knots(encoder),
            is_distributed=distributed.n_ranks() > 1,
        )
        return candidates(settings, problem)

    def runs(self, recipe: Recipe) -> list[Run]:
        """A run for each of the recipe's networks, none of them begun."""
        encoder, training, validation = self._encoded_for(recipe)
        shape = training.X.shape[1:]
        if recipe.network is None and len(shape) > 1:
            raise ValueError(
                f"X has shape {training.X.shape}: reshape it to (rows, columns), or use network=ConvNet() for images"
            )
        if recipe.input_dropout and getattr(encoder, "id_type", None) == "float32":
            raise ValueError("input_dropout would rescale the ids that this network takes as floats: set it to 0")
        check_memory(recipe, shape, training.n_outputs, len(training))
        if self.previous:
            starts = warm_starts(recipe, shape, self.previous)
        else:
            starts = fresh_starts(recipe, shape, training.n_outputs, self.seed, self.init, self.output_bias)
        fraction = recipe.validation_fraction if validation is None else 0
        splits = split_rows(training, recipe.n_networks, fraction, derive_seed(self.seed, "split"), self.groups)
        given = validation and Part(validation, np.flatnonzero(validation.weights))
        keeps_state = self.settings["warm_start"] or self.is_incremental
        return [
            Run(
                recipe,
                Part(training, rows),
                given or Part(training, held_out),
                start,
                derive_seed(self.seed, "network", i),
                keeps_state,
            )
            for i, (start, (rows, held_out)) in enumerate(zip(starts, splits, strict=True))
        ]

    def model(self, runs: Sequence[Run]) -> Model:
        """What runs that have begun have learnt, as yet without error bars."""
        records = [{"network": member} | record for member, run in enumerate(runs) for record in run.history]
        history = np.array([[record[name] for name in HISTORY_COLUMNS] for record in records], float)
        history = history.reshape(-1, len(HISTORY_COLUMNS))
        if self.previous:
            history = np.concatenate([self.previous.history, history])
            history = history[np.argsort(history[:, 0], kind="stable")]
        held_out = runs[0].validation.rows if self.encoded.validation is None else None
        return Model(
            runs[0].recipe,
            self._encoded_for(runs[0].recipe).encoder,
            self.targets,
            networks=[run.network for run in runs if run.network is not None],
            history=history,
            best_epochs=[run.earlier_epochs + run.best_epoch for run in runs],
            states=[run.final_state for run in runs],
            seed=self.seed,
            held_out=held_out if held_out is None or self.rows is None else self.rows[held_out],
        )

    def digests(self) -> dict[str, str | None]:
        """Fingerprints of all that the result depends on, besides the recipe and the seed."""
        _, training, validation = self.encoded
        starts = self.init.arrays() if self.init else []
        starts += [
            array for net in (self.previous.networks if self.previous else ()) for array in net.arrays().values()
        ]
        return {
            "X": digest(training.X),
            "y": digest(training.targets),
            "sample or class weights": digest(training.weights),
            "validation data": digest(validation.X, validation.targets) if validation else digest(),
            "starting weights": digest(*starts),
            # Checkpoints of version 1 name no loss, as each task had only one.
            "loss": digest(training.loss) if isinstance(training.loss, Pinball | Deviance) else None,
        }

    def with_seed(self, seed: int) -> "Plan":
        return replace(self, seed=seed)

    def _encoded_for(self, recipe: Recipe) -> Encoded:
        if self.with_knots is None or recipe.knots >= most_knots(self.encoded.encoder):
            return self.encoded
        return self.with_knots(recipe.knots)

    def _inherited(self) -> dict[str, object]:
        """The settings that follow from the weights that training starts with."""
        if self.previous:
            earlier = self.previous.recipe.settings() | {"n_networks": len(self.previous.networks)}
            return {name: value for name, value in earlier.items() if name not in _CHOSEN_AFRESH}
        if not self.init:
            return {}
        activation = self.settings["activation"]
        if is_auto(activation):
            activation = self.init.activation or "relu"
        sizes = self.init.hidden_layer_sizes(self.targets.n_outputs, activation) if self.init.layers[0] else "auto"
        return {"hidden_layer_sizes": sizes, "activation": activation, "n_networks": len(self.init.layers)}

    def _kind(self) -> Literal["table", "pixels", "words"]:
        encoder, X = self.encoded.encoder, self.encoded.training.X
        if len(X.shape) > 2:
            return "pixels"
        n_rows, width = X.shape
        if not isinstance(X, np.ndarray) and width > _FEWEST_WORDS and X.nnz < 0.05 * n_rows * width:
            return "words"
        has_own_scales = isinstance(encoder, Encoder) and not encoder.numbers.is_linear and not self.is_version_1
        if has_own_scales or width < _FEWEST_PIXELS:
            return "table"
        sample = X[:: math.ceil(n_rows / 256)]
        sample = sample if isinstance(sample, np.ndarray) else sample.toarray()
        has_shades = len(np.unique(sample[:32])) > 8
        return "pixels" if sample.min() >= 0 and has_shades else "table"

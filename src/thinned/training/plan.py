"""Data that is ready to train on: the recipes that suit it, their runs, and the model that the runs make."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Literal, cast
from weakref import WeakValueDictionary

import numpy as np

from thinned._support import distributed
from thinned._support.seeds import derive_seed
from thinned._support.types import Json, RowNumbers
from thinned.data import Encoder
from thinned.engines import Examples
from thinned.model import Model
from thinned.model.calibration import feature_values
from thinned.model.features import FeatureEncoder
from thinned.model.held_out import SeenRows
from thinned.model.inputs import feature_columns, knot_counts, most_knots
from thinned.model.model import HISTORY_COLUMNS
from thinned.model.targets import Targets, Values
from thinned.nets.losses import Deviance, Pinball
from thinned.nets.network import Net
from thinned.settings import Recipe, is_auto
from thinned.settings.defaults import FEWEST_TO_VALIDATE, Problem, candidates
from thinned.training import version_1
from thinned.training.blending import Blend, blended
from thinned.training.checkpoint import digest
from thinned.training.dates import date_features, splits_in_time
from thinned.training.encoding import Encoded
from thinned.training.memory import check_memory
from thinned.training.ramps import Ramps
from thinned.training.recalibration import recalibrate
from thinned.training.run import Part, Run, Start
from thinned.training.splits import Split
from thinned.training.starts import Init, fresh_starts, warm_starts
from thinned.training.validation import Scheme

_FOLDS = 5
_N_STRETCHES = 2  # one can be a calm or a wild season
_FEWEST_PIXELS, _FEWEST_WORDS = 256, 2048
# A fit that goes on from another inherits all its settings but these.
_CHOSEN_AFRESH = {"early_stopping", "validation_fraction", "n_iter_no_change", "max_iter", "engine", "recalibrate"}
_CHOSEN_AFRESH |= {"ramp_gain", "averaging", "column_decay"}


@dataclass(frozen=True, eq=False)
class Plan:
    settings: dict[str, Any]  # some of them still "auto"
    encoded: Encoded
    targets: Targets
    seed: int
    init: Init | None
    previous: Model | None  # which training goes on from
    is_incremental: bool
    version_1_settings: Json | None  # of the checkpoint that it resumes, if that has format version 1
    encode_again: Callable[[int, RowNumbers | None], Encoded] | None  # `Encoding.again`, where that is allowed
    scheme: Scheme
    rows: RowNumbers | None  # of the X that was given, if those of weight zero were left out
    output_bias: np.ndarray | None = None  # if given, a fresh output layer starts from it, with no weights
    _encodings: dict[tuple[int, str], Encoded] = field(default_factory=dict)  # by knots and rows
    _ramps: WeakValueDictionary[tuple[Examples, float, int], Ramps] = field(default_factory=WeakValueDictionary)

    def recipes(self) -> list[Recipe]:
        """One, or several to blend."""
        if self.version_1_settings:
            return version_1.stored_recipes(self.version_1_settings, self.settings)
        encoder, training, validation, _ = self.encoded
        problem = Problem(
            n_rows=int(np.count_nonzero(training.weights)),
            kind=self._kind(),
            is_regression=isinstance(self.targets, Values),
            has_validation_set=validation is not None,
            is_incremental=self.is_incremental,
            n_inputs=training.X.shape[1],
            knots=most_knots(encoder),
            is_distributed=distributed.n_ranks() > 1,
            n_splits=len(self.scheme.given),
            n_groups=self.scheme.n_groups,
            is_quantile=isinstance(training.loss, Pinball) and training.loss.quantile != 0.5,
            is_fresh=self._is_fresh,
            has_other_columns=isinstance(encoder, Encoder) and encoder.has_text and len(encoder.idf) < encoder.n_used,
            n_outputs=training.n_outputs,
            n_with_knots=int(np.count_nonzero(knot_counts(encoder))),
        )
        if self.previous:
            return [candidates(self._going_on(self.previous, own), problem)[0] for own in self.previous.recipes]
        return candidates(self._filled_in(self._from_init()), problem)

    def runs(self, recipe: Recipe, part: int = 0) -> list[Run]:
        """A run for each of the recipe's networks, none of them begun. `part` is its place among the recipes."""
        encoder, training, validation, _ = self.encoded_for(recipe)
        shape = training.X.shape[1:]
        if recipe.network is None and len(shape) > 1:
            raise ValueError(
                f"X has shape {training.X.shape}: reshape it to (rows, columns), or use network=ConvNet() for images"
            )
        if recipe.augment and len(shape) not in (2, 3):
            raise ValueError(f"augment={recipe.augment!r} needs images, but X has shape {training.X.shape}")
        if recipe.input_dropout and getattr(encoder, "id_type", None) == "float32":
            raise ValueError("input_dropout would rescale the ids that this network takes as floats: set it to 0")
        check_memory(recipe, shape, training.n_outputs, len(training))
        fraction = recipe.validation_fraction if validation is None else 0
        splits = self.scheme.splits(training, recipe.n_networks, fraction, derive_seed(self.seed, "split"))
        if self.previous:
            self._starts(recipe, shape, part)  # which refuses another number of networks
            splits = self.scheme.still_held_out(splits, training, self.previous.seen)
        return [
            self._run(recipe, member, self.encoded_for(recipe, member), split, part)
            for member, split in enumerate(splits)
        ]

    def blend(self, contenders: Sequence[list[Run]]) -> Blend:
        """Of the finished runs of some recipes. With no rows to weigh them by, an earlier fit's weights stay."""
        if self.previous and not len(contenders[0][0].validation.rows):
            return Blend.of(contenders, self.previous.shares)
        for runs in contenders:
            recalibrate(runs)
        return blended(contenders, self.targets)

    def blend_so_far(self, contenders: Sequence[list[Run]]) -> Blend | None:
        """For runs that were cut short: those of the first recipe that have a network."""
        begun = [[run for run in runs if run.network is not None] for runs in contenders]
        if self.previous and begun == list(contenders):
            return self.blend(contenders)
        return next((Blend.of([runs]) for runs in begun if runs), None)

    def runs_on_all_rows(self, trials: Sequence[Run], part: int) -> list[Run]:
        """After splits in time: the same again with nothing held out, since the latest rows are the most telling."""
        if self.scheme.kind != "later rows":
            return []
        encoded, rows = self.encoded_for(trials[0].recipe), np.flatnonzero(self.encoded.training.weights)
        recipe, split = _as_validated(trials), Split(rows, rows[:0])
        return [self._run(recipe, member, encoded, split, part) for member in range(len(trials))]

    def runs_on_earlier_rows(self, runs: Sequence[Run], part: int) -> list[Run]:
        """For a table with a date: more, each to be scored on one of the latest stretches of time."""
        encoder, training, _, _ = self.encoded
        is_wanted = self.scheme.kind in ("similar rows", "new groups") and len(runs[0].validation.rows)
        if not is_wanted or self.previous or not (features := date_features(encoder)):
            return []
        rows, recipe = np.flatnonzero(training.weights), _as_validated(runs)
        splits = splits_in_time(feature_values(training.X, features[0])[rows], _N_STRETCHES)
        splits = [
            Split(rows[earlier], rows[later])
            for earlier, later in splits
            if FEWEST_TO_VALIDATE <= len(later) <= len(earlier)
        ]
        return [self._run(recipe, 0, self._encoded_from(recipe, split.training), split, part) for split in splits]

    def n_runs_afterwards(self, runs: Sequence[Run]) -> int:
        """At most this many runs, on all rows or on earlier ones, follow those."""
        if self.scheme.kind == "later rows":
            return len(runs)
        return _N_STRETCHES if self.scheme.kind != "validation set" and date_features(self.encoded.encoder) else 0

    def runs_for_error_bars(self, runs: Sequence[Run]) -> list[Run]:
        """Where the rows were too few to spare any: folds that only measure the errors."""
        recipe, n_rows = runs[0].recipe, len(runs[0].training.rows)
        was_left_open = all(is_auto(self.settings[name]) for name in ("early_stopping", "validation_fraction"))
        is_wanted = was_left_open and not len(runs[0].validation.rows) and recipe.network is None and not self.previous
        if not (is_wanted and _FOLDS <= n_rows < FEWEST_TO_VALIDATE):
            return []
        return self.runs(recipe.changed(n_networks=_FOLDS, validation_fraction=1 / _FOLDS))

    def model(self, blend: Blend, on_all_rows: Blend | None = None) -> Model:
        """What runs that have begun have learnt, as yet without error bars. Runs `on_all_rows` give it their nets."""
        runs, final = blend.all_runs, on_all_rows or blend
        records = [{"network": member} | record for member, run in enumerate(runs) for record in run.history]
        history = np.array([[record[name] for name in HISTORY_COLUMNS] for record in records], float)
        history = history.reshape(-1, len(HISTORY_COLUMNS))
        if self.previous:
            earlier = [
                np.insert(self.previous.history[self.previous.history[:, 0] == run.origin, 1:], 0, member, axis=1)
                for member, run in enumerate(runs)
            ]
            history = np.concatenate([*earlier, history])
            history = history[np.argsort(history[:, 0], kind="stable")]
        return Model(
            [own[0].recipe for own in blend.runs],
            self.encoded_for(runs[0].recipe, None if on_all_rows else 0).encoder,
            self.targets,
            networks=[cast(Net, run.network) for run in final.all_runs],
            history=history,
            best_epochs=[run.earlier_epochs + run.best_epoch for run in runs],
            states=[run.final_state for run in final.all_runs],
            seed=self.seed,
            seen=_seen_by(final.lead) if self.encoded.validation is None and len(runs[0].validation.rows) else None,
            shares=tuple(blend.weights.tolist()),
        )

    def model_so_far(self, blend: Blend) -> Model:
        """For Ctrl-C. Trials in time may each have an encoder of their own, so only the first is taken."""
        has_own_encoders = self.scheme.kind == "later rows" and self.encode_again is not None
        return self.model(blend.alike([runs[:1] for runs in blend.runs]) if has_own_encoders else blend)

    def model_of(self, blend: Blend, fold: int) -> Model:
        """One fold's networks alone, to predict with."""
        encoder, history = self.encoded_for(blend.lead[0].recipe, fold).encoder, np.empty((0, len(HISTORY_COLUMNS)))
        return blend.judge(Model([], encoder, self.targets, [], history, [], [], self.seed), fold)

    def encoded_for(self, recipe: Recipe, member: int | None = None) -> Encoded:
        """With the recipe's knots. For a `member` with a split in time, by an encoder that knows no later rows."""
        is_in_time = member is not None and self.scheme.kind == "later rows"
        split = member % len(self.scheme.given) if member is not None and is_in_time else None
        return self._encoded_from(recipe, None if split is None else self.scheme.given[split].training)

    def digests(self) -> dict[str, str | None]:
        """Fingerprints of all that the result depends on, besides the recipe and the seed."""
        _, training, validation, _ = self.encoded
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
            # None stands for what was the only choice in version 1, whose checkpoints lack these.
            "groups": digest(self.scheme.groups) if self.scheme.n_groups else None,
            "cv": digest(*chain(*self.scheme.given)) if self.scheme.given else None,
            "loss": digest(training.loss) if isinstance(training.loss, Pinball | Deviance) else None,
        }

    def with_seed(self, seed: int) -> Plan:
        return replace(self, seed=seed)

    @property
    def _is_fresh(self) -> bool:
        return not (self.previous or self.init or self.output_bias is not None)

    def _encoded_from(self, recipe: Recipe, rows: RowNumbers | None) -> Encoded:
        """The recipes share one encoder, from whose knots each picks its own. Those of version 1 did not."""
        all_knots = most_knots(self.encoded.encoder)
        knots = all_knots if recipe.knots and not self.version_1_settings else min(recipe.knots, all_knots)
        if self.encode_again is None or (rows is None and knots == all_knots):
            return self.encoded
        if (key := (knots, digest(rows))) not in self._encodings:
            try:
                self._encodings[key] = self.encode_again(knots, rows)
            except ValueError:
                if rows is None:
                    raise
                return self.encoded_for(recipe)  # no column varies in those rows, or they don't show how it is spelt
        return self._encodings[key]

    def _starts(self, recipe: Recipe, shape: tuple[int, ...], part: int) -> list[Start]:
        if self.previous:
            return warm_starts(recipe, shape, self.previous, part)
        return fresh_starts(recipe, shape, self.targets.n_outputs, self._seed_of(part), self.init, self.output_bias)

    def _seed_of(self, part: int) -> int:
        """Nets that start alike would err alike. The two recipes of version 1 were rivals, and shared their seed."""
        return derive_seed(self.seed, "recipe", part) if part and not self.version_1_settings else self.seed

    def _ramps_for(self, recipe: Recipe, encoded: Encoded) -> Ramps | None:
        """Runs share them for as long as they train."""
        is_plain = not recipe.ramp_gain and recipe.knots >= most_knots(encoded.encoder)
        if is_plain or not (self._is_fresh and recipe.knots and isinstance(encoded.encoder, Encoder)):
            return None
        ramps = Ramps(encoded.training, encoded.encoder, recipe.ramp_gain, recipe.knots)
        return self._ramps.setdefault((encoded.training, recipe.ramp_gain, recipe.knots), ramps)

    def _run(self, recipe: Recipe, member: int, encoded: Encoded, split: Split, part: int) -> Run:
        encoder, training, validation, _ = encoded
        ramps = self._ramps_for(recipe, encoded)
        return Run(
            recipe,
            Part(training, split.training),
            Part(validation, np.flatnonzero(validation.weights)) if validation else Part(training, split.held_out),
            self._starts(recipe, (ramps.basis if ramps else training.X).shape[1:], part)[member],
            derive_seed(self._seed_of(part), "network", member),
            keep_state=self.settings["warm_start"] or self.is_incremental,
            ramps=ramps,
            columns=feature_columns(encoder) if recipe.column_decay else None,
        )

    def _filled_in(self, values: dict[str, object]) -> dict[str, Any]:
        return {name: values.get(name, value) if is_auto(value) else value for name, value in self.settings.items()}

    def _going_on(self, previous: Model, recipe: Recipe) -> dict[str, Any]:
        """The settings for one of the last fit's recipes. A value that the first recipe had changes no other."""
        earlier = recipe.settings() | {"n_networks": len(previous.members(0))}
        earlier = {name: value for name, value in earlier.items() if name not in _CHOSEN_AFRESH}
        unchanged = {
            name: value
            for name, value in earlier.items()
            if np.array_equal(self.settings[name], getattr(previous.recipe, name)) and name != "n_networks"
        }
        return self._filled_in(earlier) | unchanged

    def _from_init(self) -> dict[str, object]:
        """The settings that follow from given starting weights."""
        if not self.init:
            return {}
        activation = self.settings["activation"]
        if is_auto(activation):
            activation = self.init.activation or "relu"
        sizes = self.init.hidden_layer_sizes(self.targets.n_outputs, activation) if self.init.layers[0] else "auto"
        return {"hidden_layer_sizes": sizes, "activation": activation, "n_networks": len(self.init.layers)}

    def _kind(self) -> Literal["table", "pixels", "words", "features"]:
        encoder, X = self.encoded.encoder, self.encoded.training.X
        if isinstance(encoder, FeatureEncoder):
            return "features"
        if len(X.shape) > 2:
            return "pixels"
        n_rows, width = X.shape
        if isinstance(encoder, Encoder) and not (encoder.has_text or encoder.numbers.keeps_zeros):
            width = int(encoder.numbers.widths.sum()) if encoder.numbers.is_linear else 0  # categories are no words
        if not isinstance(X, np.ndarray) and width > _FEWEST_WORDS and X.nnz < 0.05 * n_rows * width:
            return "words"
        has_own_scales = isinstance(encoder, Encoder) and not encoder.numbers.is_linear
        if has_own_scales or width < _FEWEST_PIXELS:
            return "table"
        sample = X[:: math.ceil(n_rows / 256)]
        sample = sample if isinstance(sample, np.ndarray) else sample.toarray()
        has_shades = len(np.unique(sample[:32])) > 8
        return "pixels" if sample.min() >= 0 and has_shades else "table"


def _as_validated(runs: Sequence[Run]) -> Recipe:
    """Their recipe, for as many epochs as served them best, with no early stopping."""
    epochs = max(round(np.median([run.best_epoch for run in runs])), 1)
    return runs[0].recipe.changed(max_iter=epochs, n_iter_no_change=epochs, early_stopping=False)


def _seen_by(runs: Sequence[Run]) -> SeenRows:
    data = runs[0].training.data
    has_trained = np.zeros((len(runs), len(data)), bool)
    for member, run in enumerate(runs):
        has_trained[member, run.training.rows] = True
    return SeenRows(data.row_hashes, has_trained)

"""From the data that users give to the arrays that an engine trains on."""

import warnings
from collections.abc import Sized
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from thinned._support.csr import checked_csr
from thinned._support.types import Doubles, Inputs, Matrix, Outputs, RowNumbers
from thinned.data import DataWarning
from thinned.data.columns.fitting import fit_by_rules
from thinned.data.columns.rules import Rules
from thinned.data.columns.version_1 import Version1Rules
from thinned.data.files.images import ImageFiles
from thinned.data.table import as_rows, take_rows
from thinned.engines import Examples
from thinned.model.features import pixel_encoder
from thinned.model.inputs import ArrayEncoder, InputEncoder, input_shape, is_table, most_knots
from thinned.model.module_inputs import encoder_for_module
from thinned.model.targets import Targets, Values
from thinned.nets.pretrained import Pretrained
from thinned.settings import Settings
from thinned.training.starts import Init
from thinned.training.tasks import Reconstruction, Task


class Data(NamedTuple):
    """As `fit` is given it."""

    X: Inputs
    y: Outputs | None = None
    sample_weight: ArrayLike | None = None
    X_val: Inputs | None = None
    y_val: Outputs | None = None
    groups: ArrayLike | None = None

    @property
    def n_rows(self) -> int:
        return _count_rows(self.X)

    def converted(self) -> Data:
        """With X in a form that is quick to encode, which may happen more than once."""
        return self._replace(X=checked_csr(self.X) if sparse.issparse(self.X) else as_rows(self.X))

    def without_weightless_rows(self) -> tuple[Data, RowNumbers | None]:
        """They must not reach even the scaling. Also gives the rows that are left, unless that is all of them."""
        weights = np.asarray(1.0 if self.sample_weight is None else self.sample_weight, np.float64)
        if weights.ndim != 1 or weights.all() or not weights.any() or isinstance(self.X, ImageFiles):
            return self, None
        if {_count_rows(part) for part in (self.X, self.y) if part is not None} != {len(weights)}:
            return self, None  # the mismatch gets its message later
        rows = np.flatnonzero(weights)
        y = None if self.y is None else take_rows(self.y, rows)
        return self._replace(X=take_rows(self.X, rows), y=y, sample_weight=weights[rows]), rows


class Encoded(NamedTuple):
    encoder: InputEncoder
    training: Examples
    validation: Examples | None
    sample_weights: Doubles  # of the training rows, without those of the classes


@dataclass(frozen=True)
class Encoding:
    """Fits the encoders of X and y to one set of data, and applies them."""

    task: Task
    data: Data
    settings: Settings
    rules: Rules
    outcomes: np.ndarray | None = None  # see `Task.outcomes`

    def fit(self, init: Init | None) -> tuple[InputEncoder, Targets]:
        settings, standardize = self.settings, bool(self.settings.preprocess)
        knots = None if settings.knots == "auto" else settings.knots
        inherited = init.encoder if init and standardize else None
        if isinstance(self.task, Reconstruction):
            encoder = inherited or self.fit_encoder(knots)
            width = input_shape(encoder)[0]
            return encoder, Values(np.zeros(width), np.ones(width))
        if isinstance(settings.network, Pretrained):
            if init or settings.column_types:
                raise ValueError("init and column_types are not allowed with a pretrained net")
            return pixel_encoder(self.data.X), self.task.fit_targets(self.data.y, standardize, init)
        if callable(settings.network) and not settings.column_types and not isinstance(self.rules, Version1Rules):
            targets = self.task.fit_targets(self.data.y, standardize, init)
            own = encoder_for_module(self.data.X, settings.network, targets.n_outputs, standardize)
            return own or self.fit_encoder(knots), targets
        return inherited or self.fit_encoder(knots), self.task.fit_targets(self.data.y, standardize, init)

    def fit_encoder(self, knots: int | None) -> InputEncoder:
        X, column_types = self.data.X, self.settings.column_types
        if not (self.settings.preprocess and is_table(X)):
            if column_types:
                raise ValueError("column_types is not allowed here: it is for tables, under preprocess='auto'")
            return ArrayEncoder.fit(X, standardize=bool(self.settings.preprocess))
        if not isinstance(self.task, Reconstruction):
            return fit_by_rules(X, column_types, knots, self.rules, self.outcomes)
        encoder = fit_by_rules(X, column_types, knots or 0, self.rules)
        if column_types or most_knots(encoder) or not _is_plain_numbers(X):
            return encoder
        return ArrayEncoder.fit(X, standardize=True)  # which, unlike the table encoder, can be undone

    def again(self, targets: Targets, knots: int, rows: RowNumbers | None = None) -> Encoded:
        """All the rows once more, with at most that many knots, by an encoder that has seen only those `rows`."""
        if rows is None:
            return self.apply(self.fit_encoder(knots), targets)
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # the first encoding has given them
            outcomes = None if self.outcomes is None else self.outcomes[rows]
            earlier = replace(self, data=Data(take_rows(self.data.X, rows)), outcomes=outcomes)
            return self.apply(earlier.fit_encoder(knots), targets)

    def apply(self, encoder: InputEncoder, targets: Targets) -> Encoded:
        def pair(X: Inputs, y: Outputs | None, suffix: str) -> tuple[Matrix, np.ndarray]:
            inputs = encoder.transform(X)
            answers = self.task.encode_targets(targets, inputs, y)
            check_same_rows(inputs.shape[0], len(answers), suffix)
            return inputs, answers

        def examples(X: Matrix, y: np.ndarray, weights: Doubles) -> Examples:
            if class_factors is not None:
                weights = weights * class_factors[y.ravel().astype(np.intp)]
            if not weights.any():
                raise ValueError("all sample and class weights are zero: at least one row needs a non-zero weight")
            weights = weights / weights[weights > 0].mean()
            return Examples(X, y, weights.astype(np.float32), targets.loss, targets.n_outputs)

        X, y = pair(self.data.X, self.data.y, "")
        weights = checked_weights(self.data.sample_weight, len(y))
        class_factors = self.task.class_factors(targets, y, weights, self.rules.expects_more)
        training = examples(X, y, weights)
        if self.data.X_val is None:
            return Encoded(encoder, training, None, weights)
        X_val, y_val = pair(self.data.X_val, self.data.y_val, "_val")
        return Encoded(encoder, training, examples(X_val, y_val, np.ones(len(y_val))), weights)


def check_same_rows(n_inputs: int, n_answers: int, suffix: str = "") -> None:
    if n_inputs != n_answers or not n_answers:
        raise ValueError(f"X{suffix} has {n_inputs} rows and y{suffix} has {n_answers}: they need the same, above 0")


def _count_rows(data: Inputs | Outputs) -> int:
    if shape := getattr(data, "shape", None):
        return shape[0]
    return len(data if isinstance(data, Sized) else np.asarray(data))


def checked_weights(sample_weight: ArrayLike | None, n_rows: int) -> Doubles:
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, np.float64)
    if weights.shape not in ((), (n_rows,)):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows")
    if not ((weights >= 0) & (weights < np.inf)).all():
        raise ValueError("sample_weight must be finite, and never negative")
    return np.broadcast_to(weights, n_rows)


def _is_plain_numbers(X: Inputs) -> bool:
    array = None if sparse.issparse(X) else np.asarray(X)
    return array is not None and array.dtype.kind in "biuf" and not np.isnan(array.min())

"""From users' y to a net's targets, and from its outputs back to labels or values."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pandas.api.types import infer_dtype
from scipy import sparse

from thinned._support.types import Doubles, Json, Outputs
from thinned.data.names import fold
from thinned.data.table import as_rows, column_names
from thinned.nets.losses import BinaryEntropy, ClassLoss, SoftmaxEntropy, ValueLoss, value_loss
from thinned.settings import check

_MOST_SHOWN = 10
_LEANINGS = dict.fromkeys(("1", "true", "yes", "y", "positive", "pos"), 1)
_LEANINGS |= dict.fromkeys(("0", "-1", "false", "no", "n", "negative", "neg"), -1)


def _target_names(y: Outputs) -> tuple[str, ...] | None:
    names = column_names(as_rows(y)) or (getattr(y, "name", ""),)
    return names if all(name and isinstance(name, str) for name in names) else None


def _target_name(y: Outputs, column: int) -> str:
    names = _target_names(y)
    return f"the target {names[column]!r}" if names else "the target y"


def _as_array(y: Outputs) -> np.ndarray:
    """y with one axis, or with two if it has several columns. It has no gaps."""
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    array = y.toarray() if isinstance(y, sparse.sparray | sparse.spmatrix) else np.asarray(y)
    if not array.dtype.isnative:  # as an npz file may hold it; pandas can't hash that
        array = array.astype(array.dtype.newbyteorder())
    if array.dtype.kind == "U" and isinstance(y, list | tuple):
        array = np.array(y, object) if pd.isna(np.array(y, object)).any() else array  # NumPy spells NaN out
    if array.ndim not in (1, 2) or (array.ndim == 2 and not array.shape[1]):
        raise ValueError(f"y must have a value or a row for each row of X, got shape {array.shape}")
    if array.dtype == object and infer_dtype(array.ravel(), skipna=False) in ("boolean", "integer", "floating"):
        array = np.array(array.tolist()).reshape(array.shape)  # scikit-learn's metrics refuse such objects
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    bad = ~np.isfinite(array) if array.dtype.kind == "f" else pd.isna(array)
    if bad.any():
        row, *column = np.argwhere(bad)[0]
        name, value = _target_name(y, column[0] if column else 0), array[(row, *column)]
        raise ValueError(f"{name} has {'a gap (NaN)' if pd.isna(value) else 'infinity'} in row {row}: drop or fill it")
    return array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array


def _sorted_labels(labels: np.ndarray) -> np.ndarray:
    labels = labels.astype(object) if labels.dtype.kind == "T" else labels  # a StringDType has no name to save
    try:
        return np.sort(pd.unique(labels)).astype(labels.dtype)
    except TypeError:
        kinds = sorted({type(label).__name__ for label in labels})
        raise ValueError(f"Unknown label type: y mixes {' and '.join(kinds)}. Use labels of one type") from None


@dataclass(frozen=True, eq=False)
class Classes:
    """Labels. Two classes need one output; so does each label of a multilabel target."""

    classes: np.ndarray
    is_multilabel: bool = False
    names: tuple[str, ...] | None = None
    is_first_rarer: bool = False  # of two classes, in training

    @classmethod
    def fit(cls, y: Outputs, classes: ArrayLike | None = None) -> Classes:
        array = _as_array(y)
        if array.ndim == 2:
            return cls(np.arange(array.shape[1]), True, _target_names(y))
        found = _sorted_labels(array if classes is None else np.asarray(classes))
        if found.dtype.kind == "f" and (found % 1).any():
            raise ValueError("Unknown label type: y is continuous. Use DropoutRegressor, or turn the labels into text")
        if len(found) < 2:
            raise ValueError(f"y has {'only one class' if len(found) else 'no rows'}: {found.tolist()}. It needs two")
        return cls(found, False, _target_names(y), bool(len(found) == 2 and np.mean(array == found[0]) < 0.5))

    @property
    def positive(self) -> int:
        """Which of two classes is looked for: one named like "yes" or beside one named like "no", or else the rarer."""
        if self.classes.tolist() == [1, 2]:  # numbers of classes, of which 1 is no "yes"
            return int(not self.is_first_rarer)
        first, second = (_LEANINGS.get(fold(str(label)).removesuffix(".0"), 0) for label in self.classes.tolist())
        return int(second > first if first != second else not self.is_first_rarer)

    @property
    def loss(self) -> ClassLoss:
        return BinaryEntropy() if self.is_multilabel or len(self.classes) == 2 else SoftmaxEntropy()

    @property
    def n_outputs(self) -> int:
        return 1 if len(self.classes) == 2 and not self.is_multilabel else len(self.classes)

    def encode(self, y: Outputs) -> np.ndarray:
        array = _as_array(y)
        if self.is_multilabel or array.ndim == 2:
            if not self.is_multilabel or array.shape[1:] != self.classes.shape:
                raise ValueError(f"y has shape {array.shape}, unlike the y of the first fit")
            if not np.isin(array, (0, 1)).all():
                raise ValueError(
                    "Unknown label type: a y with several columns is multilabel, and must hold only 0 and 1"
                )
            return array.astype(np.float32)
        numbers = self.numbers(array, "y")
        return numbers.astype(np.float32)[:, None] if self.n_outputs == 1 else numbers.astype(np.int32)

    @property
    def column_labels(self) -> np.ndarray:
        """What each column of probabilities stands for: a class, or one of a multilabel y's named columns."""
        return np.array(self.names) if self.is_multilabel and self.names else self.classes

    def numbers(self, labels: np.ndarray, source: str) -> NDArray[np.intp]:
        """Each label's position among the classes."""
        codes, distinct = pd.factorize(np.asarray(labels))
        positions = {label: position for position, label in enumerate(self.classes.tolist())}
        if unknown := [label for label in distinct.tolist() if label not in positions]:
            known = self.classes[:_MOST_SHOWN].tolist()
            raise ValueError(f"{source} has labels {unknown[:_MOST_SHOWN]} that are not among the classes {known}")
        return np.array([positions[label] for label in distinct.tolist()], np.intp)[codes]

    def predictions(self, outputs: np.ndarray) -> Doubles:
        """A probability for each class."""
        return self.loss.link(np.hstack([-outputs, outputs]) if self.n_outputs == 1 else outputs)

    def are_right(self, probabilities: Doubles, y: Outputs) -> NDArray[np.bool_]:
        """Whether each row's predicted label, or all its labels, are the true ones. An unknown label never is."""
        truth, predicted = _as_array(y), self.labels(probabilities)
        if truth.shape != predicted.shape:
            raise ValueError(f"y has shape {truth.shape}, but the predictions have {predicted.shape}")
        if (truth.dtype.kind in "biuf") != (predicted.dtype.kind in "biuf"):
            self.numbers(truth, "y")  # which explains that numbers are not texts
        return (truth.astype(object) == predicted.astype(object)).reshape(len(truth), -1).all(axis=1)

    def decode(self, targets: np.ndarray) -> NDArray[np.bool_]:
        """Encoded targets in the shape of `predictions`."""
        return targets > 0 if self.is_multilabel else targets.reshape(-1, 1) == np.arange(len(self.classes))

    def prediction_losses(self, predictions: Doubles, truth: Doubles) -> Doubles:
        """Each row's, from the shapes that `predictions` and `decode` give. There, two classes have two columns."""
        return (self.loss if self.is_multilabel else SoftmaxEntropy()).prediction_losses(predictions, truth)

    def are_predicted(self, probabilities: Doubles) -> NDArray[np.bool_]:
        """`labels`, in the shape of the probabilities."""
        return probabilities > 0.5 if self.is_multilabel else self.decode(probabilities.argmax(axis=1))

    def labels(self, probabilities: Doubles) -> np.ndarray:
        return (probabilities > 0.5).astype(int) if self.is_multilabel else self.classes[probabilities.argmax(axis=1)]

    def to_json(self) -> Json:
        kind = self.classes.dtype.kind
        labels = self.classes.astype(str) if kind in "MS" else self.classes
        plain = [label.item() if isinstance(label, np.generic) else label for label in labels.tolist()]
        if not all(isinstance(label, str | int | float) for label in plain):
            raise ValueError(f"labels such as {plain[0]!r} cannot be saved: use text, numbers or booleans")
        dtype = kind if kind in "US" else self.classes.dtype.str
        return {
            "classes": plain,
            "dtype": dtype,
            "is_multilabel": self.is_multilabel,
            "names": self.names,
            "is_first_rarer": self.is_first_rarer,
        }

    @classmethod
    def from_json(cls, stored: Json) -> Classes:
        if np.dtype(stored["dtype"]).itemsize > 16:
            raise ValueError("the type of the classes is invalid")
        classes = np.array(stored["classes"], stored["dtype"])
        if classes.ndim != 1 or len(classes) < 2:
            raise ValueError("the classes are invalid")
        return cls(
            classes,
            bool(stored["is_multilabel"]),
            stored["names"] and tuple(stored["names"]),
            bool(stored.get("is_first_rarer")),
        )


@dataclass(frozen=True, eq=False)
class Values:
    """Numeric targets. They are standardised in float64, which keeps small differences between large values."""

    offset: Doubles
    scale: Doubles
    names: tuple[str, ...] | None = None
    loss_name: str = "squared_error"
    quantile: float | None = None

    @classmethod
    def fit(cls, y: Outputs, standardize: bool, loss_name: str, quantile: float | None) -> Values:
        width = cls._columns(y).shape[1]
        unscaled = cls(np.zeros(width), np.ones(width), _target_names(y), loss_name, quantile and float(quantile))
        values = unscaled._allowed_columns(y)
        if not standardize or not len(values):
            return unscaled
        offset, scale = unscaled.loss.scaling(values)
        return replace(unscaled, offset=offset, scale=np.where(scale > 0, scale, 1.0))

    def _allowed_columns(self, y: Outputs) -> Doubles:
        values = self._columns(y)
        if not (is_allowed := self.loss.allows(values)).all():
            row, column = np.argwhere(~is_allowed)[0]
            other = "poisson" if values.min() >= 0 else "squared_error"
            raise ValueError(
                f"{_target_name(y, column)} is {values[row, column]:g} in row {row}, "
                f"which loss={self.loss_name!r} does not allow: use loss={other!r}"
            )
        return values

    @staticmethod
    def _columns(y: Outputs) -> Doubles:
        array = _as_array(y)
        try:
            values = array.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"y must hold numbers ({error}). For labels, use DropoutClassifier") from None
        return np.column_stack([_as_array(values)])

    @cached_property
    def loss(self) -> ValueLoss:
        return value_loss(self.loss_name, self.quantile)

    @property
    def n_outputs(self) -> int:
        return len(self.offset)

    @property
    def encoded_zero(self) -> np.ndarray:
        return (-self.offset / self.scale).astype(np.float32)

    @property
    def column_labels(self) -> np.ndarray:
        """What each column of predictions stands for."""
        return np.array(self.names) if self.names else np.arange(self.n_outputs)

    def named_columns(self, parts: Mapping[str, Doubles]) -> dict[str, np.ndarray]:
        """A column for each output of each part. With several outputs, a column's name ends in its output's."""
        suffixes = [f"_{name}" for name in self.column_labels] if self.n_outputs > 1 else [""]
        return {name + suffix: values[:, j] for j, suffix in enumerate(suffixes) for name, values in parts.items()}

    def encode(self, y: Outputs) -> np.ndarray:
        values = self._allowed_columns(y)
        if values.shape[1] != self.n_outputs:
            raise ValueError(f"y has {values.shape[1]} columns, but the model predicts {self.n_outputs}")
        return ((values - self.offset) / self.scale).astype(np.float32)

    def predictions(self, outputs: np.ndarray) -> Doubles:
        """Of shape (rows, outputs), in y's units."""
        return self.decode(self.loss.link(outputs))

    def decode(self, targets: np.ndarray) -> Doubles:
        """Encoded targets in y's units."""
        return targets * self.scale + self.offset

    def prediction_losses(self, predictions: Doubles, truth: Doubles) -> Doubles:
        """Each row's, in the units of training."""
        return self.loss.prediction_losses((predictions - self.offset) / self.scale, (truth - self.offset) / self.scale)

    def to_json(self) -> Json:
        return {
            "offset": self.offset.tolist(),
            "scale": self.scale.tolist(),
            "names": self.names,
            "loss": self.loss_name,
            "quantile": self.quantile,
        }

    @classmethod
    def from_json(cls, stored: Json) -> Values:
        offset, scale = np.array([stored["offset"], stored["scale"]], np.float64)
        if offset.ndim != 1 or not np.isfinite([offset, scale]).all():
            raise ValueError("the target's scaling is invalid")
        loss, quantile = stored.get("loss", "squared_error"), stored.get("quantile")
        check(loss=loss, quantile=quantile)
        value_loss(loss, quantile)
        return cls(offset, scale, stored["names"] and tuple(stored["names"]), loss, quantile)


Targets = Classes | Values

"""What a net is to learn: classes, values, or its own input."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from thinned._support.types import Doubles, Matrix, Outputs
from thinned.model.targets import Classes, Targets, Values
from thinned.training.starts import Init

_MOST_OUTCOMES = 8


class Task:
    def fit_targets(self, y: Outputs, standardize: bool, init: Init | None) -> Targets:
        raise NotImplementedError

    def encode_targets(self, targets: Targets, X: Matrix, y: Outputs) -> np.ndarray:
        return targets.encode(y)

    def outcomes(self, y: Outputs) -> np.ndarray | None:
        """A few columns of numbers, without long tails, that stand for the targets."""
        return None

    def check_continues(self, targets: Targets) -> None:
        """Refuse to go on with a model of those targets, if it has learnt something else."""

    def class_factors(
        self, targets: Targets, encoded: np.ndarray, weights: Doubles, is_incremental: bool
    ) -> Doubles | None:
        """What the weights of each class's rows are multiplied by, given the training rows."""
        return None


@dataclass(frozen=True)
class Regression(Task):
    loss: str = "squared_error"
    quantile: float | None = None

    def fit_targets(self, y: Outputs, standardize: bool, init: Init | None) -> Targets:
        fresh = Values.fit(y, standardize, self.loss, self.quantile)
        if not (init and standardize and init.suited_to(fresh).has_output):
            return fresh
        if isinstance(init.targets, Values):  # the units that its output layer speaks in
            return replace(init.targets, loss_name=fresh.loss_name, quantile=fresh.quantile)
        return Values.fit(y, False, self.loss, self.quantile)

    def outcomes(self, y: Outputs) -> np.ndarray:
        encoded = Values.fit(y, True, self.loss, self.quantile).encode(y)[:, :_MOST_OUTCOMES]
        return np.clip(encoded, *np.quantile(encoded, [0.01, 0.99], axis=0, method="nearest"))

    def check_continues(self, targets: Targets) -> None:
        before = cast(Values, targets)
        if (self.loss, self.quantile) != (before.loss_name, before.quantile):
            raise ValueError(
                f"loss={self.loss!r} and quantile={self.quantile!r} are not allowed when training goes on: "
                f"the model has {before.loss_name!r} and {before.quantile!r}. To start from its weights, use init"
            )


class Reconstruction(Task):
    """An autoencoder's. Its targets are the encoded inputs, so they are known only once the encoder is."""

    def encode_targets(self, targets: Targets, X: Matrix, y: Outputs) -> np.ndarray:
        return X if isinstance(X, np.ndarray) else X.toarray()


@dataclass(frozen=True)
class Classification(Task):
    class_weight: Mapping[object, float] | str | None = None
    classes: ArrayLike | None = None  # all of them, where y may lack some

    def fit_targets(self, y: Outputs, standardize: bool, init: Init | None) -> Targets:
        return Classes.fit(y, self.classes)

    def outcomes(self, y: Outputs) -> np.ndarray:
        encoded = (classes := Classes.fit(y, self.classes)).encode(y)
        if classes.is_multilabel:
            return encoded[:, :_MOST_OUTCOMES]
        labels = encoded.ravel().astype(np.intp)
        commonest = np.argsort(-np.bincount(labels), kind="stable")[: min(len(classes.classes) - 1, _MOST_OUTCOMES)]
        return labels[:, None] == commonest

    def class_factors(
        self, targets: Targets, encoded: np.ndarray, weights: Doubles, is_incremental: bool
    ) -> Doubles | None:
        if self.class_weight is None:
            return None
        classes = cast(Classes, targets)
        if classes.is_multilabel:
            raise ValueError("class_weight is not allowed with a multilabel target: use sample_weight")
        factors = np.ones(len(classes.classes))
        if isinstance(self.class_weight, Mapping):
            labels = np.array(list(self.class_weight), object)
            factors[classes.numbers(labels, "class_weight")] = list(self.class_weight.values())
            if not ((factors >= 0) & (factors < np.inf)).all():
                raise ValueError(f"class_weight={self.class_weight!r} is not allowed: use finite numbers of at least 0")
            return factors
        if is_incremental:
            raise ValueError(
                "class_weight='balanced' is not allowed in partial_fit, which sees only some rows: use a dict"
            )
        totals = np.bincount(encoded.ravel().astype(np.intp), weights, len(factors))
        return factors / np.where(totals > 0, totals, np.inf)

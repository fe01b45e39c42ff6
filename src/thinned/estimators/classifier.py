"""DropoutClassifier."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import entr
from sklearn.base import ClassifierMixin

from thinned._support.types import Doubles
from thinned.estimators.base import FITTED_ATTRIBUTES
from thinned.estimators.starts import Init
from thinned.estimators.supervised import SupervisedEstimator
from thinned.model.inputs import InputEncoder
from thinned.model.targets import Classes, Targets
from thinned.settings import Settings


@dataclass(repr=False, eq=False)
class DropoutClassifier(ClassifierMixin, SupervisedEstimator):
    __doc__ = f"""A neural network for binary, multiclass or multilabel targets, regularised by dropout and decay.
    {Settings.__doc__}class_weight : dict, "balanced" or None
        Multiplies the weights of each class's rows.
    {FITTED_ATTRIBUTES}classes_ : ndarray

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> DropoutClassifier(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    class_weight: Mapping[Any, float] | str | None = field(default=None, kw_only=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train for one pass over these rows. The first call fits the encoder, and needs to know all `classes`."""
        if classes is not None and hasattr(self, "_model") and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes!r} differs from the classes of the first fit, {self.classes_.tolist()}")
        return self._train(self._prepare(X, y, sample_weight, None, None, classes, incremental=True))

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest label of each row; for a multilabel target, a 0 or 1 for each label."""
        return self._classes.labels(self.predict_proba(X))

    def predict_proba(self, X: Any) -> Doubles:
        """Probabilities, of shape (rows, classes), with dropout off."""
        return self._ensemble.mean(self._encode(X))

    def predict_log_proba(self, X: Any) -> Doubles:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are predicted right, for labels of any type that `fit` takes."""
        return float(np.average(self._classes.are_right(self.predict_proba(X), y), weights=sample_weight))

    def predict_set(self, X: Any, coverage: float = 0.9) -> NDArray[np.bool_]:
        """Conformal sets, of shape (rows, classes), that hold the true labels for about that share of rows or more.

        A set always holds what `predict` gives.
        """
        return self._predictor.sets(self.predict_proba(X), coverage)

    def predict_uncertainty(self, X: Any, n_samples: int = 50, random_state: Any = 0) -> pd.DataFrame:
        """Summaries of `predict_samples`, in memory that does not grow with `n_samples`.

        Returns
        -------
        DataFrame with a row for each row of X
            `prediction` and `confidence`, the likeliest label of the mean sample and its probability (not
            for multilabel targets); `entropy` of that mean, in nats; and `mutual_information`, the part of
            the entropy that comes from the thinned nets' disagreement.
        """
        encoded = self._encode(X)
        mean, mean_entropy = np.zeros((encoded.shape[0], len(self.classes_))), np.zeros(encoded.shape[0])
        for sample in self._samples(encoded, n_samples, random_state):
            mean += sample / n_samples
            mean_entropy += self._entropy(sample) / n_samples
        entropy = self._entropy(mean)
        best = (
            {} if self._classes.is_multilabel else {"prediction": self._classes.labels(mean), "confidence": mean.max(1)}
        )
        summaries = best | {"entropy": entropy, "mutual_information": np.maximum(entropy - mean_entropy, 0)}
        return pd.DataFrame(summaries, index=X.index if isinstance(X, pd.DataFrame | pd.Series) else None)

    @property
    def classes_(self) -> NDArray[Any]:
        return self._classes.classes

    @property
    def _classes(self) -> Classes:
        return cast(Classes, self._fitted.targets)

    def _entropy(self, probabilities: Doubles) -> Doubles:
        absent = entr(np.maximum(1 - probabilities, 0)) if self._classes.is_multilabel else 0
        return (entr(probabilities) + absent).sum(axis=1)

    def _fit_targets(self, y: Any, classes: Any, encoder: InputEncoder | None, init: Init | None) -> Targets:
        return Classes.fit(y, classes)

    def _class_weights(
        self, targets: Targets, data: np.ndarray, weights: np.ndarray, is_incremental: bool
    ) -> Callable[[np.ndarray], np.ndarray] | None:
        classes = cast(Classes, targets)
        if self.class_weight is None:
            return None
        if classes.is_multilabel:
            raise ValueError("class_weight is not allowed with a multilabel target: use sample_weight")
        factors = np.ones(len(classes.classes))
        if isinstance(self.class_weight, Mapping):
            labels = np.array(list(self.class_weight), object)
            factors[classes.numbers(labels, "class_weight")] = list(self.class_weight.values())
            if not ((factors >= 0) & (factors < np.inf)).all():
                raise ValueError(f"class_weight={self.class_weight!r} is not allowed: use finite numbers of at least 0")
        elif is_incremental:
            raise ValueError(
                "class_weight='balanced' is not allowed in partial_fit, which sees only some rows: use a dict"
            )
        else:
            totals = np.bincount(data.ravel().astype(np.intp), weights, len(factors))
            factors /= np.where(totals > 0, totals, np.inf)
        return lambda encoded: factors[encoded.ravel().astype(np.intp)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

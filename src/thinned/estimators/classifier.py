"""DropoutClassifier."""

from typing import Self, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import entr
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from thinned._support.types import Doubles, Inputs, Outputs, RandomState
from thinned.estimators.base import FITTED_ATTRIBUTES
from thinned.estimators.supervised import IMPORTANCES, SupervisedEstimator
from thinned.model.targets import Classes
from thinned.settings.declarations import ClassifierSettings, describe
from thinned.training import Classification, Data, Task


class DropoutClassifier(ClassifierMixin, SupervisedEstimator, ClassifierSettings):
    __doc__ = f"""A neural network for binary, multiclass or multilabel targets, regularised by dropout and decay.

    Whatever is "auto" is chosen from the data.

    {describe(ClassifierSettings)}

    {FITTED_ATTRIBUTES}
    {IMPORTANCES}
    classes_ : ndarray of shape (classes,)
        The labels, in the order of the probabilities.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> DropoutClassifier(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    def task(self) -> Task:
        return Classification(self.class_weight)

    def partial_fit(
        self, X: Inputs, y: Outputs, classes: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train for one pass over these rows. The first call fits the encoder.

        Parameters
        ----------
        X : like the X of ``fit``
            One chunk of rows.
        y : array-like of shape (rows,) or (rows, labels)
            Their labels.
        classes : array-like of shape (classes,), default=None
            All the labels, if the first chunk lacks some.
        sample_weight : array-like of shape (rows,), default=None
            Only their ratios matter.

        Returns
        -------
        self
            The updated estimator.
        """
        if (
            classes is not None
            and self.__sklearn_is_fitted__()
            and not np.array_equal(np.unique(classes), self.classes_)
        ):
            raise ValueError(f"classes={classes!r} differs from the classes of the first fit, {self.classes_.tolist()}")
        return self._fit(Data(X, y, sample_weight), Classification(self.class_weight, classes), one_pass=True)

    def predict(self, X: Inputs) -> np.ndarray:
        """Predict labels.

        Parameters
        ----------
        X : like the X of ``fit``
            The rows to predict.

        Returns
        -------
        ndarray of shape (rows,) or (rows, labels)
            The likeliest label of each row; for a multilabel target, a 0 or 1 for each label.
        """
        return self._classes.labels(self.predict_proba(X))

    def predict_proba(self, X: Inputs) -> Doubles:
        """Predict probabilities, with dropout off.

        Parameters
        ----------
        X : like the X of ``fit``
            The rows to predict.

        Returns
        -------
        ndarray of shape (rows, classes)
            In the order of ``classes_``.
        """
        return self.model_.predict(self._encode(X), self.n_jobs)

    def predict_log_proba(self, X: Inputs) -> Doubles:
        """Predict the logarithms of the probabilities.

        Parameters
        ----------
        X : like the X of ``fit``
            The rows to predict.

        Returns
        -------
        ndarray of shape (rows, classes)
            In the order of ``classes_``.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def score(self, X: Inputs, y: Outputs, sample_weight: ArrayLike | None = None) -> float:
        """Measure the accuracy.

        Parameters
        ----------
        X : like the X of ``fit``
            The rows to predict.
        y : array-like of shape (rows,) or (rows, labels)
            Their true labels, of any type that ``fit`` takes.
        sample_weight : array-like of shape (rows,), default=None
            How much each row counts.

        Returns
        -------
        float
            The share of rows whose label, or all of whose labels, are predicted right.
        """
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        return float(np.average(self._classes.are_right(self.predict_proba(X), y), weights=weights))

    def predict_set(self, X: Inputs, coverage: float = 0.9) -> NDArray[np.bool_]:
        """Predict conformal sets of labels.

        Parameters
        ----------
        X : like the X of ``fit``
            The rows to predict.
        coverage : float, default=0.9
            The sets hold the true labels for about this share of rows, or more. So they do for the rows of each
            class, if the fit held out at least coverage / (1 - coverage) of them.

        Returns
        -------
        ndarray of bool, of shape (rows, classes)
            Whether each class is in the row's set. What ``predict`` gives always is.
        """
        encoded = self._encode(X)
        return self.model_.sets(encoded, self.model_.predict(encoded, self.n_jobs), coverage)

    def predict_uncertainty(self, X: Inputs, n_samples: int = 50, random_state: RandomState = 0) -> pd.DataFrame:
        """Summarise ``predict_samples``, in memory that does not grow with their number.

        Parameters
        ----------
        X : like the X of ``fit``
            The rows to predict.
        n_samples : int, default=50
            The number of thinned nets.
        random_state : int, Generator, RandomState or None, default=0
            Chooses their masks.

        Returns
        -------
        DataFrame with a row for each row of X
            ``prediction`` and ``confidence``, the likeliest label of the mean sample and its probability (not
            for multilabel targets); ``entropy`` of that mean, in nats; and ``mutual_information``, the part of
            the entropy that comes from the thinned nets' disagreement.
        """
        encoded = self._encode(X)
        mean, mean_entropy = np.zeros((encoded.shape[0], len(self.classes_))), np.zeros(encoded.shape[0])
        for sample in self._samples(encoded, n_samples, random_state):
            mean += sample / n_samples
            mean_entropy += self._entropy(sample) / n_samples
        entropy = self._entropy(mean)
        summaries = {"entropy": entropy, "mutual_information": np.maximum(entropy - mean_entropy, 0)}
        if not self._classes.is_multilabel:
            summaries = {"prediction": self._classes.labels(mean), "confidence": mean.max(axis=1)} | summaries
        return self._frame(summaries, like=X)

    @property
    def classes_(self) -> np.ndarray:
        return self._classes.classes

    @property
    def _classes(self) -> Classes:
        return cast(Classes, self.model_.targets)

    def _entropy(self, probabilities: Doubles) -> Doubles:
        absent = entr(np.maximum(1 - probabilities, 0)) if self._classes.is_multilabel else 0
        return (entr(probabilities) + absent).sum(axis=1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

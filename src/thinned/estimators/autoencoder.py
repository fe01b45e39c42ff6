"""DenoisingAutoencoder."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array

from thinned._support.types import Floats, Inputs
from thinned.estimators.base import FITTED_ATTRIBUTES, NetworkEstimator
from thinned.model.inputs import ArrayEncoder
from thinned.settings.declarations import Settings, describe
from thinned.training import Data, Reconstruction, Task


class DenoisingAutoencoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NetworkEstimator):
    __doc__ = f"""A net that learns to rebuild its input from a copy with ``input_dropout`` on it.

    The code is the last hidden layer, and a linear layer decodes it. With several hidden layers, the lower
    ones are first trained one at a time, each to rebuild the code below it. Pass a fitted autoencoder as
    another estimator's ``init`` to fine-tune it.

    {describe(Settings)}

    {FITTED_ATTRIBUTES}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> DenoisingAutoencoder((32,), max_iter=5, random_state=0).fit_transform(load_digits().data).shape
    (1797, 32)
    """

    def task(self) -> Task:
        return Reconstruction()

    def fit(
        self, X: Inputs, y: object = None, sample_weight: ArrayLike | None = None, X_val: Inputs | None = None
    ) -> Self:
        """Train the autoencoder.

        Parameters
        ----------
        X : table of shape (rows, columns)
            A frame, an Arrow table, a list of dicts, an array or a sparse matrix.
        y : ignored
            It is there for pipelines.
        sample_weight : array-like of shape (rows,), default=None
            Only their ratios matter.
        X_val : like X, default=None
            Validation data. With it, no rows of X are held out.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(Data(X, None, sample_weight, X_val))

    def partial_fit(self, X: Inputs, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Train all layers for one pass over these rows.

        Parameters
        ----------
        X : like the X of ``fit``
            One chunk of rows.
        y : ignored
            It is there for pipelines.
        sample_weight : array-like of shape (rows,), default=None
            Only their ratios matter.

        Returns
        -------
        self
            The updated estimator.
        """
        return self._fit(Data(X, None, sample_weight), one_pass=True)

    def transform(self, X: Inputs) -> Floats:
        """Encode rows, with dropout off.

        Parameters
        ----------
        X : like the X of ``fit``
            The rows to encode.

        Returns
        -------
        ndarray of shape (rows, units)
            The values of the last hidden layer.
        """
        return self._single_network("transform").hidden_values(self._encode(X), -1)

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Rebuild rows from their codes.

        Parameters
        ----------
        X : array-like of shape (rows, units)
            Codes, as ``transform`` gives them.

        Returns
        -------
        ndarray of shape (rows, features)
            In the units of the data if it was all numbers, and otherwise as encoded.
        """
        decoder = self._single_network("inverse_transform").layers(slice(-1, None))
        rebuilt = decoder.outputs(check_array(X, dtype=np.float32))
        return self.encoder_.inverse_transform(rebuilt) if isinstance(self.encoder_, ArrayEncoder) else rebuilt

    def score(self, X: Inputs, y: object = None) -> float:
        """Measure how well rows are rebuilt.

        Parameters
        ----------
        X : like the X of ``fit``
            The rows to rebuild.
        y : ignored
            It is there for pipelines.

        Returns
        -------
        float
            Minus the mean squared error, in encoded units.
        """
        encoded = self._encode(X)
        truth = self.task().encode_targets(self.model_.targets, encoded, None)
        return -float(np.square(self.model_.predict(encoded, self.n_jobs) - truth).mean())

    @property
    def _n_features_out(self) -> int:
        return self.recipe_.hidden_layer_sizes[-1]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

"""DenoisingAutoencoder."""

from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import check_array

from thinned._support.seeds import derive_seed
from thinned._support.types import Floats, Matrix
from thinned.data.columns.rules import Rules
from thinned.estimators.base import FITTED_ATTRIBUTES, NetworkEstimator
from thinned.estimators.fitting import Fit
from thinned.estimators.starts import Init, read_init
from thinned.model.inputs import ArrayEncoder, InputEncoder, input_shape, most_knots
from thinned.model.targets import Targets, Values
from thinned.settings import Settings, is_auto
from thinned.settings.defaults import AUTOENCODER


class DenoisingAutoencoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NetworkEstimator):
    __doc__ = f"""A net that learns to rebuild its input from a copy with `input_dropout` on it.

    The code is the last hidden layer, and a linear layer decodes it. With several hidden layers, the lower
    ones are first trained one at a time, each to rebuild the code below it. Pass a fitted autoencoder as
    another estimator's `init` to fine-tune it.
    {Settings.__doc__}{FITTED_ATTRIBUTES}
    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> DenoisingAutoencoder((32,), max_iter=5, random_state=0).fit_transform(load_digits().data).shape
    (1797, 32)
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, X_val: Any = None) -> Self:
        """Train on X, validating on `X_val` if it is given. `y` is there for pipelines."""
        fit = self._prepare(X, None, sample_weight, X_val, None)
        return self._train(fit if fit.init or fit.previous else self._pretrained(fit))

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train all layers for one pass over these rows."""
        return self._train(self._prepare(X, None, sample_weight, None, None, incremental=True))

    def transform(self, X: Any) -> Floats:
        """The code of each row, with dropout off."""
        return replace(self._single_network("transform"), encode=None).activations(self._encode(X), -1)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Rows rebuilt from codes: in the units of the data if it was all numbers, and otherwise as encoded."""
        decoder = self._single_network("inverse_transform").layers(slice(-1, None))
        rebuilt = decoder.outputs(check_array(X, dtype=np.float32))
        return self.encoder_.inverse_transform(rebuilt) if isinstance(self.encoder_, ArrayEncoder) else rebuilt

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the mean squared error of the rebuilt rows, in encoded units."""
        encoded = self._encode(X)
        return -float(np.square(self._ensemble.mean(encoded) - self._encode_targets(None, encoded, None)).mean())

    @property
    def _n_features_out(self) -> int:
        return self.recipe_.hidden_layer_sizes[-1]

    def _settings(self) -> dict[str, Any]:
        settings = super()._settings()
        is_derived = self.init is not None or (hasattr(self, "_model") and self.warm_start)
        for name, value in AUTOENCODER.items():
            if is_auto(settings[name]) and not (name == "hidden_layer_sizes" and is_derived):
                settings[name] = value
        if (
            settings["network"] is not None
            or settings["n_networks"] != 1
            or not np.size(settings["hidden_layer_sizes"])
        ):
            raise ValueError("an autoencoder needs network=None, n_networks=1 and at least one hidden layer")
        return settings

    def _train(self, fit: Fit) -> Self:
        # A random decoder's first errors are best cut by silencing the code, and ReLUs never wake from that.
        return super()._train(replace(fit, output_bias=fit.data.targets.mean(axis=0)))

    def _pretrained(self, fit: Fit) -> Fit:
        recipe, codes, stack = fit.recipes(self._settings())[0], fit.data.X, []
        for level, size in enumerate(recipe.hidden_layer_sizes[:-1]):
            layer = clone(self).set_params(
                hidden_layer_sizes=(size,),
                dropout=recipe.dropout[level],
                learning_rate_init=(recipe.learning_rate_init[level], recipe.learning_rate_init[-1]),
                preprocess=None,
                column_types=None,
                knots="auto",
                checkpoint=self.checkpoint and f"{self.checkpoint}.layer{level}",
                random_state=None if self.random_state is None else derive_seed(fit.seed, "layer", level),
            )
            codes = layer.fit(codes, sample_weight=fit.data.weights).transform(codes)
            stack.append(layer)
        return replace(fit, init=read_init(stack)) if stack else fit

    def _fit_encoder(self, X: Any, knots: Any, rules: Rules) -> InputEncoder:
        encoder = super()._fit_encoder(X, 0 if is_auto(knots) else knots, rules)
        if self.preprocess and not self.column_types and not most_knots(encoder) and _is_plain_numbers(X):
            return ArrayEncoder.fit(X, standardize=True)  # which, unlike the table encoder, can be undone
        return encoder

    def _fit_targets(self, y: Any, classes: Any, encoder: InputEncoder | None, init: Init | None) -> Targets:
        width = input_shape(cast(InputEncoder, encoder))[0]
        return Values(np.zeros(width), np.ones(width))

    def _encode_targets(self, targets: Targets | None, X: Matrix, y: Any) -> np.ndarray:
        return X if isinstance(X, np.ndarray) else X.toarray()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _is_plain_numbers(X: Any) -> bool:
    array = None if sparse.issparse(X) else np.asarray(X)
    return array is not None and array.dtype.kind in "biuf" and not np.isnan(array.min())

"""What the classifier and the regressor share."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, Self

import numpy as np

from thinned._support.seeds import root_seed
from thinned._support.types import Doubles, Matrix
from thinned.data.columns.rules import Rules
from thinned.data.columns.version_1 import Version1Rules
from thinned.estimators.base import NetworkEstimator
from thinned.estimators.fitting import Fit
from thinned.estimators.starts import Init
from thinned.model.calibration import HeldOut, calibrate
from thinned.model.inputs import InputEncoder
from thinned.model.module_inputs import encoder_for_module
from thinned.model.targets import Targets
from thinned.settings import check
from thinned.training import Run


class SupervisedEstimator(NetworkEstimator):
    def fit(self, X: Any, y: Any, sample_weight: Any = None, X_val: Any = None, y_val: Any = None) -> Self:
        """Train the model.

        Parameters
        ----------
        X : frame, array or sparse matrix of shape (rows, columns), texts, or images
        y : array of shape (rows,) or (rows, outputs)
        sample_weight : array of shape (rows,), optional
            Only their ratios matter.
        X_val, y_val : optional
            Validation data. With it, no rows of X are held out.
        """
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together")
        return self._train(self._prepare(X, y, sample_weight, X_val, y_val))

    def predict_samples(self, X: Any, n_samples: int = 50, random_state: Any = 0) -> Doubles:
        """Predictions with dropout on (Monte-Carlo dropout). Each sample is one thinned net, for all rows.

        Returns
        -------
        ndarray of shape (n_samples, rows, classes) for a classifier, (n_samples, rows[, outputs]) for a regressor
        """
        samples = map(self._shaped, self._samples(self._encode(X), n_samples, random_state))
        first = next(samples)
        stack = np.empty((n_samples, *first.shape))  # filled as they come, so that none is held twice
        for place, sample in zip(stack, chain([first], samples), strict=True):
            place[...] = sample
        return stack

    def calibrate(self, X: Any, y: Any) -> Self:
        """Set the error bars from rows that the fit never saw, which makes the conformal guarantee exact."""
        inputs, targets = self._encode(X), self._fitted.targets.encode(y)
        if inputs.shape[0] != len(targets) or not len(targets):
            raise ValueError(f"X has {inputs.shape[0]} rows and y has {len(targets)}: they need the same, above 0")
        self._model = replace(
            self._model, calibration=calibrate([HeldOut(self._ensemble, inputs, targets)], self._model.networks)
        )
        return self

    def to_torch(self) -> Any:
        """A `torch.nn.Module` from encoded inputs (`encoder_.transform(X)`) to probabilities or values."""
        from thinned.export.pytorch import to_torch

        return to_torch(self._fitted)

    def to_onnx(self, path: Any) -> None:
        """Write an ONNX graph that encodes the columns and predicts."""
        from thinned.export.graph import to_onnx

        to_onnx(self._fitted, path)

    def _fit_coders(
        self, X: Any, y: Any, classes: Any, init: Init | None, rules: Rules
    ) -> tuple[InputEncoder, Targets]:
        if not callable(self.network) or self.column_types or isinstance(rules, Version1Rules):
            return super()._fit_coders(X, y, classes, init, rules)
        targets = self._fit_targets(y, classes, None, init)
        encoder = encoder_for_module(X, self.network, targets.n_outputs, bool(self.preprocess))
        return encoder or self._fit_encoder(X, self.knots, rules), targets

    def _adopt(self, fit: Fit, runs: list[Run], n_threads: int) -> Self:
        self._model = fit.calibrated(super()._adopt(fit, runs, n_threads)._fitted, runs, n_threads)
        return self

    def _samples(self, encoded: Matrix, n_samples: int, random_state: Any) -> Iterator[Doubles]:
        check(n_samples=n_samples, random_state=random_state)
        return self._ensemble.samples(encoded, n_samples, root_seed(random_state))

    def _shaped(self, predictions: Doubles) -> Doubles:
        """A single output has no axis of its own."""
        return predictions[:, 0] if predictions.shape[1] == 1 else predictions

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

"""The losses: what a net's outputs mean, and what they cost. `kernels/losses.py` has their gradients.

Below, z is a row of outputs and t its targets.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from scipy.special import expit, logit, xlogy

from thinned._support.types import Doubles, Floats
from thinned.kernels.passes import softmax

if TYPE_CHECKING:
    from torch import Tensor

_LEAST_PROBABILITY = 1e-15
_LEAST_INVERTED = 1e-12


class Loss(ABC):
    name: ClassVar[str]  # by which the kernels know it
    onnx_link: ClassVar[str | None]  # the operator for `link`, if it changes anything
    blow_up: ClassVar[float] = 1e3  # times the first loss, at which training has diverged; healthy runs spike far lower

    @abstractmethod
    def link(self, outputs: np.ndarray) -> np.ndarray:
        """Predictions from outputs."""

    @abstractmethod
    def unlink(self, predictions: Doubles) -> Doubles:
        """Outputs that would give those predictions."""

    @abstractmethod
    def row_losses(self, outputs: Doubles, targets: np.ndarray) -> Doubles: ...

    @abstractmethod
    def prediction_losses(self, predictions: Doubles, truth: Doubles) -> Doubles:
        """The same from predictions, such as several nets' average. The truth has their shape."""

    @abstractmethod
    def torch_link(self, outputs: "Tensor") -> "Tensor": ...

    @abstractmethod
    def torch_row_losses(self, outputs: "Tensor", targets: "Tensor") -> "Tensor": ...

    def error_rates(self, outputs: Floats, targets: np.ndarray) -> Doubles:
        """Each row's share of wrong labels; NaN if there are no labels."""
        return np.full(len(outputs), np.nan)


class ClassLoss(Loss):
    """One whose predictions are probabilities."""

    @abstractmethod
    def prior_outputs(self, targets: np.ndarray, weights: Floats, n_outputs: int) -> Doubles:
        """The outputs of a net that knows only how common each class is."""


class SquaredError(Loss):
    """The mean of (z - t)²."""

    name, onnx_link, blow_up = "squared", None, 1e6

    def link(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def unlink(self, predictions: Doubles) -> Doubles:
        return predictions

    def row_losses(self, outputs: Doubles, targets: np.ndarray) -> Doubles:
        return np.square(outputs - targets).mean(axis=1)

    def prediction_losses(self, predictions: Doubles, truth: Doubles) -> Doubles:
        return self.row_losses(predictions, truth)

    def torch_link(self, outputs: "Tensor") -> "Tensor":
        return outputs

    def torch_row_losses(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        return (outputs - targets).square().mean(1)


class BinaryEntropy(ClassLoss):
    """The sum of log(1 + exp z) - z t, where each t is 0 or 1."""

    name, onnx_link = "binary", "Sigmoid"

    def link(self, outputs: np.ndarray) -> Doubles:
        return expit(outputs.astype(np.float64))

    def unlink(self, predictions: Doubles) -> Doubles:
        return logit(np.clip(predictions, _LEAST_INVERTED, 1 - _LEAST_INVERTED))

    def row_losses(self, outputs: Doubles, targets: np.ndarray) -> Doubles:
        return (np.logaddexp(0, outputs) - outputs * targets).sum(axis=1)

    def prediction_losses(self, predictions: Doubles, truth: Doubles) -> Doubles:
        return _surprise(predictions, truth) + _surprise(1 - predictions, 1 - truth)

    def torch_link(self, outputs: "Tensor") -> "Tensor":
        return outputs.sigmoid()

    def torch_row_losses(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        from torch.nn.functional import binary_cross_entropy_with_logits

        return binary_cross_entropy_with_logits(outputs, targets, reduction="none").sum(1)

    def error_rates(self, outputs: Floats, targets: np.ndarray) -> Doubles:
        return ((outputs > 0) != targets).mean(axis=1)

    def prior_outputs(self, targets: np.ndarray, weights: Floats, n_outputs: int) -> Doubles:
        present = weights @ targets
        return np.log(present + 0.5) - np.log(weights.sum() - present + 0.5)


class SoftmaxEntropy(ClassLoss):
    """log Σ exp z - z[t], where t is the number of a class."""

    name, onnx_link = "softmax", "Softmax"

    def link(self, outputs: np.ndarray) -> Doubles:
        return softmax(outputs)

    def unlink(self, predictions: Doubles) -> Doubles:
        return np.log(np.clip(predictions, _LEAST_INVERTED, 1 - _LEAST_INVERTED))

    def row_losses(self, outputs: Doubles, targets: np.ndarray) -> Doubles:
        shifted = outputs - outputs.max(axis=1, keepdims=True)
        return np.log(np.exp(shifted).sum(axis=1)) - shifted[np.arange(len(shifted)), targets]

    def prediction_losses(self, predictions: Doubles, truth: Doubles) -> Doubles:
        return _surprise(predictions, truth)

    def torch_link(self, outputs: "Tensor") -> "Tensor":
        return outputs.softmax(-1)

    def torch_row_losses(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        from torch.nn.functional import cross_entropy

        return cross_entropy(outputs, targets.long(), reduction="none")

    def error_rates(self, outputs: Floats, targets: np.ndarray) -> Doubles:
        return (outputs.argmax(axis=1) != targets).astype(np.float64)

    def prior_outputs(self, targets: np.ndarray, weights: Floats, n_outputs: int) -> Doubles:
        return np.log(np.bincount(targets, weights, n_outputs) + 0.5)


def _surprise(probabilities: Doubles, truth: Doubles) -> Doubles:
    return -xlogy(truth, np.maximum(probabilities, _LEAST_PROBABILITY)).sum(axis=1)

"""The losses: what a net's outputs mean, and what they cost. `kernels/losses.py` has their gradients.

Below, z is a row of outputs and t its targets.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from scipy.special import expit, kl_div, logit, xlogy

from thinned._support.types import Doubles, Floats
from thinned.kernels.passes import softmax

if TYPE_CHECKING:
    from torch import Tensor

_LEAST_PROBABILITY = 1e-15
_LEAST_INVERTED = 1e-12
MOST_EXPONENT = 40.0  # as in the kernels, whose `exp` goes no further


class Loss(ABC):
    name: ClassVar[str]  # by which the kernels know it
    onnx_link: ClassVar[str | None]  # the operator for `link`, if it changes anything
    blow_up: ClassVar[float] = 1e3  # times the first loss, at which training has diverged; healthy runs spike far lower
    quantile: float = 0.5  # only the pinball loss reads it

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
    def torch_link(self, outputs: Tensor) -> Tensor: ...

    @abstractmethod
    def torch_row_losses(self, outputs: Tensor, targets: Tensor) -> Tensor: ...

    def best_constant(self, values: Doubles, weights: np.ndarray | None = None) -> Doubles:
        """For each column, the one prediction with the least loss."""
        return np.average(values, axis=0, weights=weights)

    def error_rates(self, outputs: Floats, targets: np.ndarray) -> Doubles:
        """Each row's share of wrong labels; NaN if there are no labels."""
        return np.full(len(outputs), np.nan)


class ClassLoss(Loss):
    """One whose predictions are probabilities."""

    @abstractmethod
    def prior_outputs(self, targets: np.ndarray, weights: Floats, n_outputs: int) -> Doubles:
        """The outputs of a net that knows only how common each class is."""


class ValueLoss(Loss):
    """One whose predictions are numbers. By default they are the outputs themselves, and estimate a mean."""

    onnx_link: ClassVar[str | None] = None
    blow_up = 1e6

    def link(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def unlink(self, predictions: Doubles) -> Doubles:
        return predictions

    def torch_link(self, outputs: Tensor) -> Tensor:
        return outputs

    def row_losses(self, outputs: Doubles, targets: np.ndarray) -> Doubles:
        return self.prediction_losses(self.link(outputs), targets)

    def scaling(self, values: Doubles) -> tuple[Doubles, Doubles]:
        """An offset and a scale for each column, under which outputs of zero are a fair first guess."""
        return values.mean(axis=0), values.std(axis=0)

    def allows(self, values: Doubles) -> np.ndarray:
        """Which targets the loss is defined for."""
        return np.ones(values.shape, bool)


@dataclass(frozen=True)
class SquaredError(ValueLoss):
    """The mean of (z - t)²."""

    name = "squared"

    def prediction_losses(self, predictions: Doubles, truth: Doubles) -> Doubles:
        return np.square(predictions - truth).mean(axis=1)

    def torch_row_losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs - targets).square().mean(1)


@dataclass(frozen=True)
class Pinball(ValueLoss):
    """The mean of 2 max(q (t - z), (q - 1) (t - z)), for a quantile q. At a half, that is |t - z|."""

    name = "pinball"
    quantile: float = 0.5

    def prediction_losses(self, predictions: Doubles, truth: Doubles) -> Doubles:
        errors = truth - predictions
        return (np.abs(errors) + (2 * self.quantile - 1) * errors).mean(axis=1)

    def torch_row_losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        errors = targets - outputs
        return (errors.abs() + (2 * self.quantile - 1) * errors).mean(1)

    def best_constant(self, values: Doubles, weights: np.ndarray | None = None) -> Doubles:
        return np.quantile(values, self.quantile, axis=0, weights=weights, method="inverted_cdf")

    def scaling(self, values: Doubles) -> tuple[Doubles, Doubles]:
        """Unlike a standard deviation, the mean distance is not ruled by a long tail."""
        centre = self.best_constant(values)
        return centre, np.abs(values - centre).mean(axis=0)


class Deviance(ValueLoss):
    """One whose predictions are μ = exp z, so that they are positive and the columns' effects multiply."""

    onnx_link = "Exp"

    def link(self, outputs: np.ndarray) -> Doubles:
        return np.exp(np.clip(outputs, -MOST_EXPONENT, MOST_EXPONENT), dtype=np.float64)

    def unlink(self, predictions: Doubles) -> Doubles:
        return np.log(predictions)

    def torch_link(self, outputs: Tensor) -> Tensor:
        return outputs.clamp(-MOST_EXPONENT, MOST_EXPONENT).exp()

    def scaling(self, values: Doubles) -> tuple[Doubles, Doubles]:
        return np.zeros(values.shape[1]), values.mean(axis=0)


@dataclass(frozen=True)
class PoissonDeviance(Deviance):
    """The mean of 2 (t log(t / μ) - t + μ), for t ≥ 0."""

    name = "poisson"

    def prediction_losses(self, predictions: Doubles, truth: Doubles) -> Doubles:
        return 2 * kl_div(truth, predictions).mean(axis=1)

    def torch_row_losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return 2 * (targets.xlogy(targets) - targets * outputs - targets + self.torch_link(outputs)).mean(1)

    def allows(self, values: Doubles) -> np.ndarray:
        return values >= 0


@dataclass(frozen=True)
class GammaDeviance(Deviance):
    """The mean of 2 (log(μ / t) + t / μ - 1), for t > 0."""

    name = "gamma"

    def prediction_losses(self, predictions: Doubles, truth: Doubles) -> Doubles:
        ratios = truth / predictions
        return 2 * (ratios - np.log(ratios) - 1).mean(axis=1)

    def torch_row_losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return 2 * (outputs - targets.log() + targets * self.torch_link(-outputs) - 1).mean(1)

    def allows(self, values: Doubles) -> np.ndarray:
        return values > 0


def value_loss(name: str, quantile: float | None = None) -> ValueLoss:
    """The loss that a regressor's settings ask for."""
    if (name == "quantile") != (quantile is not None):
        raise ValueError(
            f"quantile={quantile!r} is not allowed with loss={name!r}: it goes with loss='quantile', which needs it"
        )
    if quantile is not None:
        return Pinball(float(quantile))
    return {
        "squared_error": SquaredError,
        "absolute_error": Pinball,
        "poisson": PoissonDeviance,
        "gamma": GammaDeviance,
    }[name]()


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

    def torch_link(self, outputs: Tensor) -> Tensor:
        return outputs.sigmoid()

    def torch_row_losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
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

    def torch_link(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(-1)

    def torch_row_losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        from torch.nn.functional import cross_entropy

        return cross_entropy(outputs, targets.long(), reduction="none")

    def error_rates(self, outputs: Floats, targets: np.ndarray) -> Doubles:
        return (outputs.argmax(axis=1) != targets).astype(np.float64)

    def prior_outputs(self, targets: np.ndarray, weights: Floats, n_outputs: int) -> Doubles:
        return np.log(np.bincount(targets, weights, n_outputs) + 0.5)


def _surprise(probabilities: Doubles, truth: Doubles) -> Doubles:
    return -xlogy(truth, np.maximum(probabilities, _LEAST_PROBABILITY)).sum(axis=1)

"""What a net's outputs mean under each loss, and what they cost."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from thinned.kernels.layout import Doubles
from thinned.kernels.passes import softmax

Loss = Literal["squared", "binary", "softmax"]


def link(loss: Loss, outputs: NDArray[Any]) -> Doubles:
    """Probabilities from a classifier's outputs; a regressor's outputs as they are."""
    if loss == "softmax":
        return softmax(outputs)
    values = outputs.astype(np.float64)
    return expit(values) if loss == "binary" else values


def row_losses(loss: Loss, outputs: NDArray[Any], targets: NDArray[Any]) -> Doubles:
    """Cross-entropy, summed over labels, or squared error, averaged over outputs."""
    values = outputs.astype(np.float64)
    with np.errstate(invalid="ignore", over="ignore"):  # a diverged net gives NaN, for the caller to see
        if loss == "squared":
            return np.square(values - targets).mean(axis=1)
        if loss == "binary":
            return (np.logaddexp(0, values) - values * targets).sum(axis=1)
        values -= values.max(axis=1, keepdims=True)
        return np.log(np.exp(values).sum(axis=1)) - values[np.arange(len(values)), targets]


def error_rates(loss: Loss, outputs: NDArray[Any], targets: NDArray[Any]) -> Doubles:
    """Each row's share of wrong labels; NaN for a regressor."""
    if loss == "softmax":
        return (outputs.argmax(axis=1) != targets).astype(np.float64)
    return ((outputs > 0) != targets).mean(axis=1) if loss == "binary" else np.full(len(outputs), np.nan)

"""The activations of hidden units. The sparse engine trains those that `kernels/activations.py` also has."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import expit

from thinned._support.types import Floats
from thinned.kernels import activations as compiled

if TYPE_CHECKING:
    from torch import Tensor


class Activation(NamedTuple):
    """One function from sums to values, in each form that the package needs."""

    numpy: Callable[[Floats], Floats]
    torch: Callable[[Tensor], Tensor]
    onnx: str  # the operator, which gets a unit's pieces as its inputs
    pieces: int = 1  # the sums that feed each unit, which stand side by side


ACTIVATIONS = {
    "relu": Activation(lambda z: np.maximum(z, 0), lambda z: z.relu(), "Relu"),
    "logistic": Activation(expit, lambda z: z.sigmoid(), "Sigmoid"),
    "tanh": Activation(np.tanh, lambda z: z.tanh(), "Tanh"),
    "identity": Activation(lambda z: z, lambda z: z, "Identity"),
    "maxout": Activation(
        lambda z: np.maximum(z[:, ::2], z[:, 1::2]), lambda z: z.unflatten(1, (-1, 2)).amax(2), "Max", pieces=2
    ),
}


def has_kernel(activation: str) -> bool:
    return activation in compiled.ACTIVATIONS

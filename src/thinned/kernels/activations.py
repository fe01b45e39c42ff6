"""The activations that the kernels have."""

from thinned.kernels.layout import IDENTITY, LOGISTIC, RELU, TANH

ACTIVATIONS = {"identity": IDENTITY, "relu": RELU, "logistic": LOGISTIC, "tanh": TANH}

"""Fitted nets as ONNX nodes."""

from collections.abc import Sequence

import numpy as np

from thinned._support.files import under
from thinned._support.types import Floats
from thinned.export.builder import Builder
from thinned.model import Model
from thinned.model.targets import Values
from thinned.nets.activations import ACTIVATIONS
from thinned.nets.convnet import ConvNet
from thinned.nets.losses import MOST_EXPONENT, Deviance, Loss
from thinned.nets.network import Net

_NORM_INPUTS = ("weight", "bias", "running_mean", "running_var")


def outputs(
    node: Builder, network: Net, activation: str, x: str, shape: object = None, masks: Sequence[Floats] = ()
) -> str:
    """The last layer's sums. `masks` of shape (samples, 1, inputs), one for each layer, add an axis of samples."""
    convolutions = shape.convolutions() if isinstance(shape, ConvNet) else []
    arrays = network.arrays() if convolutions else {}
    layers = list(zip(network.weights, network.biases, strict=True))
    for i, (weights, bias) in enumerate(layers):
        if i < len(convolutions):
            _, kernel, stride, window = convolutions[i]
            x = node("Conv", x, weights, bias, strides=[stride] * 2, pads=[kernel // 2] * 4)
            if window > 1:
                pads = [(window - 1) // 2] * 2 + [window // 2] * 2
                x = node("MaxPool", x, kernel_shape=[window] * 2, strides=[2, 2], pads=pads)
            if norm := under(f"norms.{i}", arrays):
                x = node("BatchNormalization", x, *(norm[name] for name in _NORM_INPUTS))
        elif masks:
            x = node("Add", node("MatMul", node("Mul", x, masks[i]), weights), bias)
        else:
            if convolutions and i == len(convolutions):
                x = node("Flatten", node("Transpose", x, perm=[0, 2, 3, 1]))
            x = node("Gemm", x, weights, bias)
        if i < len(layers) - 1:
            _, _, operator, n_pieces = ACTIVATIONS[activation]
            columns = (np.arange(piece, len(bias), n_pieces) for piece in range(n_pieces))
            x = node(operator, *([x] if n_pieces == 1 else [node("Gather", x, each, axis=1) for each in columns]))
    return x


def linked(node: Builder, z: str, loss: Loss) -> str:
    if isinstance(loss, Deviance):
        z = node("Clip", z, np.float32(-MOST_EXPONENT), np.float32(MOST_EXPONENT))
    return node(loss.onnx_link, z) if loss.onnx_link else z


def decoded(node: Builder, values: str, targets: Values) -> str:
    return node("Add", node("Mul", node.cast(values, np.float64), targets.scale), targets.offset)


def average(node: Builder, model: Model, parts: list[str]) -> str:
    """Of a float32 tensor for each of the model's networks."""
    shares = map(np.float32, model.network_shares)
    return node("Sum", *(node("Mul", part, share) for part, share in zip(parts, shares, strict=True)))

"""A fitted model as an ONNX graph, from raw columns to predictions."""

import json

import numpy as np

from thinned._support.files import replacing
from thinned._support.types import PathLike
from thinned.export.builder import Builder
from thinned.export.encoding import encode
from thinned.model import Model
from thinned.model.targets import Classes, Values
from thinned.nets.activations import ACTIVATIONS
from thinned.nets.convnet import ConvNet
from thinned.nets.losses import MOST_EXPONENT, Deviance, Loss
from thinned.nets.network import Net
from thinned.settings import Recipe

_MOST_BYTES = 2**31 - 2**24  # protobuf's limit, less room for the nodes


def to_onnx(model: Model, path: PathLike) -> None:
    if callable(model.recipe.network):
        raise ValueError("your own network cannot be exported here: pass to_torch() to torch.onnx.export")
    if (size := sum(array.nbytes for net in model.networks for array in net.arrays().values())) > _MOST_BYTES:
        raise ValueError(f"the weights take {size / 1e9:.1f} GB, and an ONNX file holds 2.1")
    node = Builder()
    features = encode(node, model.encoder)
    outputs = [_network(node, network, model.recipe, features) for network in model.networks]
    metadata = {"columns": json.dumps(model.encoder.feature_names)}
    if isinstance(model.targets, Classes):
        _classify(node, outputs, model.targets)
        metadata["classes"] = json.dumps(model.targets.to_json()["classes"])
    else:
        _regress(node, outputs, model.targets)
    with replacing(path) as temporary:
        temporary.write_bytes(node.model(metadata).SerializeToString())


def _network(node: Builder, network: Net, recipe: Recipe, x: str) -> str:
    convolutions = recipe.network.convolutions() if isinstance(recipe.network, ConvNet) else []
    layers = list(zip(network.weights, network.biases, strict=True))
    for i, (weights, bias) in enumerate(layers):
        if i < len(convolutions):
            _, kernel, stride, window = convolutions[i]
            x = node("Conv", x, weights, bias, strides=[stride] * 2, pads=[kernel // 2] * 4)
            if window > 1:
                pads = [(window - 1) // 2] * 2 + [window // 2] * 2
                x = node("MaxPool", x, kernel_shape=[window] * 2, strides=[2, 2], pads=pads)
        else:
            if convolutions and i == len(convolutions):
                x = node("Flatten", node("Transpose", x, perm=[0, 2, 3, 1]))
            x = node("Gemm", x, weights, bias)
        if i < len(layers) - 1:
            _, _, operator, n_pieces = ACTIVATIONS[recipe.activation]
            columns = (np.arange(piece, len(bias), n_pieces) for piece in range(n_pieces))
            x = node(operator, *([x] if n_pieces == 1 else [node("Gather", x, each, axis=1) for each in columns]))
    return x


def _linked(node: Builder, outputs: list[str], loss: Loss) -> list[str]:
    if isinstance(loss, Deviance):
        outputs = [node("Clip", z, np.float32(-MOST_EXPONENT), np.float32(MOST_EXPONENT)) for z in outputs]
    return [node(loss.onnx_link, z) for z in outputs] if loss.onnx_link else outputs


def _classify(node: Builder, outputs: list[str], targets: Classes) -> None:
    if targets.n_outputs == 1:
        outputs = [node("Concat", node("Neg", logit), logit, axis=1) for logit in outputs]
    probabilities = node("Mean", *_linked(node, outputs, targets.loss))
    node.output("probabilities", probabilities, np.float32, len(targets.classes))
    if not targets.is_multilabel:
        labels = targets.classes
        if labels.dtype.kind not in "biuf":
            labels = labels.astype(str).astype(object)
        elif labels.dtype.kind == "u" and labels.max() < 2**63:
            labels = labels.astype(np.int64)
        node.output("label", node("Gather", labels, node("ArgMax", probabilities, axis=1, keepdims=0)), labels.dtype)


def _regress(node: Builder, outputs: list[str], targets: Values) -> None:
    mean = node.cast(node("Mean", *_linked(node, outputs, targets.loss)), np.float64)
    values = node("Add", node("Mul", mean, targets.scale), targets.offset)
    if targets.n_outputs == 1:
        node.output("prediction", node("Squeeze", values, [1]), np.float64)
    else:
        node.output("prediction", values, np.float64, targets.n_outputs)

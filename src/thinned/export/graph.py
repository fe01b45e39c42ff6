"""A fitted model as an ONNX graph, from raw columns to predictions."""

import json
from typing import cast

import numpy as np

from thinned._support.files import replacing
from thinned._support.types import PathLike
from thinned.export import networks
from thinned.export.builder import Builder
from thinned.export.encoding import encode
from thinned.export.intervals import intervals
from thinned.model import Model
from thinned.model.features import FeatureEncoder
from thinned.model.targets import Classes, Values
from thinned.nets.pretrained import Pretrained

_MOST_BYTES = 2**31 - 2**24  # protobuf's limit, less room for the nodes


def to_onnx(model: Model, path: PathLike, coverage: float | None = None) -> None:
    if coverage is not None and isinstance(model.targets, Classes):
        raise ValueError("coverage is not allowed for a classifier: ONNX export gives only a regressor's intervals")
    if callable(model.recipe.network):
        raise ValueError("your own network cannot be exported here: pass to_torch() to torch.onnx.export")
    if isinstance(model.recipe.network, Pretrained) or isinstance(model.encoder, FeatureEncoder):
        raise ValueError("a pretrained net cannot be exported here: pass to_torch() to torch.onnx.export")
    size = sum(array.nbytes for net in model.networks for array in net.arrays().values())
    if (size := size if coverage is None else 2 * size) > _MOST_BYTES:  # the thinned nets have their own copy
        raise ValueError(f"the weights take {size / 1e9:.1f} GB, and an ONNX file holds 2.1")
    node = Builder()
    features = encode(node, model.encoder)
    outputs = [
        networks.outputs(node, network, model.recipe.activation, features, model.recipe.network)
        for network in model.networks
    ]
    metadata = {"columns": json.dumps(model.encoder.feature_names)}
    if isinstance(model.targets, Classes):
        _classify(node, model, outputs)
        metadata["classes"] = json.dumps(model.targets.to_json()["classes"])
    else:
        _regress(node, model, features, outputs, coverage)
    with replacing(path) as temporary:
        temporary.write_bytes(node.model(metadata).SerializeToString())


def _classify(node: Builder, model: Model, outputs: list[str]) -> None:
    targets = cast(Classes, model.targets)
    if targets.n_outputs == 1:
        outputs = [node("Concat", node("Neg", logit), logit, axis=1) for logit in outputs]
    probabilities = networks.average(node, model, [networks.linked(node, z, targets.loss) for z in outputs])
    node.output("probabilities", probabilities, np.float32, len(targets.classes))
    if not targets.is_multilabel:
        labels = targets.classes
        if labels.dtype.kind not in "biuf":
            labels = labels.astype(str).astype(object)
        elif labels.dtype.kind == "u" and labels.max() < 2**63:
            labels = labels.astype(np.int64)
        node.output("label", node("Gather", labels, node("ArgMax", probabilities, axis=1, keepdims=0)), labels.dtype)


def _regress(node: Builder, model: Model, features: str, outputs: list[str], coverage: float | None) -> None:
    targets = cast(Values, model.targets)
    wholes = [networks.linked(node, z, targets.loss) for z in outputs]
    results = {"prediction": networks.decoded(node, networks.average(node, model, wholes), targets)}
    if coverage is not None:
        results["lower"], results["upper"] = intervals(node, model, features, wholes, results["prediction"], coverage)
    for name, values in results.items():
        if targets.n_outputs == 1:
            node.output(name, node("Squeeze", values, [1]), np.float64)
        else:
            node.output(name, values, np.float64, targets.n_outputs)

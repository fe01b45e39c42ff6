"""A regressor's intervals as ONNX nodes. It follows `Model.intervals` and `Calibration.bounds`."""

from typing import cast

import numpy as np

from thinned._support.types import Doubles
from thinned.export import networks
from thinned.export.builder import Builder
from thinned.kernels.masks import training_noise
from thinned.model import Model
from thinned.model.calibration import MOST_LOG_SPREAD, Calibration
from thinned.model.targets import Values
from thinned.nets.activations import has_kernel


def intervals(
    node: Builder, model: Model, features: str, wholes: list[str], prediction: str, coverage: float
) -> tuple[str, str]:
    """The lower and the upper bound. `wholes` are the networks' own predictions, before they are decoded."""
    if model.recipe.network is not None or not has_kernel(model.recipe.activation):
        raise ValueError("ONNX export gives intervals only for a fully connected net without maxout")
    variance = _dropout_variance(node, model, features, wholes)
    lower, upper = _bounds(node, model.calibration, features, prediction, variance, coverage)
    if later := model.later:
        low, high = _bounds(node, later.calibration, features, prediction, variance, coverage)
        is_later = node("Greater", node("Gather", features, [later.feature], axis=1), np.float32(later.last))
        lower = node("Where", is_later, node("Min", lower, low), lower)
        upper = node("Where", is_later, node("Max", upper, high), upper)
    return lower, upper


def _dropout_variance(node: Builder, model: Model, features: str, wholes: list[str]) -> str:
    targets, squares = cast(Values, model.targets), []
    for network, recipe, whole in zip(model.networks, model.network_recipes, wholes, strict=True):
        is_gaussian = recipe.noise == "gaussian"
        masks = [
            np.stack(
                [training_noise(seed, 0, layer, (1, len(weights)), rate, is_gaussian) for seed in model.spread_seeds]
            )
            for layer, (weights, rate) in enumerate(zip(network.weights, recipe.rates, strict=True))
        ]
        samples = networks.linked(
            node, networks.outputs(node, network, recipe.activation, features, masks=masks), targets.loss
        )
        distances = node("Sub", samples, whole)
        squares.append(node("ReduceMean", node("Mul", distances, distances), [0], keepdims=0))
    return node("Mul", node.cast(networks.average(node, model, squares), np.float64), np.square(targets.scale))


def _bounds(
    node: Builder, calibration: Calibration, features: str, prediction: str, variance: str, coverage: float
) -> tuple[str, str]:
    threshold = calibration.threshold(coverage)
    margin = node(
        "Mul", node("Sqrt", node("Add", node("Mul", variance, calibration.gain), calibration.noise)), threshold
    )
    if calibration.spread:
        limits = np.float32(-MOST_LOG_SPREAD), np.float32(MOST_LOG_SPREAD)
        factors = node("Exp", node("Clip", networks.outputs(node, calibration.spread, "relu", features), *limits))
        margin = node("Mul", margin, node.cast(factors, np.float64))
    down = up = margin
    if calibration.skew is not None:
        points = calibration.skew[:, 0]
        below, above = (_interpolated(node, prediction, points, calibration.skew[:, side]) for side in (1, 2))
        down = node("Where", node("Greater", below, 1e-12), node("Div", margin, below), np.inf)
        up = node("Div", margin, above)
    floor = -np.inf if calibration.floor is None else calibration.floor
    return node("Max", node("Sub", prediction, down), floor), node("Max", node("Add", prediction, up), floor)


def _interpolated(node: Builder, x: str, points: Doubles, values: Doubles) -> str:
    """`np.interp` with arrays of shape (outputs, points): the first value, plus a ramp for each stretch."""
    widths = np.maximum(np.diff(points, append=np.inf), 1e-300)
    ramps = node("Clip", node("Div", node("Sub", node("Unsqueeze", x, [2]), points), widths), 0.0, 1.0)
    rises = node("Mul", ramps, np.diff(values, append=values[:, -1:]))
    return node("Add", node("ReduceSum", rises, [2], keepdims=0), values[:, 0])

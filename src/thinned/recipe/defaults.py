"""The rules that fill in whatever a user left on "auto". `docs/settings.md` publishes them."""

import math
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from thinned.convnet import ConvNet
from thinned.recipe.resolved import Recipe
from thinned.recipe.settings import Settings, is_auto

_FEWEST_TO_VALIDATE = 30
_MOST_FOR_FOLDS = 100_000

AUTOENCODER = {
    "hidden_layer_sizes": (256,),
    "input_dropout": 0.25,
    "dropout": 0.0,
    "weight_decay": 0.0,
    "n_networks": 1,
}


class Problem(NamedTuple):
    """What the rules may know about the data and the call."""

    n_rows: int
    n_inputs: int
    kind: Literal["table", "pixels", "words"]
    is_regression: bool
    has_validation_set: bool = False
    is_incremental: bool = False
    is_distributed: bool = False


def _clip(value: float, low: float, high: float) -> int:
    return round(min(max(value, low), high))


def _validation(given: Mapping[str, Any], problem: Problem) -> dict[str, Any]:
    can_split = problem.n_rows >= _FEWEST_TO_VALIDATE and given.get("validation_fraction") != 0
    stops = given.get("early_stopping", (can_split or problem.has_validation_set) and not problem.is_incremental)
    has_own_net = any(given.get(name) is not None for name in ("hidden_layer_sizes", "network", "init"))
    wants_folds = stops and not has_own_net and problem.kind == "table" and problem.n_rows <= _MOST_FOR_FOLDS
    n_networks = given.get("n_networks", 5 if wants_folds else 1)
    if problem.has_validation_set or problem.is_incremental:
        fraction = 0.0
    elif n_networks > 1:
        fraction = 1 / n_networks
    else:
        fraction = min(0.1, 20_000 / problem.n_rows) if stops else 0.0
    return {"early_stopping": stops, "n_networks": n_networks, "validation_fraction": fraction}


def _training(given: Mapping[str, Any], problem: Problem) -> dict[str, Any]:
    """The net, its regularisers and its optimiser."""
    n = problem.n_rows
    batch_size = given.get("batch_size", _clip(2 ** round(math.log2(math.sqrt(n))), 16, 256))
    return {
        "hidden_layer_sizes": (256, 256),
        "dropout": 0.2,
        "input_dropout": 0.0,
        "weight_decay": 0.1,
        "learning_rate_init": 0.004,
        "batch_size": batch_size,
        "max_iter": 40,
    }


def _ignored(given: Mapping[str, Any], recipe: Recipe, problem: Problem) -> Iterator[tuple[str, str]]:
    """Settings that cannot take effect, each with the reason."""
    if not recipe.hidden_layer_sizes and recipe.network is None:
        if np.any(given.get("dropout")):
            yield "dropout", "a linear model has no hidden units; see input_dropout"
        if recipe.max_norm:
            yield "max_norm", "a linear model has no hidden units"
    if recipe.solver == "sgd" and recipe.beta_2 != Settings.beta_2:
        yield "beta_2", "it belongs to solver='adam'"
    if "n_iter_no_change" in given and not recipe.early_stopping:
        yield "n_iter_no_change", "early stopping is off"
    if given.get("validation_fraction") and problem.has_validation_set:
        yield "validation_fraction", "X_val is given"


def resolve(settings: Mapping[str, Any], problem: Problem) -> Recipe:
    """A setting that is given is always obeyed; the others follow from it and from the data."""
    given = {name: value for name, value in settings.items() if not is_auto(value)}
    chosen = _training(given, problem) | _validation(given, problem)
    chosen["activation"], network = "relu", given["network"]
    if isinstance(network, ConvNet):
        chosen["hidden_layer_sizes"] = network.hidden_layer_sizes
    elif network is not None:
        for name, neutral in (("hidden_layer_sizes", ()), ("activation", "relu")):
            if not np.array_equal(given.get(name, neutral), neutral):
                raise ValueError(f"{name}={given[name]!r} is not allowed with your own network, which decides it")
        chosen |= {"hidden_layer_sizes": (), "dropout": ()}
    if given["solver"] == "sgd":
        chosen["learning_rate_init"] = (0.1 if problem.is_regression else 0.5) * (1 - given["momentum"])
    if given["solver"] == "sgd" or given["l2"] or given["l1"] or given["max_norm"]:
        chosen["weight_decay"] = 0.0
    needs_torch = network is not None or given.get("activation") == "maxout" or str(given["device"]) != "cpu"
    chosen["engine"] = "torch" if needs_torch or problem.is_distributed else "sparse"
    chosen["n_iter_no_change"] = max(10, given.get("max_iter", chosen["max_iter"]) // 2)

    recipe = Recipe.build(chosen | given)
    for name, reason in _ignored(given, recipe, problem):
        warnings.warn(f"{name}={given[name]!r} has no effect: {reason}", UserWarning, stacklevel=2)
    return recipe

"""The rules that fill in whatever a user left on "auto". `docs/settings.md` publishes them."""

import math
import warnings
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from thinned._support.types import SettingValues
from thinned.nets.activations import has_kernel
from thinned.nets.convnet import ConvNet
from thinned.settings.declarations import Settings
from thinned.settings.recipe import Recipe
from thinned.settings.values import is_auto, is_list

FEWEST_TO_VALIDATE = 30
_MOST_FOR_FOLDS = 100_000
_MOST_HELD_OUT = 20_000
_MOST_FOR_RIDGE = 50_000  # inputs; l2 rules out lazy updates, which wider data needs

_AUTOENCODER = {
    "hidden_layer_sizes": (256,),
    "input_dropout": 0.25,
    "dropout": 0.0,
    "weight_decay": 0.0,
    "n_networks": 1,
}

_ONE_PASS = {
    "max_iter": 1,
    "schedule": "constant",
    "warmup": 0.0,
    "early_stopping": False,
    "validation_fraction": 0.0,
    "n_iter_no_change": "auto",
    "recalibrate": False,
    "cv": None,
}


class Problem(NamedTuple):
    """What the rules may know about the data and the call."""

    n_rows: int
    kind: Literal["table", "pixels", "words"]
    is_regression: bool
    has_validation_set: bool = False
    is_incremental: bool = False
    is_distributed: bool = False
    n_inputs: int = 0
    knots: int = 0  # as many as the encoder would take
    n_splits: int = 0  # that `cv` gives
    n_groups: int = 0
    is_quantile: bool = False


class _Style(NamedTuple):
    hidden_layer_sizes: tuple[int, ...]
    dropout: float
    input_dropout: float
    learning_rate: float
    shrinkage: float  # learning rate × weight decay, summed over the run
    epochs: int  # for up to 10,000 rows
    fewest_steps: int
    most_decay: float = 0.2
    most_knots: int = 32
    ridge: float = 0.0  # l2 times the rows


_NOISY = _Style((128, 128, 128), 0.2, 0.15, 0.012, 4.0, 50, 200, most_decay=2.5)
_CLEAN = _Style((256, 256), 0.2, 0.0, 0.016, 1.5, 45, 1200, most_decay=2.5, most_knots=6)
_PLAIN = _Style((256, 256), 0.1, 0.0, 0.004, 1.0, 40, 1000)
_WORDS = _Style((128,), 0.3, 0.1, 0.012, 0.0, 20, 400, ridge=0.026)
_PIXELS = _Style((1024, 1024), 0.3, 0.2, 0.0015, 1.0, 50, 1000)
_CONVOLUTIONS = _Style((), 0.2, 0.0, 0.003, 1.0, 30, 200)


def _validation(given: SettingValues, problem: Problem) -> SettingValues:
    if problem.n_splits:
        n_networks = given.get("n_networks", problem.n_splits)
        return {
            "early_stopping": given.get("early_stopping", True),
            "n_networks": n_networks,
            "validation_fraction": 0.0,
        }
    can_split = problem.n_rows >= FEWEST_TO_VALIDATE and given.get("validation_fraction") != 0
    stops = given.get("early_stopping", (can_split or problem.has_validation_set) and not problem.is_incremental)
    wants_folds = stops and not _has_own_net(given) and problem.kind != "pixels" and problem.n_rows <= _MOST_FOR_FOLDS
    n_networks = given.get("n_networks", min(5, problem.n_groups or problem.n_rows) if wants_folds else 1)
    if problem.has_validation_set or problem.is_incremental:
        fraction = 0.0
    elif n_networks > 1:
        fraction = 1 / n_networks
    else:
        fraction = min(0.1, _MOST_HELD_OUT / problem.n_rows) if stops else 0.0
    return {"early_stopping": stops, "n_networks": n_networks, "validation_fraction": fraction}


def _has_own_net(given: SettingValues) -> bool:
    return any(given.get(name) is not None for name in ("hidden_layer_sizes", "network", "init"))


def _styles(given: SettingValues, problem: Problem) -> list[_Style]:
    if given["network"] is not None:
        return [_CONVOLUTIONS]
    if problem.kind == "pixels":
        return [_PIXELS if problem.n_rows > 10_000 else _PIXELS._replace(hidden_layer_sizes=(512, 512))]
    can_compare = _validation(given, problem)["early_stopping"] and not _has_own_net(given)
    if not can_compare or problem.n_rows > _MOST_FOR_FOLDS:
        return [_WORDS if problem.kind == "words" else _PLAIN]
    clean = (
        _CLEAN._replace(dropout=0.05, shrinkage=2.0, epochs=35, fewest_steps=2000) if problem.is_regression else _CLEAN
    )
    return [_WORDS if problem.kind == "words" else _NOISY, clean]


def _training(style: _Style, given: SettingValues, problem: Problem) -> SettingValues:
    n_rows, sizes = problem.n_rows, np.atleast_1d(given.get("hidden_layer_sizes", style.hidden_layer_sizes))
    largest_batch = 256 if problem.kind == "table" else 128
    batch_size = given.get("batch_size", min(max(2 ** round(math.log2(2 * n_rows**0.5)), 16), largest_batch))
    epoch_steps = math.ceil(n_rows / batch_size)
    epochs = max(style.epochs * min(10_000 / n_rows, 1) ** (1 / 3), min(style.fewest_steps / epoch_steps, 250), 5)
    epochs = given.get("max_iter", round(epochs))

    rate = style.learning_rate
    if "hidden_layer_sizes" in given:  # Adam's best rate falls as layers widen
        rate = min(rate, 2 / sizes.max()) if sizes.size else 0.02
    # Decay adds up over the steps, so a longer run needs less of it.
    decay = min(2 * style.shrinkage / (rate * epochs * epoch_steps), style.most_decay)
    if given["solver"] == "sgd":
        rate = (0.1 if problem.is_regression else 0.5) * (1 - given["momentum"])
    l2 = 0.0 if _has_own_net(given) or problem.n_inputs > _MOST_FOR_RIDGE else style.ridge / n_rows
    has_penalty = any(given.get(name) for name in ("l2", "l1", "max_norm", "weight_decay"))
    if has_penalty or given["solver"] == "sgd" or problem.is_incremental:
        decay = l2 = 0.0
    return {
        "hidden_layer_sizes": style.hidden_layer_sizes,
        "activation": "relu",
        "dropout": style.dropout,
        "input_dropout": 0.0 if _has_own_net(given) else style.input_dropout,
        "l2": float(f"{l2:.2g}"),
        "weight_decay": float(f"{decay:.2g}"),
        "learning_rate_init": float(f"{rate:.2g}"),
        "batch_size": batch_size,
        "knots": min(problem.knots, style.most_knots) if sizes.size or given["network"] else 0,
        "max_iter": epochs,
        "n_iter_no_change": max(10, epochs // (3 if style.input_dropout == 0 and given["network"] is None else 1)),
    }


def _network(given: SettingValues, problem: Problem) -> SettingValues:
    network = given["network"]
    needs_torch = (
        network is not None or not has_kernel(given.get("activation", "relu")) or str(given["device"]) != "cpu"
    )
    chosen: SettingValues = {"engine": "torch" if needs_torch or problem.is_distributed else "sparse"}
    if isinstance(network, ConvNet):
        chosen["hidden_layer_sizes"] = network.hidden_layer_sizes
    elif network is not None:
        for name, neutral in (("hidden_layer_sizes", ()), ("activation", "relu")):
            if not np.array_equal(given.get(name, neutral), neutral):
                raise ValueError(f"{name}={given[name]!r} is not allowed with your own network, which decides it")
        chosen["dropout"] = ()
    return chosen


def _ignored(given: SettingValues, recipe: Recipe, problem: Problem) -> Iterator[tuple[str, str]]:
    """Settings that cannot take effect, each with the reason."""
    if not recipe.hidden_layer_sizes and recipe.network is None:
        if np.any(given.get("dropout")):
            yield "dropout", "a linear model has no hidden units; see input_dropout"
        if recipe.max_norm:
            yield "max_norm", "a linear model has no hidden units"
    if recipe.solver == "sgd" and recipe.beta_2 != Settings.beta_2:
        yield "beta_2", "it belongs to solver='adam'"
    if given.get("knots") and not problem.knots:
        yield "knots", "no column of X is encoded with them"
    if "n_iter_no_change" in given and not recipe.early_stopping:
        yield "n_iter_no_change", "early stopping is off"
    if given.get("validation_fraction") and problem.has_validation_set:
        yield "validation_fraction", "X_val is given"
    if given.get("validation_fraction") and problem.n_splits:
        yield "validation_fraction", "cv is given"


def for_one_pass(settings: SettingValues) -> SettingValues:
    """The settings as `partial_fit` uses them, with a warning for each given one that it cannot obey."""
    if (settings["early_stopping"] and not is_auto(settings["early_stopping"])) or settings["checkpoint"]:
        raise ValueError("partial_fit takes neither early_stopping=True nor a checkpoint: use fit, or save")
    for name, used in _ONE_PASS.items():
        if settings[name] not in (used, getattr(Settings, name)):
            reason = "partial_fit makes one pass over all the rows, at a constant learning rate"
            warnings.warn(f"{name}={settings[name]!r} has no effect: {reason}", UserWarning, stacklevel=6)
    return {**settings, **_ONE_PASS}


def for_autoencoder(settings: SettingValues, has_layers: bool) -> SettingValues:
    """With an autoencoder's own defaults. If it `has_layers` to start from, they decide its sizes."""
    defaults = {
        name: value for name, value in _AUTOENCODER.items() if not (has_layers and name == "hidden_layer_sizes")
    }
    settings = settings | {name: value for name, value in defaults.items() if is_auto(settings[name])}
    if settings["network"] is not None or settings["n_networks"] != 1 or not np.size(settings["hidden_layer_sizes"]):
        raise ValueError("an autoencoder needs network=None, n_networks=1 and at least one hidden layer")
    return settings


def head_start(n_validation_rows: int) -> float:
    """The factor on the first candidate's loss. It is the more cautious one, and few rows are a noisy judge."""
    return 1 / (1 + 2.5 / math.sqrt(max(n_validation_rows, 1)))


def candidates(settings: SettingValues, problem: Problem) -> list[Recipe]:
    """One recipe, or two for validation to choose between. A setting that is given is always obeyed."""
    given = {name: value for name, value in settings.items() if not is_auto(value)}
    shared = _validation(given, problem) | _network(given, problem) | given
    styles = _styles(given, problem)
    for name, extra in (("learning_rate_init", 1), ("dropout", 0)):  # a value for each layer tells the depth
        if is_list(given.get(name)):
            depth = len(given[name]) - extra
            styles = [style._replace(hidden_layer_sizes=style.hidden_layer_sizes[:1] * depth) for style in styles]
    can_recalibrate = given["network"] is None and shared["early_stopping"]
    if given.get("recalibrate") and not can_recalibrate:
        raise ValueError("recalibrate=True is allowed only for a fully connected net with early stopping")
    is_biased = problem.is_quantile if problem.is_regression else problem.kind == "words" and not _has_own_net(given)
    shared.setdefault("recalibrate", can_recalibrate and is_biased)
    recipes = [Recipe.build(_training(style, given, problem) | shared) for style in styles]
    for name, reason in _ignored(given, recipes[0], problem):
        warnings.warn(f"{name}={given[name]!r} has no effect: {reason}", UserWarning, stacklevel=2)
    is_too_small = problem.n_rows < FEWEST_TO_VALIDATE  # then `Plan.runs_for_error_bars` uses them
    if problem.n_groups and not (problem.n_splits or recipes[0].validation_fraction or is_too_small):
        warnings.warn("groups has no effect: no rows are held out", UserWarning, stacklevel=2)
    return recipes

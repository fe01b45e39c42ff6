"""The rules that fill in whatever a user left on "auto". `docs/settings.md` publishes them."""

import math
import warnings
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from thinned._support.types import SettingValues
from thinned.nets.activations import has_kernel
from thinned.nets.convnet import ConvNet
from thinned.nets.pretrained import Described
from thinned.settings.declarations import Settings
from thinned.settings.recipe import Recipe
from thinned.settings.styles import (
    CONVOLUTIONS,
    FEATURES,
    FEW_COLUMNS,
    FEW_WEIGHTS,
    FINE_TUNING,
    NOISY,
    NOISY_WORDS,
    NORMALISED,
    OWN,
    PIXELS,
    WIDE,
    WORDS,
    Style,
)
from thinned.settings.values import is_auto, is_list

FEWEST_TO_VALIDATE = 30
_MOST_FOR_FOLDS = 100_000
_MOST_HELD_OUT = 20_000
_MOST_FOR_RIDGE = 50_000  # inputs; l2 rules out lazy updates, which wider data needs
_MOST_FOR_LASSO = 5_000  # inputs
_RIDGE_FOR_LASSO = 5  # above that, l2 takes the place of l1, with this many times its strength
_MOST_FOR_BLEND = 100_000  # inputs; every network has weights for each
_MOST_RAMPS = 2**28  # in all the rows together: 1 GB
_FEWEST_CORNERS = 4
_FEW_OUTPUTS = 3
_FINE_TUNING_BATCH, _HEAD_RATE = 32, 20  # the new layer's learning rate, over that of the pretrained ones
_MOST_L1, _MOST_COLUMN_DECAY = 2e-4, 0.7
_PENALTIES = ("l2", "l1", "max_norm", "weight_decay", "column_decay")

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
    "averaging": 0.0,
    "ramp_gain": 0.0,
    "column_decay": 0.0,
}


class Problem(NamedTuple):
    """What the rules may know about the data and the call."""

    n_rows: int
    kind: Literal["table", "pixels", "words", "features"]
    is_regression: bool
    has_validation_set: bool = False
    is_incremental: bool = False
    is_distributed: bool = False
    n_inputs: int = 0
    knots: int = 0  # as many as the encoder would take
    n_splits: int = 0  # that `cv` gives
    n_groups: int = 0
    is_quantile: bool = False
    is_fresh: bool = True  # training starts from random weights
    n_outputs: int = 1
    n_with_knots: int = 0  # columns
    has_other_columns: bool = False  # besides texts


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


def _has_batch_norm(given: SettingValues) -> bool:
    return isinstance(given["network"], ConvNet) and given["network"].batch_norm


def _styles(given: SettingValues, problem: Problem) -> list[Style]:
    """Those to blend. Where there can be no blend, the first serves alone."""
    if isinstance(given["network"], Described):
        return [FINE_TUNING]
    if given["network"] is not None:
        return [NORMALISED if _has_batch_norm(given) else CONVOLUTIONS]
    if problem.kind == "features":
        return [FEATURES.for_regression() if problem.is_regression else FEATURES]
    if problem.kind == "pixels":
        return [PIXELS if problem.n_rows > 10_000 else PIXELS._replace(hidden_layer_sizes=(512, 512))]
    if problem.n_outputs > _FEW_OUTPUTS:
        tables = [WIDE, FEW_COLUMNS, FEW_WEIGHTS]
    else:
        tables = [FEW_WEIGHTS, FEW_COLUMNS, WIDE if problem.is_regression else NOISY]
    tables = [style.for_regression() for style in tables] if problem.is_regression else tables
    if problem.kind == "words":
        styles = [WORDS, NOISY_WORDS, tables[1]] if problem.has_other_columns else [WORDS, NOISY_WORDS]
    else:
        styles = [OWN] if _has_own_net(given) or problem.is_incremental or not problem.is_fresh else tables
    validation = _validation(given, problem)
    has_folds = validation["early_stopping"] and validation["n_networks"] > 1
    is_left_open = "n_networks" not in given and not _has_own_net(given)
    is_affordable = problem.n_rows <= _MOST_FOR_FOLDS and problem.n_inputs <= _MOST_FOR_BLEND
    return styles if has_folds and is_left_open and is_affordable else styles[:1]


def _training(style: Style, given: SettingValues, problem: Problem) -> SettingValues:
    n_rows, sizes = problem.n_rows, np.atleast_1d(given.get("hidden_layer_sizes", style.hidden_layer_sizes))
    largest_batch = 256 if problem.kind == "table" else 128
    largest_batch = _FINE_TUNING_BATCH if style is FINE_TUNING else largest_batch
    batch_size = given.get("batch_size", min(max(2 ** round(math.log2(2 * n_rows**0.5)), 16), largest_batch))
    epoch_steps = math.ceil(n_rows / batch_size)
    epochs = max(style.epochs * min(10_000 / n_rows, 1) ** (1 / 3), min(style.fewest_steps / epoch_steps, 250), 5)
    epochs = given.get("max_iter", round(epochs))

    rate = style.learning_rate
    if "hidden_layer_sizes" in given:  # Adam's best rate falls as layers widen
        rate = min(rate, 2 / sizes.max()) if sizes.size else 0.02
    penalties = _penalties(style, given, problem, rate * epoch_steps, epochs)
    if given["solver"] == "sgd":
        rate = (0.1 if problem.is_regression else 0.5) * (1 - given["momentum"])
    is_literal = _is_literal(given) or not problem.is_fresh
    room = _MOST_RAMPS // (n_rows * max(problem.n_with_knots, 1))  # for each column
    can_ramp = problem.knots and given.get("knots") != 0 and room >= max(given.get("knots", 0), _FEWEST_CORNERS)
    ramp_gain = given.get("ramp_gain", style.ramp_gain if can_ramp and not is_literal else 0.0)
    knots = problem.knots if is_literal else min(problem.knots, style.most_knots)
    knots = min(knots, max(room, _FEWEST_CORNERS)) if ramp_gain else knots
    rate = float(f"{rate:.2g}")
    rates: dict[str, object] = {"learning_rate_init": rate, "dropout": style.dropout}
    if style is FINE_TUNING:
        rate = rate / 100 if given["solver"] == "sgd" else rate
        rates["learning_rate_init"] = rate, _HEAD_RATE * rate
    elif _has_batch_norm(given):  # dropout below a normalisation would leave it with the wrong variance
        n_convolutions = len(given["network"].channels)
        rates["dropout"] = (0.0,) * (n_convolutions - 1) + (style.dropout,) * (len(given["network"].dense) + 1)
    return (
        penalties
        | rates
        | {
            "hidden_layer_sizes": style.hidden_layer_sizes,
            "activation": "relu",
            "input_dropout": 0.0 if _has_own_net(given) else style.input_dropout,
            "warmup": style.warmup,
            "augment": "shift" if _has_batch_norm(given) and not problem.is_regression else None,
            "averaging": 0.0 if is_literal else round(min(style.averaging, epochs / 30), 2),  # a short run would lag
            "batch_size": batch_size,
            "knots": knots if sizes.size or given["network"] else 0,
            "ramp_gain": ramp_gain,
            "max_iter": epochs,
            "n_iter_no_change": max(style.least_patience, int(epochs * style.patience)),
        }
    )


def _penalties(style: Style, given: SettingValues, problem: Problem, epoch_rate: float, epochs: int) -> SettingValues:
    """`epoch_rate` is the learning rate, summed over an epoch. Decay adds up, so a longer run needs less of it."""
    penalties = dict.fromkeys(("weight_decay", "l2", "l1", "column_decay"), 0.0)
    if any(given.get(name) for name in _PENALTIES) or given["solver"] == "sgd" or problem.is_incremental:
        return penalties
    penalties["weight_decay"] = min(2 * style.shrinkage / (epoch_rate * epochs), style.most_decay)
    if not _has_own_net(given) and problem.n_inputs <= _MOST_FOR_RIDGE:
        penalties["l2"] = style.ridge / problem.n_rows
    if all(given.get(name) is None for name in _PENALTIES):  # whoever switches one off wants no other in its place
        if problem.n_inputs <= _MOST_FOR_LASSO:
            penalties["l1"] = min(style.lasso / problem.n_rows, _MOST_L1)
        elif style.lasso and problem.n_inputs <= _MOST_FOR_RIDGE:  # rare categories are like words
            penalties |= {"l2": _RIDGE_FOR_LASSO * style.lasso / problem.n_rows, "weight_decay": 0.0}
        penalties["column_decay"] = min(2 * style.column_shrinkage / max(epochs, 30), _MOST_COLUMN_DECAY)
    return {name: float(f"{value:.2g}") for name, value in penalties.items()}


def may_use_ramps(settings: SettingValues) -> bool:
    """Whether a fresh fit with these settings would, as far as they can tell."""
    given = {name: value for name, value in settings.items() if not is_auto(value)}
    return bool(given.get("ramp_gain", not (_has_own_net(given) or _is_literal(given))))


def _is_literal(given: SettingValues) -> bool:
    """Whether they promise something of the stored weights or inputs, which ramps and averaging would not keep."""
    return any(given.get(name) for name in ("l1", "max_norm", "input_dropout"))


def _network(given: SettingValues, problem: Problem) -> SettingValues:
    network = given["network"]
    needs_torch = (
        network is not None or not has_kernel(given.get("activation", "relu")) or str(given["device"]) != "cpu"
    )
    chosen: SettingValues = {"engine": "torch" if needs_torch or problem.is_distributed else "sparse"}
    if isinstance(network, ConvNet):
        chosen["hidden_layer_sizes"] = network.hidden_layer_sizes
    elif network is not None:
        is_pretrained = isinstance(network, Described)
        decided = {"hidden_layer_sizes": (network.n_features,) if is_pretrained else (), "activation": "relu"}
        for name, value in decided.items():
            if not np.array_equal(given.get(name, value), value):
                whose = "a pretrained net that learns" if is_pretrained else "your own network"
                raise ValueError(f"{name}={given[name]!r} is not allowed with {whose}, which decides it")
        chosen |= decided if is_pretrained else {"dropout": ()}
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
    if given.get("ramp_gain") and not (problem.knots and recipe.knots):
        yield "ramp_gain", "no column of X is encoded with knots"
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


def candidates(settings: SettingValues, problem: Problem) -> list[Recipe]:
    """One recipe, or several to blend. A setting that is given is always obeyed."""
    given = {name: value for name, value in settings.items() if not is_auto(value)}
    shared = _validation(given, problem) | _network(given, problem) | given
    styles = _styles(given, problem)
    for name, extra in (("learning_rate_init", 1), ("dropout", 0)):  # a value for each layer tells the depth
        if is_list(given.get(name)) and given["network"] is None:
            depth = len(given[name]) - extra
            styles = [style._replace(hidden_layer_sizes=style.hidden_layer_sizes[:1] * depth) for style in styles]
    if not problem.is_fresh and shared.pop("ramp_gain", 0):
        warnings.warn(
            f"ramp_gain={given.pop('ramp_gain')!r} has no effect: only a new net trains on ramps", stacklevel=2
        )
    can_recalibrate = given["network"] is None and shared["early_stopping"]
    if given.get("recalibrate") and not can_recalibrate:
        raise ValueError("recalibrate=True is allowed only for a fully connected net with early stopping")
    is_biased = problem.is_quantile if problem.is_regression else problem.kind == "words" and not _has_own_net(given)
    shared.setdefault("recalibrate", can_recalibrate and is_biased)
    built = [Recipe.build(_training(style, given, problem) | shared) for style in styles]
    # Given settings can make them equal.
    recipes = [recipe for i, recipe in enumerate(built) if recipe not in built[:i]]
    for name, reason in _ignored(given, recipes[0], problem):
        warnings.warn(f"{name}={given[name]!r} has no effect: {reason}", UserWarning, stacklevel=2)
    is_too_small = problem.n_rows < FEWEST_TO_VALIDATE  # then `Plan.runs_for_error_bars` uses them
    if problem.n_groups and not (problem.n_splits or recipes[0].validation_fraction or is_too_small):
        warnings.warn("groups has no effect: no rows are held out", UserWarning, stacklevel=2)
    return recipes

"""Every setting of an estimator, and the values that each may take."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from thinned.nets.convnet import ConvNet

Auto = Literal["auto"]


@dataclass(repr=False, eq=False)
class Settings:
    """
    Parameters
    ----------
    hidden_layer_sizes : sequence of int or "auto"
        Units in each hidden layer; `()` is a linear model. Whatever is "auto" is chosen from the data.
    activation : {"relu", "logistic", "tanh", "identity", "maxout", "auto"}
        "auto" is that of `init`, or ReLU. Maxout units take the larger of two sums, on the torch engine.
    dropout : float, one per hidden layer, or "auto"
        Probability of dropping a hidden unit, afresh for each example.
    input_dropout : float or "auto"
        The same for the encoded inputs.
    noise : {"bernoulli", "gaussian"}
        Gaussian noise multiplies by N(1, p / (1 - p)).
    scaling : {"inverted", "classic"}
        Survivors times 1 / (1 - p) in training, or outgoing weights times 1 - p afterwards.
    l2 : float or "auto"
        λ in mean loss + λ‖W‖²: the textbook's weight decay. No penalty touches biases.
    weight_decay : float or "auto"
        Decoupled, as in AdamW: each step multiplies W by 1 - learning rate × weight_decay.
    l1 : float
        λ in λ‖W‖₁, applied as a proximal step, so that weights reach exactly zero.
    max_norm : float or None
        Radius of the ball that holds each hidden unit's incoming weights.
    solver : {"adam", "sgd"}
    learning_rate_init : float, one per layer of weights, or "auto"
    momentum : float
        Of SGD, or Adam's β₁.
    beta_2 : float
        Adam's β₂.
    schedule : {"constant", "linear", "cosine"}
        How the learning rate falls to zero over `max_iter` epochs. `partial_fit` holds it constant.
    warmup : float
        Share of the run over which the learning rate first rises.
    batch_size : int or "auto"
    max_iter : int or "auto"
        Most epochs to train.
    early_stopping : bool or "auto"
        Stop when the validation loss stalls, and keep the weights of the best epoch.
    validation_fraction : float or "auto"
        Share of the rows that each network holds out.
    n_iter_no_change : int or "auto"
        Epochs without a better validation loss that count as a stall.
    n_networks : int or "auto"
        Networks to average, each validated on its own fold, or all on `X_val`.
    recalibrate : bool or "auto"
        Rescale a classifier's output layer, and shift it towards rare classes, as the held-out rows favour.
    preprocess : "auto" or None
        None uses X and y as they are.
    column_types : dict or None
        Column name or position to "number", "category", "date", "text" or "ignore", where the guess is wrong.
    knots : int or "auto"
        Most hat functions that encode each numeric column besides its value; 0 for none.
    init : fitted estimator, sequence of (weights, bias), or None
        Starting weights, for all layers or the first few.
    warm_start : bool
        Make `fit` go on from the last fit.
    network : ConvNet, callable or None
        None is fully connected. A callable maps (input_shape, n_outputs) to a `torch.nn.Module`.
    engine : {"auto", "sparse", "torch"}
    device : str
        A PyTorch device, such as "cuda".
    local : bool
        Under a process group, fit and save in this process alone, as `engine="sparse"` always does.
    checkpoint : path or None
        A file that training keeps up to date, and from which the same fit resumes.
    n_jobs : int or None
        Threads; None takes all that the process may use. It changes no result of the sparse engine.
    random_state : int, Generator, RandomState or None
    verbose : bool
        Show a progress bar.
    """

    hidden_layer_sizes: Sequence[int] | int | Auto = "auto"
    activation: str = "auto"
    _: KW_ONLY
    dropout: float | Sequence[float] | Auto = "auto"
    input_dropout: float | Auto = "auto"
    noise: str = "bernoulli"
    scaling: str = "inverted"
    l2: float | Auto = "auto"
    weight_decay: float | Auto = "auto"
    l1: float = 0.0
    max_norm: float | None = None
    solver: str = "adam"
    learning_rate_init: float | Sequence[float] | Auto = "auto"
    momentum: float = 0.9
    beta_2: float = 0.999
    schedule: str = "cosine"
    warmup: float = 0.0
    batch_size: int | Auto = "auto"
    max_iter: int | Auto = "auto"
    early_stopping: bool | Auto = "auto"
    validation_fraction: float | Auto = "auto"
    n_iter_no_change: int | Auto = "auto"
    n_networks: int | Auto = "auto"
    recalibrate: bool | Auto = "auto"
    preprocess: Auto | None = "auto"
    column_types: Mapping[Any, str] | None = None
    knots: int | Auto = "auto"
    init: Any = None
    warm_start: bool = False
    network: ConvNet | Callable[..., Any] | None = None
    engine: str = "auto"
    device: Any = "cpu"
    local: bool = False
    checkpoint: str | os.PathLike[str] | None = None
    n_jobs: int | None = None
    random_state: Any = None
    verbose: bool | int = False


@dataclass(frozen=True)
class _Allowed:
    words: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "_Allowed") -> "_Allowed":
        return _Allowed(f"{self.words}, or {other.words}", lambda value: self.accepts(value) or other.accepts(value))

    def one_or_more(self, each: str) -> "_Allowed":
        return self | _Allowed(each, lambda value: is_list(value) and all(map(self.accepts, value)))


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)


def _number(words: str, test: Callable[[Any], bool], kind: type = Real) -> _Allowed:
    return _Allowed(words, lambda value: isinstance(value, kind) and not isinstance(value, bool) and test(value))


def _choice(*options: str) -> _Allowed:
    return _Allowed(" or ".join(map(repr, options)), lambda value: isinstance(value, str) and value in options)


def _instance(words: str, *kinds: type) -> _Allowed:
    return _Allowed(words, lambda value: isinstance(value, kinds))


_AUTO, _NONE = _choice("auto"), _instance("None", type(None))
_FLAG = _instance("True or False", bool, np.bool_)
_SHARE = _number("a number from 0 to below 1", lambda value: 0 <= value < 1)
_STRENGTH = _number("a finite number of at least 0", lambda value: 0 <= value < math.inf)
_POSITIVE = _number("a finite number above 0", lambda value: 0 < value < math.inf)
_COUNT = _number("an integer of at least 1", lambda value: value >= 1, Integral)

_ALLOWED = {
    "hidden_layer_sizes": _COUNT.one_or_more("one for each hidden layer") | _AUTO,
    "activation": _choice("relu", "logistic", "tanh", "identity", "maxout", "auto"),
    "dropout": _SHARE.one_or_more("one for each hidden layer") | _AUTO,
    "input_dropout": _SHARE | _AUTO,
    "noise": _choice("bernoulli", "gaussian"),
    "scaling": _choice("inverted", "classic"),
    "l2": _STRENGTH | _AUTO,
    "weight_decay": _STRENGTH | _AUTO,
    "l1": _STRENGTH,
    "max_norm": _POSITIVE | _NONE,
    "solver": _choice("adam", "sgd"),
    "learning_rate_init": _POSITIVE
    | _Allowed(
        "one for each layer (0 freezes a layer)",
        lambda value: is_list(value) and all(map(_STRENGTH.accepts, value)) and any(value),
    )
    | _AUTO,
    "momentum": _SHARE,
    "beta_2": _SHARE,
    "schedule": _choice("constant", "linear", "cosine"),
    "warmup": _number("a share of the run, from 0 to 1", lambda value: 0 <= value <= 1),
    "batch_size": _COUNT | _AUTO,
    "max_iter": _COUNT | _AUTO,
    "early_stopping": _FLAG | _AUTO,
    "validation_fraction": _SHARE | _AUTO,
    "n_iter_no_change": _COUNT | _AUTO,
    "n_networks": _COUNT | _AUTO,
    "recalibrate": _FLAG | _AUTO,
    "preprocess": _AUTO | _NONE,
    "column_types": _instance("a dict from column to kind", Mapping) | _NONE,
    "knots": _number("0, or an integer from 2 to 1,000", lambda value: value == 0 or 2 <= value <= 1000, Integral)
    | _AUTO,
    "warm_start": _FLAG,
    "local": _FLAG,
    "network": _instance("a ConvNet", ConvNet)
    | _Allowed(
        "a function (input_shape, n_outputs) -> nn.Module",
        lambda value: callable(value) and value is not ConvNet and not hasattr(value, "_parameters"),
    )
    | _NONE,
    "engine": _choice("auto", "sparse", "torch"),
    "device": _Allowed(
        "a device such as 'cpu' or 'cuda'", lambda value: isinstance(getattr(value, "type", value), str)
    ),
    "checkpoint": _instance("a path", str, os.PathLike) | _NONE,
    "n_jobs": _number("a number of threads (-1 for all)", lambda value: value != 0, Integral) | _NONE,
    "random_state": _number("an integer of at least 0", lambda value: value >= 0, Integral)
    | _instance("a NumPy generator", np.random.Generator, np.random.RandomState)
    | _NONE,
    "verbose": _instance("True or False", Integral, np.bool_),
    "class_weight": _instance("a dict from label to weight", Mapping) | _choice("balanced") | _NONE,
    "n_samples": _COUNT,
    "coverage": _number("a number between 0 and 1", lambda value: 0 < value < 1),
    "budget": _number("a number of seconds above 0", lambda value: 0 < value < math.inf),
}


def check(**values: Any) -> None:
    """Refuse a bad setting, with its name, its value and what is allowed. `init` is checked against the net."""
    for name, value in values.items():
        if name != "init" and not _ALLOWED[name].accepts(value):
            raise ValueError(f"{name}={value!r} is not allowed: use {_ALLOWED[name].words}")

"""Every setting of an estimator, declared once.

The constructors, the docstrings, the checks, the options of `thinned fit` and the fields of `Recipe` follow from here.
"""

# ruff: noqa: RUF009 (`setting` only makes a dataclass field)

import os
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, Field, dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from thinned.nets.convnet import ConvNet
from thinned.nets.pretrained import Pretrained
from thinned.settings.values import (
    ACTIVATION,
    AUTO,
    CLASS_WEIGHTS,
    COUNT,
    FLAG,
    NONE,
    POSITIVE,
    PROBABILITY,
    RANDOM_STATE,
    SHARE,
    STRENGTH,
    Allowed,
    choice,
    instance,
    integer,
    parsed_as_list,
    real,
)

if TYPE_CHECKING:  # `--help` must not wait for these
    import torch

    from thinned._support import types

# An alias is evaluated only on demand, so scikit-learn can still inspect the signatures that use these.
type TorchModule = torch.nn.Module
type TorchDevice = torch.device
type RandomState = types.RandomState

Auto = Literal["auto"]


class Declaration(NamedTuple):
    default: object
    allowed: Allowed
    doc: str  # its first sentence is also the help of the option
    short: str | None = None  # another name for the option
    in_recipe: bool = True  # it shapes the training, and so is stored and must match to resume
    has_option: bool = True
    before: object = ...  # its value in files that were stored before it existed, where that is not the default


def setting(default: object, allowed: Allowed, doc: str, short: str | None = None, **more: Any) -> Any:
    return field(default=default, metadata={"declaration": Declaration(default, allowed, doc, short, **more)})


_SIZES = parsed_as_list(COUNT | COUNT.several("one for each hidden layer"), int, always=True)
_RATES = parsed_as_list(SHARE | SHARE.several("one for each hidden layer"), float)
_PER_LAYER = STRENGTH.several("one for each layer (0 freezes a layer)")
_NOT_ALL_ZERO = Allowed(_PER_LAYER.type_name, _PER_LAYER.words, lambda value: _PER_LAYER.accepts(value) and any(value))
_LEARNING_RATES = parsed_as_list(POSITIVE | _NOT_ALL_ZERO, float)
_AUGMENTATION = choice("shift", "flip")
_AUGMENTATIONS = parsed_as_list(_AUGMENTATION | _AUGMENTATION.several("a list of them"), str.strip, always=True)
_KNOTS = integer("0, or an integer from 2 to 1,000", lambda value: value == 0 or 2 <= value <= 1000)
_BUILDER = Allowed(
    "callable",
    "a function (input_shape, n_outputs) -> nn.Module",
    lambda value: callable(value) and value not in (ConvNet, Pretrained) and not hasattr(value, "_parameters"),
)
_DEVICE = Allowed(
    "str", "a device such as 'cpu' or 'cuda'", lambda value: isinstance(getattr(value, "type", value), str), str
)
_SPLITS = Allowed(
    "splitter, int or iterable",
    "a splitter such as GroupKFold(), a number of folds, or (training, held-out) pairs of row numbers",
    lambda value: (
        not isinstance(value, str)
        and (hasattr(value, "split") or hasattr(value, "__iter__") or (COUNT.accepts(value) and value > 1))
    ),
)
_START = Allowed("estimator, sequence or None", "", lambda _: True)  # it is checked against the net
_ONLY_IN_PYTHON: dict[str, Any] = {"in_recipe": False, "has_option": False}


@dataclass(repr=False, eq=False)
class Settings:
    """Whatever is "auto" is chosen from the data."""

    hidden_layer_sizes: Sequence[int] | int | Auto = setting(
        "auto", _SIZES | AUTO, "Units in each hidden layer; none for a linear model.", "hidden"
    )
    activation: str = setting(
        "auto",
        ACTIVATION,
        """Of the hidden units: relu, logistic, tanh, identity or maxout. "auto" is that of ``init``, or relu. A maxout
        unit takes the larger of two sums, on the torch engine.""",
    )
    _: KW_ONLY
    dropout: float | Sequence[float] | Auto = setting(
        "auto",
        _RATES | AUTO,
        "Probability of dropping a hidden unit, or one for each layer. Each example gets its own mask.",
    )
    input_dropout: float | Auto = setting("auto", SHARE | AUTO, "Probability of dropping an encoded input.")
    noise: str = setting(
        "bernoulli",
        choice("bernoulli", "gaussian"),
        "Of dropout: bernoulli or gaussian. The latter multiplies by N(1, p / (1 - p)).",
    )
    scaling: str = setting(
        "inverted",
        choice("inverted", "classic"),
        """Of dropout: inverted or classic. The first multiplies survivors by 1 / (1 - p) in training; the second
        multiplies their outgoing weights by 1 - p afterwards.""",
    )
    l2: float | Auto = setting(
        "auto",
        STRENGTH | AUTO,
        "Ridge penalty, the textbook's weight decay. It is λ in mean loss + λ‖W‖². No penalty touches biases.",
    )
    weight_decay: float | Auto = setting(
        "auto",
        STRENGTH | AUTO,
        "Decoupled decay, as in AdamW. Each step multiplies W by 1 - learning rate × weight_decay.",
    )
    l1: float | Auto = setting(
        "auto",
        STRENGTH | AUTO,
        "Lasso penalty. It is λ in λ‖W‖₁, applied as a proximal step, so weights reach exactly zero.",
    )
    column_decay: float | Auto = setting(
        "auto",
        SHARE | AUTO,
        """Decay that lets the net choose its columns. After each epoch, every column's weights lose the same amount:
        this share of a typical column's, falling with the learning rate.""",
        before=0.0,
    )
    max_norm: float | None = setting(None, POSITIVE | NONE, "Largest norm of a hidden unit's incoming weights.")
    solver: str = setting("adam", choice("adam", "sgd"), "The optimiser: adam or sgd.")
    learning_rate_init: float | Sequence[float] | Auto = setting(
        "auto", _LEARNING_RATES | AUTO, "The highest learning rate, or one for each layer of weights.", "learning-rate"
    )
    momentum: float = setting(0.9, SHARE, "Of SGD, or Adam's beta 1.")
    beta_2: float = setting(0.999, SHARE, "The share of its second moment that Adam keeps at each step.")
    schedule: str = setting(
        "cosine",
        choice("constant", "linear", "cosine"),
        "How the learning rate falls over the run: constant, linear or cosine. ``partial_fit`` holds it constant.",
    )
    warmup: float | Auto = setting(
        "auto",
        real("a share of the run, from 0 to 1", lambda value: 0 <= value <= 1) | AUTO,
        "Share of the run in which the learning rate first rises.",
        before=0.0,
    )
    averaging: float | Auto = setting(
        "auto",
        SHARE | AUTO,
        """Share that a running average of the weights keeps at each epoch's end. Above 0, that average is what is
        validated and kept.""",
        before=0.0,
    )
    batch_size: int | Auto = setting("auto", COUNT | AUTO, "Rows in each step.")
    max_iter: int | Auto = setting("auto", COUNT | AUTO, "Most epochs to train.", "epochs")
    early_stopping: bool | Auto = setting(
        "auto", FLAG | AUTO, "Stop when the validation loss stalls, and keep the best epoch."
    )
    validation_fraction: float | Auto = setting("auto", SHARE | AUTO, "Share of the rows that each network holds out.")
    cv: object = setting(
        None,
        _SPLITS | NONE,
        """Decides what each network holds out: a scikit-learn splitter, a number of folds, or pairs of row numbers.
        There is a network for each split. After splits in time, the networks are trained again on all the rows.""",
        **_ONLY_IN_PYTHON,
    )
    n_iter_no_change: int | Auto = setting(
        "auto", COUNT | AUTO, "Epochs without a better validation loss that count as a stall.", "patience"
    )
    n_networks: int | Auto = setting(
        "auto",
        COUNT | AUTO,
        """Networks to average. Each is validated on its own fold, or all on ``X_val``. With "auto", a table gets a
        blend of recipes, with a network of each on every fold.""",
        "networks",
    )
    recalibrate: bool | Auto = setting(
        "auto",
        FLAG | AUTO,
        "Rescale and shift the outputs as the held-out rows favour. A classifier's shift is towards rare classes.",
    )
    preprocess: Auto | None = setting("auto", AUTO | NONE, "None uses X and y as they are.", **_ONLY_IN_PYTHON)
    column_types: Mapping[Any, str] | None = setting(
        None,
        instance("dict", "a dict from column to kind", Mapping) | NONE,
        """From a column's name or position to "number", "category", "date", "text" or "ignore", where the
        guess is wrong.""",
        **_ONLY_IN_PYTHON,
    )
    knots: int | Auto = setting(
        "auto",
        _KNOTS | AUTO,
        "Most hat functions that encode an amount besides its value. A code has one for each value.",
    )
    ramp_gain: float | Auto = setting(
        "auto",
        STRENGTH | AUTO,
        """Height of the ramps between knots on which a new net trains; 0 trains on the hats. Penalties and input
        dropout then act on the ramps.""",
        before=0.0,
    )
    init: object = setting(
        None,
        _START,
        "Starting weights: a fitted estimator, or (weights, bias) for each of the first layers.",
        **_ONLY_IN_PYTHON,
    )
    warm_start: bool = setting(False, FLAG, "Make ``fit`` go on from the last fit.", **_ONLY_IN_PYTHON)
    network: ConvNet | Pretrained | Callable[[tuple[int, ...], int], TorchModule] | None = setting(
        None,
        instance("ConvNet", "a ConvNet", ConvNet)
        | instance("Pretrained", "a Pretrained", Pretrained)
        | _BUILDER
        | NONE,
        "None is fully connected. A callable maps (input_shape, n_outputs) to a ``torch.nn.Module``.",
        has_option=False,
    )
    augment: Sequence[str] | str | None = setting(
        "auto",
        _AUGMENTATIONS | AUTO | NONE,
        """Random changes to training images: shift, flip, both or none. A shift is of up to a twelfth of the side, and
        a flip is from left to right. "auto" shifts for a classifier's ConvNet with ``batch_norm``, and never flips.""",
        before=None,
    )
    engine: str = setting("auto", choice("auto", "sparse", "torch"), "What trains the net: sparse or torch.")
    device: str | TorchDevice = setting("cpu", _DEVICE, "A PyTorch device, such as cuda.")
    local: bool = setting(
        False,
        FLAG,
        "Under a process group, fit and save in this process alone, as the sparse engine does.",
        **_ONLY_IN_PYTHON,
    )
    checkpoint: str | os.PathLike[str] | None = setting(
        None,
        instance("path", "a path", str, os.PathLike) | NONE,
        "A file that training keeps up to date, and from which the same fit resumes.",
        **_ONLY_IN_PYTHON,
    )
    n_jobs: int | None = setting(
        None,
        integer("a number of threads (-1 for all)", lambda value: value != 0) | NONE,
        "Threads; by default all that the process may use, or all of joblib's Dask or Ray cluster. "
        "It changes no result of the sparse engine.",
        "threads",
        in_recipe=False,
    )
    random_state: RandomState = setting(None, RANDOM_STATE, "Makes the result repeatable.", "seed", in_recipe=False)
    verbose: bool | int = setting(
        False, FLAG | integer("an integer", lambda _: True), "Show a progress bar.", **_ONLY_IN_PYTHON
    )


@dataclass(repr=False, eq=False, kw_only=True)
class ClassifierSettings(Settings):
    class_weight: Mapping[Any, float] | str | None = setting(
        None,
        CLASS_WEIGHTS | choice("balanced") | NONE,
        "Multiplies the weights of each class's rows: balanced, or a factor for each label (as an option, yes=9,no=1).",
        in_recipe=False,
    )


@dataclass(repr=False, eq=False, kw_only=True)
class RegressorSettings(Settings):
    loss: str = setting(
        "squared_error",
        choice("squared_error", "absolute_error", "gamma", "poisson", "quantile"),
        """What a regressor minimises: squared_error, absolute_error, gamma, poisson or quantile. Poisson is for counts
        and amounts with zeros, and gamma for amounts above zero; both predict a positive mean. The absolute error
        predicts the median.""",
        in_recipe=False,
    )
    quantile: float | None = setting(
        None, PROBABILITY | NONE, "The quantile that the quantile loss predicts, such as 0.9.", in_recipe=False
    )


def _declared(settings: Settings | type[Settings]) -> list[Field[object]]:
    return [each for each in fields(settings) if "declaration" in each.metadata]


DECLARATIONS: dict[str, Declaration] = {
    each.name: each.metadata["declaration"] for each in _declared(ClassifierSettings) + _declared(RegressorSettings)
}


def values_of(settings: Settings) -> dict[str, Any]:
    """By name, without any parameter that a user's subclass adds."""
    return {each.name: getattr(settings, each.name) for each in _declared(settings)}


def check(**values: object) -> None:
    """Refuse a bad setting, with its name, its value and what is allowed."""
    for name, value in values.items():
        DECLARATIONS[name].allowed.check(name, value)


def describe(settings: type[Settings]) -> str:
    """The Parameters section of a docstring."""
    lines = ["Parameters", "----------"]
    for each in _declared(settings):
        declaration = DECLARATIONS[each.name]
        default = repr(declaration.default).replace("'", '"')
        lines.append(f"{each.name} : {declaration.allowed.type_name}, default={default}")
        lines += textwrap.wrap(" ".join(declaration.doc.split()), 110, initial_indent="    ", subsequent_indent="    ")
    return "\n    ".join(lines)

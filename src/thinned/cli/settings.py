"""The estimators' settings as options."""

import argparse
import sys
from collections.abc import Callable
from typing import Any


def _several(kind: Callable[[str], Any], always: bool = False) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            values = tuple(kind(part) for part in text.split(",") if part.strip() not in ("", "none"))
        except ValueError:
            raise argparse.ArgumentTypeError(
                f"{text!r} is not a list of {kind.__name__}s separated by commas"
            ) from None
        return values[0] if len(values) == 1 and not always else values

    return parse


def _class_weight(text: str) -> Any:
    try:
        pairs = (part.rsplit("=", 1) for part in text.split(","))
        return text if text == "balanced" else {label: float(weight) for label, weight in pairs}
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither 'balanced' nor like yes=9,no=1") from None


# setting: (shorter flags, type, metavar, help)
_OPTIONS: dict[str, tuple[list[str], Any, str, str]] = {
    "hidden_layer_sizes": (
        ["--hidden"],
        _several(int, always=True),
        "N,N",
        "units per layer; 'none' is a linear model",
    ),
    "activation": ([], str, "NAME", "relu, logistic, tanh, identity or maxout"),
    "dropout": ([], _several(float), "P", "probability of dropping a hidden unit, or one per layer"),
    "input_dropout": ([], float, "P", "the same for the inputs"),
    "noise": ([], str, "KIND", "bernoulli or gaussian"),
    "scaling": ([], str, "KIND", "inverted or classic"),
    "l2": ([], float, "X", "ridge penalty, the textbook's weight decay"),
    "weight_decay": ([], float, "X", "decoupled decay, as in AdamW"),
    "l1": ([], float, "X", "lasso penalty"),
    "max_norm": ([], float, "X", "largest norm of a hidden unit's incoming weights"),
    "solver": ([], str, "NAME", "adam or sgd"),
    "learning_rate_init": (["--learning-rate"], _several(float), "X", "one rate, or one per layer"),
    "momentum": ([], float, "X", "of SGD, or Adam's beta 1"),
    "beta_2": ([], float, "X", "of Adam"),
    "schedule": ([], str, "NAME", "constant, linear or cosine"),
    "warmup": ([], float, "SHARE", "share of the run in which the rate rises"),
    "batch_size": ([], int, "N", "rows per step"),
    "max_iter": (["--epochs"], int, "N", "most epochs"),
    "validation_fraction": ([], float, "SHARE", "share of the rows that each network holds out"),
    "n_iter_no_change": (["--patience"], int, "N", "epochs without progress before stopping"),
    "n_networks": (["--networks"], int, "N", "networks to average"),
    "knots": ([], int, "N", "most hat functions for each numeric column"),
    "class_weight": ([], _class_weight, "SPEC", "'balanced', or weights such as yes=9,no=1"),
    "engine": ([], str, "NAME", "sparse or torch"),
    "device": ([], str, "NAME", "such as cuda"),
    "n_jobs": (["--threads"], int, "N", "threads"),
    "random_state": (["--seed"], int, "N", "makes the result repeatable"),
}
_CONVOLUTIONS = {
    "channels": "channels of each convolution; this asks for a conv net, whose dense layers are --hidden",
    "kernel": "size of their kernels",
    "stride": "their strides",
    "pooling": "window of the max-pooling after each",
}


def flag(setting: str) -> str:
    return (*_OPTIONS.get(setting, ([],))[0], f"--{setting.replace('_', '-')}")[0]


def add_settings(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("settings (any left out is chosen from the data)")
    for name, (flags, kind, metavar, text) in _OPTIONS.items():
        group.add_argument(*flags, f"--{name.replace('_', '-')}", dest=name, type=kind, metavar=metavar, help=text)
    group.add_argument("--early-stopping", action=argparse.BooleanOptionalAction, help="keep the best epoch")
    group.add_argument("--recalibrate", action=argparse.BooleanOptionalAction, help="favour rare classes if that helps")
    group.add_argument("--no-preprocess", action="store_true", help="use the numbers as they are")
    group = parser.add_argument_group("conv nets (the default for images; they need PyTorch)")
    for name, text in _CONVOLUTIONS.items():
        group.add_argument(f"--{name}", type=_several(int, always=name == "channels"), metavar="N,N", help=text)
    group.add_argument("--image-size", type=int, metavar="N", help="side to which image files are scaled and cropped")


def asks_for_convolutions(options: argparse.Namespace) -> bool:
    return any(getattr(options, name) is not None for name in _CONVOLUTIONS)


def given_settings(options: argparse.Namespace, has_images: bool) -> dict[str, Any]:
    from thinned import ConvNet

    def given(*names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(options, name)) is not None}

    settings, shape = given(*_OPTIONS, "early_stopping", "recalibrate", "checkpoint"), given(*_CONVOLUTIONS)
    settings["verbose"] = not options.quiet and sys.stderr.isatty()
    if options.no_preprocess:
        settings["preprocess"] = None
    if shape or has_images:
        dense = {"dense": settings.pop("hidden_layer_sizes")} if "hidden_layer_sizes" in settings else {}
        settings["network"] = ConvNet(**shape, **dense)
    return settings


def as_options(settings: dict[str, Any]) -> str:
    """Settings as they would be typed. One that is switched off is named as one to leave out."""

    def spelt(value: Any) -> str:
        return (
            ",".join(map(spelt, value)) or "none"
            if isinstance(value, tuple | list)
            else f"{value:.3g}"
            if isinstance(value, float)
            else str(value)
        )

    typed = [
        flag(name) if value is True else f"{flag(name)} {spelt(value)}"
        for name, value in settings.items()
        if value not in (None, "auto")
    ]
    dropped = [flag(name) for name, value in settings.items() if value in (None, "auto")]
    return " ".join(typed) + (f" (and no {', '.join(dropped)})" if dropped else "")

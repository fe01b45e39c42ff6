"""The estimators' settings as options."""

import argparse
import sys
from collections.abc import Mapping
from typing import Any

from thinned.nets.convnet import ConvNet
from thinned.settings.declarations import DECLARATIONS
from thinned.settings.values import list_parser

_OPTIONS = {name: declaration for name, declaration in DECLARATIONS.items() if declaration.has_option}
_METAVARS: dict[object, str] = {int: "N", float: "X", str: "NAME"}
_CONVOLUTIONS = {
    "channels": "channels of each convolution; this asks for a conv net, whose dense layers are --hidden",
    "kernel": "size of their kernels",
    "stride": "their strides",
    "pooling": "window of the max-pooling after each",
}


def _flags(setting: str) -> list[str]:
    return [f"--{name.replace('_', '-')}" for name in (DECLARATIONS[setting].short, setting) if name]


def add_settings(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("settings (any left out is chosen from the data)").add_argument
    for name, declaration in _OPTIONS.items():
        parse, sentence = declaration.allowed.parse or str, declaration.doc.split(". ")[0].rstrip(".")
        text = sentence[0].lower() + sentence[1:]
        if parse is bool:
            add(*_flags(name), dest=name, action=argparse.BooleanOptionalAction, help=text)
        else:
            add(*_flags(name), dest=name, type=parse, metavar=_METAVARS.get(parse, "A,B"), help=text)
    add("--no-preprocess", action="store_true", help="use the numbers as they are")
    add = parser.add_argument_group("conv nets (the default for images; they need PyTorch)").add_argument
    for name, text in _CONVOLUTIONS.items():
        add(f"--{name}", type=list_parser(int, always=name == "channels"), metavar="N,N", help=text)
    add("--image-size", type=int, metavar="N", help="side to which image files are scaled and cropped")


def asks_for_convolutions(options: argparse.Namespace) -> bool:
    return bool(_given(options, *_CONVOLUTIONS))


def given_settings(options: argparse.Namespace, has_images: bool) -> dict[str, Any]:
    settings = _given(options, *_OPTIONS, "checkpoint")
    settings["verbose"] = not options.quiet and sys.stderr.isatty()
    if options.no_preprocess:
        settings["preprocess"] = None
    if has_images or asks_for_convolutions(options):
        dense = {"dense": settings.pop("hidden_layer_sizes")} if "hidden_layer_sizes" in settings else {}
        settings["network"] = ConvNet(**_given(options, *_CONVOLUTIONS), **dense)
    return settings


def as_options(settings: Mapping[str, object]) -> str:
    """Settings as they would be typed. One that is switched off is named as one to leave out."""
    typed, left_out = [], []
    for name, value in settings.items():
        flag = _flags(name)[0]
        if value in (None, "auto"):
            left_out.append(flag)
        else:
            typed.append(flag if value is True else f"{flag} {_spelt(value)}")
    return " ".join(typed) + (f" (and no {', '.join(left_out)})" if left_out else "")


def _given(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def _spelt(value: object) -> str:
    if isinstance(value, tuple | list):
        return ",".join(map(_spelt, value)) or "none"
    return f"{value:.3g}" if isinstance(value, float) else str(value)

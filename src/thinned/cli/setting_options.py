"""The estimators' settings as options."""

import argparse
import math
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from thinned.nets.convnet import ConvNet
from thinned.nets.pretrained import Pretrained
from thinned.settings.declarations import DECLARATIONS
from thinned.settings.values import is_list, list_parser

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
    add("--batch-norm", action=argparse.BooleanOptionalAction, help="normalise each convolution's channels")
    add("--pretrained", metavar="NAME", help="an image model on the Hugging Face hub, or its folder, to build on")
    add(
        "--frozen", action=argparse.BooleanOptionalAction, help="keep its weights fixed (the default without --augment)"
    )
    add("--image-size", type=int, metavar="N", help="side to which image files are scaled and cropped")


def asks_for_convolutions(options: argparse.Namespace) -> bool:
    return bool(_given(options, *_CONVOLUTIONS, "batch_norm", "pretrained") or options.augment)


def given_settings(options: argparse.Namespace, image_side: int | None) -> dict[str, Any]:
    """`image_side` is the shorter one, if X holds images."""
    settings = _given(options, *_OPTIONS, "checkpoint")
    settings["verbose"] = not options.quiet and sys.stderr.isatty()
    if options.no_preprocess:
        settings["preprocess"] = None
    if options.pretrained:
        settings["network"] = given_pretrained(options)
    elif image_side:
        dense = {"dense": settings.pop("hidden_layer_sizes")} if "hidden_layer_sizes" in settings else {}
        shape = _given(options, *_CONVOLUTIONS)
        # A rate for each layer, or a checkpoint of format 1, was meant for the plain net.
        is_plain = shape or any(is_list(settings.get(name)) for name in ("dropout", "learning_rate_init"))
        is_plain = is_plain or (options.checkpoint and _is_version_1(options.checkpoint))
        chosen = {} if is_plain else _photo_net(image_side)
        settings["network"] = ConvNet(**chosen | shape | dense | _given(options, "batch_norm"))
    return settings


def _photo_net(side: int) -> dict[str, Any]:
    """As many convolutions as halve the side to between 3 and 5."""
    depth = max(round(math.log2(side / 4)), 1)
    return {"channels": [min(32 * 2**level, 192) for level in range(depth)], "dense": (), "batch_norm": True}


def given_pretrained(options: argparse.Namespace) -> Pretrained | None:
    if options.pretrained is None:
        if options.frozen is not None:
            raise ValueError("--frozen and --no-frozen need --pretrained")
        return None
    if clashing := _given(options, *_CONVOLUTIONS, "batch_norm"):
        raise ValueError(
            f"--{min(clashing).replace('_', '-')} is not allowed with --pretrained, which has its own layers"
        )
    return Pretrained(options.pretrained, options.frozen, options.image_size)


def _is_version_1(checkpoint: Path) -> bool:
    from thinned.training.version_1 import stored_settings

    return stored_settings(checkpoint) is not None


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

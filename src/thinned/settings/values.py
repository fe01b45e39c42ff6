"""The kinds of value that a setting may take: how each is checked, documented and typed on a command line."""

import math
from argparse import ArgumentTypeError
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any


@dataclass(frozen=True)
class Allowed:
    type_name: str  # for a docstring
    words: str  # for an error
    accepts: Callable[[Any], bool]
    parse: Callable[[str], object] | None = None  # from the text of an option

    def __or__(self, other: Allowed) -> Allowed:
        return Allowed(
            f"{self.type_name} or {other.type_name}",
            f"{self.words}, or {other.words}",
            lambda value: self.accepts(value) or other.accepts(value),
            self.parse,
        )

    def check(self, name: str, value: object) -> None:
        if not self.accepts(value):
            raise ValueError(f"{name}={value!r} is not allowed: use {self.words}")

    def several(self, words: str) -> Allowed:
        """A sequence of such values."""
        return Allowed(
            f"sequence of {self.type_name}", words, lambda value: is_list(value) and all(map(self.accepts, value))
        )


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def is_list(value: object) -> bool:
    return isinstance(value, list | tuple) or (is_numpy(value, "ndarray") and getattr(value, "ndim", 0) == 1)


def is_numpy(value: object, *class_names: str) -> bool:
    """`isinstance`, without importing NumPy."""
    return any(cls.__name__ in class_names and cls.__module__.startswith("numpy") for cls in type(value).__mro__)


def real(words: str, test: Callable[[float], bool]) -> Allowed:
    return Allowed("float", words, lambda value: _is_number(value, Real) and test(value), float)


def integer(words: str, test: Callable[[int], bool]) -> Allowed:
    return Allowed("int", words, lambda value: _is_number(value, Integral) and test(value), int)


def choice(*options: str) -> Allowed:
    quoted = ", ".join(f'"{option}"' for option in options)
    type_name = f"{{{quoted}}}" if len(options) > 1 else quoted
    return Allowed(
        type_name, " or ".join(map(repr, options)), lambda value: isinstance(value, str) and value in options, str
    )


def instance(type_name: str, words: str, *kinds: type) -> Allowed:
    return Allowed(type_name, words, lambda value: isinstance(value, kinds))


def parsed_as_list(allowed: Allowed, item: Callable[[str], object], always: bool = False) -> Allowed:
    return replace(allowed, parse=list_parser(item, always))


def list_parser(item: Callable[[str], object], always: bool = False) -> Callable[[str], object]:
    """For text like 256,128. A single value stays one, unless it is `always` to be a tuple."""

    def parse(text: str) -> object:
        try:
            values = tuple(item(part) for part in text.split(",") if part.strip() not in ("", "none"))
        except ValueError:
            raise ArgumentTypeError(f"{text!r} is not a list of {item.__name__}s separated by commas") from None
        return values[0] if len(values) == 1 and not always else values

    return parse


def _is_number(value: object, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _is_activation(value: object) -> bool:
    from thinned.nets.activations import ACTIVATIONS

    choice(*ACTIVATIONS, "auto").check("activation", value)  # the names are known only now
    return True


def _parse_class_weights(text: str) -> object:
    pairs = (part.rsplit("=", 1) for part in text.split(","))
    try:
        return text if text == "balanced" else {label: float(weight) for label, weight in pairs}
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is neither 'balanced' nor like yes=9,no=1") from None


AUTO = choice("auto")
NONE = instance("None", "None", type(None))
FLAG = Allowed("bool", "True or False", lambda value: isinstance(value, bool) or is_numpy(value, "bool"), bool)
SHARE = real("a number from 0 to below 1", lambda value: 0 <= value < 1)
PROBABILITY = real("a number between 0 and 1", lambda value: 0 < value < 1)
STRENGTH = real("a finite number of at least 0", lambda value: 0 <= value < math.inf)
POSITIVE = real("a finite number above 0", lambda value: 0 < value < math.inf)
COUNT = integer("an integer of at least 1", lambda value: value >= 1)
ACTIVATION = Allowed("str", "the name of an activation", _is_activation, str)
CLASS_WEIGHTS = replace(instance("dict", "a dict from label to weight", Mapping), parse=_parse_class_weights)
RANDOM_STATE = (
    integer("an integer of at least 0", lambda value: value >= 0)
    | Allowed(
        "Generator or RandomState", "a NumPy generator", lambda value: is_numpy(value, "Generator", "RandomState")
    )
    | NONE
)

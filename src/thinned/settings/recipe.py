"""The settings that decide a fit's result, with nothing left to choose."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, make_dataclass
from typing import Any

from thinned.nets.convnet import ConvNet
from thinned.nets.pretrained import Described, Pretrained
from thinned.settings.declarations import DECLARATIONS, check
from thinned.settings.values import is_auto, is_list, is_numpy

_NAMES = [name for name, declaration in DECLARATIONS.items() if declaration.in_recipe]
_Fields: Any = make_dataclass("_Fields", _NAMES, frozen=True)


@dataclass(frozen=True)
class Recipe(_Fields):
    """It has a field for each setting that shapes the training. Those below always have a value for each layer.

    A user's own module has no `hidden_layer_sizes`; its `dropout` is one rate for all its dropout layers,
    or empty to leave them as they are.
    """

    hidden_layer_sizes: tuple[int, ...]
    dropout: tuple[float, ...]
    learning_rate_init: tuple[float, ...]

    @classmethod
    def build(cls, values: Mapping[str, Any]) -> Recipe:
        """From a value for every field, in any spelling that the estimators take."""
        given = {name: values[name] for name in _NAMES}
        check(**given)
        if open_names := [name for name, value in given.items() if is_auto(value)]:
            raise ValueError(f"a recipe needs values for {', '.join(open_names)}")
        given = {name: value.item() if is_numpy(value, "generic") else value for name, value in given.items()}
        sizes, rates = given["hidden_layer_sizes"], given["dropout"]
        sizes = tuple(map(int, sizes if is_list(sizes) else [sizes]))
        n_rates = len(sizes)
        if callable(given["network"]):
            n_rates = 0 if is_list(rates) and not len(rates) else 1
        given["hidden_layer_sizes"] = sizes
        given["dropout"] = _for_each("hidden layer", n_rates, "dropout", rates)
        given["learning_rate_init"] = _for_each(
            "layer of weights", len(sizes) + 1, "learning_rate_init", given["learning_rate_init"]
        )
        kinds = given["augment"]
        given["augment"] = (
            tuple(sorted({kinds} if isinstance(kinds, str) else set(() if kinds is None else kinds))) or None
        )
        given["device"] = str(given["device"])
        return cls(**given)

    def __post_init__(self) -> None:
        from thinned.nets.activations import has_kernel

        if self.noise == "gaussian" and self.scaling == "classic":
            raise ValueError("scaling='classic' is not allowed with noise='gaussian', whose mean is 1: use 'inverted'")
        is_sparse = {
            "network": self.network is None,
            "device": self.device == "cpu",
            "activation": has_kernel(self.activation),
        }
        if self.engine == "sparse" and (name := next((name for name in is_sparse if not is_sparse[name]), None)):
            raise ValueError(
                f"{name}={getattr(self, name)!r} is not allowed with engine='sparse': use 'torch' or 'auto'"
            )
        for name in ("averaging", "ramp_gain", "column_decay"):
            if self.network is not None and getattr(self, name):
                raise ValueError(f"{name}={getattr(self, name)!r} is allowed only for a fully connected net")
        if self.augment and self.network is None:
            raise ValueError(f"augment={self.augment!r} is allowed only for images, with a `network` such as ConvNet()")
        if isinstance(self.network, Pretrained) and self.scaling == "classic":
            raise ValueError("scaling='classic' is not allowed for a pretrained net that learns")
        if isinstance(self.network, ConvNet) and self.hidden_layer_sizes != self.network.hidden_layer_sizes:
            raise ValueError(f"hidden_layer_sizes={self.hidden_layer_sizes} is not allowed with a ConvNet: use `dense`")

    @property
    def rates(self) -> tuple[float, ...]:
        """The dropout rate on the inputs of each layer."""
        return (self.input_dropout, *self.dropout)

    def changed(self, **changes: object) -> Recipe:
        return Recipe.build(self.settings() | changes)

    def settings(self) -> dict[str, Any]:
        """The fields, as an estimator takes them."""
        return {name: getattr(self, name) for name in _NAMES}

    def to_json(self) -> dict[str, Any]:
        """A user's own module is code, so only the fact that there is one is kept."""
        network = "module" if callable(self.network) else self.network and asdict(self.network)
        return self.settings() | {"network": network}


def completed(stored: Mapping[str, object]) -> dict[str, Any]:
    """A stored recipe, with the settings that have been added since it was written."""
    older = {name: each.default if each.before is ... else each.before for name, each in DECLARATIONS.items()}
    recipe = {name: older[name] for name in _NAMES} | dict(stored)
    if isinstance(recipe["network"], dict) and "channels" in recipe["network"]:
        recipe["network"] = {"batch_norm": False} | recipe["network"]
    return recipe


def network_from_json(described: Mapping[str, Any]) -> ConvNet | Described:
    return ConvNet(**described) if "channels" in described else Described(**described)


def _for_each(layer: str, count: int, name: str, value: Any) -> tuple[float, ...]:
    if is_list(value) and len(value) != count:
        raise ValueError(f"{name}={value!r} has length {len(value)}: give one number, or {count}, one for each {layer}")
    return tuple(map(float, value)) if is_list(value) else (float(value),) * count
